"""The twin of `field.core.w4a16_gptq_m64`."""

import triton
import triton.language as tl


@triton.jit
def tl_w4a16(
    X,
    Words,
    Scales,
    Zeros,
    Out,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SWAP: tl.constexpr,
):
    m, n, k = tl.program_id(1) * BM + tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BN, BM), tl.float32) if SWAP else tl.zeros((BM, BN), tl.float32)
    for at in range(0, K, BK):
        rows = tl.load(X + m[:, None] * K + at + k[None, :], mask=m[:, None] < M, other=0.0)
        words = tl.load(Words + (at // 8 + tl.arange(0, BK // 8))[:, None] * N + n[None, :])
        codes = tl.reshape((words[:, None, :] >> (tl.arange(0, 8) * 4)[None, :, None]) & 15, (BK, BN))
        zero = (tl.load(Zeros + at // 128 * (N // 8) + n // 8) >> (n % 8 * 4)) & 15
        weights = (codes - zero[None, :]).to(rows.dtype) * tl.load(Scales + at // 128 * N + n)[None, :]
        acc = tl.dot(tl.trans(weights), tl.trans(rows), acc) if SWAP else tl.dot(rows, weights, acc)
    result = tl.trans(acc) if SWAP else acc
    tl.store(Out + m[:, None] * N + n[None, :], result.to(Out.dtype.element_ty), mask=m[:, None] < M)
