from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.linear import ceil_log2
from tileir.algebra.register_layout import WGMMA_LANES, RegisterLayout
from tileir.algebra.shuffles import ShufflePlan
from tileir.analysis import arena
from tileir.analysis.indices import Indices, source_coords
from tileir.analysis.vectors import is_adjacent, is_worth_transposing, known_skew
from tileir.dialect import functions
from tileir.dialect.buffers import buffer_type
from tileir.dialect.builders import aligned, broadcast, index
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp, Masked, PlaceOp, ShuffleOp, StoreOp
from tileir.dialect.order_ops import NetworkOp
from tileir.dialect.structure import (
    CONTROL,
    after,
    before,
    carried,
    erase_dead_ops,
    in_loop,
    in_producer,
    is_elementwise,
    ops_of,
    users,
    zero,
)
from tileir.dialect.tile_ops import BroadcastOp, ConcatenateOp, ExtractOp, RearrangeOp, ReduceOp, ScanOp, SliceOp
from tileir.dialect.types import (
    dtype_of,
    element_of,
    index_type,
    is_tile,
    layout_of,
    placed_layout,
    placed_type,
    shape_of,
    tile_type,
)
from tileir.dialect.verifier import walk
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, NewAccumulatorOp, SetAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import load_shared, store_shared
from tileir.passes.placement.layout_choice import LayoutChoice, picked_axis, produced_layout, wanted_layout
from tileir.passes.placement.partial_totals import in_threads_first
from tileir.passes.placement.repeated_loads import narrow


@dataclass(frozen=True)
class AssignLayouts(Pass, name="tile-assign-layouts"):
    """Give each tile a register layout, and where two meet, move data by shuffles or else shared memory.

    A tile that depends on coordinates and scalars alone gets none: `tile.place` computes it where it is used.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        warps = functions.schedule_of(kernel).warps
        if not warps:
            raise error(kernel, "the kernel's warps are not chosen yet. Run tile-choose-warps first.")
        indices = Indices(kernel)
        placer = _Placer(indices, LayoutChoice(kernel, indices, warps))
        ops = list(walk(kernel))
        for op in ops:
            placer.set_types(op)
        reductions = [op for op in ops if isinstance(op, ReduceOp)]
        for op in ops:
            placer.settle(op)
        for op in reductions:  # last, since a deferred one changes what its loop carries
            placer.reduce(in_threads_first(op, bool(functions.options_of(kernel).fast_math)))
        for op in ops_of(kernel, LoadOp):
            if indices.is_argument(op.array) and op.vector == 1 and in_loop(op) and not in_producer(op):
                narrow(op, indices)
        erase_dead_ops(kernel)


class _Placer:
    def __init__(self, indices: Indices, choice: LayoutChoice) -> None:
        self.indices, self.choice = indices, choice

    def set_types(self, op: ir.OpView) -> None:
        arguments = [value for region in op.regions for block in region.blocks for value in block.arguments]
        for value in (*op.results, *arguments):
            if is_tile(value.type) and not self.choice.is_free(value):
                layout = self.choice[value]
                if len(layout.offsets) > targets.MAX_THREAD_ELEMENTS:
                    raise error(
                        op,
                        f"a tile of shape {layout.shape} gives each thread {len(layout.offsets)} elements, and the "
                        f"limit is {targets.MAX_THREAD_ELEMENTS}. Use a smaller tile, or more warps.",
                    )
                _set_layout(value, layout)

    def settle(self, op: ir.OpView) -> None:
        """Make the op's operands and results agree with the layout that it works in."""
        if len(op.results) and self.choice.is_free(op.results[0]):
            return
        if isinstance(op, CONTROL):
            for values, feeds in carried(op):
                for user, number in feeds if is_tile(values[0].type) else []:
                    self.require(user, number, self.choice[values[0]])
        elif isinstance(op, ReduceOp):
            for number in range(len(op.operands)):
                self.require(op, number, self.choice[op])
        elif isinstance(op, BroadcastOp):
            self.require(op, 0, self.choice[op.result].resized(op.shapes[0]))
        elif isinstance(op, RearrangeOp):
            self.rearrange(op)
        elif isinstance(op, ConcatenateOp):
            self.concatenate(op)
        elif isinstance(op, (NewAccumulatorOp, SetAccumulatorOp)):
            self.work_in(op, self.choice.wgmma(op.value))
        elif isinstance(op, MmaOp) and is_tile(op.a.type):
            self.work_in(op, self.choice.wgmma_operand(op))
        elif isinstance(op, AccumulatedOp):
            self.work_in(op, self.choice.wgmma(op.result))
        elif isinstance(op, WarpMmaOp):
            self.warp_mma(op)
        elif isinstance(op, ExtractOp):
            self.require(op, 0, RegisterLayout.blocked(shape_of(op.value.type), self.choice.warps(op)))
        elif isinstance(op, ScanOp):
            self.work_in(op, self.choice.scan(op))
        elif isinstance(op, NetworkOp):
            self.network(op)
        elif isinstance(op, Masked):
            self.work_in(op, self.access_layout(op))
        elif is_elementwise(op) and is_tile(op.results[0].type):
            self.work_in(op, self.choice[op.results[0]])

    def access_layout(self, op: Masked) -> RegisterLayout:
        """Any layout can do any access, but one whose lanes run across the rows wastes most of the bandwidth."""
        layout = self.choice[op]
        if isinstance(op, StoreOp) and arena.is_by_warps(op.array):
            return self.choice.wgmma(op.value)
        if (
            not isinstance(op, (LoadOp, StoreOp, AtomicRmwOp))
            or not self.indices.is_argument(op.array)
            or in_producer(op)
        ):
            return layout
        axis, itemsize = op.axis % len(layout.shape), dtype_of(op.lane_type).itemsize
        if isinstance(op, LoadOp) and (better := _in_whole_vectors(op, layout) or self.loaded_once(op, layout)):
            return better
        widest = targets.VECTOR_BYTES // itemsize if op.shifted or known_skew(op, self.indices) else op.vector
        run = min(layout.contiguous(axis), widest)
        if run * itemsize == targets.VECTOR_BYTES and not isinstance(op, AtomicRmwOp):
            run *= 2 if layout.contiguous(axis) in (2 * run, 4 * run) else 1  # the next instruction ends the sector
        while (axis, ceil_log2(run)) in layout.lanes:
            run *= 2
        scattered = run < min(layout.shape[axis], targets.SECTOR_BYTES // itemsize) and layout.lanes != WGMMA_LANES
        is_gather = not all(map(self.choice.is_free, op.coords))  # whose positions would have to move as well
        if not scattered or (is_gather and run > 1) or not is_worth_transposing(op, self.indices):
            return layout
        coalesced = self.choice.coalesced(layout.shape, op, [op])
        if op.vector > 1:
            return coalesced
        has_room = math.prod(layout.shape) * itemsize <= arena.spare_bytes(self.indices.kernel)
        return coalesced.with_warps_apart(axis) if has_room else layout

    def loaded_once(self, load: LoadOp, layout: RegisterLayout) -> RegisterLayout | None:
        """For single, tested elements that many lanes need, such as a gather's ids. A shuffle costs less than each."""
        spare, is_free = layout.lanes.count(None), all(map(self.choice.is_free, load.coords))
        if load.vector > 1 or load.mask is None or not is_free or min(spare, len(layout.registers)) < 2:
            return None
        if not is_adjacent(load, self.indices):  # registers that share a load, as of a block's scale, share its uses
            return None
        moving = iter(layout.registers)
        lanes = [bit or next(moving, None) for bit in layout.lanes]
        once = RegisterLayout.of_threads(layout.shape, [*lanes, *layout.warps])
        return once if _suits_shuffles(load.result, once, layout) else None

    def work_in(self, op: ir.OpView, layout: RegisterLayout) -> None:
        for number, value in enumerate(op.operands):
            if is_tile(value.type):
                self.require(op, number, layout)
        for value in op.results:
            if is_tile(value.type):
                self.produce(value, layout, spread=isinstance(op, AtomicRmwOp) and bool(layout.copy_mask))

    def require(self, op: ir.OpView, number: int, layout: RegisterLayout) -> None:
        with before(op):
            op.operands[number] = self.converted(op.operands[number], layout)

    def produce(self, value: ir.Value, layout: RegisterLayout, spread: bool = False) -> None:
        """`value` comes in `layout`, whatever its users expect. With `spread`, only one copy of it is right."""
        expected, uses = placed_layout(value.type), [(use.owner, use.operand_number) for use in value.uses]
        _set_layout(value, layout)
        if uses and (spread or expected != layout):
            with after(value.owner):
                moved = self.through_shared(value, expected) if spread else self.converted(value, expected)
            for user, number in uses:
                user.operands[number] = moved

    def converted(self, value: ir.Value, layout: RegisterLayout) -> ir.Value:
        current = layout_of(value.type)
        if current is None:
            return PlaceOp(placed_type(value.type, layout), value).result
        if current == layout:
            return value
        if _suits_shuffles(value, current, layout):
            return ShuffleOp(placed_type(value.type, layout), value).result
        return self.through_shared(value, layout)

    def through_shared(self, value: ir.Value, layout: RegisterLayout, coords: Sequence[Expr] | None = None) -> ir.Value:
        source = placed_layout(value.type)
        has_stmatrix = functions.target_of(self.indices.kernel).has_stmatrix and dtype_of(value.type).itemsize == 2
        # stmatrix writes either way round, so the buffer can lie as the loads want it.
        side = layout if has_stmatrix and coords is None and source.fragment_axis is not None else source
        inner = max(reversed(range(len(side.shape))), key=lambda axis: (side.contiguous(axis), side.shape[axis] > 1))
        buffer = tile.shared(buffer_type(source.shape, element_of(value.type), inner), arena.CHANGE_OF_LAYOUT)
        self.store(buffer, value)
        return self.load_and_free(buffer, layout, coords)

    def store(self, buffer: ir.Value, value: ir.Value, coords: Sequence[Expr] | None = None) -> None:
        op = store_shared(self.indices, buffer, value, coords)
        self.work_in(op, layout_of(value.type) or RegisterLayout.blocked(shape_of(value.type), self.choice.warps(op)))

    def load_and_free(self, buffer: ir.Value, layout: RegisterLayout, coords: Sequence[Expr] | None = None) -> ir.Value:
        value = load_shared(self.indices, buffer, layout.shape, coords)
        _set_layout(value, layout)
        self.work_in(value.owner, layout)
        tile.free(buffer)
        return value

    def warp_mma(self, op: WarpMmaOp) -> None:
        layout = self.choice.warp_mma(op)
        self.require(op, 0, layout)
        if is_tile(op.a.type):
            self.require(op, 1, layout.wgmma_operand(op.depth))
        self.produce(op.result, layout)

    def network(self, op: NetworkOp) -> None:
        keys, results = self.choice.network(op)
        for number, result in enumerate(op.results):
            self.require(op, number, keys)
            self.produce(result, results)

    def rearrange(self, op: RearrangeOp) -> None:
        layout, source = self.choice[op.result], layout_of(op.value.type)
        if source is None or (produced := produced_layout(op, source)) == layout:
            return
        if produced and _suits_shuffles(op.value, produced, layout):
            self.produce(op.result, produced)
        elif (wanted := wanted_layout(op, op.value, layout)) and _suits_shuffles(op.value, source, wanted):
            self.require(op, 0, wanted)
        elif isinstance(op, SliceOp) and (axis := picked_axis(op)) is not None:
            self.pick(op, axis)
        else:
            with before(op):
                coords = source_coords(op, axes_of(layout.shape))
                op.result.replace_all_uses_with(self.through_shared(op.value, layout, coords))

    def pick(self, op: SliceOp, axis: int) -> None:
        """One row of many is the sum of its bits and of zeros, so the other rows need not move."""
        source, (shape, row) = placed_layout(op.value.type), op.shapes
        word = ir.IntegerType.get_signless(dtype_of(op.value.type).bits)
        words = placed_type(tile_type(shape, word), source)
        with before(op):
            places = tile.iota(tile_type(shape, index_type()), axis)
            is_picked = arith.cmpi(arith.CmpIPredicate.eq, *aligned(places, index(op.starts[axis])))
            condition, zeros = (self.converted(broadcast(free, shape), source) for free in (is_picked, zero(word)))
            picked = arith.select(condition, arith.bitcast(words, op.value), zeros)
            total = ReduceOp([placed_type(tile_type(row, word), placed_layout(op.result.type))], [picked], axis, "add")
            op.result.replace_all_uses_with(arith.bitcast(op.result.type, total.result))
        self.reduce(total)

    def concatenate(self, op: ConcatenateOp) -> None:
        layout = self.choice[op.result]
        wanted = [wanted_layout(op, part, layout) for part in (op.head, op.tail)]
        if wanted[0] and wanted[1]:
            self.require(op, 0, wanted[0])
            self.require(op, 1, wanted[1])
            return
        with before(op):
            buffer = tile.shared(buffer_type(layout.shape, element_of(op.result_type)), "concatenation")
            for part, start in ((op.head, 0), (op.tail, shape_of(op.head.type)[op.axis])):
                coords = list(axes_of(shape_of(part.type)))
                coords[op.axis] += start
                self.store(buffer, part, coords)
            op.result.replace_all_uses_with(self.load_and_free(buffer, layout))

    def reduce(self, op: ReduceOp) -> None:
        """Within warps first; their partial results then meet in shared memory."""
        values, layout, axis = list(op.values), placed_layout(op.values[0].type), op.axis
        with before(op):
            while True:
                layout = layout.reduced_in_warps(axis)
                kind = placed_type(tile_type(layout.shape, element_of(values[0].type)), layout)
                values = list(ReduceOp([kind] * len(values), values, axis, op.kind, op.function).results)
                if layout.shape[axis] == 1:
                    break
                layout = _gathered(layout, axis)
                values = [self.converted(value, layout) for value in values]
            for old, new in zip(op.results, values):
                if users(old):
                    old.replace_all_uses_with(self.converted(new, placed_layout(old.type)))


def _in_whole_vectors(load: LoadOp, layout: RegisterLayout) -> RegisterLayout | None:
    """For a tile that meets a dot's result, in which a thread has only pairs. Four lanes then trade their vectors."""
    axis = layout.fragment_axis
    if axis is None or load.axis != axis or dtype_of(load.result_type).itemsize != 2 or load.vector < 8:
        return None
    moves = {(axis, 1): (axis, 3), (axis, 2): (axis, 4)}
    if layout.shape[axis] % 32 or (axis, 4) not in layout.registers:
        return None
    wide = layout.moved(layout.shape, lambda bit: moves.get(bit, bit))
    return wide if _suits_shuffles(load.result, wide, layout) else None


def _suits_shuffles(tile: ir.Value, source: RegisterLayout, target: RegisterLayout) -> bool:
    bits = dtype_of(tile.type).bits
    plan = ShufflePlan.of(source, target, bits)
    return plan is not None and plan.is_cheap(bits)


def _set_layout(value: ir.Value, layout: RegisterLayout) -> None:
    value.set_type(placed_type(value.type, layout))


def _gathered(layout: RegisterLayout, axis: int) -> RegisterLayout:
    """A layout with all of `axis` in each warp: in registers if it is short, else in the lanes that held copies."""
    bits = [bit for bit in layout.warps if bit and bit[0] == axis]
    spread = bits if layout.shape[axis] > 8 else []
    spare = iter(sorted(spread))
    lanes = [bit or next(spare, None) for bit in layout.lanes]
    return RegisterLayout.of_threads(layout.shape, [*lanes, *(None if bit in bits else bit for bit in layout.warps)])
