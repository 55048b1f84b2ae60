"""The twin of `field.wider.depthwise_conv`."""

import triton
import triton.language as tl


@triton.jit
def tl_depthwise(X, W, Bias, Out, height, width, channels, BH: tl.constexpr, BW: tl.constexpr, BC: tl.constexpr):
    cs, across = tl.program_id(0) * BC + tl.arange(0, BC)[None, :], tl.cdiv(width, BW)
    ps = tl.arange(0, BH * BW)[:, None]
    i, j = tl.program_id(1) // across * BH + ps // BW, tl.program_id(1) % across * BW + ps % BW
    at = ((tl.program_id(2) * height + i) * width + j) * channels + cs
    acc = tl.zeros((BH * BW, BC), tl.float32) + tl.load(Bias + cs)
    for r in tl.static_range(-1, 2):
        for s in tl.static_range(-1, 2):
            inside = (i + r >= 0) & (i + r < height) & (j + s >= 0) & (j + s < width)
            pixels = tl.load(X + at + (r * width + s) * channels, mask=inside, other=0.0)
            acc += pixels.to(tl.float32) * tl.load(W + (r * 3 + s + 4) * channels + cs)
    tl.store(Out + at, tl.clamp(acc, 0.0, 6.0).to(Out.dtype.element_ty), mask=(i < height) & (j < width))
