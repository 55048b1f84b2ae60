"""The twin of `field.wider.particle_push`."""

import triton
import triton.language as tl


@triton.jit
def tl_corner(position, A: tl.constexpr, B: tl.constexpr, SIDE: tl.constexpr):
    cell = tl.floor(position)
    i, j = tl.split(cell.to(tl.int32))
    p, q = tl.split(position - cell)
    return ((i + A) & (SIDE - 1)) * SIDE + ((j + B) & (SIDE - 1)), (p if A else 1 - p) * (q if B else 1 - q)


@triton.jit
def tl_push(
    Positions, Velocities, Field, NewPositions, NewVelocities, Density, dt, n, SIDE: tl.constexpr, BLOCK: tl.constexpr
):
    ids, axes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, 2)[None, :]
    at, inside = ids[:, None] * 2 + axes, ids[:, None] < n
    x, v = tl.load(Positions + at, mask=inside, other=0.0), tl.load(Velocities + at, mask=inside, other=0.0)
    for corner in tl.static_range(4):
        node, weight = tl_corner(x, corner // 2, corner % 2, SIDE)
        v += dt * weight[:, None] * tl.load(Field + node[:, None] * 2 + axes)
    x += dt * v
    tl.store(NewPositions + at, x, mask=inside)
    tl.store(NewVelocities + at, v, mask=inside)
    for corner in tl.static_range(4):
        node, weight = tl_corner(x, corner // 2, corner % 2, SIDE)
        tl.atomic_add(Density + node, weight, mask=ids < n, sem="relaxed")
