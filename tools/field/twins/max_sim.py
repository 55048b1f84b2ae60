"""The twin of `field.wider.max_sim`."""

import triton
import triton.language as tl


@triton.jit
def tl_max_sim(
    Queries,
    Documents,
    Lengths,
    Scores,
    m,
    longest,
    T: tl.constexpr,
    D: tl.constexpr,
    BQ: tl.constexpr,
    BN: tl.constexpr,
):
    first, document, ds = tl.program_id(0) * BQ, tl.program_id(1), tl.arange(0, D)
    rows = first * T + tl.arange(0, BQ * T)[:, None]
    q = tl.load(Queries + rows * D + ds[None, :], mask=rows < m * T, other=0.0)
    length, best = tl.load(Lengths + document), tl.full((BQ * T,), -float("inf"), tl.float32)
    for at in range(0, length, BN):
        ts = at + tl.arange(0, BN)[None, :]
        keys = tl.load(Documents + (document * longest + ts) * D + ds[:, None], mask=ts < length, other=0.0)
        best = tl.maximum(best, tl.max(tl.where(ts < length, tl.dot(q, keys), -float("inf")), 1))
    ids = first + tl.arange(0, BQ)
    tl.store(Scores + document * m + ids, tl.sum(tl.reshape(best, (BQ, T)), 1), mask=ids < m)
