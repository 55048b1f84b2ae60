"""The twin of `field.extra.grouped_gemm`."""

import triton
import triton.language as tl

from field.twins.common import tl_grouped_ids


@triton.jit
def tl_grouped(
    X,
    W,
    Ends,
    Out,
    most_tiles,
    G: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    tile, column = tl_grouped_ids(most_tiles, N // BN)
    g = tl.arange(0, G)
    ends, starts = tl.load(Ends + g), tl.load(Ends + g - 1, mask=g > 0, other=0)
    tiles = tl.cdiv(ends - starts, BM)
    passed = tl.cumsum(tiles, 0)
    group = tl.sum((passed <= tile).to(tl.int32), 0)
    if group == G:
        return
    first = tl.sum(tl.where(g == group, starts + (tile - passed + tiles) * BM, 0), 0)
    end = tl.load(Ends + group)
    m, n, k = first + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
    x, w = X + tl.minimum(m, end - 1)[:, None] * K + k[None, :], W + (group * N + n[None, :]) * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(x), tl.load(w), acc)
        x += BK
        w += BK
    tl.store(Out + m[:, None] * N + n[None, :], acc.to(Out.dtype.element_ty), mask=m[:, None] < end)
