"""A particle-in-cell step: interpolate the field on a periodic mesh, move each particle, and deposit its charge."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, randn, zeros
from field.twins import Twin

twin = Twin("particle_push")


def corners(position, side):
    cell = ti.floor(position)
    index, part = cell.astype(ti.i32), position - cell
    for a in (0, 1):
        for b in (0, 1):
            weight = (part[:, 0] if a else 1 - part[:, 0]) * (part[:, 1] if b else 1 - part[:, 1])
            yield (index[:, 0] + a) % side, (index[:, 1] + b) % side, weight


@ti.kernel
def push(
    positions: ti.View,
    velocities: ti.View,
    field: ti.View,
    new_positions: ti.ViewMut,
    new_velocities: ti.ViewMut,
    density: ti.ViewMut,
    dt: float,
    *,
    side: int,
    block: int,
):
    first = ti.block_id(0) * block
    x, v = positions.read_checked((first, 0), (block, 2)), velocities.read_checked((first, 0), (block, 2))
    for i, j, weight in corners(x, side):
        v += dt * weight[:, None] * field.read_checked((i, j, 0), (2,))
    x += dt * v
    new_positions.write_checked((first, 0), x)
    new_velocities.write_checked((first, 0), v)
    for i, j, weight in corners(x, side):
        density.atomic_add((i, j), weight, mask=first + ti.arange(block) < positions.shape[0])


@case
def particle_push(dev: str, small: bool) -> Contest:
    n, side, dt = (3000, 32, 0.1) if small else (8_000_000, 1024, 0.1)
    cells = torch.arange(n, device=dev) * side**2 // n  # sorted by cell some steps ago
    positions = torch.stack([cells // side, cells % side], 1) + randn((n, 2), dev, torch.float32, 2.0)
    velocities, field = randn((n, 2), dev, torch.float32), randn((side, side, 2), dev, torch.float32, 5.0)

    def around(x):
        for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
            node = x.floor() + torch.tensor(corner, device=dev)
            yield (node.long() % side).unbind(1), (1 - (x - node).abs()).prod(1)

    def expected():
        v = velocities + dt * sum(field[at] * weight[:, None] for at, weight in around(positions))
        x, density = positions + dt * v, zeros((side, side), dev, torch.float32)
        for at, weight in around(x):
            density.index_put_(at, weight, accumulate=True)
        return x, v, density

    def outputs():
        return blank(positions), blank(velocities), zeros((side, side), dev, torch.float32)

    def ours(outs, block, **options):
        tuned(push, **options)[ti.cdiv(n, block)](positions, velocities, field, *outs, dt, side=side, block=block)
        return outs

    def theirs(outs, block, **options):
        twin.tl_push[(ti.cdiv(n, block),)](positions, velocities, field, *outs, dt, n, side, block, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "1024": dict(block=1024),
                "256 w4": dict(block=256, warps=4),
                "1024 fast w4": dict(block=1024, fast_math=True, warps=4),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "1024 w4": dict(block=1024, num_warps=4),
                "256 w4": dict(block=256, num_warps=4),
                "256 w2": dict(block=256, num_warps=2),
            },
        ),
        tolerance=1e-3,
    )
