"""Traces a user's elementwise function, on scalars, into a private function of the module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tileir.dtypes import DType
from tileir.language import tracing
from tileir.language.lazy import dialect, func, ir
from tileir.language.promotion import Strength
from tileir.language.tile import Tile


@dataclass(frozen=True)
class Outlined:
    symbol: str
    results: tuple[DType, ...]
    outer_values: tuple[tracing.Traced, ...]

    def captures(self) -> list[ir.Value]:
        return [tracing.build(dialect.capture, outer._use()) for outer in self.outer_values]


def outline(
    kind: str,
    inputs: Sequence[DType],
    body: Callable[..., Sequence[Tile]],
    *,
    may_write: bool = False,
    may_capture: bool = True,
) -> Outlined:
    """`body` gets a scalar for each of `inputs`. `kind` names the function in errors and in the IR."""
    trace = tracing.current()
    # No Python name has a dot, so this cannot be the kernel's.
    symbol = f"{kind}.{len(trace.functions)}"
    place = {"loc": trace.location(), "ip": ir.InsertionPoint(trace.module.body)}
    op = func.FuncOp(symbol, ir.FunctionType.get([], []), visibility="private", **place)
    trace.functions.append(op)
    block = tracing.new_block(op.body, [dialect.scalar_type(dtype) for dtype in inputs])
    function = tracing.Function(f"the function of `{kind}`", block, may_write, may_capture)
    with tracing.Region(block, function.purpose, function):
        results = body(*(Tile(value, dtype, (), Strength.TILE) for value, dtype in zip(block.arguments, inputs)))
        values = [result._use() for result in results]
        tracing.emit("func.return", None, *values)
    signature = ir.FunctionType.get(list(block.arguments.types), [value.type for value in values])
    op.attributes["function_type"] = ir.TypeAttr.get(signature)
    outer_values = tuple(outer for outer, _ in function.captures.values())
    return Outlined(symbol, tuple(result.dtype for result in results), outer_values)
