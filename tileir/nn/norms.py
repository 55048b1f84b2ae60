"""RMS and layer normalisation. The backward pass finds each row's statistics again, so only `x` is kept for it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.nn import autocast
from tileir.nn.tensors import matrix, refusal, require_floats, require_vector, working_dtype
from tileir.ops.tiling import cdiv, covering, working_type

_WIDTHS = (64, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 6144, 8192)
_TILE_ELEMENTS = 4096
_BLOCKS_PER_SM = 2


def _weighted(grads: ti.Tile, weight: ti.View | None, column: Any) -> ti.Tile:
    return grads if weight is None else grads * weight.read_checked((column,), grads.shape[-1:]).astype(grads.dtype)


@ti.kernel
def long_row_statistics(x: ti.View, grad: ti.View, weight: ti.View, statistics: ti.ViewMut, *, centred: bool) -> None:
    """What `norm_gradients` would find for itself, for a row that is too long for its registers."""
    row, length, dtype, tile = ti.block_id(0), x.shape[1], working_type(x.dtype), (_TILE_ELEMENTS,)
    mean = squares = along = level = ti.zeros((), dtype)
    if centred:
        for column in range(0, length, tile[0]):
            mean = mean + ti.sum(x.read_checked((row, column), tile).astype(dtype))
        mean = mean / length
    for column in range(0, length, tile[0]):
        values = x.read_checked((row, column), tile).astype(dtype)
        values = ti.where(column + ti.arange(tile[0]) < length, values - mean, 0.0)
        grads = _weighted(grad.read_checked((row, column), tile).astype(dtype), weight, column)
        squares, along, level = squares + ti.sum(values * values), along + ti.sum(values * grads), level + ti.sum(grads)
    for field, value in enumerate((mean, squares, along, level)):
        statistics.write((field, row, 0), value)


@ti.kernel
def norm_gradients(
    x: ti.View,
    grad: ti.View,
    weight: ti.View,
    statistics: ti.View,
    dx: ti.ViewMut,
    weight_parts: ti.ViewMut,
    bias_parts: ti.ViewMut,
    eps: float,
    *,
    centred: bool,
    tile: Shape,
) -> None:
    """A block walks down some rows. It writes their `dx`, and its part of the gradients of the weight and the bias."""
    (rows, length), dtype, column = x.shape, working_type(x.dtype), ti.block_id(1) * tile[1]
    d_weight = d_bias = ti.zeros(tile, dtype)
    for row in range(ti.block_id(0) * tile[0], rows, ti.grid_size(0) * tile[0]):
        values = x.read_checked((row, column), tile).astype(dtype)
        grads = grad.read_checked((row, column), tile).astype(dtype)
        weighted = _weighted(grads, weight, column)
        if statistics is not None:
            mean, squares, along, level = (statistics.read_checked((field, row, 0), (tile[0], 1)) for field in range(4))
            values = values - mean
        else:
            if centred:
                mean = ti.sum(values, axis=1, keepdims=True) / length
                values = ti.where(ti.arange(tile[1]) < length, values - mean, 0.0)
            squares, along, level = (
                ti.sum(terms, axis=1, keepdims=True) for terms in (values * values, values * weighted, weighted)
            )
        # With an `eps` of 0, the rows past the end would put NaNs into the sums.
        scale = ti.where(row + ti.arange(tile[0])[:, None] < rows, ti.rsqrt(squares / length + eps), 0.0)
        normalised = values * scale
        result = weighted - normalised * (along * scale / length)
        dx.write_checked((row, column), (result - level / length if centred else result) * scale)
        d_weight, d_bias = d_weight + grads * normalised, d_bias + grads
    for parts, total in (weight_parts, d_weight), (bias_parts, d_bias):
        if parts is not None:
            parts.write_checked((ti.block_id(0), column), ti.sum(total, axis=0))


_KERNELS = {warps: norm_gradients.options(warps=warps) for warps in (8, 16)}


def _gradients(
    grad: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool, dtype: torch.dtype
) -> tuple[Tensor | None, ...]:
    (rows, length), sums = x.shape, working_dtype(x)
    statistics, width = None, covering(length, _WIDTHS)
    if length * sums.itemsize > _WIDTHS[-1] * 4:
        statistics, width = x.new_empty(4, rows, 1, dtype=sums), _TILE_ELEMENTS // 2
        long_row_statistics[rows](x, grad, weight, statistics, centred=centred)
    tile = 1 << (max(_TILE_ELEMENTS // width, 1).bit_length() - 1), width
    blocks = min(cdiv(rows, tile[0]), _BLOCKS_PER_SM * ti.device(x).sm_count)
    dx = x.new_empty(x.shape)
    parts = [None if vector is None else x.new_empty(blocks, length, dtype=sums) for vector in (weight, bias)]
    _KERNELS[16 if width > _TILE_ELEMENTS else 8][blocks, cdiv(length, width)](
        x, grad, weight, statistics, dx, *parts, eps, centred=centred, tile=tile
    )
    totals = (
        None if vector is None else ti.ops.sum(part, axis=0, out=vector.new_empty(length))
        for vector, part in zip((weight, bias), parts)
    )
    return dx, *totals


@ti.torch_op(fake=lambda x, weight, bias, eps, centred, dtype: x.new_empty(x.shape, dtype=dtype), backward=_gradients)
def _norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool, dtype: torch.dtype
) -> Tensor:
    out = x.new_empty(x.shape, dtype=dtype)
    if centred:
        return ti.ops.layer_norm(x, weight, bias, eps=eps, out=out)
    return ti.ops.rms_norm(x, weight, eps=eps, out=out)


def _normalised(function: str, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if x.ndim == 0:
        raise refusal(function, "`x` needs at least one axis, and its shape is ()")
    require_vector(function, "weight", weight, x, x.shape[-1])
    require_vector(function, "bias", bias, x, x.shape[-1])
    if not isinstance(eps, (int, float)):
        raise refusal(function, f"`eps` must be a number, not {type(eps).__name__}")
    centred = function == "layer_norm"
    dtype = autocast.widened_dtype(x) if x.is_cuda else x.dtype  # the CPU's autocast leaves norms alone
    return _norm(matrix(x), weight, bias, eps, centred, dtype).view(x.shape)


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis. `eps` is by default that of f32, or of an f64 `x`."""
    require_floats("rms_norm", x=x)
    return _normalised("rms_norm", x, weight, None, torch.finfo(working_dtype(x)).eps if eps is None else eps)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` along the last axis."""
    require_floats("layer_norm", x=x)
    return _normalised("layer_norm", x, weight, bias, eps)
