"""Split-KV decode and its merge, on an fp8 cache with a scale for each token and head, and ragged lengths."""

import math

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import FP8, blank, half, randn, zeros
from field.twins import Twin

twin = Twin("fp8_kv_decode")


@ti.kernel
def decode(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    k_scale: ti.View,
    v_scale: ti.View,
    lengths: ti.View,
    part: ti.ViewMut,
    lse: ti.ViewMut,
    *,
    dim: int,
    group: int,
    bn: int,
):
    split, head, seq = ti.block_id(0), ti.block_id(1), ti.block_id(2)
    length = lengths.read((seq,))
    span = ti.cdiv(length, ti.grid_size(0) * bn) * bn
    queries = q.read((seq, head * group, 0), (group, dim))
    peak, total, acc = ti.full((group,), -math.inf), ti.zeros((group,)), ti.zeros((group, dim))
    for j in range(split * span, min((split + 1) * span, length), bn):
        keys = k.read_checked((seq, head, j, 0), (bn, dim)).astype(q.dtype)
        scores = ti.dot(queries, keys.T) * (k_scale.read_checked((seq, head, j), (bn,)) * dim**-0.5)
        scores = ti.where(j + ti.arange(bn) < length, scores, -math.inf)
        new_peak = ti.maximum(peak, ti.max(scores, axis=1))
        weights, decay = ti.exp(scores - new_peak[:, None]), ti.exp(peak - new_peak)
        scaled = (weights * v_scale.read_checked((seq, head, j), (bn,))).astype(q.dtype)
        acc = ti.dot(scaled, v.read_checked((seq, head, j, 0), (bn, dim)).astype(q.dtype), acc * decay[:, None])
        peak, total = new_peak, total * decay + ti.sum(weights, axis=1)
    part[seq, :, split].write((head * group, 0), acc / ti.maximum(total, 1e-20)[:, None])
    lse[seq, :, split].write((head * group,), peak + ti.log(total))


@ti.kernel
def merge(part: ti.View, lse: ti.View, out: ti.ViewMut, *, splits: int, dim: int):
    head, seq = ti.block_id(0), ti.block_id(1)
    logs = lse.read((seq, head, 0), (splits,))
    weights = ti.exp(logs - ti.max(logs))
    mixed = ti.sum(part.read((seq, head, 0, 0), (splits, dim)) * weights[:, None], axis=0)
    out.write((seq, head, 0), mixed / ti.sum(weights))


@case
def fp8_kv_decode(dev: str, small: bool) -> Contest:
    seqs, kv_heads, tokens = (2, 2, 640) if small else (32, 8, 8192)
    dim, group, splits = 128, 8, 8
    heads = kv_heads * group
    q = randn((seqs, heads, dim), dev, half(small))
    k, v = (randn((seqs, kv_heads, tokens, dim), dev, FP8, 32) for _ in range(2))
    k_scale, v_scale = ((torch.rand((seqs, kv_heads, tokens), device=dev) + 0.5) / 32 for _ in range(2))
    lengths = torch.randint(tokens // 4, tokens + 1, (seqs,), device=dev, dtype=torch.int32)

    def expected():
        scores = q.float().reshape(seqs, kv_heads, group, dim) @ k.float().mT * k_scale[:, :, None] * dim**-0.5
        hidden = torch.arange(tokens, device=dev) >= lengths[:, None, None, None]
        return (scores.masked_fill(hidden, -math.inf).softmax(3) * v_scale[:, :, None]) @ v.float()

    def outputs():
        return (
            blank(q),
            zeros((seqs, heads, splits, dim), dev, torch.float32),
            zeros((seqs, heads, splits), dev, torch.float32),
        )

    def ours(outs, bn, **options):
        out, part, lse = outs
        tuned(decode, **options)[splits, kv_heads, seqs](
            q, k, v, k_scale, v_scale, lengths, part, lse, dim=dim, group=group, bn=bn
        )
        merge[heads, seqs](part, lse, out, splits=splits, dim=dim)
        return out

    def theirs(outs, bn, **options):
        out, part, lse = outs
        twin.tl_decode[splits, kv_heads, seqs](
            q, k, v, k_scale, v_scale, lengths, part, lse, tokens, kv_heads, splits, group, dim, bn, **options
        )
        twin.tl_combine[(seqs * heads,)](part, lse, out, splits, dim)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {"64": dict(bn=64), "64 fast w2": dict(bn=64, fast_math=True, warps=2), "64 w2": dict(bn=64, warps=2)},
        ),
        each(
            theirs,
            outputs,
            {
                "64 w4 s3": dict(bn=64, num_warps=4, num_stages=3),
                "128 w4 s2": dict(bn=128, num_warps=4, num_stages=2),
                "64 w2 s2": dict(bn=64, num_warps=2, num_stages=2),
            },
        ),
    )
