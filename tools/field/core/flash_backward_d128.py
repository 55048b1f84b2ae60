"""Flash attention backward, causal, head dimension 128: a delta kernel, a dK/dV kernel and a dQ kernel.

The `tuned` forms read a tile again for its second dot, and mask only on the diagonal.
"""

import torch
import torch.nn.functional as F

import tileir as ti
from field.attention import LOG2E, causal_forward, causal_weights
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("flash_backward_d128")


@ti.kernel
def ti_delta(o: ti.View, do: ti.View, delta: ti.ViewMut, *, dim: int):
    head, first = ti.block_id(1), ti.block_id(0) * 32
    a, b = (x[head].read_checked((first, 0), (32, dim)).astype(ti.f32) for x in (o, do))
    delta[head].write_checked((first,), ti.sum(a * b, axis=1))


@ti.kernel
def ti_dkdv(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    do: ti.View,
    lse: ti.View,
    delta: ti.View,
    dk: ti.ViewMut,
    dv: ti.ViewMut,
    *,
    dim: int,
    own: int,
    step: int,
    tuned: bool,
):
    head, first, scale = ti.block_id(1), ti.block_id(0) * own, dim**-0.5
    keys, values = k[head].read_checked((first, 0), (own, dim)), v[head].read_checked((first, 0), (own, dim))
    key_ids = first + ti.arange(own)[:, None]
    dkeys, dvalues = ti.zeros((own, dim)), ti.zeros((own, dim))
    for start in range(first, q.shape[1], step):
        queries, grads = q[head].read_checked((start, 0), (step, dim)), do[head].read_checked((start, 0), (step, dim))
        p = ti.fast.exp2(ti.dot(keys, queries.T) * (scale * LOG2E) - lse[head].read_checked((start,), (step,)) * LOG2E)
        if not tuned or start < first + own:
            p = ti.where(key_ids <= start + ti.arange(step), p, 0.0)
        dvalues = ti.dot(p.astype(q.dtype), grads, dvalues)
        if tuned:
            grads, queries = (
                do[head].read_checked((start, 0), (step, dim)),
                q[head].read_checked((start, 0), (step, dim)),
            )
        ds = p * (ti.dot(values, grads.T) - delta[head].read_checked((start,), (step,)))
        dkeys = ti.dot(ds.astype(q.dtype), queries, dkeys)
    dk[head].write_checked((first, 0), dkeys * scale)
    dv[head].write_checked((first, 0), dvalues)


@ti.kernel
def ti_dq(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    do: ti.View,
    lse: ti.View,
    delta: ti.View,
    dq: ti.ViewMut,
    *,
    dim: int,
    own: int,
    step: int,
    tuned: bool,
):
    head, first, scale = ti.block_id(1), ti.block_id(0) * own, dim**-0.5
    queries, grads = q[head].read_checked((first, 0), (own, dim)), do[head].read_checked((first, 0), (own, dim))
    row_lse = lse[head].read_checked((first,), (own,))[:, None] * LOG2E
    row_delta = delta[head].read_checked((first,), (own,))[:, None]
    query_ids = first + ti.arange(own)[:, None]
    total = ti.zeros((own, dim))
    for start in range(0, first + own, step):
        keys, values = k[head].read_checked((start, 0), (step, dim)), v[head].read_checked((start, 0), (step, dim))
        p = ti.fast.exp2(ti.dot(queries, keys.T) * (scale * LOG2E) - row_lse)
        if not tuned or start + step > first:
            p = ti.where(start + ti.arange(step) <= query_ids, p, 0.0)
        ds = p * (ti.dot(grads, values.T) - row_delta)
        if tuned:
            keys = k[head].read_checked((start, 0), (step, dim))
        total = ti.dot(ds.astype(q.dtype), keys, total)
    dq[head].write_checked((first, 0), total * scale)


@case
def flash_backward_d128(dev: str, small: bool) -> Contest:
    heads, n, dim = (2, 256, 128) if small else (32, 4096, 128)
    q, k, v, do = (randn((heads, n, dim), dev, half(small)) for _ in range(4))
    exact_o, lse = causal_forward(q, k, v)
    o = exact_o.to(q.dtype)

    def expected():
        grads = []
        for h in range(heads):
            p, g = causal_weights(q[h], k[h])[0], do[h].float()
            ds = p * (g @ v[h].float().T - (g * exact_o[h]).sum(-1, keepdim=True)) * dim**-0.5
            grads.append((ds @ k[h].float(), ds.T @ q[h].float(), p.T @ g))
        return tuple(torch.stack(each) for each in zip(*grads))

    def ours(kv, qq, tuned):  # each is (own, step, options)
        dq, dk, dv, delta = blank(q), blank(k), blank(v), blank(lse)
        dkdv_kernel, dq_kernel = ti_dkdv.options(**kv[2]), ti_dq.options(**qq[2])

        def run():
            ti_delta[ti.cdiv(n, 32), heads](o, do, delta, dim=dim)
            dkdv_kernel[ti.cdiv(n, kv[0]), heads](
                q, k, v, do, lse, delta, dk, dv, dim=dim, own=kv[0], step=kv[1], tuned=tuned
            )
            dq_kernel[ti.cdiv(n, qq[0]), heads](
                q, k, v, do, lse, delta, dq, dim=dim, own=qq[0], step=qq[1], tuned=tuned
            )
            return dq, dk, dv

        return run

    def theirs(kv, qq):  # each is (own, step, warps, stages)
        dq, dk, dv, delta = blank(q), blank(k), blank(v), blank(lse)

        def run():
            twin.tl_delta[(heads * n // 32,)](o, do, delta, dim)
            twin.tl_dkdv[(ti.cdiv(n, kv[0]), heads)](
                q, k, v, do, lse, delta, dk, dv, n, dim**-0.5, dim, kv[0], kv[1], num_warps=kv[2], num_stages=kv[3]
            )
            twin.tl_dq[(ti.cdiv(n, qq[0]), heads)](
                q, k, v, do, lse, delta, dq, n, dim**-0.5, dim, qq[0], qq[1], num_warps=qq[2], num_stages=qq[3]
            )
            return dq, dk, dv

        return run

    def sdpa(backend):
        state = []

        def run():
            if not state:  # the forward runs once, in the first call, which is not timed
                leaves = [x[None].detach().requires_grad_() for x in (q, k, v)]
                with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
                    state.extend((F.scaled_dot_product_attention(*leaves, is_causal=True), leaves, do[None]))
            return torch.autograd.grad(*state, retain_graph=True)

        return run

    return Contest(
        expected,
        ours={
            "64x64": ours((64, 64, {}), (64, 64, {}), False),
            "64x64 reread": ours((64, 64, {}), (64, 64, {}), True),
            "128x64 reread w8": ours((128, 64, {"warps": 8}), (128, 64, {"warps": 8}), True),
        },
        triton={
            "64x64 w4 s2": theirs((64, 64, 4, 2), (64, 64, 4, 2)),
            "128x64 w8 s3": theirs((128, 64, 8, 3), (128, 64, 8, 3)),
            "128x32, 128x128 w8": theirs((128, 32, 8, 3), (128, 128, 8, 2)),
        },
        torch={"flash": sdpa("FLASH_ATTENTION")} | ({} if small else {"cudnn": sdpa("CUDNN_ATTENTION")}),
    )
