"""Grouped GEMM, as in a mixture of experts: ragged groups of rows, whose ends only the device knows."""

import itertools

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import half, randn, zeros
from field.twins import Twin

twin = Twin("grouped_gemm")


@ti.function
def find_rows(ends, tile, bm):
    """The group of the tile of rows with this number, its first row, and the group's end. A spare tile is empty."""
    start = 0
    for group in range(ends.shape[0]):
        end = ends.read((group,))
        tiles = ti.cdiv(end - start, bm)
        if tile < tiles:
            return group, start + tile * bm, end
        tile, start = tile - tiles, end
    return 0, 0, 0


@ti.kernel
def grouped(x: ti.View, w: ti.View, ends: ti.View, out: ti.ViewMut, *, bm: int, bn: int, bk: int):
    group, first, end = find_rows(ends, ti.block_id(0), bm)
    if first >= end:
        return
    j, acc = ti.block_id(1) * bn, ti.zeros((bm, bn))
    for k in range(0, x.shape[1], bk):
        acc = ti.dot(x.read_checked((first, k), (bm, bk)), w[group].read_checked((j, k), (bn, bk)).T, acc)
    out[:end].write_checked((first, j), acc)


@case
def grouped_gemm(dev: str, small: bool) -> Contest:
    n, k = (256, 128) if small else (4096, 2048)
    sizes = [150, 0, 9, 128] if small else torch.randint(64, 2049, (16,)).tolist()
    edges, dtype = [0, *itertools.accumulate(sizes)], half(small)
    x, w = randn((edges[-1], k), dev, dtype), randn((len(sizes), n, k), dev, dtype, k**-0.5)
    ends = torch.tensor(edges[1:], dtype=torch.int32, device=dev)

    def most_tiles(bm):
        return edges[-1] // bm + len(sizes)

    def expected():
        return torch.cat([rows.float() @ weights.float().T for rows, weights in zip(x.split(sizes), w)])

    def outputs():
        return zeros((edges[-1], n), dev, dtype)

    def ours(out, bm, bn, **options):
        tuned(grouped, **options)[most_tiles(bm), n // bn](x, w, ends, out, bm=bm, bn=bn, bk=64)
        return out

    def theirs(out, bm, bn, **options):
        tiles = most_tiles(bm)
        twin.tl_grouped[(tiles * (n // bn),)](x, w, ends, out, tiles, len(sizes), n, k, bm, bn, 64, **options)
        return out

    return Contest(
        expected,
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
                "128x256 w8 s4": dict(bm=128, bn=256, num_warps=8, num_stages=4),
            },
        ),
        {} if small else {"_grouped_mm": lambda: torch._grouped_mm(x, w.mT, offs=ends)},
    )
