"""The tutorial's causal attention, against cuDNN."""

import torch
import torch.nn.functional as F

import tileir as ti
from field.harness import Contest, case
from field.tensors import blank, randn


@ti.kernel
def causal_attention(q: ti.View, k: ti.View, v: ti.View, out: ti.ViewMut, *, dim: int, step: int):
    head, first = ti.block_id(1), ti.block_id(0) * step
    queries = q[head].read_checked((first, 0), (step, dim))
    query_ids = first + ti.arange(step)[:, None]
    peak, total = ti.full((step, 1), -ti.inf, ti.f32), ti.zeros((step, 1), ti.f32)
    mixed = ti.zeros((step, dim), ti.f32)
    for start in range(0, first + step, step):
        scores = ti.dot(queries, k[head].read_checked((start, 0), (step, dim)).T) * dim**-0.5
        scores = ti.where(start + ti.arange(step) <= query_ids, scores, -ti.inf)
        new_peak = ti.maximum(peak, ti.max(scores, axis=1, keepdims=True))
        weights, decay = ti.exp(scores - new_peak), ti.exp(peak - new_peak)
        mixed = ti.dot(weights.astype(v.dtype), v[head].read_checked((start, 0), (step, dim)), mixed * decay)
        peak, total = new_peak, total * decay + ti.sum(weights, axis=1, keepdims=True)
    out[head].write_checked((first, 0), mixed / total)


@case
def tutorial_attention(dev: str, small: bool) -> Contest:
    heads, tokens = (2, 128) if small else (64, 4096)
    q, k, v = (randn((heads, tokens, 128), dev, torch.bfloat16) for _ in range(3))

    def by(step):
        out = blank(q)
        return lambda: (causal_attention[tokens // step, heads](q, k, v, out, dim=128, step=step), out)[1]

    def peer():
        backends = torch.nn.attention.SDPBackend
        with torch.nn.attention.sdpa_kernel(backends.MATH if small else backends.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]

    return Contest(peer, {"64": by(64), "128": by(128)}, torch={"cuDNN": peer})
