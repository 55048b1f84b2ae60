"""A Gaussian process's Matern-3/2 kernel matrix times 16 vectors, in f32 with tf32 dots, without storing the matrix."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import randn, zeros
from field.twins import Twin

twin = Twin("matern_product")


@ti.kernel
def matern(x: ti.View, y: ti.View, v: ti.View, out: ti.ViewMut, rate: float, *, dim: int, width: int, bm: int, bn: int):
    i = ti.block_id(0) * bm
    points = x.read_checked((i, 0), (bm, dim))
    norms, acc = ti.sum(points * points, axis=1, keepdims=True), ti.zeros((bm, width))
    for j in range(0, y.shape[0], bn):
        others = y.read_checked((j, 0), (bn, dim))
        squares = norms + ti.sum(others * others, axis=1) - 2 * ti.dot(points, others.T, tf32=True)
        r = rate * ti.sqrt(ti.maximum(squares, 0.0))
        acc = ti.dot((1 + r) * ti.exp(-r), v.read_checked((j, 0), (bn, width)), acc, tf32=True)
    out.write_checked((i, 0), acc)


@case
def matern_product(dev: str, small: bool) -> Contest:
    m, n = (200, 300) if small else (32768, 8192)
    dim, width, rate = 32, 16, 0.4
    x, y, v = (randn(shape, dev, torch.float32) for shape in ((m, dim), (n, dim), (n, width)))

    def expected():
        r = rate * torch.cdist(x, y)
        return ((1 + r) * (-r).exp()) @ v

    def outputs():
        return zeros((m, width), dev, torch.float32)

    def ours(out, bm, bn, **options):
        tuned(matern, **options)[ti.cdiv(m, bm)](x, y, v, out, rate, dim=dim, width=width, bm=bm, bn=bn)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_matern[(ti.cdiv(m, bm),)](x, y, v, out, rate, m, n, dim, width, bm, bn, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x64": dict(bm=128, bn=64),
                "128x64 fast w4": dict(bm=128, bn=64, fast_math=True, warps=4),
                "128x64 fast w4 s2": dict(bm=128, bn=64, fast_math=True, warps=4, stages=2),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x64 w4": dict(bm=128, bn=64, num_warps=4),
                "128x64 w8": dict(bm=128, bn=64, num_warps=8),
                "64x64 w4": dict(bm=64, bn=64, num_warps=4),
            },
        ),
    )
