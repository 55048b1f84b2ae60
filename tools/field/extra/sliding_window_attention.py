"""Causal attention over a window of the latest keys, with four query heads to a key head."""

import torch

import tileir as ti
from field.attention import LOG2E, softmax_start, softmax_step
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("sliding_window_attention")


@ti.kernel
def windowed(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    out: ti.ViewMut,
    window: int,
    *,
    group: int,
    dim: int,
    bm: int,
    bn: int,
    fast: bool,
):
    exp, unit = (ti.fast.exp2, LOG2E) if fast else (ti.exp, 1.0)
    first, head = ti.block_id(0) * bm, ti.block_id(1)
    keys, values = k[head // group], v[head // group]
    queries, query_ids = q[head].read_checked((first, 0), (bm, dim)), first + ti.arange(bm)[:, None]
    peak, total, acc = softmax_start(bm, dim)
    for at in range(max(first - window + 1, 0) // bn * bn, first + bm, bn):
        scores = ti.dot(queries, keys.read_checked((at, 0), (bn, dim)).T) * (dim**-0.5 * unit)
        if not fast or at + bn > first or at < first + bm - window:  # the tuned forms mask only at the window's ends
            age = query_ids - (at + ti.arange(bn))
            scores = ti.where((age >= 0) & (age < window), scores, -ti.inf)
        peak, total, acc = softmax_step(scores, values.read_checked((at, 0), (bn, dim)), peak, total, acc, exp)
    out[head].write_checked((first, 0), acc / total)


@case
def sliding_window_attention(dev: str, small: bool) -> Contest:
    heads, group, n, window, dim = (2, 2, 512, 272, 128) if small else (32, 4, 8192, 1024, 128)
    q, k, v = (randn((count, n, dim), dev, half(small)) for count in (heads, heads // group, heads // group))

    def expected():
        hidden, rows = ~torch.ones(n, n, dtype=torch.bool, device=dev).tril().triu(1 - window), []
        for head in range(heads):
            scores = (q[head].float() * dim**-0.5) @ k[head // group].float().T
            rows.append(scores.masked_fill_(hidden, -torch.inf).softmax(-1) @ v[head // group].float())
        return torch.stack(rows)

    def outputs():
        return blank(q)

    def ours(out, bm, bn, fast=False, **options):
        tuned(windowed, **options)[n // bm, heads](q, k, v, out, window, group=group, dim=dim, bm=bm, bn=bn, fast=fast)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_windowed[n // bm, heads](q, k, v, out, n, window, dim**-0.5 * LOG2E, group, dim, bm, bn, **options)
        return out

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
    )
