"""What is known of a float: its sign, from how it is made, and how much of it matters, from how it is used."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith, scf
from mlir.dialects import math as math_ops

from tileir import dtypes
from tileir.dialect.structure import Slice, carried, only_moves_unit_axes, scalar_under, users
from tileir.dialect.tile_ops import BroadcastOp, ConvertOp, DotOp, ExtractOp, RearrangeOp, ReduceOp
from tileir.dialect.types import dtype_of, shape_of

_DEPTH = 12
"""How many ops a question is followed through."""
_LEAST_THAT_HIDES_SUBNORMALS = 2.0**-90
_SHORT_RANGE = (dtypes.f16, dtypes.e4m3, dtypes.e5m2)

Axes = tuple[int, ...]
"""For each axis of one value, the axis of another whose coordinate it is read at."""
_EVERY = -1
"""In place of an axis: the greatest over every coordinate is read."""


def constant_of(value: ir.Value) -> float | None:
    """The float that every element is."""
    op = scalar_under(value).owner
    if not isinstance(op, arith.ConstantOp):
        return None
    attribute = op.value
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    return attribute.value if isinstance(attribute, ir.FloatAttr) else None


def _is_positive_constant(value: ir.Value) -> bool:
    return 0 < (constant_of(value) or 0) < math.inf


def is_nonpositive(value: ir.Value, depth: int = _DEPTH) -> bool:
    """Whether every element is at most 0, or NaN."""
    op = value.owner
    if (number := constant_of(value)) is not None:
        return number <= 0
    if not depth:
        return False
    if isinstance(op, arith.SubFOp):
        return _is_at_least(op.rhs, op.lhs, tuple(range(len(shape_of(value.type)))), _DEPTH)
    if isinstance(op, arith.NegFOp):
        return isinstance(op.operand.owner, math_ops.AbsFOp)
    if isinstance(op, arith.MinimumFOp):
        return any(is_nonpositive(part, depth // 2) for part in op.operands)
    if isinstance(op, (arith.MulFOp, arith.DivFOp)):
        return _is_positive_constant(op.rhs) and is_nonpositive(op.lhs, depth - 1)
    if isinstance(op, arith.SelectOp):
        return is_nonpositive(op.true_value, depth // 2) and is_nonpositive(op.false_value, depth // 2)
    if isinstance(op, RearrangeOp) or (isinstance(op, ConvertOp) and dtype_of(op.value.type).is_float):
        return dtype_of(value.type) != dtypes.e8m0 and is_nonpositive(op.value, depth - 1)
    return False


def _is_at_least(bound: ir.Value, value: ir.Value, axes: Axes, depth: int) -> bool:
    """Whether `bound`, read along `axes` of `value`, is NaN or no less than each element of `value`."""
    op, shape = bound.owner, shape_of(bound.type)
    if bound == value:
        return all(extent == 1 or axes[axis] in (axis, _EVERY) for axis, extent in enumerate(shape))
    if not depth:
        return False
    if isinstance(op, arith.MaximumFOp):
        return any(_is_at_least(part, value, axes, depth - 1) for part in op.operands)
    if isinstance(op, BroadcastOp):
        return _is_at_least(op.value, value, axes[: len(op.shapes[0])], depth - 1)
    if isinstance(op, ReduceOp) and op.kind == "max":
        return _is_at_least(op.values[0], value, (*axes[: op.axis], _EVERY, *axes[op.axis + 1 :]), depth - 1)
    if isinstance(op, ExtractOp) or only_moves_unit_axes(op):
        kept = iter([axis for axis, extent in zip(axes, shape) if extent > 1])
        moved = tuple(next(kept) if extent > 1 else _EVERY for extent in shape_of(op.operands[0].type))
        return _is_at_least(op.operands[0], value, moved, depth - 1)
    if isinstance(op, arith.SelectOp):  # the usual guard for a row that is all masked
        is_guard = _tests_for_minus_infinity(op.condition.owner, op.false_value)
        return is_guard and _is_at_least(op.false_value, value, axes, depth - 1)
    return False


def _tests_for_minus_infinity(op: ir.OpView | ir.Block, value: ir.Value) -> bool:
    return (
        isinstance(op, arith.CmpFOp)
        and ir.IntegerAttr(op.attributes["predicate"]).value == arith.CmpFPredicate.OEQ
        and op.lhs == value
        and constant_of(op.rhs) == -math.inf
    )


def added_constant(op: ir.OpView | ir.Block) -> float:
    """The positive constant that `op` adds to something, or else 0."""
    return max(constant_of(part) or 0 for part in op.operands) if isinstance(op, arith.AddFOp) else 0


def _adds_to_positive_constant(op: ir.OpView) -> bool:
    return added_constant(op) >= _LEAST_THAT_HIDES_SUBNORMALS


def has_short_range(value: ir.Value, depth: int = _DEPTH) -> bool:
    """Whether `value` ends only in floats that round everything below 2^-30 to a zero."""
    return dtype_of(value.type) in _SHORT_RANGE or (
        depth > 0
        and all(
            (isinstance(op, RearrangeOp) and has_short_range(op.result, depth - 1))
            or (isinstance(op, ConvertOp) and dtype_of(op.result_type) in _SHORT_RANGE)
            for op in users(value)
        )
    )


def hides_subnormals(value: ir.Value) -> bool:
    """Whether no use tells an f32's subnormal from 0."""
    return has_short_range(value) or all(map(_adds_to_positive_constant, users(value)))


def _carried_from(value: ir.Value) -> list[ir.Value] | None:
    """What a loop's carried value, or its result, may be."""
    owner = value.owner
    if isinstance(loop := owner.owner if isinstance(owner, ir.Block) else owner, scf.ForOp):
        return next(([user.operands[i] for user, i in feeds] for held, feeds in carried(loop) if value in held), None)
    return None


def is_nonnegative(value: ir.Value, depth: int = _DEPTH, assumed: frozenset[ir.Value] = frozenset()) -> bool:
    """Whether every element is at least 0, or NaN. What a loop carries is `assumed` so, for an induction."""
    op = value.owner
    if (number := constant_of(value)) is not None:
        return number >= 0
    if value in assumed or isinstance(op, (math_ops.ExpOp, math_ops.Exp2Op, math_ops.AbsFOp)):
        return True
    if depth <= 0:
        return False
    if (sources := _carried_from(value)) is not None:
        return all(is_nonnegative(source, depth - 1, assumed | {value}) for source in sources)
    keeps_sign = isinstance(op, (arith.AddFOp, arith.MulFOp, RearrangeOp, ExtractOp)) or _is_sum(op)
    return keeps_sign and all(is_nonnegative(part, depth - len(op.operands), assumed) for part in op.operands)


def _is_sum(op: ir.OpView | ir.Block) -> bool:
    return isinstance(op, ReduceOp) and op.kind == "add"


def is_only_narrowed(
    value: ir.Value, is_positive: bool, depth: int = _DEPTH, totals: frozenset[ir.Value] | None = frozenset()
) -> bool:
    """Whether `value` ends only in tf32 or floats of 16 bits or fewer, by ops that do not magnify a relative error.

    `totals` are the sums that loops carry it in. They are `None` for a factor, whose error would grow with each trip.
    """
    if dtype_of(value.type) in (dtypes.bf16, *_SHORT_RANGE):
        return True

    def keeps_error(op: ir.OpView, number: int) -> bool:
        if isinstance(op, ConvertOp):
            return dtype_of(op.result_type) in (dtypes.bf16, *_SHORT_RANGE)
        if isinstance(op, DotOp):
            return op.tf32 and number != DotOp.ACC
        if isinstance(op, scf.YieldOp) and isinstance(loop := op.parent.opview, scf.ForOp):
            held = carried(loop)[number][0]
            return totals is not None and all(
                total in totals or is_only_narrowed(total, is_positive, depth - 1, totals.union(held)) for total in held
            )
        is_binary = isinstance(op, (arith.AddFOp, arith.MulFOp))
        stays_positive = is_positive and (_is_sum(op) or (is_binary and is_nonnegative(op.operands[1 - number])))
        if isinstance(op, (arith.MulFOp, arith.DivFOp, arith.SelectOp)):
            scales_total = totals and stays_positive and not _follows_from(op.operands[1 - number], totals)
            return is_only_narrowed(op.result, stays_positive, depth - 3, totals if scales_total else None)
        is_moved = isinstance(op, (RearrangeOp, ExtractOp))
        return (is_moved or stays_positive) and is_only_narrowed(op.results[0], is_positive, depth - 1, totals)

    return depth > 0 and all(keeps_error(use.owner, use.operand_number) for use in value.uses)


def _follows_from(value: ir.Value, sources: frozenset[ir.Value]) -> bool:
    return isinstance(value.owner, ir.Block) or not sources.isdisjoint({value, *Slice([value.owner]).values})
