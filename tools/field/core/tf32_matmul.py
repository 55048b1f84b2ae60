"""tf32 matmuls: x @ w.T, as in a forward pass, and dy @ w, as in a backward one."""

import torch

import tileir as ti
from field.harness import Contest, case
from field.twins import Twin

twin = Twin("tf32_matmul")


@ti.kernel
def ti_tf32(a: ti.View, b: ti.View, c: ti.ViewMut, *, bm: int = 128, bn: int = 128, bk: int = 32):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn))
    for k in range(0, a.shape[1], bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), b.read_checked((k, j), (bk, bn)), acc, tf32=True)
    c.write_checked((i, j), acc)


def tf32_contest(dev, small, transposed):
    m, n, depth = (144, 272, 96) if small else (4096, 4096, 4096)
    a = torch.randn(m, depth, device=dev)
    b = torch.randn(n, depth, device=dev).T if transposed else torch.randn(depth, n, device=dev)

    def ours(bm, bn, **options):
        c, kernel = torch.zeros(m, n, device=dev), ti_tf32.options(**options)

        def run():
            kernel[ti.cdiv(m, bm), ti.cdiv(n, bn)](a, b, c, bm=bm, bn=bn)
            return c

        return run

    def theirs(bm, bn, warps, stages):
        c = torch.zeros(m, n, device=dev)

        def run():
            twin.tl_tf32[(ti.cdiv(m, bm) * ti.cdiv(n, bn),)](
                a, b, c, m, n, depth, *b.stride(), bm, bn, 32, num_warps=warps, num_stages=stages
            )
            return c

        return run

    product = torch.zeros(m, n, device=dev)

    def cublas():
        torch.backends.cuda.matmul.allow_tf32 = True
        try:
            return torch.mm(a, b, out=product)
        finally:
            torch.backends.cuda.matmul.allow_tf32 = False

    return Contest(
        lambda: a @ b,
        ours={"128x128": ours(128, 128), "128x256": ours(128, 256), "256x128": ours(256, 128)},
        triton={
            "128x128": theirs(128, 128, 8, 3),
            "128x256": theirs(128, 256, 8, 3),
            "256x128": theirs(256, 128, 8, 3),
        },
        torch={"mm": cublas},
        tolerance=3e-3,
    )


@case
def tf32_matmul_nt(dev: str, small: bool) -> Contest:
    return tf32_contest(dev, small, True)


@case
def tf32_matmul_nn(dev: str, small: bool) -> Contest:
    return tf32_contest(dev, small, False)
