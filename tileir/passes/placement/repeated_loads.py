"""Loads once what a thread's neighbouring registers share, as packed values do their word and their scale."""

from __future__ import annotations

from mlir import ir

from tileir import dialect as tile
from tileir.algebra.expr import Axis
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis.indices import Indices
from tileir.analysis.vectors import uniform_run
from tileir.dialect.builders import clone_with
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import before
from tileir.dialect.types import element_of, is_tile, placed_layout, placed_type, tile_type


def narrow(load: LoadOp, indices: Indices) -> None:
    """Its tile then takes the registers that it really needs, also where control flow carries it."""
    layout = placed_layout(load.result_type)
    axis = Axis(load.axis % len(layout.shape), layout.shape[load.axis])
    count = layout.contiguous(axis.axis) if load.fill is None else 1
    for value in (*load.coords, *[load.mask] * (load.mask is not None)):
        count = uniform_run(indices[value], axis, count)
    if count == 1:
        return
    head, tail, extent = layout.shape[: axis.axis], layout.shape[axis.axis + 1 :], axis.extent // count
    starts, steps = (0,) * len(layout.shape), (*[1] * len(head), count, *[1] * len(tail))
    few, split = layout.sliced((*head, extent, *tail), starts, steps), layout.reshaped((*head, extent, count, *tail))
    assert few and split

    def kind(like: ir.Value, placed: RegisterLayout) -> ir.Type:
        return placed_type(tile_type(placed.shape, element_of(like.type)), placed)

    with before(load):
        operands = [tile.slice(kind(x, few), x, starts, steps) if is_tile(x.type) else x for x in load.operands]
        value = clone_with(load, operands, [kind(load.result, few)]).result
        value = tile.reshape(kind(value, split.resized((*head, extent, 1, *tail))), value)
        load.result.replace_all_uses_with(tile.reshape(load.result_type, tile.broadcast(kind(value, split), value)))
