"""The twin of `field.extra.accumulating_gemm`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit(do_not_specialize=["scaled"])
def tl_add_matmul(
    A, B, C, alpha, scaled, M, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    row, column = tl_grouped_ids(tl.cdiv(M, BM), N // BN)
    m, n, k = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
    a, b = A + (m % M)[:, None] * K + k[None, :], B + k[:, None] * N + n[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(a), tl.load(b), acc)
        a += BK
        b += BK * N
    if scaled:
        acc *= alpha
    c, inside = C + m[:, None] * N + n[None, :], m[:, None] < M
    tl.store(c, (tl.load(c, mask=inside) + acc).to(C.dtype.element_ty), mask=inside)
