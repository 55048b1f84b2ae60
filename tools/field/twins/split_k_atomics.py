"""The twin of `field.extra.split_k_atomics`."""

import triton
import triton.language as tl


@triton.jit
def tl_split_k(
    A,
    W,
    Out,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    SPLITS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    tl.static_assert(K % (SPLITS * BK) == 0)
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.program_id(2) * (K // SPLITS) + tl.arange(0, BK)
    a, w = A + (m % M)[:, None] * K + k[None, :], W + n[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K // SPLITS, BK):
        acc = tl.dot(tl.load(a), tl.load(w), acc)
        a += BK
        w += BK
    tl.atomic_add(Out + m[:, None] * N + n[None, :], acc, mask=m[:, None] < M, sem="relaxed")
