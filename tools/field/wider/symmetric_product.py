"""Muon's Newton-Schulz term b A + c A A' for symmetric matrices: the lower tiles are computed, and mirrored."""

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import blank, half, randn
from field.twins import Twin

twin = Twin("symmetric_product")


@ti.kernel
def symmetric(a: ti.View, out: ti.ViewMut, b: float, c: float, *, bm: int, bk: int):
    i, j, matrix = ti.block_id(0) * bm, ti.block_id(1) * bm, ti.block_id(2)
    if j > i:
        return
    acc = ti.zeros((bm, bm))
    for k in range(0, a.shape[2], bk):
        acc = ti.dot(a.read_checked((matrix, i, k), (bm, bk)), a.read_checked((matrix, j, k), (bm, bk)).T, acc)
    result = (c * acc + b * a.read_checked((matrix, i, j), (bm, bm)).astype(ti.f32)).astype(out.dtype)
    out.write_checked((matrix, i, j), result)
    if i != j:
        out.write_checked((matrix, j, i), result.T)


@case
def symmetric_product(dev: str, small: bool) -> Contest:
    batch, n = (2, 320) if small else (16, 2048)
    a = randn((batch, n, n), dev, half(small), n**-0.5)
    a, b, c = (a + a.mT).contiguous(), -4.775, 2.0315

    def expected():
        return b * a.float() + c * a.float() @ a.float()

    def outputs():
        return blank(a)

    def ours(out, bk, **options):
        tuned(symmetric, **options)[ti.cdiv(n, 128), ti.cdiv(n, 128), batch](a, out, b, c, bm=128, bk=bk)
        return out

    def theirs(out, bk, **options):
        twin.tl_symmetric[ti.cdiv(n, 128) ** 2, batch](a, out, b, c, n, 128, bk, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "128x64": dict(bk=64),
                "128x64 s4": dict(bk=64, stages=4),
                "128x128 w8": dict(bk=128, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "128x64 w4 s3": dict(bk=64, num_warps=4, num_stages=3),
                "128x64 w8 s3": dict(bk=64, num_warps=8, num_stages=3),
                "128x64 w8 s5": dict(bk=64, num_warps=8, num_stages=5),
            },
        ),
    )
