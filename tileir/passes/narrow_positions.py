"""Moves the arithmetic of positions and masks from i32, or a narrower type, to i64, where later passes can read it.

    i64(i32(1024 * block) + i32(arange(1024)))      ->      (1024 * block + 2**31) % 2**32 - 2**31 + arange(1024)

The values stay the same, also where they wrap. The lowering computes such a remainder in 32 bits again.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func

from tileir.algebra.expr import Axis, Expr, Var
from tileir.analysis.indices import Indices, is_narrow_integer
from tileir.analysis.reach import that_place_accesses, uses_through
from tileir.dialect.builders import clone_with
from tileir.dialect.structure import before, ops_of
from tileir.dialect.tile_ops import ConvertOp, IotaOp, RearrangeOp
from tileir.dialect.types import element_of, index_type, is_tile, layout_of, shape_of, tile_type
from tileir.passes.low_bits import READABLE, LowBits

_SIGNED = (arith.CmpIPredicate.slt, arith.CmpIPredicate.sle, arith.CmpIPredicate.sgt, arith.CmpIPredicate.sge)
_UNSIGNED = (arith.CmpIPredicate.ult, arith.CmpIPredicate.ule, arith.CmpIPredicate.ugt, arith.CmpIPredicate.uge)


def widen_narrow_positions(kernel: func.FuncOp) -> bool:
    """Gives whether there were any. What has no coordinate in it gains nothing, and stays as it is."""
    makers: list[ir.OpView] = ops_of(kernel, (ConvertOp, IotaOp))
    sources = [op.result for op in makers if _may_bring_coordinates(op)]
    exits = dict.fromkeys(op for _, op in uses_through(sources, _stays_narrow) if _leaves_narrow(op))
    if not (wanted := set(that_place_accesses(exits))):  # a hash is best left narrow
        return False
    low_bits, changed = LowBits(Indices(kernel)), False
    in_order: list[ir.OpView] = ops_of(kernel, (ConvertOp, arith.CmpIOp))
    for op in in_order:  # so that each sees the coordinates that those before it have brought to light
        if op in wanted and any(_has_coordinates(low_bits[_unarranged(value)]) for value in op.operands):
            with before(op):
                op.result.replace_all_uses_with(_in_i64(op, low_bits))
            changed = True
    return changed


def _may_bring_coordinates(op: ir.OpView) -> bool:
    kind = op.result.type
    if not (is_tile(kind) and is_narrow_integer(kind)) or layout_of(kind):
        return False
    return isinstance(op, IotaOp) or element_of(op.value.type) == index_type()


def _stays_narrow(op: ir.OpView) -> bool:
    return len(op.results) == 1 and is_narrow_integer(op.result.type) and isinstance(op, READABLE)


def _leaves_narrow(op: ir.OpView) -> bool:
    if isinstance(op, arith.CmpIOp):
        return op.predicate.value in (*_SIGNED, *_UNSIGNED)
    return isinstance(op, ConvertOp) and element_of(op.result.type) == index_type()


def _unarranged(value: ir.Value) -> ir.Value:
    while isinstance(value.owner, RearrangeOp):
        value = value.owner.value
    return value


def _has_coordinates(expr: Expr) -> bool:
    """Other than to pick the elements of a tile."""
    return any(
        isinstance(atom, Axis) if isinstance(atom, Var) else any(map(_has_coordinates, atom.args))
        for atom in expr.atoms()
    )


def _in_i64(op: ConvertOp | arith.CmpIOp, low_bits: LowBits) -> ir.Value:
    if isinstance(op, ConvertOp):
        return _widened(op.value, op.from_unsigned, low_bits)
    unsigned = op.predicate.value in _UNSIGNED
    predicate = _SIGNED[(_UNSIGNED if unsigned else _SIGNED).index(op.predicate.value)]
    return arith.cmpi(predicate, *(_widened(value, unsigned, low_bits) for value in op.operands))


def _widened(value: ir.Value, unsigned: bool, low_bits: LowBits) -> ir.Value:
    shape = shape_of(value.type)
    if isinstance(op := value.owner, RearrangeOp):  # which an expression that reads a tile could not be built through
        return clone_with(op, [_widened(op.value, unsigned, low_bits)], [tile_type(shape, index_type())]).result
    return low_bits.build(low_bits.exact(value, unsigned), shape)
