"""A linear layer. Its gradients are two more of the same op, on transposed operands."""

from __future__ import annotations

from typing import Any

from torch import Tensor

import tileir as ti
from tileir.nn import autocast
from tileir.nn.tensors import matrix, refusal, require_floats, require_vector


def _plus_bias(value: ti.Tile, bias: ti.Tile) -> ti.Tile:
    return value + bias


def _empty_result(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0])


@ti.torch_op(fake=_empty_result)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = _empty_result(x, weight, bias)
    ti.ops.matmul(x, weight.T, out=out if bias is None else ti.view(out).on_write(_plus_bias, bias))
    return out


@ti.torch_op(fake=lambda grad: grad.new_empty(grad.shape[1]))
def _bias_gradient(grad: Tensor) -> Tensor:
    return ti.ops.sum(grad, axis=0)


def _keep_operands(ctx: Any, inputs: tuple, output: Tensor) -> None:
    """Each operand serves only the other's gradient, so a frozen layer keeps no activations."""
    x, weight, _ = inputs
    ctx.save_for_backward(x if weight.requires_grad else None, weight if x.requires_grad else None)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    return (
        None if weight is None else _linear(grad, weight.T, None),
        None if x is None else _linear(grad.T, x.T, None),
        _bias_gradient(grad) if ctx.needs_input_grad[2] else None,
    )


_linear.register_autograd(_gradients, setup_context=_keep_operands)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, for a `weight` of shape `(outputs, inputs)`."""
    require_floats("linear", x=x, weight=weight)
    if x.ndim == 0 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise refusal(
            "linear",
            f"`x` and `weight` have the shapes {tuple(x.shape)} and {tuple(weight.shape)}, "
            "and need (..., inputs) and (outputs, inputs)",
        )
    require_vector("linear", "bias", bias, x, weight.shape[0])
    x, weight, bias = autocast.narrowed(x), autocast.narrowed(weight), autocast.narrowed(bias)
    for name, other in ("weight", weight), ("bias", bias):
        if other is not None and other.dtype != x.dtype:
            raise refusal("linear", f"`x` is {x.dtype}, and `{name}` is {other.dtype}. Convert one, or use autocast.")
    return _linear(matrix(x), weight, bias).view(*x.shape[:-1], weight.shape[0])
