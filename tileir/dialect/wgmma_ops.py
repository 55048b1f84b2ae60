"""Dots on Hopper's tensor cores, which run while the program goes on. They may change between releases."""

from __future__ import annotations

from mlir import ir

from tileir import targets
from tileir.algebra.linear import is_pow2
from tileir.dialect.declaration import FLAG, INT, INTS, Effect, Op, attribute, operand, result
from tileir.dialect.types import ACCUMULATOR, ANY, BUFFER, TILE, ViewType, dtype_of, is_tile, shape_of


class NewAccumulatorOp(Op, mnemonic="new_accumulator"):
    """Registers that `wgmma` may update while the program goes on."""

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(ACCUMULATOR, init=False)
    value: ir.Value = operand(TILE)
    unset: bool = attribute(FLAG, default=False)
    """They start with no value, and `value` gives only their type."""


class AccumulatorOp(Op):
    accumulator: ir.Value = operand(ACCUMULATOR)

    def check(self) -> None:
        made_here = isinstance(self.accumulator.owner, NewAccumulatorOp)
        self.require(made_here, "`accumulator` must come from tile.new_accumulator")


class SetAccumulatorOp(AccumulatorOp, mnemonic="set_accumulator"):
    """Replaces what the registers hold."""

    effect = Effect.WRITE
    value: ir.Value = operand(TILE)

    def check(self) -> None:
        super().check()
        self.expect("`value` to have the type", self.accumulator.owner.value.type, self.value.type)


class MmaOp(AccumulatorOp, mnemonic="mma"):
    """Starts adding the product of `a` and `b`, over the range `k` of the summed axis, as one group.

    `a` is a buffer, or a tile of 16 or 32 bits. `k_axes` names the summed axis of each. With `overwrite` the dot
    replaces the accumulators.
    """

    effect = Effect.WRITE
    a: ir.Value = operand(ANY)
    b: ir.Value = operand(BUFFER)
    k: tuple[int, ...] = attribute(INTS)
    k_axes: tuple[int, ...] = attribute(INTS, default=(1, 0))
    unsigned: bool = attribute(FLAG, default=False)
    overwrite: bool = attribute(FLAG, default=False)
    parts: int = attribute(INT, default=1)
    """`a` is this many matrices, one below another, and each meets the next stretch of `b` along the summed axis."""
    first_column: int = attribute(INT, default=0)
    """The column of `b` that the accumulator's first one takes."""

    def check(self) -> None:
        super().check()
        in_registers, axes, k = is_tile(self.a.type), list(self.k_axes), list(self.k)
        self.require(in_registers or BUFFER.accepts(self.a.type), f"`a` must be a buffer or a tile, got {self.a.type}")
        buffers = [ViewType.of(side) for side in (self.a, self.b)[in_registers:]]
        self.require(all(b.rank == 2 and b.layout for b in buffers), "the buffers must be matrices with layouts")
        dtype = dtype_of(self.a.type) if in_registers else buffers[0].dtype
        self.expect("`b` to have the element", dtype, buffers[-1].dtype)
        self.require(len(axes) == 2 and set(axes) <= {0, 1}, f"`k_axes` must be two of 0 and 1, got {axes}")
        extents = [side.layout.padded[axis] for side, axis in zip(buffers, axes[in_registers:]) if side.layout]
        self.require_range("parts", 1, targets.MAX_WARPS // targets.WARPGROUP_WARPS)
        extents[-1] //= self.parts
        if in_registers:
            suits = dtype.itemsize in (2, 4) and axes[0] == 1 and len(shape_of(self.a.type)) == 2
            self.require(suits, "`a` in registers must be a matrix of 16-bit or 32-bit elements, summed along its rows")
            extents.append(shape_of(self.a.type)[1])
        rows = shape_of(self.accumulator.owner.value.type)[0]
        whole = self.parts == 1 or (in_registers and is_pow2(rows) and rows % (self.parts * targets.WGMMA_M) == 0)
        self.require(whole, f"`parts` needs `a` in registers, with {targets.WGMMA_M} rows times a power of two in each")
        if self.first_column:
            columns = shape_of(self.accumulator.owner.value.type)[-1]
            self.require_range("first_column", 0, buffers[-1].static_shape[1 - axes[1]] - columns)
            self.require(self.first_column % columns == 0, f"`first_column` must be a multiple of {columns}")
        extent = min(extents)
        self.require(len(k) == 2 and 0 <= k[0] < k[1] <= extent, f"`k` must be a range within {extent}, got {k}")


class MmaWaitOp(Op, mnemonic="mma_wait"):
    """Waits until at most `pending` groups are unfinished."""

    effect = Effect.WRITE
    pending: int = attribute(INT, default=0)

    def check(self) -> None:
        self.require_range("pending", 0, targets.MAX_STAGES)


class AccumulatedOp(AccumulatorOp, mnemonic="accumulated"):
    """The accumulators, once they have been waited for."""

    effect = Effect.READ
    result_type: ir.Type = result(TILE)

    def check(self) -> None:
        super().check()
        self.expect("a result of type", self.accumulator.owner.value.type, self.result_type)
