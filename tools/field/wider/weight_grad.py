"""A linear layer's gradients for its weight and its bias in one kernel: dyᵀ @ x, and the sums of dy's columns."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("weight_grad")


@ti.kernel
def gradients(dy: ti.View, x: ti.View, dw: ti.ViewMut, db: ti.ViewMut, *, bm: int, bn: int, bk: int):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc, sums = ti.zeros((bm, bn), ti.f32), ti.zeros((bm,), ti.f32)
    for token in range(0, x.shape[0], bk):
        grads = dy.read_checked((token, i), (bk, bm))
        acc = ti.dot(grads.T, x.read_checked((token, j), (bk, bn)), acc)
        sums += ti.sum(grads, axis=0)
    dw.write_checked((i, j), acc)
    if j == 0:
        db.write_checked((i,), sums)


@case
def weight_grad(dev: str, small: bool) -> Contest:
    tokens, m, n = (200, 256, 256) if small else (8192, 4096, 4096)
    dy, x = randn((tokens, m), dev, half(small)), randn((tokens, n), dev, half(small))

    def expected():
        return dy.float().T @ x.float(), dy.float().sum(0)

    def outputs():
        return zeros((m, n), dev, half(small)), zeros((m,), dev, torch.float32)

    def ours(outs, bm, bn, bk, **options):
        tuned(gradients, **options)[m // bm, n // bn](dy, x, *outs, bm=bm, bn=bn, bk=bk)
        return outs

    def theirs(outs, bm, bn, bk, **options):
        twin.tl_gradients[(m // bm * (n // bn),)](dy, x, *outs, tokens, m, n, bm, bn, bk, **options)
        return outs

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x128x64": dict(bm=128, bn=128, bk=64),
                "128x256x64": dict(bm=128, bn=256, bk=64),
                "128x128x128": dict(bm=128, bn=128, bk=128),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128x64 w4 s3": dict(bm=128, bn=128, bk=64, num_warps=4, num_stages=3),
                "64x256x64 w4 s3": dict(bm=64, bn=256, bk=64, num_warps=4, num_stages=3),
                "128x256x64 w8 s3": dict(bm=128, bn=256, bk=64, num_warps=8, num_stages=3),
            },
        ),
        {"eager": lambda: (dy.T @ x, dy.sum(0, dtype=torch.float32))},
    )
