"""AlphaFold's triangle attention: heads of 32, a pair bias that all rows share, a mask on keys, and a gated result."""

import torch

import tileir as ti
from field.attention import LOG2E, softmax_start, softmax_step
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("triangle_attention")


@ti.kernel
def triangle(
    q: ti.View,
    k: ti.View,
    v: ti.View,
    bias: ti.View,
    keep: ti.View,
    gate: ti.View,
    out: ti.ViewMut,
    *,
    dim: int,
    bm: int,
    bn: int,
):
    first, head, row = ti.block_id(0) * bm, ti.block_id(1), ti.block_id(2)
    queries = q[row, head].read_checked((first, 0), (bm, dim))
    peak, total, acc = softmax_start(bm, dim)
    for at in range(0, k.shape[2], bn):
        scores = ti.dot(queries, k[row, head].read_checked((at, 0), (bn, dim)).T) * dim**-0.5
        scores += bias[head].read_checked((first, at), (bm, bn))
        scores = ti.where(keep.read_checked((row, at), (bn,)), scores, -1e9)
        values = v[row, head].read_checked((at, 0), (bn, dim))
        peak, total, acc = softmax_step(scores, values, peak, total, acc, ti.exp)
    opening = ti.sigmoid(gate[row, head].read_checked((first, 0), (bm, dim)).astype(ti.f32))
    out[row, head].write_checked((first, 0), acc / total * opening)


@case
def triangle_attention(dev: str, small: bool) -> Contest:
    rows, heads, n, dim = (2, 2, 256, 32) if small else (512, 4, 512, 32)
    q, k, v, gate = (randn((rows, heads, n, dim), dev, half(small)) for _ in range(4))
    bias, keep = randn((heads, n, n), dev, half(small)), torch.rand((rows, n), device=dev) > 0.1

    def expected():
        parts = []
        for at in range(0, rows, 32):
            part = slice(at, at + 32)
            scores = q[part].float() @ k[part].float().mT * dim**-0.5 + bias.float()
            parts.append(scores.masked_fill_(~keep[part, None, None], -1e9).softmax(-1) @ v[part].float())
        return torch.cat(parts) * gate.float().sigmoid()

    def outputs():
        return blank(q)

    def ours(out, bm, bn, **options):
        tuned(triangle, **options)[n // bm, heads, rows](q, k, v, bias, keep, gate, out, dim=dim, bm=bm, bn=bn)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_triangle[n // bm, heads, rows](
            q, k, v, bias, keep, gate, out, n, dim**-0.5, LOG2E, dim, bm, bn, **options
        )
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bm=64, bn=64),
                "64x64 fast": dict(bm=64, bn=64, fast_math=True),
                "64x128 fast": dict(bm=64, bn=128, fast_math=True),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "64x64 w4 s3": dict(bm=64, bn=64, num_warps=4, num_stages=3),
                "128x64 w8 s3": dict(bm=128, bn=64, num_warps=8, num_stages=3),
                "128x32 w4 s3": dict(bm=128, bn=32, num_warps=4, num_stages=3),
            },
        ),
    )
