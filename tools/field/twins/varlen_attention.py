"""The twin of `field.extra.varlen_attention`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_varlen_walk(
    peak,
    total,
    acc,
    q,
    K,
    V,
    ids,
    begin,
    end,
    length,
    scale,
    ROW: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
    MASKED: tl.constexpr,
):
    for at in range(begin, end, BN):
        n = at + tl.arange(0, BN)
        offsets = n[:, None] * ROW + tl.arange(0, D)[None, :]
        if MASKED:
            k = tl.load(K + offsets, mask=n[:, None] < length, other=0.0)
            scores = tl.where(n[None, :] <= ids[:, None], tl.dot(q, tl.trans(k)) * scale, float("-inf"))
            v = tl.load(V + offsets, mask=n[:, None] < length, other=0.0)
        else:
            scores = tl.dot(q, tl.trans(tl.load(K + offsets))) * scale
            v = tl.load(V + offsets)
        peak, total, acc = tl_softmax_step(scores, v, peak, total, acc)
    return peak, total, acc


@triton.jit
def tl_varlen(Q, K, V, Starts, Out, scale, H: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    first, head, seq = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    begin = tl.load(Starts + seq)
    length = tl.load(Starts + seq + 1) - begin
    if first >= length:
        return
    base, ids = (begin * H + head) * D, first + tl.arange(0, BM)
    offsets, inside = base + ids[:, None] * (H * D) + tl.arange(0, D)[None, :], ids[:, None] < length
    q = tl.load(Q + offsets, mask=inside, other=0.0)
    peak, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    K, V, last = K + base, V + base, tl.minimum(first + BM, length)
    peak, total, acc = tl_varlen_walk(peak, total, acc, q, K, V, ids, 0, first, length, scale, H * D, D, BN, False)
    peak, total, acc = tl_varlen_walk(peak, total, acc, q, K, V, ids, first, last, length, scale, H * D, D, BN, True)
    tl.store(Out + offsets, (acc / total[:, None]).to(q.dtype), mask=inside)
