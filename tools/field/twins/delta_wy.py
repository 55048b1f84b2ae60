"""The twin of `field.wider.delta_wy`."""

import triton
import triton.language as tl


@triton.jit
def tl_prepare(K, V, Beta, W, U, n, H: tl.constexpr, T: tl.constexpr, D: tl.constexpr, STEPS: tl.constexpr):
    ts = tl.arange(0, T)
    rows = (tl.program_id(2) * n + tl.program_id(0) * T + ts) * H + tl.program_id(1)
    at = rows[:, None] * D + tl.arange(0, D)[None, :]
    keys, strength = tl.load(K + at), tl.load(Beta + rows)
    power = tl.where(ts[:, None] > ts[None, :], -strength[:, None] * tl.dot(keys, tl.trans(keys)), 0.0)
    inverse = power + tl.where(ts[:, None] == ts[None, :], 1.0, 0.0)
    for _ in range(STEPS):
        power = tl.dot(power, power, input_precision="tf32")
        inverse = tl.dot(inverse, power, inverse, input_precision="tf32")
    mix = (inverse * strength[None, :]).to(keys.dtype)
    tl.store(W + at, tl.dot(mix, keys).to(keys.dtype))
    tl.store(U + at, tl.dot(mix, tl.load(V + at)).to(keys.dtype))
