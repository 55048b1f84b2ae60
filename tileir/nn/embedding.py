"""A lookup of rows.

Its gradient is summed in f32. A whole table of f32 would cost five times the traffic of a bf16 result, so each id
borrows the row of one of its tokens in a scratch of one row a token.
"""

from __future__ import annotations

import torch
from torch import Tensor

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.nn.tensors import refusal, require_floats, require_indices, row_tiling, working_dtype
from tileir.ops.tiling import cdiv

_IDS_PER_BLOCK = 1024


def _read_indices(indices: ti.View, first: ti.Tile, count: int) -> ti.Tile:
    """-1 past the end, which no row has."""
    found = indices.read_checked((first,), (count,)).astype(ti.i64)
    return ti.where(first + ti.arange(count) < indices.shape[0], found, -1)


@ti.kernel
def look_up(table: ti.View, ids: ti.View, out: ti.ViewMut, *, tile: Shape, is_strict: bool) -> None:
    """An id outside the table is an error if `is_strict`, and else gives zeros."""
    first, column, rows = ti.block_id(0) * tile[0], ti.block_id(1) * tile[1], table.shape[0]
    found = _read_indices(ids, first, tile[0])
    if is_strict:
        is_past_end = first + ti.arange(tile[0]) >= ids.shape[0]
        assert is_past_end | (found >= 0) & (found < rows), f"ti.nn.embedding: id {found} is outside {rows} rows"
    out.write_checked((first, column), table.read_masked((found, column), tile[1:], ti.nan if is_strict else 0.0))


@ti.kernel
def clear_owners(owners: ti.ViewMut) -> None:
    owners.write_checked((ti.block_id(0) * _IDS_PER_BLOCK,), ti.full((_IDS_PER_BLOCK,), -1, owners.dtype))


@ti.kernel
def choose_owners(ids: ti.View, owners: ti.ViewMut, sums: ti.ViewMut, padding: int, *, tile: Shape) -> None:
    """An id's owner is its last token. This also clears `sums`."""
    first = ti.block_id(0) * tile[0]
    sums.write_checked((first, ti.block_id(1) * tile[1]), ti.zeros(tile, sums.dtype))
    if ti.block_id(1) == 0:
        found = _read_indices(ids, first, tile[0])
        owners.atomic_max((found,), first + ti.arange(tile[0]), mask=found != padding)


@ti.kernel
def add_to_owners(grad: ti.View, ids: ti.View, owners: ti.View, sums: ti.ViewMut, *, tile: Shape) -> None:
    first, column = ti.block_id(0) * tile[0], ti.block_id(1) * tile[1]
    rows = owners.read_masked((_read_indices(ids, first, tile[0]),), fill=-1)
    sums.atomic_add((rows, column), grad.read_checked((first, column), tile).astype(sums.dtype))


def _gradients(grad: Tensor, weight: Tensor, ids: Tensor, padding: int) -> Tensor:
    if torch.are_deterministic_algorithms_enabled() and not torch.is_deterministic_algorithms_warn_only_enabled():
        raise refusal("embedding", "its gradient adds by atomics, and deterministic algorithms are switched on")
    owners, d_weight = ids.new_empty(len(weight), dtype=torch.int64), weight.new_empty(weight.shape)
    sums = grad.new_empty(grad.shape, dtype=working_dtype(weight))
    tile, grid = row_tiling(*grad.shape)
    clear_owners[cdiv(len(weight), _IDS_PER_BLOCK)](owners)
    choose_owners[grid](ids, owners, sums, padding, tile=tile)
    add_to_owners[grid](grad, ids, owners, sums, tile=tile)
    look_up[row_tiling(*weight.shape)[1]](sums, owners, d_weight, tile=tile, is_strict=False)
    return d_weight


def _empty_result(weight: Tensor, ids: Tensor, padding: int) -> Tensor:
    return weight.new_empty(ids.shape[0], weight.shape[1])


@ti.torch_op(fake=_empty_result, backward=_gradients)
def _embedding(weight: Tensor, ids: Tensor, padding: int) -> Tensor:
    out = _empty_result(weight, ids, padding)
    tile, grid = row_tiling(*out.shape)
    look_up[grid](weight, ids, out, tile=tile, is_strict=True)
    return out


def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """`weight[ids]`. The row `padding_idx` gets no gradient."""
    require_floats("embedding", weight=weight)
    require_indices("embedding", "ids", ids, weight)
    if weight.ndim != 2:
        raise refusal("embedding", f"`weight` must be a matrix, and has the shape {tuple(weight.shape)}")
    rows = weight.shape[0]
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise refusal("embedding", f"`padding_idx` is {padding_idx}, and `weight` has {rows} rows")
    padding = -1 if padding_idx is None else padding_idx % rows
    return _embedding(weight, ids.flatten(), padding).view(*ids.shape, weight.shape[1])
