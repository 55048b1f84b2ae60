"""Answers `tile.has_tensor_map`, by the rules of the language's `as_tensor_map`."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func

from tileir.dialect import functions
from tileir.dialect.layout_runs import runs_along
from tileir.dialect.types import ViewType
from tileir.dialect.view_ops import RelayoutOp, StridedOp, TiledOp, WindowOp
from tileir.facts import ArrayFacts

_NO_AXIS = -1


def has_tensor_map(view: ir.Value, kernel: func.FuncOp) -> bool:
    axis = ViewType.of(view).rank - 1  # follows the view's last axis down to the array
    while not isinstance(layer := view.owner, ir.Block):
        if isinstance(layer, StridedOp) and _has_unit_steps(layer):
            axis = axis if axis == _NO_AXIS else layer.axes[axis]
        elif isinstance(layer, TiledOp):
            axis = max(axis - layer.under.rank, _NO_AXIS)
        elif isinstance(layer, RelayoutOp) and axis != _NO_AXIS:
            if not (runs := runs_along(functions.callee(layer, layer.function), axis)):
                return False
            axis = runs.axis
        elif not isinstance(layer, WindowOp):
            return False
        view = layer.source
    facts = dict(zip(kernel.arguments, functions.facts_of(kernel))).get(view)
    if not isinstance(facts, ArrayFacts):
        return False
    return not facts.broken_tma_rule(ViewType.of(view).rank) and facts.unit_axis == axis


def _has_unit_steps(op: StridedOp) -> bool:
    """A new axis has one element; one with more is broadcast."""
    per_axis = zip(op.axes, op.steps, op.shape, op.made.shape)
    return all(
        _is_one(step) if axis != _NO_AXIS else _is_one(extent) if static is None else static == 1
        for axis, step, extent, static in per_axis
    )


def _is_one(value: ir.Value) -> bool:
    return isinstance(value.owner, arith.ConstantOp) and value.owner.literal_value == 1
