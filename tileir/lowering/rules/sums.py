"""A thread's part of a sum of products, by fused multiply-adds."""

from __future__ import annotations

import functools
import itertools

from mlir import ir
from mlir.dialects import arith, math

from tileir.algebra.expr import less
from tileir.dialect.arithmetic_ops import SumProductsOp
from tileir.dialect.folded_ops import FIELD
from tileir.dialect.structure import is_elementwise, users
from tileir.dialect.tile_ops import ConvertOp
from tileir.dialect.types import Shape, dtype_of, element_of
from tileir.lowering.thread import Registers, Thread, rule

_LONGEST_RUN = 16  # each multiply-add waits for the one before, and adds to its error
_LEAST_TO_FACTOR = 4


@rule(SumProductsOp)
def _sum_products(thread: Thread, op: SumProductsOp) -> None:
    sums, axis = _Sums(thread, op), op.axis
    totals = dict(thread.registers(op.total, thread.layout(op.total, op)))
    for row, group in itertools.groupby(sums.layout.offsets_along(axis), lambda at: (*at[:axis], 0, *at[axis + 1 :])):
        offsets = list(group)
        first, *others = (offsets[start : start + _LONGEST_RUN] for start in range(0, len(offsets), _LONGEST_RUN))
        parts = (sums.added(sums.nothing, run) for run in others)
        totals[row] = functools.reduce(arith.addf, parts, sums.added(totals[row], first))
    thread.values[op.result] = totals


class _Sums:
    def __init__(self, thread: Thread, op: SumProductsOp) -> None:
        self._thread, self._op, self.layout = thread, op, thread.layout(op.lhs, op)
        self._tiles: dict[ir.Value, Registers] = {}
        self.nothing = arith.constant(element_of(op.result_type), -0.0)

    def added(self, total: ir.Value, run: list[Shape]) -> ir.Value:
        """`total`, plus the products at these offsets."""
        op = self._op
        if op.factored and len(run) >= _LEAST_TO_FACTOR and self._exists(run[-1]) is None:
            for scaled, weights in (op.lhs, op.rhs), (op.rhs, op.lhs):
                if found := self._scale_of(scaled, run):
                    scale, values = found
                    return math.fma(scale, self._weighted(values, self._column(weights, run), run), total)
        for offset, a, b in zip(run, self._column(op.lhs, run), self._column(op.rhs, run)):
            exists, more = self._exists(offset), math.fma(a, b, total)
            total = more if exists is None else arith.select(exists, more, total)
        return total

    def _scale_of(self, tile: ir.Value, run: list[Shape]) -> tuple[ir.Value, ir.Value] | None:
        """The register that all of the run is multiplied by, and the tile that is."""
        if isinstance(product := tile.owner, arith.MulFOp) and len(users(tile)) == 1:
            for scale, values in itertools.permutations(product.operands):
                if self._is_shared(scale, run):
                    return self._column(scale, run)[0], values
        return None

    def _weighted(self, values: ir.Value, weights: list[ir.Value], run: list[Shape]) -> ir.Value:
        """The sum of `values * weights`. That of `(codes - zero) * weights` needs only `zero * sum(weights)`."""
        total, op = self.nothing, values.owner
        is_shifted = isinstance(op, (math.FmaOp, arith.SubFOp)) and _holds_codes(op.operands[0])
        if is_shifted and self._is_shared(op.operands[-1], run):
            values, shift = op.operands[0], self._column(op.operands[-1], run)[0]
            total = arith.mulf(shift, functools.reduce(arith.addf, weights))
            if isinstance(op, arith.SubFOp):
                total = arith.negf(total)
            else:  # codes that lie in their words. All rows share the weights that undo their places
                weights = [*map(arith.mulf, weights, self._column(op.operands[1], run))]
        for value, weight in zip(self._column(values, run), weights):
            total = math.fma(value, weight, total)
        return total

    def _is_shared(self, tile: ir.Value, run: list[Shape]) -> bool:
        while is_elementwise(op := tile.owner) and len(op.operands) == 1 and len(op.results) == 1:
            tile = op.operands[0]
        return len(set(self._column(tile, run))) == 1

    def _column(self, tile: ir.Value, run: list[Shape]) -> list[ir.Value]:
        if tile not in self._tiles:
            self._tiles[tile] = self._thread.registers(tile, self.layout)
        return [self._tiles[tile][offset] for offset in run]

    def _exists(self, offset: Shape) -> ir.Value | None:
        """Padding lies at the high end of the axis."""
        axis = self._op.axis
        return self._thread.predicate(less(self._thread.coords(self.layout, offset)[axis], self.layout.shape[axis]))


def _holds_codes(tile: ir.Value) -> bool:
    """Bytes, or fields of words. Sums of larger numbers would lose their differences from a zero point."""
    if not isinstance(op := tile.owner, ConvertOp) or not (dtype := dtype_of(op.value.type)).is_integer:
        return False
    return dtype.bits <= 8 or FIELD in op.attributes
