"""The twin of `field.core.mla_decode`."""

import triton
import triton.language as tl

from field.twins.common import tl_softmax_step


@triton.jit
def tl_mla_split(
    Q,
    Cache,
    Table,
    Lens,
    Part,
    Lse,
    scale,
    table_stride,
    H: tl.constexpr,
    PAGE: tl.constexpr,
    SPLITS: tl.constexpr,
    BH: tl.constexpr,
    BN: tl.constexpr,
):
    seq, split = tl.program_id(1), tl.program_id(2)
    length = tl.load(Lens + seq)
    span = tl.cdiv(tl.cdiv(length, SPLITS), BN) * BN
    row, n = seq * H + tl.program_id(0) * BH + tl.arange(0, BH), tl.arange(0, BN)
    d, r = tl.arange(0, 512), 512 + tl.arange(0, 64)
    q_latent, q_rope = tl.load(Q + row[:, None] * 576 + d[None, :]), tl.load(Q + row[:, None] * 576 + r[None, :])
    peak, total, acc = tl.full((BH,), -1e30, tl.float32), tl.zeros((BH,), tl.float32), tl.zeros((BH, 512), tl.float32)
    for at in range(split * span, tl.minimum(split * span + span, length), BN):
        page = tl.load(Table + seq * table_stride + at // PAGE).to(tl.int64)
        rows = Cache + page * PAGE * 576 + (at % PAGE + n)[:, None] * 576
        latent, rope = tl.load(rows + d[None, :]), tl.load(rows + r[None, :])
        scores = tl.dot(q_rope, tl.trans(rope), tl.dot(q_latent, tl.trans(latent))) * scale
        scores = tl.where(at + n[None, :] < length, scores, float("-inf"))
        peak, total, acc = tl_softmax_step(scores, latent, peak, total, acc)
    total = tl.maximum(total, 1e-30)
    tl.store(Part + (row * SPLITS + split)[:, None] * 512 + d[None, :], acc / total[:, None])
    tl.store(Lse + row * SPLITS + split, peak + tl.log2(total))
