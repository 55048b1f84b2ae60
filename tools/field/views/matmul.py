"""The README's matmul, which the cases beside this run on other views."""

import tileir as ti
from field.harness import Contest
from field.tensors import blank


@ti.kernel
def matmul(a: ti.View, b: ti.View, c: ti.ViewMut, *, bm: int = 128, bn: int = 256, bk: int = 64):
    i, j = ti.block_id(0) * bm, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn), ti.f32)
    for k in range(0, a.shape[1], bk):
        acc = ti.dot(a.read_checked((i, k), (bm, bk)), b.read_checked((k, j), (bk, bn)), acc)
    c.write_checked((i, j), acc)


def matmul_contest(a, b, c, peer, tiles=((128, 256, 64), (128, 128, 64))) -> Contest:
    def by(bm, bn, bk):
        out, grid = blank(c), (ti.cdiv(c.shape[0], bm), ti.cdiv(c.shape[1], bn))
        return lambda: (matmul[grid](a, b, out, bm=bm, bn=bn, bk=bk), out)[1]

    return Contest(peer, {str(tile): by(*tile) for tile in tiles}, torch={"call": peer})
