"""C += A @ B in place, scaled first if a run-time flag says so."""

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn
from field.twins import Twin

twin = Twin("accumulating_gemm")


@ti.kernel
def add_matmul(a: ti.View, b: ti.View, c: ti.ViewMut, alpha: float, scaled: bool, *, bm: int, bn: int, bk: int):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn))
    for k in range(0, a.shape[1], bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), b.read_checked((k, j), (bk, bn)), acc)
    if scaled:
        acc *= alpha
    c.write_checked((i, j), c.read_checked((i, j), (bm, bn)) + acc)


@case
def accumulating_gemm(dev: str, small: bool) -> Contest:
    m, n, k = (140, 256, 192) if small else (8192, 4096, 2048)
    dtype, alpha = half(small), 0.5
    a, b, c = randn((m, k), dev, dtype), randn((k, n), dev, dtype, k**-0.5), randn((m, n), dev, dtype)

    def ours(out, bm, bn, **options):
        tuned(add_matmul, **options)[ti.cdiv(m, bm), n // bn](a, b, out, alpha, True, bm=bm, bn=bn, bk=64)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_add_matmul[(ti.cdiv(m, bm) * (n // bn),)](a, b, out, alpha, 1, m, n, k, bm, bn, 64, **options)
        return out

    return Contest(
        lambda: c.float() + alpha * (a.float() @ b.float()),
        each(
            ours,
            c.clone,
            {"128x256": dict(bm=128, bn=256), "128x128": dict(bm=128, bn=128), "256x128": dict(bm=256, bn=128)},
        ),
        each(
            theirs,
            c.clone,
            {
                "128x256 w8 s3": dict(bm=128, bn=256, num_warps=8, num_stages=3),
                "128x256 w8 s4": dict(bm=128, bn=256, num_warps=8, num_stages=4),
                "128x128 w4 s3": dict(bm=128, bn=128, num_warps=4, num_stages=3),
            },
        ),
        each(lambda out: out.addmm_(a, b, alpha=alpha), c.clone, {"addmm_": {}}),
    )
