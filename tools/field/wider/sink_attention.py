"""Causal attention with ALiBi slopes and a learned sink for each head, on (batch, token, head, dim)."""

import math

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("sink_attention")


@ti.kernel
def attend(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    slopes: ti.View,
    sinks: ti.View,
    out: ti.ViewMut,
    *,
    dim: int,
    group: int,
    bm: int,
    bn: int,
):
    i, head, batch = ti.block_id(0) * bm, ti.block_id(1), ti.block_id(2)
    keys, values = k[batch, :, head // group], v[batch, :, head // group]
    queries = q[batch, :, head].read_checked((i, 0), (bm, dim))
    slope, rows = slopes.read((head,)), i + ti.arange(bm)
    peak, total, acc = ti.zeros((bm,)) + sinks.read((head,)), ti.full((bm,), 1.0), ti.zeros((bm, dim))
    for j in range(0, i + bm, bn):
        distance = rows[:, None] - (j + ti.arange(bn))
        scores = ti.dot(queries, keys.read_checked((j, 0), (bn, dim)).T) * dim**-0.5 - slope * distance
        scores = ti.where(distance >= 0, scores, -math.inf)
        new_peak = ti.maximum(peak, ti.max(scores, axis=1))
        weights, decay = ti.exp(scores - new_peak[:, None]), ti.exp(peak - new_peak)
        acc = ti.dot(weights.astype(v.dtype), values.read_checked((j, 0), (bn, dim)), acc * decay[:, None])
        peak, total = new_peak, total * decay + ti.sum(weights, axis=1)
    out[batch, :, head].write_checked((i, 0), acc / total[:, None])


@case
def sink_attention(dev: str, small: bool) -> Contest:
    batch, tokens, heads = (1, 200, 8) if small else (2, 2048, 32)
    dim, group = 128, 4
    q = randn((batch, tokens, heads, dim), dev, half(small))
    k, v = (randn((batch, tokens, heads // group, dim), dev, half(small)) for _ in range(2))
    slopes, sinks = 2 ** (-8 * torch.arange(1, heads + 1, device=dev) / heads), randn((heads,), dev, torch.float32)

    def expected():
        keys, values = (t.float().repeat_interleave(group, 2).transpose(1, 2) for t in (k, v))
        at = torch.arange(tokens, device=dev)
        distance = at[:, None] - at
        scores = q.float().transpose(1, 2) @ keys.mT * dim**-0.5 - slopes[:, None, None] * distance
        scores = scores.masked_fill(distance < 0, -math.inf)
        log_total = torch.logaddexp(scores.logsumexp(3, keepdim=True), sinks[:, None, None])
        return ((scores - log_total).exp() @ values).transpose(1, 2)

    def outputs():
        return blank(q)

    def ours(out, bm, bn, **options):
        tuned(attend, **options)[ti.cdiv(tokens, bm), heads, batch](
            q, k, v, slopes, sinks, out, dim=dim, group=group, bm=bm, bn=bn
        )
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_attend[ti.cdiv(tokens, bm), heads, batch](
            q, k, v, slopes, sinks, out, tokens, heads, group, dim, bm, bn, **options
        )
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x64": dict(bm=128, bn=64),
                "128x128 w8": dict(bm=128, bn=128, warps=8),
                "128x128 fast w8": dict(bm=128, bn=128, fast_math=True, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x64 w8 s3": dict(bm=128, bn=64, num_warps=8, num_stages=3),
                "128x128 w8 s2": dict(bm=128, bn=128, num_warps=8, num_stages=2),
                "64x64 w4 s3": dict(bm=64, bn=64, num_warps=4, num_stages=3),
            },
        ),
    )
