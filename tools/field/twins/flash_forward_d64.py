"""The twin of `field.core.flash_forward_d64`."""

import triton
import triton.language as tl


@triton.jit
def tl_attention_walk(
    acc, peak, total, q, K, V, ids, begin, end, n, scale2, D: tl.constexpr, BN: tl.constexpr, MASKED: tl.constexpr
):
    for start in range(begin, end, BN):
        rows = start + tl.arange(0, BN)
        at = rows[:, None] * D + tl.arange(0, D)[None, :]
        scores = tl.dot(q, tl.trans(tl.load(K + at, mask=rows[:, None] < n, other=0.0))) * scale2
        if MASKED:
            scores = tl.where(rows[None, :] <= ids[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        p, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = tl.dot(p.to(q.dtype), tl.load(V + at, mask=rows[:, None] < n, other=0.0), acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(p, 1)
    return acc, peak, total


@triton.jit
def tl_attention(Q, K, V, OUT, LSE, n, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    base, first = tl.program_id(1) * n, tl.program_id(0) * BM
    ids = first + tl.arange(0, BM)
    at, inside = (base + ids[:, None]) * D + tl.arange(0, D)[None, :], ids[:, None] < n
    q = tl.load(Q + at, mask=inside, other=0.0)
    acc, peak, total = (
        tl.zeros((BM, D), tl.float32),
        tl.full((BM,), float("-inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
    )
    K, V, scale2 = K + base * D, V + base * D, scale * 1.4426950408889634
    acc, peak, total = tl_attention_walk(acc, peak, total, q, K, V, ids, 0, first, n, scale2, D, BN, False)
    acc, peak, total = tl_attention_walk(acc, peak, total, q, K, V, ids, first, first + BM, n, scale2, D, BN, True)
    tl.store(OUT + at, (acc / total[:, None]).to(q.dtype), mask=inside)
    tl.store(LSE + base + ids, (peak + tl.log2(total)) * 0.6931471805599453, mask=ids < n)
