"""A matmul with few tiles and a long K, split over blocks that add into f32. Both sides zero it first."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("split_k_atomics")


@ti.kernel
def split_k(a: ti.View, w: ti.View, out: ti.ViewMut, *, bm: int, bn: int, bk: int):
    i, j, split = ti.block_id(0) * bm, ti.block_id(1) * bn, ti.block_id(2)
    span = ti.cdiv(a.shape[1], ti.grid_size(2) * bk) * bk
    acc = ti.zeros((bm, bn))
    for k in range(split * span, min(split * span + span, a.shape[1]), bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), w.read_checked((j, k), (bn, bk)).T, acc)
    out.atomic_add((i, j), acc)


@case
def split_k_atomics(dev: str, small: bool) -> Contest:
    m, n, k = (140, 256, 1024) if small else (512, 1024, 32768)
    a, w = randn((m, k), dev, half(small)), randn((n, k), dev, half(small), k**-0.5)

    def outputs():
        return zeros((m, n), dev, torch.float32)

    def ours(out, bm, bn, splits, **options):
        tuned(split_k, **options)[ti.cdiv(m, bm), n // bn, splits](a, w, out.zero_(), bm=bm, bn=bn, bk=64)
        return out

    def theirs(out, bm, bn, splits, **options):
        twin.tl_split_k[ti.cdiv(m, bm), n // bn, splits](a, w, out.zero_(), m, n, k, splits, bm, bn, 64, **options)
        return out

    return Contest(
        lambda: a.float() @ w.float().T,
        each(
            ours,
            outputs,
            {
                "128x128 by 8": dict(bm=128, bn=128, splits=8),
                "128x128 by 4": dict(bm=128, bn=128, splits=4),
                "128x256 by 8": dict(bm=128, bn=256, splits=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x128 by 8 w4 s3": dict(bm=128, bn=128, splits=8, num_warps=4, num_stages=3),
                "128x128 by 4 w8 s5": dict(bm=128, bn=128, splits=4, num_warps=8, num_stages=5),
                "128x256 by 8 w8 s4": dict(bm=128, bn=256, splits=8, num_warps=8, num_stages=4),
            },
        ),
        {"mm": lambda: a @ w.T},
    )
