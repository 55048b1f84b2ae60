"""The twin of `field.core.paged_gqa_decode`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_decode_split(
    Q,
    KC,
    VC,
    Table,
    Lens,
    Part,
    Lse,
    scale,
    table_stride,
    HQ: tl.constexpr,
    HKV: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    SPLITS: tl.constexpr,
    BN: tl.constexpr,
):
    head, seq, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    length = tl.load(Lens + seq)
    span = tl.cdiv(tl.cdiv(length, SPLITS), BN) * BN
    g, d = tl.arange(0, 16), tl.arange(0, D)
    live = g < HQ // HKV
    row = seq * HQ + head * (HQ // HKV) + g
    q = tl.load(Q + row[:, None] * D + d[None, :], mask=live[:, None], other=0.0)
    peak, total, acc = tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32), tl.zeros((16, D), tl.float32)
    for at in range(split * span, tl.minimum(split * span + span, length), BN):
        n = at + tl.arange(0, BN)
        inside = n < length
        page = tl.load(Table + seq * table_stride + n // PAGE, mask=inside, other=0).to(tl.int64)
        offset = (((page * PAGE + n % PAGE) * HKV + head) * D)[:, None] + d[None, :]
        k = tl.load(KC + offset, mask=inside[:, None], other=0.0)
        scores = tl.where(inside[None, :], tl.dot(q, tl.trans(k)) * scale, float("-inf"))
        v = tl.load(VC + offset, mask=inside[:, None], other=0.0)
        peak, total, acc = tl_softmax_step(scores, v, peak, total, acc)
    total = tl.maximum(total, 1e-30)
    tl.store(Part + (row * SPLITS + split)[:, None] * D + d[None, :], acc / total[:, None], mask=live[:, None])
    tl.store(Lse + row * SPLITS + split, peak + tl.log2(total), mask=live)
