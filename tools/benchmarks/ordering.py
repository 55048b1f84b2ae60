"""Sorting, top-k and a histogram with default options, each against the fastest of several Triton twins."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

import tileir as ti
from benchmarks.contest import DEVICE, SMOKE, Contender, Contest, Rows, fastest, size, traffic

Pairs = list[tuple[torch.Tensor, torch.Tensor]]
"""Each tensor that a contender writes, and what it must then hold."""


@ti.kernel
def sort_rows(x: ti.View, y: ti.ViewMut, *, width: int):
    at = (ti.block_id(0), 0)
    y.write(at, ti.sort(x.read(at, (1, width))))


@ti.kernel
def topk_rows(x: ti.View, values: ti.ViewMut, indices: ti.ViewMut, *, rows: int, width: int, k: int):
    at = (ti.block_id(0) * rows, 0)
    best, places = ti.topk(x.read(at, (rows, width)), k)
    values.write(at, best)
    indices.write(at, places)


@ti.kernel
def histogram(x: ti.View, counts: ti.ViewMut, *, block: int, bins: int):
    counts.atomic_add((0,), ti.bincount(x.read((ti.block_id(0) * block,), (block,)), bins))


def _is_right(contender: Contender, pairs: Pairs) -> bool:
    for result, _ in pairs:
        result.fill_(-1)
    contender(0)
    ti.synchronize()
    return all(torch.equal(result, expected.to(result.dtype)) for result, expected in pairs)


def _against_fastest(ours: Contender, twins: dict[str, Contender], pairs: Pairs, nbytes: int) -> Contest:
    for name, contender in {"tileir": ours, **twins}.items():
        if not _is_right(contender, pairs):
            raise ValueError(f"{name} gives a wrong result")
    best = fastest(twins)
    return Contest(ours, f"Triton, {best}", twins[best], *pairs[0], 0, 1.0, **traffic(nbytes))


def sort(width: int) -> Contest:
    from benchmarks import triton_ordering as twin

    width = size(width)
    x = torch.randn(4 if SMOKE else 65536, width, device=DEVICE)
    y = torch.empty_like(x)

    def theirs(rows: int, warps: int) -> Contender:
        return lambda _: twin.sort_rows[(len(x) // rows,)](x, y, rows, width, num_warps=warps)

    forms = [(1, 1), (1, 2), (1, 4), (4, 4)]
    twins = {f"{rows} rows on {warps} warps": theirs(rows, warps) for rows, warps in forms[-1 if SMOKE else 0 :]}
    ours = lambda _: sort_rows[len(x)](x, y, width=width)  # noqa: E731
    return _against_fastest(ours, twins, [(y, x.sort().values)], 2 * x.nbytes)


def topk(k: int, width: int, rows: int = 16) -> Contest:
    from benchmarks import triton_ordering as twin

    x = torch.randn(rows if SMOKE else 262144, width, device=DEVICE)
    values, indices = x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int64)

    def theirs(method: str, rows: int, warps: int) -> Contender:
        kernel = getattr(twin, f"topk_by_{method}")
        return lambda _: kernel[(len(x) // rows,)](x, values, indices, rows, width, k, num_warps=warps)

    forms = [(1, 1), (4, 1), (8, 4), (16, 4)][-1 if SMOKE else 0 :]
    twins = {
        f"{method}, {rows} rows on {warps} warps": theirs(method, rows, warps)
        for method in ("network", "rounds")
        for rows, warps in forms
    }
    ours = lambda _: topk_rows[len(x) // rows](x, values, indices, rows=rows, width=width, k=k)  # noqa: E731
    best, places = x.sort(descending=True, stable=True)
    return _against_fastest(ours, twins, [(values, best[:, :k]), (indices, places[:, :k])], x.nbytes)


def count(bins: int, block: int = 16384) -> Contest:
    from benchmarks import triton_ordering as twin

    x = torch.randint(bins, (4 * block if SMOKE else 2**27,), device=DEVICE, dtype=torch.int32)
    counts = x.new_empty(bins)

    def from_zero(launch: Callable[[], object]) -> Contender:
        return lambda _: (counts.zero_(), launch())

    def theirs(block: int, steps: int, warps: int) -> Contender:
        grid = (len(x) // (block * steps),)
        return from_zero(lambda: twin.histogram[grid](x, counts, block, steps, bins, num_warps=warps))

    forms = [(1024, 32, 4), (2048, 16, 4), (4096, 4, 8), (4096, 16, 4), (16384, 1, 16)][-1 if SMOKE else 0 :]
    twins = {f"{steps} × {block} on {warps} warps": theirs(block, steps, warps) for block, steps, warps in forms}
    ours = from_zero(lambda: histogram[len(x) // block](x, counts, block=block, bins=bins))
    return _against_fastest(ours, twins, [(counts, torch.bincount(x, minlength=bins))], x.nbytes)


def ordering_rows() -> Rows:
    yield "sort 65536 rows of 1024 f32", partial(sort, 1024)
    yield "top-8 of 256 f32 with indices, 262144 rows", partial(topk, 8, 256)
    yield "histogram of 2²⁷ i32 in 256 bins", partial(count, 256)
