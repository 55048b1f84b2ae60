"""Cheaper forms of float arithmetic, each for where something is known of its operand or of its result's uses."""

from __future__ import annotations

from mlir import ir

from tileir import dtypes
from tileir.dialect.declaration import FLAG, INT, Op, attribute, one_of, operand, result
from tileir.dialect.tile_ops import ElementwiseOp
from tileir.dialect.types import F32S, TILE, dtype_of, layout_of, shape_of


class ExpOp(ElementwiseOp, mnemonic="exp"):
    """e to the power of `value`, within 4 ulp.

    The `nonpositive` form needs a value that is at most 0, or NaN. The `flushing` form may give 0 for a subnormal.
    """

    syntax = "$form $value"
    result_type: ir.Type = result(F32S, like="value")
    value: ir.Value = operand(F32S)
    form: str = attribute(one_of("nonpositive", "flushing"))


class FlushingDivideOp(ElementwiseOp, mnemonic="flushing_divide"):
    """The correctly rounded quotient. One below 2^-36 may come out as any number of its sign below 2^-35."""

    result_type: ir.Type = result(F32S, like="lhs")
    lhs: ir.Value = operand(F32S)
    rhs: ir.Value = operand(F32S)


class SumProductsOp(Op, mnemonic="sum_products"):
    """`total` plus the sum of `lhs * rhs` along `axis`, by fused multiply-adds. Each thread keeps its own part."""

    result_type: ir.Type = result(TILE, like="total")
    lhs: ir.Value = operand(TILE.described_as("a placed tile of f32 or f64"))
    rhs: ir.Value = operand(TILE.described_as("the type of `lhs`"))
    total: ir.Value = operand(TILE.described_as("a placed tile with one element along `axis` for each thread there"))
    axis: int = attribute(INT)
    factored: bool = attribute(FLAG, default=False)
    """A scale or a zero point that a run of elements shares may be taken out of their sum."""

    def check(self) -> None:
        shape, layout, dtype = shape_of(self.lhs.type), layout_of(self.lhs.type), dtype_of(self.lhs.type)
        self.require_range("axis", 0, len(shape) - 1)
        self.require(dtype in (dtypes.f32, dtypes.f64), f"the factors must be f32 or f64, got {dtype}")
        self.expect("`rhs` to have the type", self.lhs.type, self.rhs.type)
        self.expect("`total` to have the element", dtype, dtype_of(self.total.type))
        is_spread = layout and layout.thread_mask(self.axis) < shape[self.axis]
        self.require(is_spread, "the factors must be placed tiles, of whose axis no thread holds only padding")
        assert layout
        self.expect("`total` to have the layout", layout.reduced_in_threads(self.axis), layout_of(self.total.type))


class AnchorOp(ElementwiseOp, mnemonic="anchor"):
    """`value` itself. What is computed from it is not lifted out of the branch or the loop that this is in.

    With `pinned`, `value` is also made before the effects that follow.
    """

    speculatable = False
    result_type: ir.Type = result(F32S, like="value")
    value: ir.Value = operand(F32S)
    pinned: bool = attribute(FLAG, default=False)
