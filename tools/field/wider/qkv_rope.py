"""The projection to queries and keys, with a bias and rotary embedding of neighbouring pairs in its epilogue."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("qkv_rope")


@ti.kernel
def project(
    x: ti.View,
    w: ti.View,
    bias: ti.View,
    positions: ti.View,
    cos: ti.View,
    sin: ti.View,
    out: ti.ViewMut,
    *,
    dim: int,
    bm: int,
    bk: int,
):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * dim
    acc = ti.zeros((bm, dim), ti.f32)
    for k in range(0, x.shape[1], bk):
        acc = ti.dot(x.read_checked((i, k), (bm, bk)), w.read_checked((j, k), (dim, bk)).T, acc)
    pairs = (acc + bias.read_checked((j,), (dim,))).reshape(bm, dim // 2, 2)
    even, odd = pairs[..., 0], pairs[..., 1]
    at = positions.read_checked((i,), (bm,))
    c, s = cos.read_checked((at, 0), (dim // 2,)), sin.read_checked((at, 0), (dim // 2,))
    out.write_checked((i, j), ti.stack([even * c - odd * s, even * s + odd * c], axis=-1).reshape(bm, dim))


@case
def qkv_rope(dev: str, small: bool) -> Contest:
    m, heads, k, dim = (150, 2, 192, 128) if small else (8192, 40, 4096, 128)
    n = heads * dim
    x, w = randn((m, k), dev, half(small)), randn((n, k), dev, half(small), k**-0.5)
    bias, positions = randn((n,), dev, half(small)), (torch.arange(m, device=dev) % 2048).int()
    angles = torch.arange(2048, device=dev)[:, None] * 10000 ** (-torch.arange(0, dim, 2, device=dev) / dim)
    cos, sin = angles.cos(), angles.sin()

    def expected():
        even, odd = (x.float() @ w.float().T + bias.float()).view(m, heads, dim // 2, 2).unbind(-1)
        c, s = cos[positions.long(), None], sin[positions.long(), None]
        return torch.stack([even * c - odd * s, even * s + odd * c], -1).view(m, n)

    def outputs():
        return zeros((m, n), dev, half(small))

    def ours(out, bm, bk, **options):
        tuned(project, **options)[ti.cdiv(m, bm), heads](x, w, bias, positions, cos, sin, out, dim=dim, bm=bm, bk=bk)
        return out

    def theirs(out, bm, bk, **options):
        grid = (ti.cdiv(m, bm) * heads,)
        twin.tl_project[grid](x, w, bias, positions, cos, sin, out, m, n, k, dim, bm, bk, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128x64": dict(bm=128, bk=64),
                "256x128x64 fast": dict(bm=256, bk=64, fast_math=True),
                "128x128x128 w8": dict(bm=128, bk=128, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128x64 w4 s3": dict(bm=128, bk=64, num_warps=4, num_stages=3),
                "256x128x32 w16 s4": dict(bm=256, bk=32, num_warps=16, num_stages=4),
                "256x128x64 w8 s4": dict(bm=256, bk=64, num_warps=8, num_stages=4),
            },
        ),
    )
