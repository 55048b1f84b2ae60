"""One step of the heat equation on a 3-D grid in f32: seven points, with zeros outside."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, randn
from field.twins import Twin

twin = Twin("stencil_3d")

NEIGHBOURS = ((-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1))


@ti.kernel
def heat_step(u: ti.View, out: ti.ViewMut, rate: float, *, tile: tuple[int, int, int]):
    z, y, x = ti.block_id(2) * tile[0], ti.block_id(1) * tile[1], ti.block_id(0) * tile[2]
    centre = u.read_checked((z, y, x), tile)
    around = sum(u.read_checked((z + dz, y + dy, x + dx), tile) for dz, dy, dx in NEIGHBOURS)
    out.write_checked((z, y, x), centre + rate * (around - 6 * centre))


@case
def stencil_3d(dev: str, small: bool) -> Contest:
    shape, rate = (5, 11, 144) if small else (256, 384, 512), 0.1
    u = randn(shape, dev, torch.float32)

    def expected():
        padded, result = F.pad(u, (1,) * 6), u * (1 - 6 * rate)
        for step in NEIGHBOURS:
            result += rate * padded[tuple(slice(1 + by, 1 + by + extent) for by, extent in zip(step, shape))]
        return result

    def grid(tile):
        return tuple(map(ti.cdiv, shape, tile))[::-1]

    def outputs():
        return blank(u)

    def ours(out, tile, **options):
        tuned(heat_step, **options)[grid(tile)](u, out, rate, tile=tile)
        return out

    def theirs(out, tile, **options):
        twin.tl_heat_step[grid(tile)](u, out, rate, *shape, *tile, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "4x8x64": dict(tile=(4, 8, 64)),
                "1x8x128 w8": dict(tile=(1, 8, 128), warps=8),
                "2x4x128 w4": dict(tile=(2, 4, 128), warps=4),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "4x8x64 w8": dict(tile=(4, 8, 64), num_warps=8),
                "1x8x128 w8": dict(tile=(1, 8, 128), num_warps=8),
                "2x4x128 w4": dict(tile=(2, 4, 128), num_warps=4),
            },
        ),
        tolerance=1e-5,
    )
