"""The twin of `field.core.moe_topk_routing`."""

import triton
import triton.language as tl


@triton.jit
def tl_route(Logits, Weights, Ids, tokens, E: tl.constexpr, TOP_K: tl.constexpr, ROWS: tl.constexpr):
    m, e, k = (
        tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None],
        tl.arange(0, E)[None, :],
        tl.arange(0, TOP_K)[None, :],
    )
    x = tl.load(Logits + m * E + e, mask=m < tokens, other=0.0)
    p = tl.exp(x - tl.max(x, 1)[:, None])
    total, best, chosen = tl.sum(p, 1)[:, None], tl.zeros((ROWS, TOP_K), tl.float32), tl.zeros((ROWS, TOP_K), tl.int32)
    for i in tl.static_range(TOP_K):
        value, index = tl.max(p, 1, return_indices=True)
        best, chosen = tl.where(k == i, value[:, None], best), tl.where(k == i, index[:, None], chosen)
        p = tl.where(e == index[:, None], -1.0, p)
    tl.store(Weights + m * TOP_K + k, best / total, mask=m < tokens)
    tl.store(Ids + m * TOP_K + k, chosen, mask=m < tokens)
