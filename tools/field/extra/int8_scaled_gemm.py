"""W8A8: an int8 matmul, with a scale for each token and for each output channel."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, zeros
from field.twins import Twin

twin = Twin("int8_scaled_gemm")


@ti.kernel
def w8a8(a: ti.View, w: ti.View, a_scales: ti.View, w_scales: ti.View, out: ti.ViewMut, *, bm: int, bn: int, bk: int):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn), ti.i32)
    for k in range(0, a.shape[1], bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), w.read_checked((j, k), (bn, bk)).T, acc)
    rows, columns = a_scales.read_checked((i,), (bm,)), w_scales.read_checked((j,), (bn,))
    out.write_checked((i, j), acc.astype(ti.f32) * rows[:, None] * columns)


@case
def int8_scaled_gemm(dev: str, small: bool) -> Contest:
    m, n, k = (140, 256, 384) if small else (4096, 8192, 4096)
    a, w = (torch.randint(-127, 128, (rows, k), dtype=torch.int8, device=dev) for rows in (m, n))
    a_scales, w_scales = ((torch.rand(rows, device=dev) + 0.5) / 127 for rows in (m, n))

    def outputs():
        return zeros((m, n), dev, half(small))

    def ours(out, bm, bn, **options):
        tuned(w8a8, **options)[ti.cdiv(m, bm), n // bn](a, w, a_scales, w_scales, out, bm=bm, bn=bn, bk=128)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_w8a8[(ti.cdiv(m, bm) * (n // bn),)](a, w, a_scales, w_scales, out, m, n, k, bm, bn, 128, **options)
        return out

    return Contest(
        lambda: a.float() @ w.float().T * a_scales[:, None] * w_scales,
        each(
            ours,
            outputs,
            {"128x128": dict(bm=128, bn=128), "128x256": dict(bm=128, bn=256), "256x128": dict(bm=256, bn=128)},
        ),
        each(
            theirs,
            outputs,
            {
                "128x128 w4 s3": dict(bm=128, bn=128, num_warps=4, num_stages=3),
                "128x256 w8 s3": dict(bm=128, bn=256, num_warps=8, num_stages=3),
                "256x128 w8 s4": dict(bm=256, bn=128, num_warps=8, num_stages=4),
            },
        ),
        {} if small else {"_int_mm, scales": lambda: (torch._int_mm(a, w.T) * a_scales[:, None] * w_scales).bfloat16()},
    )
