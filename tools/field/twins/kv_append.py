"""The twin of `field.wider.kv_append`."""

import triton
import triton.language as tl


@triton.jit
def tl_append(
    K,
    V,
    Gain,
    Rotary,
    Positions,
    Slots,
    Cache,
    Scales,
    stride,
    pages,
    H: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
):
    token = tl.program_id(0)
    slot = tl.load(Slots + token)
    if slot < 0:
        return
    hs, ms, ds = tl.arange(0, H)[:, None], tl.arange(0, D // 2)[None, :], tl.arange(0, D)[None, :]
    at, angles = token * stride + hs * D, Rotary + tl.load(Positions + token) * D + ms
    low, high = tl.load(K + at + ms).to(tl.float32), tl.load(K + at + D // 2 + ms).to(tl.float32)
    values, cos, sin = tl.load(V + at + ds).to(tl.float32), tl.load(angles), tl.load(angles + D // 2)
    rstd = tl.rsqrt(tl.sum(low * low + high * high, 1)[:, None] / D + 1e-6)
    low, high = low * rstd * tl.load(Gain + ms), high * rstd * tl.load(Gain + D // 2 + ms)
    low, high = low * cos - high * sin, high * cos + low * sin
    rows = (slot // PAGE * H + hs) * PAGE + slot % PAGE
    scale = tl.maximum(tl.max(tl.maximum(tl.abs(low), tl.abs(high)), 1), 1e-10)[:, None] / 127
    tl.store(Cache + rows * D + ms, tl.floor(low / scale + 0.5).to(tl.int8))
    tl.store(Cache + rows * D + D // 2 + ms, tl.floor(high / scale + 0.5).to(tl.int8))
    tl.store(Scales + rows, scale)
    rows, scale = rows + pages * H * PAGE, tl.maximum(tl.max(tl.abs(values), 1), 1e-10)[:, None] / 127
    tl.store(Cache + rows * D + ds, tl.floor(values / scale + 0.5).to(tl.int8))
    tl.store(Scales + rows, scale)
