from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func
from mlir.dialects import math as math_ops

from tileir import dialect as tile
from tileir import dtypes
from tileir.analysis import floats
from tileir.dialect import functions
from tileir.dialect.arithmetic_ops import ExpOp, FlushingDivideOp
from tileir.dialect.structure import before, ops_of, users
from tileir.dialect.types import dtype_of, shape_of, tile_type
from tileir.passes.arithmetic import formulas
from tileir.passes.arithmetic.formulas import LOG2_E, hardware, times
from tileir.passes.base import Pass

Form = Callable[..., ir.Value]
"""Builds an op's result from its operands, in f32."""
# The hardware's instruction for a function, with the factors before and after it.
_HARDWARE = {
    math_ops.ExpOp: ("exp2", LOG2_E, 1.0),
    math_ops.Exp2Op: ("exp2", 1.0, 1.0),
    math_ops.LogOp: ("log2", 1.0, math.log(2)),
    math_ops.Log2Op: ("log2", 1.0, 1.0),
    math_ops.SqrtOp: ("sqrt", 1.0, 1.0),
    math_ops.RsqrtOp: ("rsqrt", 1.0, 1.0),
    math_ops.SinOp: ("sin", 1.0, 1.0),
    math_ops.CosOp: ("cos", 1.0, 1.0),
    math_ops.TanhOp: ("tanh", 1.0, 1.0),
}


@dataclass(frozen=True)
class ChooseArithmetic(Pass, name="tile-choose-arithmetic"):
    """Give exp, tanh and division the cheapest form that their operands and uses allow.

    With the option `fast_math`, use the hardware's approximations, and contract `a * b + c`.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        is_fast = functions.options_of(kernel).fast_math
        ops = [op for op in ops_of(kernel, (arith.DivFOp, *_HARDWARE)) if dtype_of(op.result.type) != dtypes.f64]
        # Every form is chosen before any is built, so that each choice sees the program as it was written.
        for op, form in [(op, _approximation(op) if is_fast else _exact_form(op)) for op in ops]:
            if form is not None:
                with before(op):
                    op.result.replace_all_uses_with(_converted(form(*map(_as_f32, op.operands)), op.result.type))
                op.erase()
        for op in ops_of(kernel, (arith.AddFOp, arith.SubFOp)) if is_fast else []:
            _contract(op)


def _converted(value: ir.Value, kind: ir.Type) -> ir.Value:
    return value if value.type == kind else tile.convert(kind, value)


def _as_f32(value: ir.Value) -> ir.Value:
    return _converted(value, tile_type(shape_of(value.type), dtypes.f32))


def _exact_form(op: ir.OpView) -> Form | None:
    if isinstance(op, (math_ops.ExpOp, math_ops.Exp2Op)):
        return _exponential(op)
    if isinstance(op, math_ops.TanhOp):
        return _tanh(op)
    return _quotient(op) if isinstance(op, arith.DivFOp) else None


def _exponential(op: ir.OpView) -> Form | None:
    is_natural, may_flush = isinstance(op, math_ops.ExpOp), floats.hides_subnormals(op.result)
    if floats.is_only_narrowed(op.result, is_positive=True) or (may_flush and not is_natural):
        return lambda x: formulas.coarse_exp2(x, LOG2_E if is_natural else 1.0, may_flush)
    if is_natural and (may_flush or floats.is_nonpositive(op.operand)):
        return lambda x: ExpOp(x.type, x, "flushing" if may_flush else "nonpositive").result
    return None


def _tanh(op: math_ops.TanhOp) -> Form:
    if floats.is_only_narrowed(op.result, is_positive=False):
        return formulas.coarse_tanh
    if all(floats.added_constant(use) >= 1 and floats.is_only_narrowed(use.result, False) for use in users(op.result)):
        return formulas.tanh_beside_one
    return formulas.tanh


def _quotient(op: arith.DivFOp) -> Form | None:
    if _is_logistic(op):
        return formulas.coarse_quotient
    return (lambda a, b: FlushingDivideOp(a.type, a, b).result) if floats.has_short_range(op.result) else None


def _is_logistic(op: arith.DivFOp) -> bool:
    """Whether the divisor is 1 or more, and has the error of a coarse exponential, which dwarfs a reciprocal's."""
    total = op.rhs.owner
    return (
        dtype_of(op.result.type) == dtypes.f32
        and floats.added_constant(total) >= 1
        and any(
            isinstance(part.owner, (math_ops.ExpOp, math_ops.Exp2Op)) and floats.is_only_narrowed(part, True)
            for part in total.operands
        )
    )


def _approximation(op: ir.OpView) -> Form:
    if isinstance(op, arith.DivFOp):
        return lambda a, b: arith.mulf(a, hardware("rcp", b))
    function, first, last = _HARDWARE[type(op)]
    return lambda x: times(hardware(function, times(x, first)), last)


def _contract(op: arith.AddFOp | arith.SubFOp) -> None:
    """A product with other uses stays whole, so that `x - max(x)` is still 0 at the greatest `x`."""
    for place, product in enumerate(op.operands):
        if isinstance(product.owner, arith.MulFOp) and len(users(product)) == 1 and dtype_of(product.type).bits >= 32:
            (a, b), c = product.owner.operands, op.operands[1 - place]
            with before(op):
                if isinstance(op, arith.SubFOp):
                    a, c = (arith.negf(a), c) if place else (a, arith.negf(c))
                op.result.replace_all_uses_with(math_ops.fma(a, b, c))
            op.erase()
            return
