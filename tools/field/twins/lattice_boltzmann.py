"""The twin of `field.wider.lattice_boltzmann`."""

import triton
import triton.language as tl


@triton.jit
def tl_collide(F, Solid, Out, omega, height, width, BY: tl.constexpr, BX: tl.constexpr):
    ys, xs = tl.program_id(1) * BY + tl.arange(0, BY)[:, None], tl.program_id(0) * BX + tl.arange(0, BX)[None, :]
    inside, pulled = (ys < height) & (xs < width), ()
    for d in tl.static_range(9):
        y, x = (ys + height + 1 - d // 3) % height, (xs + width + 1 - d % 3) % width
        pulled += (tl.load(F + (d * height + y) * width + x, mask=inside, other=1.0),)
    up, down = pulled[6] + pulled[7] + pulled[8], pulled[0] + pulled[1] + pulled[2]
    density = up + down + pulled[3] + pulled[4] + pulled[5]
    uy, ux = (up - down) / density, (pulled[2] + pulled[5] + pulled[8] - pulled[0] - pulled[3] - pulled[6]) / density
    wall = tl.load(Solid + ys * width + xs, mask=inside) != 0
    for d in tl.static_range(9):
        along = 3 * ((d // 3 - 1) * uy + (d % 3 - 1) * ux)
        share = density * (4 / 9 / 4 ** ((d // 3 - 1) ** 2 + (d % 3 - 1) ** 2))
        relaxed = pulled[d] + omega * (
            share * (1 + along + 0.5 * along * along - 1.5 * (uy * uy + ux * ux)) - pulled[d]
        )
        tl.store(Out + (d * height + ys) * width + xs, tl.where(wall, pulled[8 - d], relaxed), mask=inside)
