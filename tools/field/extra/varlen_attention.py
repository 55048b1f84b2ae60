"""Causal attention over packed sequences of unequal length, on (token, head, dim)."""

import itertools

import torch

import tileir as ti
from field.attention import LOG2E, causal_forward, softmax_start, softmax_step
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("varlen_attention")


@ti.kernel
def varlen(
    q: ti.View, k: ti.View, v: ti.View, starts: ti.View, out: ti.ViewMut, *, dim: int, bm: int, bn: int, fast: bool
):
    exp, unit = (ti.fast.exp2, LOG2E) if fast else (ti.exp, 1.0)
    first, head, seq = ti.block_id(0) * bm, ti.block_id(1), ti.block_id(2)
    begin, end = starts.read((seq,)), starts.read((seq + 1,))
    if first >= end - begin:
        return
    keys, values = k[begin:end, head], v[begin:end, head]
    queries, query_ids = q[begin:end, head].read_checked((first, 0), (bm, dim)), first + ti.arange(bm)[:, None]
    peak, total, acc = softmax_start(bm, dim)
    for at in range(0, min(first + bm, end - begin), bn):
        scores = ti.dot(queries, keys.read_checked((at, 0), (bn, dim)).T) * (dim**-0.5 * unit)
        if not fast or at + bn > first:  # the tuned forms mask only on the diagonal
            scores = ti.where(at + ti.arange(bn) <= query_ids, scores, -ti.inf)
        peak, total, acc = softmax_step(scores, values.read_checked((at, 0), (bn, dim)), peak, total, acc, exp)
    out[begin:end, head].write_checked((first, 0), acc / total)


@case
def varlen_attention(dev: str, small: bool) -> Contest:
    heads, dim = 2 if small else 16, 128
    lens = [5, 200, 64] if small else torch.randint(128, 3073, (16,)).tolist()
    starts = torch.tensor([0, *itertools.accumulate(lens)], dtype=torch.int32, device=dev)
    q, k, v = (randn((sum(lens), heads, dim), dev, half(small)) for _ in "qkv")

    def expected():
        sequences = zip(*(x.transpose(0, 1).split(lens, 1) for x in (q, k, v)))
        return torch.cat([causal_forward(*sequence)[0] for sequence in sequences], 1).transpose(0, 1)

    def outputs():
        return blank(q)

    def ours(out, bm, bn, fast=False, **options):
        grid = ti.cdiv(max(lens), bm), heads, len(lens)
        tuned(varlen, **options)[grid](q, k, v, starts, out, dim=dim, bm=bm, bn=bn, fast=fast)
        return out

    def theirs(out, bm, bn, **options):
        grid = ti.cdiv(max(lens), bm), heads, len(lens)
        twin.tl_varlen[grid](q, k, v, starts, out, dim**-0.5 * LOG2E, heads, dim, bm, bn, **options)
        return out

    def flash():
        return torch.ops.aten._flash_attention_forward(q, k, v, starts, starts, max(lens), max(lens), 0.0, True, False)[
            0
        ]

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bm=64, bn=64),
                "128x128 exp2 fast": dict(bm=128, bn=128, fast=True, fast_math=True, warps=8),
                "128x128 exp2": dict(bm=128, bn=128, fast=True, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4 s3": dict(bm=64, bn=64, num_warps=4, num_stages=3),
                "128x64 w8 s3": dict(bm=128, bn=64, num_warps=8, num_stages=3),
                "128x128 w8 s3": dict(bm=128, bn=128, num_warps=8, num_stages=3),
            },
        ),
        {} if small else {"flash": flash},
    )
