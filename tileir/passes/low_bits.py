"""Reads integers of any width as index expressions that have the same low bits, and builds those in i64."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir.algebra import expr as algebra
from tileir.algebra.expr import Atom, Expr, Var, axes_of
from tileir.analysis.indices import Indices, at, is_large, is_narrow_integer, source_coords
from tileir.dialect.builders import broadcast
from tileir.dialect.tile_ops import ConvertOp, DivisionOp, FloorModOp, IotaOp, RearrangeOp
from tileir.dialect.types import Shape, element_of, index_type, shape_of, tile_type
from tileir.passes.index_builder import Builder

_DEEPEST = 64  # ops behind a value that has not been read yet
_WRAPPING: dict[type, Callable[[Expr, Expr], Expr]] = {
    arith.AddIOp: Expr.__add__,
    arith.SubIOp: Expr.__sub__,
    arith.MulIOp: Expr.__mul__,
}
_EXTREMA = {arith.MinSIOp: algebra.minimum, arith.MaxSIOp: algebra.maximum}
_BY_CONSTANTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp, arith.AndIOp)
READABLE: tuple[type, ...] = (*_WRAPPING, *_EXTREMA, *_BY_CONSTANTS, DivisionOp, ConvertOp, RearrangeOp)
"""The ops that may be read through."""


def resized(value: ir.Value, like: ir.Type) -> ir.Value:
    """With the element type of `like`."""
    kind = tile_type(shape_of(value.type), element_of(like))
    return value if value.type == kind else tile.convert(kind, value)


class LowBits:
    """As with `Indices`, a pass must not erase ops while it holds one of these."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices
        self._exprs: dict[ir.Value, Expr] = {}
        self._depth = 0

    def __getitem__(self, value: ir.Value) -> Expr:
        """An expression that `build` can build, and that gives `value` once it is wrapped to that width."""
        build = Builder(self._indices, len(shape_of(value.type)))
        if element_of(value.type) == index_type():
            return build.expr(value)
        if value not in self._exprs:
            self._depth += 1
            expr = self._read(value, value.owner) if self._depth < _DEEPEST else None
            self._depth -= 1
            is_good = expr is not None and not is_large(expr) and build.can_build(expr)
            self._exprs[value] = expr if expr is not None and is_good else self._indices.widened(value, value)
        return self._exprs[value]

    def exact(self, value: ir.Value, unsigned: bool = False) -> Expr:
        """The value itself. A remainder does the wrapping, so that the algebra takes out lanes that cannot carry."""
        expr, size = self[value], 2 ** element_of(value.type).width
        low = 0 if unsigned else -size // 2
        return expr if expr.within(low, low + size - 1) else (expr - low) % size + low

    def build(self, expr: Expr, shape: Shape) -> ir.Value:
        return broadcast(_WideningBuilder(self._indices, len(shape)).integer(expr), shape)

    def _read(self, value: ir.Value, op: ir.OpView | ir.Block) -> Expr | None:
        if isinstance(op, (arith.ConstantOp, IotaOp)):
            return self._indices[value]
        if isinstance(op, RearrangeOp):
            return at(self[op.value], source_coords(op, axes_of(op.shapes[1])))
        if isinstance(op, ConvertOp):
            if is_narrow_integer(op.value.type):
                return self.exact(op.value, op.from_unsigned)
            return self[op.value] if element_of(op.value.type) == index_type() else None
        if isinstance(op, DivisionOp):
            a, b = (self.exact(operand, op.unsigned) for operand in op.operands)
            return algebra.divide(a, b, isinstance(op, FloorModOp))
        if type(op) in _WRAPPING:
            return _WRAPPING[type(op)](*(self[operand] for operand in op.operands))
        if type(op) in _EXTREMA:
            return _EXTREMA[type(op)](*map(self.exact, op.operands))
        if not isinstance(op, _BY_CONSTANTS) or (amount := self.exact(op.rhs).constant) is None or amount < 0:
            return None
        if isinstance(op, arith.AndIOp):
            return None if amount & (amount + 1) else self[op.lhs] % (amount + 1)
        if amount >= element_of(value.type).width:
            return None
        if isinstance(op, arith.ShLIOp):
            return self[op.lhs] * 2**amount
        return self.exact(op.lhs, isinstance(op, arith.ShRUIOp)) // 2**amount


class _WideningBuilder(Builder):
    """Its variables may be narrow."""

    def _build(self, atom: Atom) -> ir.Value:
        value = super()._build(atom)
        return resized(value, index_type()) if isinstance(atom, Var) and is_narrow_integer(value.type) else value
