"""The twin of `field.wider.group_norm`."""

import triton
import triton.language as tl


@triton.jit
def tl_moments(
    X, Partial, pixels, C: tl.constexpr, G: tl.constexpr, PARTS: tl.constexpr, SPAN: tl.constexpr, BP: tl.constexpr
):
    part, image, cs = tl.program_id(0), tl.program_id(1), tl.arange(0, C)
    total, squares = tl.zeros((BP, C), tl.float32), tl.zeros((BP, C), tl.float32)
    for p in range(0, SPAN, BP):
        ps = part * SPAN + p + tl.arange(0, BP)[:, None]
        v = tl.load(X + (image * pixels + ps) * C + cs[None, :], mask=ps < pixels, other=0.0).to(tl.float32)
        total += v
        squares += v * v
    at = Partial + (image * PARTS + part) * 2 * G + tl.arange(0, G)
    tl.store(at, tl.sum(tl.reshape(tl.sum(total, 0), (G, C // G)), 1))
    tl.store(at + G, tl.sum(tl.reshape(tl.sum(squares, 0), (G, C // G)), 1))


@triton.jit
def tl_normalise(
    X,
    Partial,
    Weight,
    Bias,
    Out,
    pixels,
    C: tl.constexpr,
    G: tl.constexpr,
    PARTS: tl.constexpr,
    SPAN: tl.constexpr,
    BP: tl.constexpr,
):
    part, image, cs = tl.program_id(0), tl.program_id(1), tl.arange(0, C)
    sums = Partial + (image * PARTS + tl.arange(0, PARTS)[:, None]) * 2 * G + tl.arange(0, G)[None, :]
    mean = tl.sum(tl.load(sums), 0) / (pixels * (C // G))
    rstd = tl.rsqrt(tl.sum(tl.load(sums + G), 0) / (pixels * (C // G)) - mean * mean + 1e-5)
    scales = tl.reshape(tl.load(Weight + cs), (G, C // G)) * rstd[:, None]
    shift = tl.reshape(tl.reshape(tl.load(Bias + cs), (G, C // G)) - mean[:, None] * scales, (1, C))
    scale = tl.reshape(scales, (1, C))
    for p in range(0, SPAN, BP):
        ps = part * SPAN + p + tl.arange(0, BP)[:, None]
        at = (image * pixels + ps) * C + cs[None, :]
        y = tl.load(X + at, mask=ps < pixels, other=0.0) * scale + shift
        tl.store(Out + at, (y * tl.sigmoid(y)).to(Out.dtype.element_ty), mask=ps < pixels)
