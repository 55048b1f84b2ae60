"""Causal attention backward in one kernel. A block owns a tile of keys, and adds its part of dq by atomics.

Both sides are given delta, and zero the f32 dq first.
"""

import torch

import tileir as ti
from field.attention import LOG2E, causal_forward, causal_weights
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("attention_backward_fused")


@ti.kernel
def backward(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    do: ti.View,
    lse: ti.View,
    delta: ti.View,
    dq: ti.ViewMut,
    dk: ti.ViewMut,
    dv: ti.ViewMut,
    *,
    dim: int,
    own: int,
    step: int,
    fast: bool,
):
    exp, unit = (ti.fast.exp2, LOG2E) if fast else (ti.exp, 1.0)
    first, head, scale = ti.block_id(0) * own, ti.block_id(1), dim**-0.5
    keys, values = k[head].read_checked((first, 0), (own, dim)), v[head].read_checked((first, 0), (own, dim))
    key_ids = first + ti.arange(own)[:, None]
    dkeys, dvalues = ti.zeros((own, dim)), ti.zeros((own, dim))
    for at in range(first, q.shape[1], step):
        queries, grads = q[head].read_checked((at, 0), (step, dim)), do[head].read_checked((at, 0), (step, dim))
        p = exp(ti.dot(keys, queries.T) * (scale * unit) - lse[head].read_checked((at,), (step,)) * unit)
        if not fast or at < first + own:  # the tuned forms mask only on the diagonal
            p = ti.where(key_ids <= at + ti.arange(step), p, 0.0)
        dvalues = ti.dot(p.astype(q.dtype), grads, dvalues)
        ds = (p * (ti.dot(values, grads.T) - delta[head].read_checked((at,), (step,))) * scale).astype(q.dtype)
        dkeys = ti.dot(ds, queries, dkeys)
        dq[head].atomic_add((at, 0), ti.dot(ds.T, keys))
    dk[head].write_checked((first, 0), dkeys)
    dv[head].write_checked((first, 0), dvalues)


@case
def attention_backward_fused(dev: str, small: bool) -> Contest:
    heads, n, dim = (2, 256, 64) if small else (64, 2048, 64)
    q, k, v, do = (randn((heads, n, dim), dev, half(small)) for _ in range(4))
    out, lse = causal_forward(q, k, v)
    delta = (out * do).sum(-1)

    def expected():
        grads = []
        for head in range(heads):
            leaves = [x[head].float().requires_grad_() for x in (q, k, v)]
            grads.append(torch.autograd.grad(causal_weights(*leaves[:2])[0] @ leaves[2], leaves, do[head].float()))
        return tuple(torch.stack(by_head) for by_head in zip(*grads))

    def outputs():
        return blank(q, torch.float32), blank(k), blank(v)

    def ours(outs, own, step, fast=False, **options):
        outs[0].zero_()
        tuned(backward, **options)[n // own, heads](
            q, k, v, do, lse, delta, *outs, dim=dim, own=own, step=step, fast=fast
        )
        return outs

    def theirs(outs, own, step, **options):
        outs[0].zero_()
        twin.tl_backward[n // own, heads](q, k, v, do, lse, delta, *outs, n, dim**-0.5, dim, own, step, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(own=64, step=64),
                "64x64 exp2": dict(own=64, step=64, fast=True, warps=4),
                "128x64 exp2": dict(own=128, step=64, fast=True, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4 s2": dict(own=64, step=64, num_warps=4, num_stages=2),
                "128x64 w8 s3": dict(own=128, step=64, num_warps=8, num_stages=3),
                "128x128 w8 s2": dict(own=128, step=128, num_warps=8, num_stages=2),
            },
        ),
    )
