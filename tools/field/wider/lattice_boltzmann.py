"""A D2Q9 lattice Boltzmann step in f64 on a periodic grid: pull from the neighbours, then collide or bounce back."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank
from field.twins import Twin

twin = Twin("lattice_boltzmann")


MOVES = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]


def equilibrium(y, x, density, uy, ux):
    along = 3 * (y * uy + x * ux)
    return 4 / 9 / 4 ** (y * y + x * x) * density * (1 + along + 0.5 * along * along - 1.5 * (uy * uy + ux * ux))


@ti.kernel
def collide(f: ti.View, solid: ti.View, out: ti.ViewMut, omega: float, *, by: int, bx: int):
    i, j = ti.block_id(1) * by, ti.block_id(0) * bx
    pulled = [
        f[d].window((-y, -x), solid.shape, "wrap").read_checked((i, j), (by, bx)) for d, (y, x) in enumerate(MOVES)
    ]
    density = sum(pulled)
    uy, ux = (sum(pulled[6:]) - sum(pulled[:3])) / density, (sum(pulled[2::3]) - sum(pulled[::3])) / density
    wall = solid.read_checked((i, j), (by, bx)) != 0
    for d, (y, x) in enumerate(MOVES):
        relaxed = pulled[d] + omega * (equilibrium(y, x, density, uy, ux) - pulled[d])
        out.write_checked((d, i, j), ti.where(wall, pulled[8 - d], relaxed))


@case
def lattice_boltzmann(dev: str, small: bool) -> Contest:
    height, width = (10, 528) if small else (2048, 2048)
    f, omega = torch.rand((9, height, width), device=dev, dtype=torch.float64) + 0.5, 1.25
    solid = (torch.rand((height, width), device=dev) < 0.1).to(torch.uint8)

    def expected():
        pulled = torch.stack([f[d].roll(move, (0, 1)) for d, move in enumerate(MOVES)])
        density = pulled.sum(0)
        uy, ux = (sum(move[axis] * part for move, part in zip(MOVES, pulled)) / density for axis in (0, 1))
        balanced = torch.stack([equilibrium(y, x, density, uy, ux) for y, x in MOVES])
        return torch.where(solid != 0, pulled.flip(0), pulled + omega * (balanced - pulled))

    def outputs():
        return blank(f)

    def ours(out, by, bx, **options):
        tuned(collide, **options)[ti.cdiv(width, bx), ti.cdiv(height, by)](f, solid, out, omega, by=by, bx=bx)
        return out

    def theirs(out, by, bx, **options):
        twin.tl_collide[ti.cdiv(width, bx), ti.cdiv(height, by)](f, solid, out, omega, height, width, by, bx, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "8x64": dict(by=8, bx=64),
                "4x128 fast": dict(by=4, bx=128, fast_math=True),
                "2x128 w8": dict(by=2, bx=128, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "1x128 w4": dict(by=1, bx=128, num_warps=4),
                "1x256 w4": dict(by=1, bx=256, num_warps=4),
                "2x128 w8": dict(by=2, bx=128, num_warps=8),
            },
        ),
        tolerance=1e-6,
    )
