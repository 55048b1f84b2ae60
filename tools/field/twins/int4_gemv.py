"""The twin of `field.wider.int4_gemv`."""

import triton
import triton.language as tl


@triton.jit
def tl_gemv(X, Words, Scales, Offsets, Out, K: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BN + tl.arange(0, BN)
    acc = tl.zeros((BN, BK // 128), tl.float32)
    for k in range(0, K, BK):
        words = tl.load(Words + rows[:, None] * (K // 8) + k // 8 + tl.arange(0, BK // 8)[None, :])
        codes = tl.reshape(words[:, :, None] >> 4 * tl.arange(0, 8)[None, None, :] & 15, (BN, BK // 128, 128))
        x = tl.reshape(tl.load(X + k + tl.arange(0, BK)), (1, BK // 128, 128)).to(tl.float32)
        groups = rows[:, None] * (K // 128) + k // 128 + tl.arange(0, BK // 128)[None, :]
        part = tl.sum(codes.to(tl.float32) * x, 2) - tl.load(Offsets + groups) * tl.sum(x, 2)
        acc += part * tl.load(Scales + groups)
    tl.store(Out + rows, tl.sum(acc, 1).to(Out.dtype.element_ty))
