"""exp(x) in f32, as the hardware's 2^t for a t near x / ln 2, times 1 + r for the r = x - t ln 2 that t missed.

ln 2 in f32 is 2.7e-9 too great, which usually takes a second fma to mend. Here t is made too small on purpose, by a
part in a million. Then r is nearly proportional to x, as that error is, and a slope just off 1 mends it for free.
"""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith
from mlir.dialects import math as math_ops

from tileir.dialect.thread_ops import SaturateOp
from tileir.dialect.tile_ops import ApproximateOp
from tileir.lowering.scalars import fma, like

_LN2 = float.fromhex("0x1.62e43p-1")
_NEARLY_LOG2_E = float.fromhex("0x1.715456p+0")
_SLOPE = (1 - _NEARLY_LOG2_E * math.log(2)) / (1 - _NEARLY_LOG2_E * _LN2)
_LIFT = 24
"""The hardware flushes subnormals, so it is asked for a result that is this many powers of two greater."""
_ANCHOR = 512.0
"""Added to t, it leaves only multiples of 2^-15, to which `_LIFT` adds exactly."""


def _exp2(t: ir.Value) -> ir.Value:
    return ApproximateOp(t.type, t, "exp2").result


def _nonpositive(x: ir.Value) -> ir.Value:
    """Seven instructions. Far below zero r is noise or NaN, which saturates, and multiplies a zero."""
    anchored = fma(x, _NEARLY_LOG2_E, _ANCHOR)
    t, lifted = (arith.subf(anchored, like(x, _ANCHOR - lift)) for lift in (0, _LIFT))
    correction = SaturateOp(fma(fma(t, -_LN2, x), _SLOPE * 2.0**-_LIFT, 2.0**-_LIFT)).result
    return arith.mulf(_exp2(lifted), correction)


def _flushing(x: ir.Value) -> ir.Value:
    """Six instructions. Far from zero the correction is kept positive and finite, to multiply 0 or infinity."""
    t = arith.mulf(x, like(x, _NEARLY_LOG2_E))
    correction = math_ops.absf(fma(fma(t, -_LN2, x), _SLOPE, 1.0))
    return arith.mulf(_exp2(t), arith.minnumf(correction, like(x, 2.0)))


EXPONENTIALS = {"nonpositive": _nonpositive, "flushing": _flushing}
