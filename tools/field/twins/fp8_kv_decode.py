"""The twin of `field.wider.fp8_kv_decode`."""

import triton
import triton.language as tl

from field.twins.common import tl_combine

__all__ = ["tl_combine", "tl_decode"]


@triton.jit
def tl_decode(
    Q,
    K,
    V,
    KScale,
    VScale,
    Lengths,
    Part,
    Lse,
    n,
    H: tl.constexpr,
    S: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
):
    split, pair = tl.program_id(0), tl.program_id(2) * H + tl.program_id(1)
    length, gs, ds = tl.load(Lengths + tl.program_id(2)), tl.arange(0, 16), tl.arange(0, D)[None, :]
    span, rows = tl.cdiv(length, S * BN) * BN, pair * G + gs
    queries = tl.load(Q + rows[:, None] * D + ds, mask=gs[:, None] < G, other=0.0)
    peak, total = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    acc = tl.zeros((16, D), tl.float32)
    for j in range(split * span, tl.minimum((split + 1) * span, length), BN):
        js = j + tl.arange(0, BN)
        at, inside = pair * n + js, js < n
        keys = tl.load(K + at[:, None] * D + ds, mask=inside[:, None], other=0.0).to(queries.dtype)
        scale = tl.load(KScale + at, mask=inside, other=0.0) * (D**-0.5 * 1.44269504)
        scores = tl.where(js[None, :] < length, tl.dot(queries, tl.trans(keys)) * scale[None, :], -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        scaled = (weights * tl.load(VScale + at, mask=inside, other=0.0)[None, :]).to(queries.dtype)
        values = tl.load(V + at[:, None] * D + ds, mask=inside[:, None], other=0.0).to(queries.dtype)
        acc = tl.dot(scaled, values, acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    tl.store(Part + (rows[:, None] * S + split) * D + ds, acc / tl.maximum(total, 1e-20)[:, None], mask=gs[:, None] < G)
    tl.store(Lse + rows * S + split, peak + tl.log2(total), mask=gs < G)
