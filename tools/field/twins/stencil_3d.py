"""The twin of `field.extra.stencil_3d`."""

import triton
import triton.language as tl


@triton.jit
def tl_heat_step(U, Out, rate, depth, height, width, BZ: tl.constexpr, BY: tl.constexpr, BX: tl.constexpr):
    z = (tl.program_id(2) * BZ + tl.arange(0, BZ))[:, None, None]
    y = (tl.program_id(1) * BY + tl.arange(0, BY))[None, :, None]
    x = (tl.program_id(0) * BX + tl.arange(0, BX))[None, None, :]
    offsets, inside = (z * height + y) * width + x, (z < depth) & (y < height) & (x < width)
    u = U + offsets
    centre = tl.load(u, mask=inside)
    around = tl.load(u - height * width, mask=inside & (z > 0), other=0.0)
    around += tl.load(u + height * width, mask=inside & (z < depth - 1), other=0.0)
    around += tl.load(u - width, mask=inside & (y > 0), other=0.0)
    around += tl.load(u + width, mask=inside & (y < height - 1), other=0.0)
    around += tl.load(u - 1, mask=inside & (x > 0), other=0.0)
    around += tl.load(u + 1, mask=inside & (x < width - 1), other=0.0)
    tl.store(Out + offsets, centre + rate * (around - 6 * centre), mask=inside)
