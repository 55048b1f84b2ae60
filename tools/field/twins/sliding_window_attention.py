"""The twin of `field.extra.sliding_window_attention`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_windowed(
    Q, K, V, Out, n, window, scale, GROUP: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    first, head = tl.program_id(0) * BM, tl.program_id(1)
    ids, d = first + tl.arange(0, BM), tl.arange(0, D)
    own = (head * n + ids[:, None]) * D + d[None, :]
    q = tl.load(Q + own)
    peak, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for at in range(tl.maximum(first - window + 1, 0) // BN * BN, first + BM, BN):
        keys = at + tl.arange(0, BN)
        offsets = (head // GROUP * n + keys[:, None]) * D + d[None, :]
        scores = tl.dot(q, tl.trans(tl.load(K + offsets))) * scale
        if (at + BN > first) | (at < first + BM - window):
            age = ids[:, None] - keys[None, :]
            scores = tl.where((age >= 0) & (age < window), scores, float("-inf"))
        peak, total, acc = tl_softmax_step(scores, tl.load(V + offsets), peak, total, acc)
    tl.store(Out + own, (acc / total[:, None]).to(q.dtype))
