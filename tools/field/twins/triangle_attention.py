"""The twin of `field.wider.triangle_attention`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_triangle(Q, K, V, Bias, Keep, Gate, Out, n, scale, log2e, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, row, d = tl.program_id(1), tl.program_id(2), tl.arange(0, D)
    base, ids = (row * tl.num_programs(1) + head) * n * D, tl.program_id(0) * BM + tl.arange(0, BM)
    own = base + ids[:, None] * D + d[None, :]
    queries = tl.load(Q + own)
    peak, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for at in range(0, n, BN):
        keys = at + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(K + base + keys[None, :] * D + d[:, None])) * scale
        scores += tl.load(Bias + (head * n + ids[:, None]) * n + keys[None, :])
        scores = tl.where(tl.load(Keep + row * n + keys)[None, :], scores * log2e, -1e9)
        values = tl.load(V + base + keys[:, None] * D + d[None, :])
        peak, total, acc = tl_softmax_step(scores, values, peak, total, acc)
    opening = tl.sigmoid(tl.load(Gate + own).to(tl.float32))
    tl.store(Out + own, (acc / total[:, None] * opening).to(Out.dtype.element_ty))
