"""Work within a warp. Reductions and scans take a step for each bit of the coordinate, in registers or by a shuffle."""

from __future__ import annotations

from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, func, nvvm

from tileir import dtypes, targets
from tileir.algebra.expr import INT32_MAX, INT32_MIN, Expr, axes_of, less
from tileir.algebra.linear import LinearMap, ceil_log2, ceil_pow2
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis.indices import at, source_coords
from tileir.dialect import functions
from tileir.dialect.combining import combine_op
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import ShuffleOp
from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import CombineOp, ConvertOp, RearrangeOp, ReduceOp, ScanOp
from tileir.dialect.types import Shape, dtype_of, element_of, index_type, is_tile, shape_of
from tileir.lowering import numbers
from tileir.lowering.scalars import Int, bitcast, bits_of, both, i32, integer
from tileir.lowering.shuffles import change_layout, from_partner, is_upper
from tileir.lowering.thread import Registers, Thread, rule

Item = list[ir.Value]
"""The registers, one from each of the op's tiles, at one place."""


def _combine(op: CombineOp, left: Item, right: Item) -> Item:
    if op.function is None:
        dtype = dtype_of(op.values[0].type)
        operands = numbers.widen(left + right, dtype)
        return numbers.narrow([ir.Operation.create(combine_op(op), [operands[0].type], operands).result], dtype)
    function = functions.callee(op, op.function)
    known = dict(zip(function.arguments, left + right))
    for inner in function.entry_block:
        if isinstance(inner, func.ReturnOp):
            return [known[value] for value in inner.operands]
        if isinstance(inner, arith.ConstantOp):
            known[inner.result] = numbers.literal(inner)
        elif is_elementwise(inner):
            results = numbers.apply(inner, [[known[value]] for value in inner.operands])
            known.update((value, column[0]) for value, column in zip(inner.results, results))
        else:
            break
    raise error(inner, f"a function that combines elements can only do arithmetic, not {inner.operation.name}")


def _select(condition: ir.Value | None, chosen: Item, otherwise: Item) -> Item:
    return chosen if condition is None else [arith.select(condition, a, b) for a, b in zip(chosen, otherwise)]


def _exchange(item: Item, lane_bit: int) -> Item:
    return [from_partner(value, lane_bit) for value in item]


def _moved(offset: Shape, axis: int, place: int) -> Shape:
    return (*offset[:axis], place, *offset[axis + 1 :])


def _items(thread: Thread, op: CombineOp) -> dict[Shape, Item]:
    layout = thread.layout(op.values[0], op)
    tiles = [thread.registers(value, layout) for value in op.values]
    return {offset: [tile[offset] for tile in tiles] for offset in layout.offsets}


def _under_rearrangements(value: ir.Value) -> tuple[ir.Value, list[Expr]]:
    """The tile that `value` is a rearrangement of, and the place in it of each element."""
    coords = list(axes_of(shape_of(value.type)))
    while isinstance(value.owner, RearrangeOp):
        value, coords = value.owner.value, source_coords(value.owner, coords)
    return value, coords


def _first_places(thread: Thread, op: ReduceOp) -> dict[Shape, Item] | None:
    """A thread's part of `min(where(found, place, extent))`, as in `argmax`: a chain of selects among immediates."""
    choice, layout, axis = op.values[0].owner, thread.layout(op.values[0], op), op.axis
    if op.kind != "min" or not isinstance(choice, arith.SelectOp) or not is_tile(choice.condition.type):
        return None
    (places, coords), (otherwise, _) = map(_under_rearrangements, (choice.true_value, choice.false_value))
    narrowing, extent = places.owner, layout.shape[axis]
    if not isinstance(narrowing, ConvertOp) or element_of(narrowing.value.type) != index_type():
        return None
    is_place = at(thread.indices[narrowing.value], coords) == axes_of(layout.shape)[axis]
    if not is_place or dtype_of(places.type) != dtypes.i32 or not isinstance(otherwise.owner, arith.ConstantOp):
        return None
    none, firsts = numbers.literal(otherwise.owner), Registers()
    if not extent <= none.owner.value.value <= targets.MAX_TILE_ELEMENTS:
        return None
    for offset, found in reversed(thread.registers(choice.condition, layout).items()):
        exists = thread.predicate(less(thread.coords(layout, offset)[axis], extent))
        row = _moved(offset, axis, 0)
        firsts[row] = arith.select(both(found, exists), i32(offset[axis]), firsts.get(row, none))
    start = thread.code.integer(thread.thread_part(layout.thread_maps[axis]), 32)
    return {row: [arith.minsi((start + first).value, none)] for row, first in reversed(firsts.items())}


def _suits_redux(op: ReduceOp, layout: RegisterLayout) -> bool:
    """One instruction reduces 32-bit integers over a whole warp, and floats' extremes can pose as those."""
    dtype = dtype_of(op.values[0].type)
    is_whole_warp = all(bit and bit[0] == op.axis for bit in layout.lanes)
    kinds = ("max", "min") if dtype.is_float else ("add", "max", "min", "umax", "umin")
    has_instruction = op.kind in kinds and 8 <= dtype.bits <= 32
    return has_instruction and is_whole_warp and layout.thread_mask(op.axis) < layout.shape[op.axis]


def _redux(op: ReduceOp, value: ir.Value) -> ir.Value:
    def over_lanes(word: Int) -> Int:
        return Int(nvvm.redux_sync(integer(32), word.value, nvvm.ReduxKind[str(op.kind).upper()], i32(-1)))

    def ordered(bits: Int) -> Int:
        """Floats' bits as integers in the same order, and back."""
        return bits ^ Int(arith.shrsi(bits.value, i32(31))) & INT32_MAX

    dtype = dtype_of(op.values[0].type)
    if dtype.is_integer:
        return over_lanes(Int(value).resized(32, signed=op.kind in ("max", "min"))).resized(dtype.bits).value
    (wide,) = numbers.widen([value], dtype)
    is_nan, winner = arith.cmpf(arith.CmpFPredicate.UNO, wide, wide), INT32_MAX if op.kind == "max" else INT32_MIN
    extreme = ordered(over_lanes(ordered(Int(bits_of(wide))).unless(is_nan, winner)))
    return numbers.narrow([bitcast(extreme.value, wide.type)], dtype)[0]


@rule(ReduceOp)
def _reduce(thread: Thread, op: ReduceOp) -> None:
    """Padding lies at the high end, so a step keeps its lower half alone if the upper one starts in the padding."""
    layout, axis = thread.layout(op.values[0], op), op.axis
    items, from_thread = _first_places(thread, op) or _items(thread, op), layout.thread_maps[axis]

    def exists(place: Expr) -> ir.Value | None:
        return thread.predicate(less(place, layout.shape[axis]))

    for bit in sorted(1 << bit[1] for bit in layout.registers if bit and bit[0] == axis):
        for offset in [offset for offset in items if offset[axis] & bit]:
            lower = _moved(offset, axis, offset[axis] - bit)
            combined = _combine(op, items[lower], items.pop(offset))
            items[lower] = _select(exists(thread.thread_part(from_thread) + offset[axis]), combined, items[lower])
    if by_redux := not op.in_threads and _suits_redux(op, layout):
        items = {offset: [_redux(op, value)] for offset, (value,) in items.items()}
    for lane_bit, bit in enumerate(layout.thread_maps[axis].images[:5]):
        if by_redux or op.in_threads or not bit:
            continue
        from_thread = LinearMap(tuple(0 if image == bit else image for image in from_thread.images))
        upper_exists = exists(thread.thread_part(from_thread) + bit)
        for offset, own in items.items():
            other = _exchange(own, lane_bit)
            if upper_exists is not None or op.function:  # one order in both lanes, so that copies stay equal
                upper = is_upper(thread, lane_bit)
                own, other = _select(upper, other, own), _select(upper, own, other)
            items[offset] = _select(upper_exists, _combine(op, own, other), own)
    for number, result in enumerate(op.results):
        thread.values[result] = {offset: item[number] for offset, item in items.items()}


@rule(ShuffleOp)
def _shuffle(thread: Thread, op: ShuffleOp) -> None:
    assert op.plan
    thread.values[op.result] = change_layout(thread, thread.registers(op.value, thread.layout(op.value, op)), op.plan)


@rule(ScanOp)
def _scan(thread: Thread, op: ScanOp) -> None:
    """A thread scans each run of neighbours that it holds, and then puts the total of all earlier runs before it."""
    layout, axis = thread.layout(op.values[0], op), op.axis
    span = ceil_pow2(min(op.segment or layout.shape[axis], layout.shape[axis]))
    by_thread = layout.thread_mask(axis) | span
    run, prefixes, totals = by_thread & -by_thread, _items(thread, op), dict[Shape, Item]()
    starts = {offset: _moved(offset, axis, offset[axis] // run * run) for offset in sorted(prefixes)}
    for offset, start in starts.items():
        if start in totals:
            prefixes[offset] = _combine(op, totals[start], prefixes[offset])
        totals[start] = prefixes[offset]
    carries = _carries(thread, op, totals, range(ceil_log2(run), ceil_log2(span)))
    for offset, start in starts.items():
        if carry := carries.get(start):
            prefixes[offset] = _select(carry.exists, _combine(op, carry.total, prefixes[offset]), prefixes[offset])
    for number, result in enumerate(op.results):
        thread.values[result] = {offset: item[number] for offset, item in prefixes.items()}


class _Carry(NamedTuple):
    total: Item
    exists: ir.Value | None
    """Whether anything comes before the run in this lane. `None` is true."""


def _carries(thread: Thread, op: ScanOp, totals: dict[Shape, Item], places: range) -> dict[Shape, _Carry]:
    """At each bit of the coordinate, the upper of two blocks puts the lower one's total before its own runs."""
    layout, axis = thread.layout(op.values[0], op), op.axis
    carries: dict[Shape, _Carry] = {}
    starts, done = list(totals), 0

    def put_before(start: Shape, lower: Item, where: ir.Value | None) -> None:
        if old := carries.get(start):
            lower = _select(where, _select(old.exists, _combine(op, lower, old.total), lower), old.total)
            where = None if where is None or old.exists is None else arith.ori(where, old.exists)
        carries[start] = _Carry(lower, where)

    for place in places:
        bit = 1 << place
        op.require((axis, place) not in layout.warps, "a scan must lie within warps. Run tile-split-scans first.")
        if (axis, place) in layout.lanes:
            lane_bit = layout.lanes.index((axis, place))
            upper, others = is_upper(thread, lane_bit), {at: _exchange(own, lane_bit) for at, own in totals.items()}
            for start in starts:
                put_before(start, others[_moved(start, axis, start[axis] & ~done)], upper)
            for start, own in totals.items():
                totals[start] = _combine(op, _select(upper, others[start], own), _select(upper, own, others[start]))
            continue
        done |= bit
        for start in [start for start in starts if start[axis] & bit]:
            put_before(start, totals[_moved(start, axis, start[axis] & ~done)], None)
        for start in [start for start in totals if start[axis] & bit]:
            lower = _moved(start, axis, start[axis] - bit)
            totals[lower] = _combine(op, totals[lower], totals.pop(start))
    return carries
