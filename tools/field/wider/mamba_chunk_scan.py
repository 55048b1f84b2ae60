"""The outputs of a Mamba-2 chunk: the decayed state that enters it, the causal part within it, and the skip."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("mamba_chunk_scan")


@ti.kernel
def chunk_scan(
    x: ti.View,
    cb: ti.View,
    c: ti.View,
    states: ti.View,
    dt: ti.View,
    decay: ti.View,
    skip: ti.View,
    out: ti.ViewMut,
    *,
    dim: int,
    state: int,
    bm: int,
    bk: int,
):
    i, head, chunk = ti.block_id(0) * bm, ti.block_id(1), ti.block_id(2)
    xs, here = x[chunk, :, head], decay.read((chunk, head, i), (bm,))[:, None]
    acc = ti.dot(c[chunk].read((i, 0), (bm, state)), states[chunk, head].read((0, 0), (dim, state)).T) * ti.exp(here)
    for k in range(0, i + bm, bk):
        weights = cb[chunk].read((i, k), (bm, bk)) * ti.exp(here - decay.read((chunk, head, k), (bk,)))
        weights *= dt.read((chunk, head, k), (bk,))
        weights = ti.where(i + ti.arange(bm)[:, None] >= k + ti.arange(bk), weights, 0.0)
        acc = ti.dot(weights.astype(x.dtype), xs.read((k, 0), (bk, dim)), acc)
    out[chunk, :, head].write((i, 0), acc + xs.read((i, 0), (bm, dim)).astype(ti.f32) * skip.read((head,)))


@case
def mamba_chunk_scan(dev: str, small: bool) -> Contest:
    chunks, heads = (2, 2) if small else (64, 80)
    length, dim, state = 256, 64, 128
    x, c = randn((chunks, length, heads, dim), dev, half(small)), randn((chunks, length, state), dev, half(small))
    cb, skip = randn((chunks, length, length), dev, torch.float32), randn((heads,), dev, torch.float32)
    states = randn((chunks, heads, dim, state), dev, half(small), state**-0.5)
    dt = 0.3 * torch.rand((chunks, heads, length), device=dev)
    decay = (-0.1 * dt).cumsum(2)

    def expected():
        weights = (cb[:, None] * (decay[..., None] - decay[:, :, None]).exp() * dt[:, :, None]).tril()
        y = weights @ x.float().transpose(1, 2) + c.float()[:, None] @ states.float().mT * decay.exp()[..., None]
        return y.transpose(1, 2) + x * skip[:, None]

    def outputs():
        return blank(x)

    inputs = x, cb, c, states, dt, decay, skip

    def ours(out, bm, bk, **options):
        tuned(chunk_scan, **options)[length // bm, heads, chunks](*inputs, out, dim=dim, state=state, bm=bm, bk=bk)
        return out

    def theirs(out, bm, bk, **options):
        twin.tl_chunk_scan[length // bm, heads, chunks](*inputs, out, heads, length, dim, state, bm, bk, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bm=64, bk=64),
                "64x32 fast s2": dict(bm=64, bk=32, fast_math=True, stages=2),
                "64x64 fast": dict(bm=64, bk=64, fast_math=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4 s2": dict(bm=64, bk=64, num_warps=4, num_stages=2),
                "128x32 w4 s3": dict(bm=128, bk=32, num_warps=4, num_stages=3),
                "64x32 w4 s3": dict(bm=64, bk=32, num_warps=4, num_stages=3),
            },
        ),
    )
