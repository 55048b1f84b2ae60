"""How many registers a thread needs, estimated from the tiles that are live at once."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mlir import ir
from mlir.dialects import arith, func, scf
from mlir.dialects import math as math_ops

from tileir import dtypes, targets
from tileir.algebra.register_layout import RegisterLayout
from tileir.dialect.arithmetic_ops import ExpOp, FlushingDivideOp
from tileir.dialect.folded_ops import FillOp, LoadOp, StoreOp
from tileir.dialect.structure import LOOPS, ancestors, block_of, is_elementwise, ops_of, users
from tileir.dialect.tile_ops import (
    ApproximateOp,
    BroadcastOp,
    ConvertOp,
    DotOp,
    IotaOp,
    PermuteOp,
    RearrangeOp,
    ReduceOp,
    ReshapeOp,
)
from tileir.dialect.types import dtype_of, is_tile, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import MmaOp, NewAccumulatorOp, SetAccumulatorOp

SCALAR_REGISTERS = 28
"""About what a thread needs beside its tiles, for addresses, counters and the state of pipes."""
_WORD_BYTES = 4
_REGISTERS_OF_A_STORE, _REGISTERS_OF_A_ROW = 8, 4
_ROWS_OF_A_WARP = 8  # at a time, in a dot's result
_COSTLY = (ApproximateOp, ExpOp, arith.DivFOp, math_ops.ExpOp, math_ops.Exp2Op, math_ops.SinOp, math_ops.CosOp)


def peak_registers(root: ir.OpView, warps: int) -> int:
    """The most that the tiles of `root`, a kernel or an op in one, take in a thread. It needs no layouts."""
    return _Liveness(root, warps).measure(root)


def least_registers(root: ir.OpView, warps: int) -> int:
    """The same where registers are short. ptxas then takes a run of arithmetic an element at a time."""
    return _ShortLiveness(root, warps).measure(root)


def is_kept_for_a_loop(op: ir.OpView) -> bool:
    """Whether it makes a matrix that costs too much to make again in each trip of a loop that uses it."""
    if not isinstance(op, _COSTLY) or sum(extent > 1 for extent in shape_of(op.result.type)) < 2:
        return False
    around, pending, seen = set(ancestors(op)), [op], {op}
    while pending:
        for user in set(users(pending.pop().result)) - seen:
            if any(isinstance(outer, LOOPS) and outer not in around for outer in ancestors(user)):
                return True
            if len(user.results) == 1 and (is_elementwise(user) or isinstance(user, RearrangeOp)):
                seen.add(user)
                pending.append(user)
    return False


def divides_exactly(op: ir.OpView) -> bool:
    """Such a division of a tile branches to its rare cases, so all its operands are made before it starts."""
    is_division = isinstance(op, (arith.DivFOp, FlushingDivideOp)) and is_tile(op.result.type)
    return is_division and dtype_of(op.result.type) == dtypes.f32


def passing_tiles(root: ir.OpView) -> set[ir.Value]:
    """Those that arithmetic makes from broadcasts, only to be reduced. A thread never holds all its part of one."""
    made: dict[ir.Value, list[ir.Value]] = {}
    passing: set[ir.Value] = set()
    for op in walk(root):
        tiles = [x for x in op.operands if is_tile(x.type) and not isinstance(x.owner, arith.ConstantOp)]
        is_spread = all(x in made and (x.owner.operation.block == op.operation.block or not made[x]) for x in tiles)
        if isinstance(op, BroadcastOp):
            made[op.result] = []
        elif tiles and is_spread and is_elementwise(op) and len(op.results) == 1:
            if all(not made[x] or set(users(x)) == {op} for x in tiles):
                made[op.result] = [*tiles, *(source for x in set(tiles) for source in made[x])]
        elif tiles and is_spread and isinstance(op, ReduceOp) and all(set(users(x)) == {op} for x in tiles):
            passing.update(tiles, *(made[x] for x in tiles))
    return passing


def address_registers(kernel: func.FuncOp, warps: int) -> int:
    """For the results that threads store between a loop's dots. LLVM keeps each row's address and bound all along."""
    loops = (loop for loop in ops_of(kernel, LOOPS) if ops_of(loop, MmaOp) and not ops_of(loop, LOOPS))
    stores = (op for loop in loops for op in ops_of(loop, StoreOp) if op.path != "tma")
    shapes = (shape_of(op.value.type) for op in stores if op.array in kernel.arguments)
    rows = (-(-shape[0] // (warps * _ROWS_OF_A_WARP)) for shape in shapes if len(shape) == 2)
    return sum(_REGISTERS_OF_A_STORE + _REGISTERS_OF_A_ROW * count for count in rows)


def _only_feeds_dots(value: ir.Value) -> bool:
    """Such a tile goes straight to shared memory."""
    return all(
        _only_feeds_dots(user.result)
        if isinstance(user, PermuteOp)
        else isinstance(user, FillOp) or (isinstance(user, DotOp) and user.acc != value)
        for user in users(value)
    )


def _widens_in_passing(op: ir.OpView) -> bool:
    """Each element is then widened just before its one use."""
    if not isinstance(op, ConvertOp) or dtype_of(op.result_type).bits <= dtype_of(op.value.type).bits:
        return False
    return len(uses := users(op.result)) == 1 and is_elementwise(uses[0])


def _can_reduce_early(op: ir.OpView) -> bool:
    """Where registers are short, ptxas sums a tile as it is made, and keeps it only for its other uses."""
    return isinstance(op, ReduceOp) and all(
        block_of(value) == op.operation.block and len(users(value)) > 1 for value in op.values
    )


class _Liveness:
    def __init__(self, root: ir.OpView, warps: int) -> None:
        ops = list(walk(root))
        self.peak, self._warps = 0, warps
        self._by_warpgroups = warps >= targets.WARPGROUP_WARPS and any(isinstance(op, MmaOp) for op in ops)
        self._holders: dict[ir.Value, ir.Value | None] = {}
        """The tile whose registers a rearranged one shares, or `None` for one that takes none."""
        self._passing = passing_tiles(root)
        self._sizes: dict[ir.Value, int] = {}
        self._needs: dict[ir.OpView, frozenset[ir.Value]] = {}
        for op in ops:
            self._note_holder(op)

    def _note_holder(self, op: ir.OpView) -> None:
        is_pure = isinstance(op, (arith.ConstantOp, IotaOp, RearrangeOp)) or is_elementwise(op)
        if (is_pure and not any(map(self._holder, op.operands)) and not is_kept_for_a_loop(op)) or (
            isinstance(op, LoadOp) and _only_feeds_dots(op.result)
        ):
            self._holders.update(dict.fromkeys(op.results))
        elif isinstance(op, (BroadcastOp, PermuteOp, ReshapeOp)) or _widens_in_passing(op):
            self._holders[op.result] = self._holder(op.value)

    def _holder(self, value: ir.Value) -> ir.Value | None:
        return self._holders.get(value, value if is_tile(value.type) or self._is_accumulator(value) else None)

    @staticmethod
    def _is_accumulator(value: ir.Value) -> bool:
        return isinstance(value.owner, NewAccumulatorOp)

    def _size(self, value: ir.Value) -> int:
        if value not in self._sizes:
            kind = value.owner.value.type if self._is_accumulator(value) else value.type
            shape = shape_of(kind)
            count = math.prod(shape) / (self._warps * targets.WARP)
            if self._by_warpgroups and len(shape) == 2 and shape[0] >= targets.WGMMA_M:
                count = len(RegisterLayout.wgmma((shape[0], max(shape[1], 8)), self._warps).offsets)
            if value in self._passing and (rank := sum(extent > 1 for extent in shape)):
                count = min(count, 2 * count ** (1 - 1 / rank))  # its two operands, as faces of a cube
            self._sizes[value] = math.ceil(count * dtype_of(kind).itemsize / _WORD_BYTES)
        return self._sizes[value]

    def measure(self, root: ir.OpView) -> int:
        self._visit_regions(root, frozenset())
        return self.peak

    def _count(self, live: set[ir.Value]) -> int:
        return sum(map(self._size, live))

    def visit(self, block: ir.Block, after: frozenset[ir.Value]) -> frozenset[ir.Value]:
        """Gives what is live before the block, from what is live after it."""
        live = set(after)
        for op in reversed(list(block)):
            self.peak = max(self.peak, self._count(live))
            live.difference_update(op.results)
            if isinstance(op, LOOPS):
                if op not in self._needs:  # what one trip needs is live at the end of the one before
                    self._needs[op] = self._visit_regions(op, frozenset())
                live |= self._visit_regions(op, self._needs[op] | live)
            elif isinstance(op, scf.IfOp):
                live |= self._visit_regions(op, frozenset(live))
            if not (self._by_warpgroups and _can_reduce_early(op)):
                live.update(filter(None, map(self._holder, op.operands)))
            if isinstance(op, SetAccumulatorOp) or (isinstance(op, MmaOp) and op.overwrite):
                live.discard(op.accumulator)
        return frozenset(live.difference(block.arguments))

    def _visit_regions(self, op: ir.OpView, after: frozenset[ir.Value]) -> frozenset[ir.Value]:
        return frozenset().union(*(self.visit(block, after) for region in op.regions for block in region.blocks))


class _ShortLiveness(_Liveness):
    def __init__(self, root: ir.OpView, warps: int) -> None:
        self._sources: dict[ir.Value, frozenset[ir.Value]] = {}
        """For a result of arithmetic, the tiles that its run starts from."""
        super().__init__(root, warps)

    def _note_holder(self, op: ir.OpView) -> None:
        super()._note_holder(op)
        is_arithmetic = is_elementwise(op) or isinstance(op, RearrangeOp)
        if is_arithmetic and not is_kept_for_a_loop(op) and not any(map(divides_exactly, users(op.results[0]))):
            self._sources.update(dict.fromkeys(op.results, self._made_from(map(self._holder, op.operands))))

    def _made_from(self, tiles: Iterable[ir.Value | None]) -> frozenset[ir.Value]:
        return frozenset().union(*(self._sources.get(tile, {tile}) for tile in tiles if tile is not None))

    def _count(self, live: set[ir.Value]) -> int:
        return min(sum(map(self._size, tiles)) for tiles in (live, self._made_from(live)))
