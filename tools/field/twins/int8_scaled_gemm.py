"""The twin of `field.extra.int8_scaled_gemm`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_w8a8(
    A,
    W,
    AScales,
    WScales,
    Out,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    row, column = tl_grouped_ids(tl.cdiv(M, BM), N // BN)
    m, n, k = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
    a, w = A + (m % M)[:, None] * K + k[None, :], W + n[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.int32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(a), tl.load(w), acc, out_dtype=tl.int32)
        a += BK
        w += BK
    result = acc.to(tl.float32) * tl.load(AScales + m % M)[:, None] * tl.load(WScales + n)[None, :]
    tl.store(Out + m[:, None] * N + n[None, :], result.to(Out.dtype.element_ty), mask=m[:, None] < M)
