"""The twin of `field.core.fp8_blockwise_gemm`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_blockwise_fp8(A, W, AScales, WScales, Out, M, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr):
    row, column = tl_grouped_ids(tl.cdiv(M, BM), N // 128)
    m, n, k = row * BM + tl.arange(0, BM), column * 128 + tl.arange(0, 128), tl.arange(0, 128)
    a, w = A + (m % M)[:, None] * K + k[None, :], W + n[None, :] * K + k[:, None]
    acc = tl.zeros((BM, 128), tl.float32)
    for step in range(K // 128):
        scale = tl.load(AScales + step * M + m % M) * tl.load(WScales + column * (K // 128) + step)
        acc += tl.dot(tl.load(a), tl.load(w)) * scale[:, None]
        a += 128
        w += 128
    tl.store(Out + m[:, None] * N + n[None, :], acc.to(Out.dtype.element_ty), mask=m[:, None] < M)
