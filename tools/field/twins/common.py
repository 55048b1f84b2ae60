"""Triton code that several twins use."""

import triton
import triton.language as tl


@triton.jit
def tl_grouped_ids(blocks_m, blocks_n):
    pid = tl.program_id(0)
    first = pid // (8 * blocks_n) * 8
    rows = tl.minimum(blocks_m - first, 8)
    return first + pid % (8 * blocks_n) % rows, pid % (8 * blocks_n) // rows


@triton.jit
def tl_softmax_step(scores, values, peak, total, acc):
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp2(scores - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
    return new_peak, total * decay + tl.sum(weights, 1), acc


@triton.jit
def tl_combine(Part, Lse, Out, SPLITS: tl.constexpr, D: tl.constexpr):
    row = tl.program_id(0)
    s, d = row * SPLITS + tl.arange(0, SPLITS), tl.arange(0, D)
    logs = tl.load(Lse + s)
    weights = tl.exp2(logs - tl.max(logs, 0))
    mixed = tl.sum(tl.load(Part + s[:, None] * D + d[None, :]) * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(Out + row * D + d, mixed.to(Out.dtype.element_ty))
