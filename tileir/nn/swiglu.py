"""The gated activation of a Llama's feed-forward layer."""

from __future__ import annotations

import torch
from torch import Tensor

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.nn.tensors import matrix, refusal, require_floats, row_tiling
from tileir.ops.tiling import working_type


@ti.kernel
def gated(gate: ti.View, up: ti.View, out: ti.ViewMut, *, tile: Shape) -> None:
    pos = ti.block_id(1) * tile[0], ti.block_id(0) * tile[1]
    gates, ups = (view.read_checked(pos, tile).astype(working_type(out.dtype)) for view in (gate, up))
    out.write_checked(pos, gates * ti.sigmoid(gates) * ups)


@ti.kernel
def gated_gradients(
    grad: ti.View, gate: ti.View, up: ti.View, d_gate: ti.ViewMut, d_up: ti.ViewMut, *, tile: Shape
) -> None:
    pos = ti.block_id(1) * tile[0], ti.block_id(0) * tile[1]
    grads, gates, ups = (view.read_checked(pos, tile).astype(working_type(grad.dtype)) for view in (grad, gate, up))
    opening = ti.sigmoid(gates)
    d_gate.write_checked(pos, grads * ups * opening * (1 + gates * (1 - opening)))
    d_up.write_checked(pos, grads * gates * opening)


def _empty_result(gate: Tensor, up: Tensor) -> Tensor:
    return gate.new_empty(gate.shape, dtype=torch.promote_types(gate.dtype, up.dtype))


def _gradients(grad: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    results = gate.new_empty(gate.shape), up.new_empty(up.shape)
    tile, grid = row_tiling(*gate.shape)
    gated_gradients[grid[::-1]](grad, gate, up, *results, tile=tile)
    return results


@ti.torch_op(fake=_empty_result, backward=_gradients)
def _swiglu(gate: Tensor, up: Tensor) -> Tensor:
    out = _empty_result(gate, up)
    tile, grid = row_tiling(*gate.shape)
    gated[grid[::-1]](gate, up, out, tile=tile)
    return out


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`, for tensors of one shape."""
    require_floats("swiglu", gate=gate, up=up)
    if gate.shape != up.shape:
        raise refusal("swiglu", f"`gate` and `up` need one shape, and have {tuple(gate.shape)} and {tuple(up.shape)}")
    return _swiglu(matrix(gate), matrix(up)).view(gate.shape)
