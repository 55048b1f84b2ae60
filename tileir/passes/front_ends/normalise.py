from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlir import ir
from mlir.dialects import arith, func

from tileir.dialect import functions
from tileir.dialect.access_ops import AssertOp
from tileir.dialect.builders import broadcast
from tileir.dialect.declaration import SYMBOL, Op
from tileir.dialect.structure import before, ops_of
from tileir.dialect.types import element_of, is_tile, shape_of, without_index
from tileir.dialect.upstream import run_upstream
from tileir.dialect.verifier import defined_by, walk
from tileir.dialect.view_ops import HasTensorMapOp
from tileir.passes.base import Pass
from tileir.passes.front_ends.calls import Inliner
from tileir.passes.front_ends.constants import computed_constant
from tileir.passes.front_ends.tensor_map_query import has_tensor_map


@dataclass(frozen=True)
class Normalise(Pass, name="tile-normalise"):
    """Inline calls, and rewrite index, tensor.splat, dense constants, cf.assert and tile.has_tensor_map."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        inliner, reached = Inliner(), [kernel]
        for function in reached:  # which grows by the functions that views and reductions name
            inliner.flatten(function)
            _widen_indices(function)
            for op in walk(function):
                if isinstance(op, Op):
                    reached += [named for named in _functions_named_by(op) if named not in reached]
                elif rewrite := _REWRITES.get(op.operation.name):
                    _replace(op, rewrite)
        if queries := ops_of(kernel, HasTensorMapOp):
            for query in queries:
                _replace(query, lambda op: [arith.constant(op.result.type, int(has_tensor_map(op.view, kernel)))])
            run_upstream(kernel, "canonicalize")  # the branch that is not taken may ask for what TMA cannot do


def _functions_named_by(op: Op) -> list[func.FuncOp]:
    symbols = [getattr(op, name) for name, field in op.fields.items() if getattr(field, "codec", None) is SYMBOL]
    return [functions.callee(op, symbol) for symbol in symbols if symbol]


def _replace(op: ir.OpView, rewrite: Callable[[Any], list[ir.Value] | None]) -> None:
    with before(op):
        results = rewrite(op)
    if results is not None:
        for old, new in zip(op.results, results):
            old.replace_all_uses_with(new)
        op.erase()


def _widen_indices(function: func.FuncOp) -> None:
    for op in (function, *walk(function)):
        for value in defined_by(op):
            if isinstance(element_of(value.type), ir.IndexType):
                value.set_type(without_index(value.type))
    inputs, results = (
        [without_index(kind) for kind in kinds] for kinds in (function.type.inputs, function.type.results)
    )
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def _constant(op: arith.ConstantOp) -> list[ir.Value] | None:
    attribute, kind = op.value, op.result.type
    if is_tile(kind) and not (isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat):
        return [computed_constant(op)]
    if attribute.type == kind:
        return None
    number = (attribute.get_splat_value() if is_tile(kind) else attribute).value
    return [broadcast(arith.constant(element_of(kind), number), shape_of(kind))]


def _resized(op: ir.OpView, extend: Callable[[ir.Type, ir.Value], ir.Value]) -> list[ir.Value]:
    value, kind = op.operands[0], op.result.type
    if value.type == kind:
        return [value]
    return [(extend if element_of(value.type).width < element_of(kind).width else arith.trunci)(kind, value)]


def _assertion(op: ir.OpView) -> list[ir.Value]:
    AssertOp(op.operands[0], [], (op.attributes["msg"].value,))
    return []


_REWRITES: dict[str, Callable[[Any], list[ir.Value] | None]] = {
    "arith.constant": _constant,
    "arith.index_cast": lambda op: _resized(op, arith.extsi),
    "arith.index_castui": lambda op: _resized(op, arith.extui),
    "cf.assert": _assertion,
    "tensor.splat": lambda op: [broadcast(op.operands[0], shape_of(op.result.type))],
}
