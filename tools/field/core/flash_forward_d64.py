"""Flash attention forward, causal, head dimension 64, with lse. The first form is the tutorial's kernel."""

import torch

import tileir as ti
from field.attention import LOG2E, causal_forward
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("flash_forward_d64")


@ti.kernel
def ti_attention(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    out: ti.ViewMut,
    lse: ti.ViewMut,
    *,
    dim: int,
    bm: int = 64,
    bn: int = 64,
    fast: bool = False,
):
    exp, unit = (ti.fast.exp2, LOG2E) if fast else (ti.exp, 1.0)
    head, first = ti.block_id(1), ti.block_id(0) * bm
    queries = q[head].read_checked((first, 0), (bm, dim))
    query_ids = first + ti.arange(bm)[:, None]
    peak, total = ti.full((bm, 1), -ti.inf, ti.f32), ti.zeros((bm, 1), ti.f32)
    mixed = ti.zeros((bm, dim), ti.f32)
    for start in range(0, first + bm, bn):
        scores = ti.dot(queries, k[head].read_checked((start, 0), (bn, dim)).T) * (dim**-0.5 * unit)
        if not fast or start + bn > first:  # the tuned forms mask only on the diagonal
            scores = ti.where(start + ti.arange(bn) <= query_ids, scores, -ti.inf)
        new_peak = ti.maximum(peak, ti.max(scores, axis=1, keepdims=True))
        weights, decay = exp(scores - new_peak), exp(peak - new_peak)
        values = v[head].read_checked((start, 0), (bn, dim))
        mixed = ti.dot(weights.astype(v.dtype), values, mixed * decay)
        peak, total = new_peak, total * decay + ti.sum(weights, axis=1, keepdims=True)
    out[head].write_checked((first, 0), mixed / total)
    lse[head].write_checked((first,), (peak / unit + ti.log(total))[:, 0])


@case
def flash_forward_d64(dev: str, small: bool) -> Contest:
    heads, n, dim = (2, 256, 64) if small else (64, 4096, 64)
    q, k, v = (randn((heads, n, dim), dev, half(small)) for _ in range(3))

    def ours(bm, bn, fast, **options):
        out, lse, kernel = blank(q), torch.zeros(heads, n, device=dev), ti_attention.options(**options)

        def run():
            kernel[ti.cdiv(n, bm), heads](q, k, v, out, lse, dim=dim, bm=bm, bn=bn, fast=fast)
            return out, lse

        return run

    def theirs(bm, bn, warps, stages):
        out, lse = blank(q), torch.zeros(heads, n, device=dev)

        def run():
            twin.tl_attention[(ti.cdiv(n, bm), heads)](
                q, k, v, out, lse, n, dim**-0.5, dim, bm, bn, num_warps=warps, num_stages=stages
            )
            return out, lse

        return run

    q4, k4, v4, aten = q[None], k[None], v[None], torch.ops.aten
    return Contest(
        lambda: causal_forward(q, k, v),
        ours={
            "tutorial": ours(64, 64, False),
            "64x64 exp2": ours(64, 64, True),
            "128x128 exp2": ours(128, 128, True, warps=8),
        },
        triton={
            "64x64 w4": theirs(64, 64, 4, 3),
            "128x64 w8": theirs(128, 64, 8, 3),
            "128x128 w8": theirs(128, 128, 8, 3),
        },
        torch={}
        if small
        else {
            "flash": lambda: tuple(aten._scaled_dot_product_flash_attention(q4, k4, v4, 0.0, True)[:2]),
            "cudnn": lambda: tuple(aten._scaled_dot_product_cudnn_attention(q4, k4, v4, None, True, 0.0, True)[:2]),
        },
    )
