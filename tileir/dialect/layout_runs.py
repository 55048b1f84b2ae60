"""Reads from the function of a user's layout where neighbours along an axis go."""

from __future__ import annotations

import math
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, func

from tileir.dialect.structure import Slice, terminator
from tileir.dialect.tile_ops import FloorModOp

_DEEPEST = 6


class Runs(NamedTuple):
    """A step of 1 along the view's axis is a step of 1 along `axis` of its source."""

    axis: int
    divisor: int
    """What is added to the coordinate is a multiple of this, and 0 stands for nothing."""
    is_unbroken: bool
    """If not, that holds only within pages."""


def runs_along(function: func.FuncOp, axis: int) -> Runs | None:
    """`None` if the function does not show such runs."""
    coordinate, places = function.arguments[axis], list(terminator(function.entry_block).operands)[:-1]

    def varies(value: ir.Value) -> bool:
        return value == coordinate or (
            not isinstance(value.owner, ir.Block) and coordinate in Slice([value.owner]).values
        )

    def follows(value: ir.Value) -> bool:
        """Whether `value` is the coordinate's place in its page."""
        op = value.owner
        return isinstance(op, FloorModOp) and coordinate in _terms(op.operands[0]) and not varies(op.operands[1])

    for number, place in enumerate(places):
        terms = _terms(place)
        if terms.count(coordinate) == 1:
            terms.remove(coordinate)
            is_unbroken = not any(map(varies, (*terms, *places[:number], *places[number + 1 :])))
            return Runs(number, math.gcd(*map(_divisor, terms)), is_unbroken)
    return next(
        (Runs(number, 1, False) for number, place in enumerate(places) if any(map(follows, _terms(place)))), None
    )


def _terms(value: ir.Value, depth: int = 0) -> list[ir.Value]:
    """Values that add up to this one. A subtracted constant is among them, without its sign."""
    op = value.owner
    is_sum = isinstance(op, arith.AddIOp) or (
        isinstance(op, arith.SubIOp) and isinstance(op.rhs.owner, arith.ConstantOp)
    )
    if is_sum and depth < _DEEPEST:
        return [term for operand in op.operands for term in _terms(operand, depth + 1)]
    return [value]


def _divisor(value: ir.Value, depth: int = 0) -> int:
    op = value.owner
    if isinstance(op, arith.ConstantOp):
        return abs(op.value.value)
    if depth < _DEEPEST and isinstance(op, arith.MulIOp):
        return math.prod(_divisor(factor, depth + 1) for factor in op.operands)
    return 1
