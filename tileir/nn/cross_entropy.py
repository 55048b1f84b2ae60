"""Cross entropy from logits. Each pass reads the logits once, and the probabilities are never stored."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.nn import autocast
from tileir.nn.tensors import (
    matrix,
    refusal,
    require_constant,
    require_floats,
    require_indices,
    require_vector,
    row_tiling,
    working_dtype,
)

_WIDEST, _ROWS_PER_STEP = 4096, 4096
_PEAK, _LOG_TOTAL, _MASS, _WEIGHT, _LOSS = range(_FIELDS := 5)
"""What is kept of a row: its greatest logit, the log of the sum of exp(logit - peak), the sum of its weighted target
probabilities, its share of a mean's denominator, and its loss."""


def _exp(x: ti.Tile, source: ti.DType) -> ti.Tile:
    """The hardware's is far finer than a logit of 16 bits."""
    return ti.fast.exp(x) if source.itemsize == 2 else ti.exp(x)


def _class_weights(weight: ti.View | None, classes: Any, column: Any, width: int, dtype: ti.DType) -> ti.Tile:
    if weight is None:
        return (column + ti.arange(width) < classes).astype(dtype)
    return weight.read_checked((column,), (width,)).astype(dtype)


@ti.kernel
def row_losses(
    logits: ti.View,
    labels: ti.View,
    weight: ti.View,
    statistics: ti.ViewMut,
    ignored: int,
    smoothing: float,
    *,
    tile: Shape,
) -> None:
    """`smoothing` is `None` in place of 0."""
    first, classes, dtype = ti.block_id(0) * tile[0], logits.shape[1], statistics.dtype
    rows, label = first + ti.arange(tile[0]), labels.read_checked((first,), tile[:1]).astype(ti.i64)
    counts = (label != ignored) & (rows < logits.shape[0])
    assert ~counts | (label >= 0) & (label < classes), (
        f"ti.nn.cross_entropy: label {label} is outside {classes} classes"
    )

    # `spread` is the weighted sum of the logits' distances below `base`, and `all_weight` the sum of those weights.
    peak, all_weight = ti.full(tile[:1], -ti.inf, dtype), ti.zeros((), dtype)
    base = total = spread = ti.zeros(tile[:1], dtype)
    for column in range(0, classes, tile[1]):
        values = logits.read_masked((first, column), tile, -ti.inf).astype(dtype)
        new_peak = ti.maximum(peak, ti.max(values, axis=1))
        new_base = ti.where(new_peak == -ti.inf, 0.0, new_peak)  # every class so far may be masked
        shifted = values - new_base[:, None]
        total = total * _exp(peak - new_base, logits.dtype) + ti.sum(_exp(shifted, logits.dtype), axis=1)
        if smoothing is not None:
            weights = _class_weights(weight, classes, column, tile[1], dtype)
            distances = ti.where(column + ti.arange(tile[1]) < classes, -shifted * weights, 0.0)
            spread = spread + all_weight * (new_base - base) + ti.sum(distances, axis=1)
            all_weight = all_weight + ti.sum(weights)
        peak, base = new_peak, new_base

    log_total, chosen = ti.log(total), logits.read_masked((rows, label), fill=ti.nan).astype(dtype)
    share = ti.full(tile[:1], 1.0, dtype) if weight is None else weight.read_checked((label,)).astype(dtype)
    mass, loss = share, share * (peak - chosen + log_total)
    if smoothing is not None:
        mass = (1 - smoothing) * mass + smoothing / classes * all_weight
        loss = (1 - smoothing) * loss + smoothing / classes * (spread + all_weight * log_total)
    for field, value in {_PEAK: peak, _LOG_TOTAL: log_total, _MASS: mass, _WEIGHT: share, _LOSS: loss}.items():
        statistics.write_checked((field, first), ti.where(counts, value, 0.0))


@ti.kernel
def reduce_losses(statistics: ti.View, loss: ti.ViewMut, denominator: ti.ViewMut, *, is_mean: bool) -> None:
    losses = weights = ti.zeros((_ROWS_PER_STEP,), statistics.dtype)
    for first in range(0, statistics.shape[1], _ROWS_PER_STEP):
        losses = losses + statistics.read_checked((_LOSS, first), losses.shape)
        weights = weights + statistics.read_checked((_WEIGHT, first), weights.shape)
    divisor = ti.sum(weights) if is_mean else 1.0
    loss.write((), ti.sum(losses) / divisor)
    denominator.write((0,), divisor)


@ti.kernel
def logit_gradients(
    grad: ti.View,
    logits: ti.View,
    labels: ti.View,
    weight: ti.View,
    statistics: ti.View,
    denominator: ti.View,
    out: ti.ViewMut,
    ignored: int,
    smoothing: float,
    *,
    tile: Shape,
) -> None:
    first, column, dtype = ti.block_id(1) * tile[0], ti.block_id(0) * tile[1], statistics.dtype
    label, scale = (view.read_checked((first,), tile[:1])[:, None] for view in (labels, grad))
    label, scale = label.astype(ti.i64), scale.astype(dtype)
    if denominator is not None:
        scale = scale / denominator.read((0,))
    peak, log_total, mass, share = (
        statistics.read_checked((field, first), tile[:1])[:, None] for field in (_PEAK, _LOG_TOTAL, _MASS, _WEIGHT)
    )
    target = ti.where(ti.arange(tile[1]) == label - column, share, 0.0)
    if smoothing is not None:
        classes = logits.shape[1]
        target = (1 - smoothing) * target + smoothing / classes * _class_weights(
            weight, classes, column, tile[1], dtype
        )
    probabilities = _exp(logits.read_checked((first, column), tile).astype(dtype) - peak - log_total, logits.dtype)
    out.write_checked((first, column), ti.where(label == ignored, 0.0, (probabilities * mass - target) * scale))


def _empty_results(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignored: int,
    smoothing: float,
    reduction: str,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, the rows' statistics, and the number that the sum was divided by, if there is a sum."""
    rows, sums, is_reduced = logits.shape[0], working_dtype(logits), reduction != "none"
    loss = logits.new_empty(() if is_reduced else (rows,), dtype=dtype)
    return loss, logits.new_empty(_FIELDS, rows, dtype=sums), logits.new_empty(int(is_reduced), dtype=sums)


@ti.torch_op(fake=_empty_results)
def _cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignored: int,
    smoothing: float,
    reduction: str,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    loss, statistics, denominator = _empty_results(logits, labels, weight, ignored, smoothing, reduction, dtype)
    tile, (blocks, _) = row_tiling(*logits.shape, _WIDEST)
    row_losses[blocks](logits, labels, weight, statistics, ignored, smoothing or None, tile=tile)
    if reduction == "none":
        ti.ops.copy(statistics[_LOSS], loss)
    else:
        reduce_losses[1](statistics, loss, denominator, is_mean=reduction == "mean")
    return loss, statistics, denominator


@ti.torch_op(fake=lambda grad, logits, *others: logits.new_empty(logits.shape))
def _logits_gradient(
    grad: Tensor,
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    statistics: Tensor,
    denominator: Tensor,
    ignored: int,
    smoothing: float,
) -> Tensor:
    out, (tile, grid) = logits.new_empty(logits.shape), row_tiling(*logits.shape, _WIDEST)
    read = grad.expand(len(logits)), logits, labels, weight, statistics, denominator if len(denominator) else None
    logit_gradients[grid[::-1]](*read, out, ignored, smoothing or None, tile=tile)
    return out


def _keep_statistics(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3], *output[1:])
    ctx.settings = inputs[3:5]


def _gradients(ctx: Any, grad: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
    return None if grad is None else _logits_gradient(grad, *ctx.saved_tensors, *ctx.settings), *[None] * 6


_cross_entropy.register_autograd(_gradients, setup_context=_keep_statistics)


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of `logits` of shape `(classes,)` or `(batch, classes, ...)`, for `labels` that are class indices."""
    require_floats("cross_entropy", logits=logits)
    require_indices("cross_entropy", "labels", labels, logits)
    by_class = logits.movedim(1, -1) if logits.ndim > 2 else logits
    if logits.ndim == 0 or labels.shape != by_class.shape[:-1]:
        raise refusal(
            "cross_entropy",
            f"`logits` and `labels` have the shapes {tuple(logits.shape)} and {tuple(labels.shape)}, "
            "and need (batch, classes, ...) and (batch, ...)",
        )
    require_vector("cross_entropy", "weight", weight, logits, by_class.shape[-1])
    require_constant("cross_entropy", "weight", weight)
    if reduction not in ("mean", "sum", "none"):
        raise refusal("cross_entropy", f"`reduction` is {reduction!r}, and must be 'mean', 'sum' or 'none'")
    if not 0 <= label_smoothing <= 1:
        raise refusal("cross_entropy", f"`label_smoothing` is {label_smoothing}, and must be from 0 to 1")
    settings = ignore_index, label_smoothing, reduction, autocast.widened_dtype(logits)
    loss = _cross_entropy(matrix(by_class), labels.flatten(), weight, *settings)[0]
    return loss.view(labels.shape) if reduction == "none" else loss
