"""Chooses a register layout for every tile that needs one, by anchors and propagation. It never backtracks."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import arith, func

from tileir import targets
from tileir.algebra.expr import Axis
from tileir.algebra.linear import ceil_log2, is_pow2
from tileir.algebra.register_layout import Bit, RegisterLayout
from tileir.algebra.sorting import is_within_warps, network_layout, sorted_layout
from tileir.analysis.indices import Indices
from tileir.analysis.registers import is_kept_for_a_loop
from tileir.analysis.vectors import is_adjacent, known_skew, offset_of, uniform_run
from tileir.dialect import functions
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp, Masked, MemoryOp, RefillOp, StoreOp
from tileir.dialect.order_ops import NetworkOp, SortOp
from tileir.dialect.pipe_ops import StageOp
from tileir.dialect.structure import (
    CONTROL,
    LOOPS,
    ancestors,
    carried,
    in_loop,
    in_producer,
    is_elementwise,
    only_moves_unit_axes,
    ops_of,
)
from tileir.dialect.tile_ops import (
    BroadcastOp,
    ConcatenateOp,
    ConvertOp,
    IotaOp,
    PermuteOp,
    RearrangeOp,
    ReduceOp,
    ReshapeOp,
    ScanOp,
    SliceOp,
)
from tileir.dialect.types import Shape, ViewType, dtype_of, is_tile, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, NewAccumulatorOp, SetAccumulatorOp
from tileir.passes.placement.broadcast_layouts import Access, Broadcasts, Reduction
from tileir.passes.placement.partial_totals import running_total

_MAX_FREE_DEPTH = 48
_MAX_RUN = 16
_MAX_SLICED, _LEAST_ROWS_TO_PICK = 32, 8
_LINE_BYTES = 128
_WORD_BYTES, _WORDS_PER_VECTOR = 4, 4
_LEAST_PART, _MOST_PARTS = 16, 4

Places = tuple[int | None, ...]
"""For each axis of a tile, the axis of a larger one that it lies along, or `None` if its extent is 1."""


def produced_layout(op: ir.OpView, source: RegisterLayout) -> RegisterLayout | None:
    """The layout in which `op` can give its result without moving data, from an operand in `source`."""
    shape = shape_of(op.results[0].type)
    if isinstance(op, PermuteOp):
        return source.permuted(op.axes)
    if isinstance(op, ReshapeOp):
        return source.reshaped(shape)
    if isinstance(op, SliceOp):
        return source.sliced(shape, op.starts, op.steps)
    return source.resized(shape) if isinstance(op, (ReduceOp, ConcatenateOp)) else None


def wanted_layout(op: ir.OpView, operand: ir.Value, result: RegisterLayout) -> RegisterLayout | None:
    """The layout that `operand` must have for `op` to give `result` without moving data."""
    shape = shape_of(operand.type)
    if isinstance(op, PermuteOp):
        return result.permuted([op.axes.index(axis) for axis in range(len(shape))])
    if isinstance(op, ReshapeOp):
        return result.reshaped(shape)
    if isinstance(op, ConcatenateOp):
        head, tail = (shape_of(part.type)[op.axis] for part in (op.head, op.tail))
        splits = result.splits_at(op.axis, 0, head) and result.splits_at(op.axis, head, tail)
        return result.resized(shape) if splits else None
    if isinstance(op, SliceOp):  # each thread holds all that the slice leaves out
        whole = result.resized(shape)
        return whole if len(whole.offsets) <= _MAX_SLICED and produced_layout(op, whole) == result else None
    return result.resized(shape) if isinstance(op, BroadcastOp) else None


def picked_axis(op: ir.OpView) -> int | None:
    """The axis of a slice that takes one place of a long one, and all of the others."""
    if not isinstance(op, SliceOp) or dtype_of(op.value.type).bits < 8:
        return None
    old, new = op.shapes
    cut = [axis for axis, extent in enumerate(new) if extent != old[axis] or (extent > 1 and op.steps[axis] != 1)]
    return cut[0] if len(cut) == 1 and new[cut[0]] == 1 and old[cut[0]] >= _LEAST_ROWS_TO_PICK else None


def _cheapest_layout(op: ir.OpView, source: RegisterLayout) -> RegisterLayout | None:
    """A row that is picked comes as the result of a reduction does."""
    return produced_layout(op, source) or (None if picked_axis(op) is None else source.resized(op.shapes[1]))


def _places_beyond(op: ir.OpView, places: Places, forwards: bool) -> Places | None:
    """Those of the result from those of the operand, or the other way, if `op` keeps axes whole and adds none."""
    shape = shape_of((op.results[0] if forwards else op.operands[0]).type)
    if isinstance(op, ReduceOp if forwards else BroadcastOp):
        return tuple(place if extent > 1 else None for place, extent in zip(places, shape))
    if isinstance(op, PermuteOp):
        return tuple(places[op.axes[axis] if forwards else op.axes.index(axis)] for axis in range(len(shape)))
    if only_moves_unit_axes(op):
        kept = (place for place in places if place is not None)
        return tuple(next(kept) if extent > 1 else None for extent in shape)
    return None


def _loop_depth(op: ir.OpView) -> int:
    return sum(isinstance(outer, LOOPS) for outer in ancestors(op))


def _parting_bits(op: SliceOp | ConcatenateOp, shape: Shape) -> list[Bit]:
    """The bits that tell halves or quarters apart, where `op` takes a tile of `shape` to such parts or from them."""
    part = shape_of((op.result if isinstance(op, SliceOp) else op.head).type)
    if isinstance(op, SliceOp) and any(
        step != 1 or start % size for step, start, size in zip(op.steps, op.starts, part)
    ):
        return []
    axes = (i for i, size in enumerate(part) if is_pow2(size) and max(_LEAST_PART, shape[i] / _MOST_PARTS) <= size)
    return [(axis, bit) for axis in axes for bit in range(ceil_log2(part[axis]), ceil_log2(shape[axis]))]


def _kept_bits(users: Sequence[ir.OpView], shape: Shape) -> list[Bit]:
    return [bit for op in users if isinstance(op, (SliceOp, ConcatenateOp)) for bit in _parting_bits(op, shape)]


def _reduces_only(users: Sequence[ir.OpView], axis: int) -> bool:
    return {op.axis for op in users if isinstance(op, ReduceOp)} == {axis}


def _blocked_for(
    users: Sequence[ir.OpView],
    shape: Shape,
    warps: int,
    axis: int,
    run: int,
    least_lanes: int,
    taps: Sequence[Bit] = (),
) -> RegisterLayout:
    """Rows that are reduced lie in as few threads as coalescing allows, and parts that are split off in one thread."""
    row_lanes = least_lanes if _reduces_only(users, axis) else None
    return RegisterLayout.blocked(shape, warps, axis, run, row_lanes, [*_kept_bits(users, shape), *taps])


def _computed_layout(kernel: func.FuncOp, users: Sequence[ir.OpView], shape: Shape, warps: int) -> RegisterLayout:
    """For a tile that broadcasts make. If its rows are reduced, a thread takes a few vectors of each of a few rows."""
    last, per_thread = len(shape) - 1, math.prod(shape) // (warps * targets.WARP)
    run = _WORDS_PER_VECTOR if _reduces_only(users, last) and per_thread >= _WORDS_PER_VECTOR else 1
    # More rows share each vector that is loaded. But each row costs shuffles, if those run in every trip.
    shuffles_often = any(isinstance(op, ReduceOp) and in_loop(op) and running_total(op) is None for op in users)
    vectors = 2 if shuffles_often or not ops_of(kernel, LOOPS) else 1
    return _blocked_for(users, shape, warps, last, run, min(max(shape[last] // (vectors * run), 1), targets.WARP))


def _transposing_layout(shape: Shape, warps: int, accesses: Sequence[MemoryOp]) -> RegisterLayout | None:
    """From a stage to a buffer that lies the other way: words are read, vectors written, and banks clash little."""
    if len(shape) != 2 or len(accesses) != 2:
        return None
    load, store = accesses
    is_staged = isinstance(load.array.owner, StageOp) and isinstance(store.array.owner, SharedOp)
    if not is_staged or not isinstance(store, StoreOp) or load.axis == store.axis or min(load.vector, store.vector) < 2:
        return None
    word = max(_WORD_BYTES // dtype_of(load.lane_type).itemsize, 1)
    along = [(load.axis, bit) for bit in range(ceil_log2(word), ceil_log2(shape[load.axis]))]
    down = [(store.axis, bit) for bit in range(ceil_log2(store.vector), ceil_log2(shape[store.axis]))]
    order, count = [*along[:2], *down[:1], *along[2:], *down[1:]], ceil_log2(warps * targets.WARP)
    return RegisterLayout.of_threads(shape, [*order, *[None] * count][:count])


class LayoutChoice:
    """Tiles that an elementwise op, an access or control flow ties together share one layout."""

    def __init__(self, kernel: func.FuncOp, indices: Indices, warps: int) -> None:
        self._indices, self._warps = indices, warps
        self._free: dict[ir.Value, int] = {}
        self._numbers: dict[ir.Value | ir.OpView, int] = {}
        self._leaders: dict[int, int] = {}
        self._layouts: dict[int, RegisterLayout] = {}
        ops = list(walk(kernel))
        for op in ops:
            self._note_if_free(op)
        for op in ops:
            self._tie(op)
        self._edges: dict[int, list[ir.OpView]] = defaultdict(list)
        accesses: dict[int, list[MemoryOp]] = defaultdict(list)
        needing: dict[int, tuple[Shape, ir.OpView]] = {}
        for op in ops:
            arguments = (value for region in op.regions for block in region.blocks for value in block.arguments)
            for value in (*self._tiles(op), *filter(self._is_placed, arguments)):
                needing.setdefault(self._leader(value), (shape_of(value.type), op))
                if isinstance(op, (RearrangeOp, ReduceOp, ConcatenateOp)):
                    self._edges[self._leader(value)].append(op)
            if isinstance(op, (Masked, ReduceOp)):
                tile = op.lane_type if isinstance(op, Masked) else op.values[0].type
                needing.setdefault(self._leader(op), (shape_of(tile), op))
            if isinstance(op, ReduceOp):
                self._edges[self._leader(op)].append(op)
            if isinstance(op, MemoryOp):
                accesses[self._leader(op)].append(op)

        for op in ops:
            if isinstance(op, (AccumulatedOp, NewAccumulatorOp, SetAccumulatorOp)):
                tile = op.result if isinstance(op, AccumulatedOp) else op.value
                if not self.is_free(tile):
                    self._anchor(self._leader(tile), self.wgmma(tile))
            elif isinstance(op, WarpMmaOp):
                self._anchor(self._leader(op.result), self.warp_mma(op))
        for op in ops:
            if isinstance(op, MmaOp) and self._is_placed(op.a):
                self._anchor(self._leader(op.a), self.wgmma_operand(op))
            elif isinstance(op, WarpMmaOp) and self._is_placed(op.a):
                self._anchor(self._leader(op.a), self.warp_mma(op).wgmma_operand(op.depth))
            elif isinstance(op, ScanOp):
                self._anchor(self._leader(op), self.scan(op))
            elif isinstance(op, NetworkOp):
                layouts = self.network(op)
                self._anchor(self._leader(op), layouts[0])
                self._anchor(self._leader(op.results[0]), layouts[1])
        for op in ops:
            if (product := self._outer_product(op)) and not self._users(self._leader(op)):
                self._anchor(self._leader(op), product)
        for leader in sorted(needing, key=lambda key: (-math.prod(needing[key][0]), not accesses[key])):
            if leader in self._layouts:
                continue
            (shape, op), users = needing[leader], self._users(leader)
            turned = [
                (permute.axes[access.axis], access)
                for permute in users
                if isinstance(permute, PermuteOp)
                for access in accesses[self._leader(permute.result)]
            ]
            layout = self.coalesced(shape, op, accesses[leader], users, turned)
            if broadcasts := self._broadcasts(leader, shape, accesses):
                layout = broadcasts.best_layout(layout)
            self._anchor(leader, layout)

    def is_free(self, value: ir.Value) -> bool:
        """Whether a tile depends on coordinates and scalars alone, so that any layout can compute it in place."""
        return value in self._free

    def __getitem__(self, key: ir.Value | Masked | ReduceOp) -> RegisterLayout:
        """The layout of a tile, or the one that an op works in."""
        return self._layouts[self._leader(key)]

    def warps(self, op: ir.OpView) -> int:
        return functions.schedule_of(self._indices.kernel).producer_warps if in_producer(op) else self._warps

    def wgmma(self, acc: ir.Value) -> RegisterLayout:
        return RegisterLayout.wgmma(shape_of(acc.type), self._warps)

    def wgmma_operand(self, op: MmaOp) -> RegisterLayout:
        return self.wgmma(op.accumulator.owner.value).wgmma_operand(
            shape_of(op.a.type)[1], dtype_of(op.a.type).itemsize
        )

    def warp_mma(self, op: WarpMmaOp) -> RegisterLayout:
        return RegisterLayout.warp_mma(shape_of(op.result_type), self._warps, op.column_warps)

    def scan(self, op: ScanOp) -> RegisterLayout:
        shape = shape_of(op.values[0].type)
        return RegisterLayout.warp_local(shape, self._warps, op.axis, op.segment or shape[op.axis])

    def network(self, op: NetworkOp) -> tuple[RegisterLayout, RegisterLayout]:
        """The layouts of the keys and of the results. Keys stay where they are, if no step then crosses warps."""
        layout = self._layouts.get(self._leader(op))
        if layout is None or not is_within_warps(layout, op.axis, op.stepped_bits):
            layout = network_layout(shape_of(op.words[0].type), self.warps(op), op.axis, op.stepped_bits)
        if isinstance(op, SortOp):
            return layout, sorted_layout(layout, op.axis, op.span, op.kept, shape_of(op.result_types[0]))
        return layout, layout

    def coalesced(
        self,
        shape: Shape,
        op: ir.OpView,
        accesses: list[MemoryOp],
        users: Sequence[ir.OpView] = (),
        turned: Sequence[tuple[int, MemoryOp]] = (),
    ) -> RegisterLayout:
        """The layout that suits the first access to global memory, and then the `users` that move data.

        `turned` are the accesses of its transposes, each with the axis of this tile that it runs along.
        """
        warps = self.warps(op)
        if not accesses:
            return _computed_layout(self._indices.kernel, users, shape, warps)
        axis = min(accesses, key=self._precedence).axis
        if transposing := _transposing_layout(shape, warps, accesses):
            return transposing
        run = self._common_run([access for access in accesses if access.axis == axis])
        while run > 1 and run * warps * targets.WARP >= 2 * math.prod(shape):  # leave no thread idle for a wider run
            run //= 2
        parts = 1 << len(set(_kept_bits(users, shape)))
        if run > 1 and run * parts * warps * targets.WARP == 2 * math.prod(shape):  # nor give it only some parts
            run //= 2
        across = [
            {other: access.vector}
            for other, access in (*((access.axis, access) for access in accesses), *turned)
            if other != axis and access.vector > 1 and self._indices.is_argument(access.array)
        ]
        if across and (crossed := RegisterLayout.crossed(shape, warps, {axis: run} | across[0])):
            return crossed
        least = max((access.vector for access in accesses if access.path == "async"), default=1)
        run, itemsize = max(run, least), min(dtype_of(access.lane_type).itemsize for access in accesses)
        lanes = targets.WARP if any(access.shifted for access in accesses) else _LINE_BYTES // (run * itemsize)
        if all(running_total(op) is not None for op in users if isinstance(op, ReduceOp)):
            lanes = targets.WARP  # they meet only once, and a thread's rows share what is broadcast to them
        axis, runs = axis % len(shape), math.prod(shape) // (run * warps * targets.WARP)
        stepped = sorted(self._stepped_axes(accesses) - {axis})[:1]
        taps = [(down, bit) for down in stepped for bit in reversed(range(ceil_log2(min(max(runs, 1), shape[down]))))]
        return _blocked_for(users, shape, warps, axis, run, min(max(lanes, 1), targets.WARP), taps)

    def _stepped_axes(self, accesses: list[MemoryOp]) -> set[int]:
        """Those along which two loads lie one step apart, so that a thread's neighbours there share their loads."""
        loads = [op for op in accesses if isinstance(op, LoadOp) and self._indices.is_constant_memory(op.array)]
        places = {(op.array, *(self._indices[coord] for coord in op.coords)): shape_of(op.lane_type) for op in loads}
        return {
            axis.axis
            for (array, *coords), shape in places.items()
            for axis in (Axis(number, extent) for number, extent in enumerate(shape) if extent > 1)
            if (moved := [coord.substitute({axis: axis.expr + 1}) for coord in coords]) != coords
            and (array, *moved) in places
        }

    def _outer_product(self, op: ir.OpView) -> RegisterLayout | None:
        """The layout for `op`, if it meets a column and a row that come from shared memory, as a dot by FMAs does."""
        if not (is_elementwise(op) and len(op.operands) > 1 and in_loop(op)):
            return None
        vectors = []
        for axis, factor in enumerate(list(op.operands)[:2]):
            if not isinstance(spread := factor.owner, BroadcastOp):
                return None
            load = line.value.owner if isinstance(line := spread.value.owner, ConvertOp) else line
            is_line = len(shape := spread.shapes[0]) == 2 and shape[1 - axis] == 1
            if not (is_line and isinstance(load, LoadOp) and ViewType.of(load.array).layout):
                return None
            vectors.append(min(load.vector, _WORDS_PER_VECTOR))
        return RegisterLayout.outer_product(shape_of(op.results[0].type), self.warps(op), vectors)

    def _broadcasts(self, first: int, shape: Shape, accesses: dict[int, list[MemoryOp]]) -> Broadcasts | None:
        """What the layout of a tile must serve, if smaller tiles are loaded for it more often than it is accessed."""
        if not all(isinstance(op, ReduceOp) for op in self._users(first)):
            return None
        found, reductions = list[Access](), list[Reduction]()
        for leader, places in self._followers(first, shape).items():
            axes = frozenset(axis for axis in places if axis is not None)
            for op in accesses[leader]:
                if not self._indices.is_argument(op.array) or op.path == "async":
                    return None
                along, is_load = places[op.axis] if is_adjacent(op, self._indices) else None, isinstance(op, LoadOp)
                if along is None and self._run(op) > 1:  # packed values, whose neighbours share a load
                    return None
                run, itemsize = self._run(op) if is_load else op.vector, dtype_of(op.lane_type).itemsize
                found.append(Access(axes, along, run, itemsize, _loop_depth(op), is_load))
            for user in dict.fromkeys(self._users(leader)):
                if isinstance(user, ReduceOp) and (along := places[user.axis]) is not None:
                    reductions.append(Reduction(axes, along, _loop_depth(user), running_total(user) is not None))
        own = max(map(_loop_depth, accesses[first]), default=-1)
        is_fed = any(access.is_load and access.axes and access.depth > own for access in found)
        return Broadcasts(shape, found, reductions) if is_fed else None

    def _followers(self, first: int, shape: Shape) -> dict[int, Places]:
        """The tiles that would take their layouts from this one, with where their axes lie in it."""
        found: dict[int, Places] = {first: tuple(axis if extent > 1 else None for axis, extent in enumerate(shape))}
        pending = [first]
        while pending:
            leader = pending.pop()
            for op in self._edges[leader]:
                source = op if isinstance(op, ReduceOp) else op.operands[0]
                if not isinstance(op, ReduceOp) and self.is_free(source):
                    continue
                ends = self._leader(source), self._leader(op.results[0])
                forwards = ends[0] == leader
                if (other := ends[forwards]) in found or other in self._layouts:
                    continue
                if (places := _places_beyond(op, found[leader], forwards)) is not None:
                    found[other] = places
                    pending.append(other)
        return found

    def _users(self, leader: int) -> list[ir.OpView]:
        """The reductions and slices of the tiles that share a layout, and the concatenations that make them."""

        def whole(op: ir.OpView) -> ir.Value | ir.OpView:
            return op if isinstance(op, ReduceOp) else op.result if isinstance(op, ConcatenateOp) else op.value

        return [op for op in self._edges[leader] if self._leader(whole(op)) == leader]

    def _common_run(self, accesses: list[MemoryOp]) -> int:
        """As long as any access can use, unless one that runs as often would then touch parts of sectors."""
        run, depth = max(map(self._run, accesses)), max(map(_loop_depth, accesses))
        for access in (access for access in accesses if self._indices.is_argument(access.array)):
            is_narrow = access.vector * dtype_of(access.lane_type).itemsize < targets.VECTOR_BYTES
            if isinstance(access, AtomicRmwOp):  # L2 takes a turn for each sector, however little of it is touched
                run = min(run, access.vector) if is_adjacent(access, self._indices) else run
            elif isinstance(access, StoreOp) and is_narrow:
                # Only a plain copy has the time to shift both ways. Beside arithmetic, single elements are faster.
                is_copy = isinstance(access.value.owner, (LoadOp, RefillOp))
                shifts = access.shifted and (is_copy or sum(other.shifted for other in accesses) == 1)
                run = run if shifts else min(run, access.vector)
            elif not is_narrow and _loop_depth(access) == depth:  # L1 serves loads that skip about a little
                run = min(run, access.vector * (1 if isinstance(access, StoreOp) else 2))
        return run

    def _precedence(self, access: MemoryOp) -> int:
        """Scattered atomics cost the most, and scattered accesses to shared memory the least."""
        if not self._indices.is_argument(access.array):
            return 2
        return 0 if isinstance(access, AtomicRmwOp) and is_adjacent(access, self._indices) else 1

    def _run(self, access: MemoryOp) -> int:
        """How many neighbours one instruction serves: a vector, or the values packed in one word."""
        offset = offset_of(access, self._indices)
        axis = Axis(access.axis % len(shape := shape_of(access.lane_type)), shape[access.axis])
        run = uniform_run(offset, axis, _MAX_RUN) if axis in offset.variables else 1
        is_cut = access.shifted or bool(known_skew(access, self._indices))
        shifted = is_cut * targets.VECTOR_BYTES // dtype_of(access.lane_type).itemsize
        return max(run, access.vector, shifted)

    def _tiles(self, op: ir.OpView) -> Iterator[ir.Value]:
        return filter(self._is_placed, (*op.operands, *op.results))

    def _is_placed(self, value: ir.Value) -> bool:
        return is_tile(value.type) and value not in self._free

    def _leader(self, key: ir.Value | ir.OpView) -> int:
        number = self._numbers.setdefault(key, len(self._numbers))
        while (parent := self._leaders.get(number)) is not None:
            self._leaders[number] = number = self._leaders.get(parent, parent)
        return number

    def _join(self, *keys: ir.Value | ir.OpView) -> None:
        for key in keys[1:]:
            first, other = self._leader(keys[0]), self._leader(key)
            if first != other:
                self._leaders[other] = first

    def _note_if_free(self, op: ir.OpView) -> None:
        pure = isinstance(op, (arith.ConstantOp, IotaOp, RearrangeOp)) or is_elementwise(op)
        if pure and is_tile(op.results[0].type) and not is_kept_for_a_loop(op):
            depths = [self._free.get(value, _MAX_FREE_DEPTH) for value in op.operands if is_tile(value.type)]
            if (depth := max(depths, default=0) + 1) <= _MAX_FREE_DEPTH:
                self._free.update(dict.fromkeys(op.results, depth))

    def _tie(self, op: ir.OpView) -> None:
        if isinstance(op, CONTROL):
            for values, feeds in carried(op):
                if is_tile(values[0].type):
                    fed = (user.operands[i] for user, i in feeds)
                    self._join(*values, *(value for value in fed if value not in self._free))
        elif isinstance(op, (ReduceOp, NetworkOp)):
            self._join(op, *filter(self._is_placed, op.operands))
            self._join(*op.results)
        elif isinstance(op, WarpMmaOp):
            self._join(*filter(self._is_placed, (op.result, op.acc)))
        elif isinstance(op, (Masked, ScanOp)) or is_elementwise(op):
            self._join(op, *self._tiles(op))

    def _anchor(self, first: int, layout: RegisterLayout) -> None:
        pending = deque([(first, layout)])
        while pending:
            leader, layout = pending.popleft()
            if leader in self._layouts:
                continue
            self._layouts[leader] = layout
            for op in self._edges[leader]:
                result = self._leader(op.results[0])
                for key in [op] if isinstance(op, ReduceOp) else filter(self._is_placed, op.operands):
                    if self._leader(key) == leader and (found := _cheapest_layout(op, layout)):
                        pending.appendleft((result, found))
                    if result == leader and key is not op and (found := wanted_layout(op, key, layout)):
                        pending.append((self._leader(key), found))
