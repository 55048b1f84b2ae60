"""The README's matmul, unchanged, on quantised, odd and paged operands; and a transpose of odd size.

Each is a user's own kernel, given the tiles that a user would choose for the shape.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from matmul import matmul
from paged_matmul import Paged

import tileir as ti
from benchmarks import samples
from benchmarks.bandwidth import against_copy
from benchmarks.contest import DEVICE, Contest, Rows, copies_beyond_l2, fastest, flops, random, size
from benchmarks.products import Shape, matrix, named

_GROUP = 128
_FEW_ROWS = 64
_TILES = [(128, 256, 64), (256, 128, 64), (128, 224, 64), (128, 128, 64), (128, 128, 128)]
_TILES_FOR_FEW_ROWS = [(16, 64, 256), (32, 64, 256), (64, 64, 128)]
_FP8 = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


def _contest(operands: list[tuple[Any, Any]], dense: list[tuple[Any, Any]], goal: float, peer_name: str) -> Contest:
    """Both lists have A and B for each copy of the inputs: as tileir takes them, and as cuBLAS does."""
    a, b = dense[0]
    (m, k), n = a.shape, b.shape[1]
    ours, theirs = random(m, n), random(m, n)

    def multiply(tile: Shape, turn: int) -> None:
        bm, bn, bk = tile
        matmul[ti.cdiv(m, bm), ti.cdiv(n, bn)](*operands[turn], ours, bm=bm, bn=bn, bk=bk)

    tiles = _TILES_FOR_FEW_ROWS if m <= _FEW_ROWS else _TILES
    contenders = {tile: partial(multiply, tile) for tile in tiles}
    return Contest(
        contenders[fastest(contenders)],
        peer_name,
        lambda turn: torch.matmul(*dense[turn], out=theirs),
        ours,
        a.float() @ b.float(),
        3e-3,
        goal,
        copies=len(operands),
        clock="graph" if m <= _FEW_ROWS else "events",
        **flops(2 * m * n * k),
    )


def _whole_groups(extent: int) -> int:
    """A smoke run's extents may not be."""
    return size(extent) + -size(extent) % _GROUP


def _int4(shape: Shape, format: str, goal: float) -> Contest:
    m, n, k = size(shape[0]), size(shape[1]), _whole_groups(shape[2])
    a, scales = random(m, k), random(n, k // _GROUP).abs() + 0.5
    codes = torch.randint(0, 16, (n, k), device=DEVICE, dtype=torch.uint8)
    words = (codes[:, ::2] | codes[:, 1::2] << 4).view(torch.int32)
    values = codes.float() if format == "u4" else (codes.float() + 8) % 16 - 8
    decoded = (values * scales.float().repeat_interleave(_GROUP, 1)).bfloat16()
    copies = range(copies_beyond_l2(words.nbytes) if shape[0] <= _FEW_ROWS else 1)
    packed = [(a, ti.packed(words.clone(), format).decoded(scales.clone(), _GROUP, dtype=ti.bf16).T) for _ in copies]
    return _contest(packed, [(a, decoded.clone().T) for _ in copies], goal, "dense cuBLAS")


def _fp8(shape: Shape, format: str) -> Contest:
    m, n, k = size(shape[0]), _whole_groups(shape[1]), _whole_groups(shape[2])
    a, codes = random(m, k), random(n, k, dtype=_FP8[format])
    scales = random(n // _GROUP, k // _GROUP, dtype=torch.float32).abs() + 0.5
    decoded = (codes.float() * scales.repeat_interleave(_GROUP, 0).repeat_interleave(_GROUP, 1)).bfloat16()
    b = ti.packed(codes.view(torch.uint8), format).decoded(scales, (_GROUP, _GROUP), dtype=ti.bf16).T
    return _contest([(a, b)], [(a, decoded.T)], 0.75, "dense cuBLAS")


def _both_fp8(shape: Shape) -> Contest:
    """The scales are powers of two, so that the peer's bf16 operands are exactly ours."""
    m, n, k = size(shape[0]), _whole_groups(shape[1]), _whole_groups(shape[2])
    views, dense = [], []
    for rows, block in ((m, 1), (n, _GROUP)):
        codes = random(rows, k, dtype=_FP8["e4m3"])
        scales = torch.randint(-2, 3, (rows // block, k // _GROUP), device=DEVICE).float().exp2()
        views.append(ti.packed(codes.view(torch.uint8), "e4m3").decoded(scales, (block, _GROUP), dtype=ti.bf16))
        dense.append((codes.float() * scales.repeat_interleave(block, 0).repeat_interleave(_GROUP, 1)).bfloat16())
    return _contest([(views[0], views[1].T)], [(dense[0], dense[1].T)], 1.0, "dense cuBLAS")


def _odd(shape: Shape) -> Contest:
    m, n, k = map(size, shape)
    operands = [(matrix(m, k), matrix(k, n, "columns"))]
    return _contest(operands, operands, 1.5, "cuBLAS")


def _paged(side: int, page: int) -> Contest:
    n = _whole_groups(side)
    pool, b, table = random(n // page, page, n), random(n, n), torch.randperm(n // page, device=DEVICE)
    a = ti.view(pool).with_layout(Paged(ti.view(table.int()), n, page, n))
    return _contest([(a, b)], [(pool[table].view(n, n), b)], 0.95, "dense cuBLAS")


def _transpose(shape: Shape) -> Contest:
    rows, columns = map(size, shape)
    source, y = random(rows, columns).T, random(columns, rows)

    def copy(side: int, turn: int) -> None:
        samples.copy[ti.cdiv(rows, side), ti.cdiv(columns, side)](source, y, shape=(side, side))

    contenders = {side: partial(copy, side) for side in (64, 128)}
    return against_copy(contenders[fastest(contenders)], y, source, 0, 0.85)


def view_rows() -> Rows:
    yield from samples.view_rows()
    for shape, format, goal in [
        ((16, 8192, 8192), "i4", 1.5),
        ((8, 14336, 4096), "u4", 1.5),
        ((4096, 4096, 4096), "i4", 0.75),
        ((2048, 11008, 4096), "u4", 0.75),
    ]:
        yield f"sample matmul {named(shape)}, B in {format}", partial(_int4, shape, format, goal)
    for shape, format in [((2048, 4096, 4096), "e4m3"), ((3072, 5120, 4096), "e5m2")]:
        yield f"sample matmul {named(shape)}, B in {format} with 128×128 scales", partial(_fp8, shape, format)
    yield "sample matmul 4096³, A and B in e4m3 with block scales", partial(_both_fp8, (4096, 4096, 4096))
    for shape in [(4095, 4097, 4099), (5001, 3999, 4003)]:
        yield f"sample matmul {named(shape)}, odd rows", partial(_odd, shape)
    for side, page in [(4096, 16), (5120, 32)]:
        yield f"sample matmul {side}³, A in pages of {page} rows", partial(_paged, side, page)
    for shape in [(32768, 4099), (30001, 5003)]:
        yield f"sample transpose {named(shape)}", partial(_transpose, shape)
