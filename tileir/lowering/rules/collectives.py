"""Reductions and scans within a warp: one step for each bit of the coordinate, in registers or by a shuffle."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func, gpu

from tileir.algebra.expr import Expr, less
from tileir.algebra.linear import LinearMap, ceil_log2
from tileir.dialect import functions
from tileir.dialect.combining import combine_op
from tileir.dialect.declaration import error
from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import CombineOp, ReduceOp, ScanOp
from tileir.dialect.types import Shape, dtype_of
from tileir.lowering import numbers
from tileir.lowering.scalars import Int, bitcast, bits_of, i32
from tileir.lowering.thread import Thread, rule
from tileir.targets import WARP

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
    def shuffle(word: Int) -> Int:
        return Int(gpu.shuffle(word.resized(32).value, i32(1 << lane_bit), i32(WARP), gpu.ShuffleMode.XOR)[0])

    def other(value: ir.Value) -> ir.Value:
        bits, width = Int(bits_of(value)), value.type.width
        moved = shuffle(bits).resized(width)
        return bitcast((moved | shuffle(bits >> 32).resized(64) << 32 if width == 64 else moved).value, value.type)

    return [other(value) for value in item]


def _moved(offset: Shape, axis: int, place: int) -> Shape:
    return (*offset[:axis], place, *offset[axis + 1 :])


def _items(thread: Thread, op: CombineOp) -> dict[Shape, Item]:
    layout = thread.layout(op.values[0], op)
    tiles = [thread.registers(value, layout) for value in op.values]
    return {offset: [tile[offset] for tile in tiles] for offset in layout.offsets}


def _is_upper(thread: Thread, lane_bit: int) -> ir.Value:
    return (thread.role.thread & 1 << lane_bit) > 0


@rule(ReduceOp)
def _reduce(thread: Thread, op: ReduceOp) -> None:
    """Padding lies at the high end, so a step keeps its lower half alone if the upper one starts in the padding."""
    layout, axis = thread.layout(op.values[0], op), op.axis
    items, from_thread = _items(thread, op), layout.thread_maps[axis]

    def exists(place: Expr) -> ir.Value | None:
        return thread.predicate(less(place, layout.shape[axis]))

    for bit in sorted(1 << bit[1] for bit in layout.registers if bit and bit[0] == axis):
        for offset in [offset for offset in items if offset[axis] & bit]:
            lower = _moved(offset, axis, offset[axis] - bit)
            combined = _combine(op, items[lower], items.pop(offset))
            items[lower] = _select(exists(thread.thread_part(from_thread) + offset[axis]), combined, items[lower])
    for lane_bit, bit in enumerate(layout.thread_maps[axis].images[:5]):
        if not bit:
            continue
        from_thread = LinearMap(tuple(0 if image == bit else image for image in from_thread.images))
        upper_exists = exists(thread.thread_part(from_thread) + bit)
        for offset, own in items.items():
            other = _exchange(own, lane_bit)
            if upper_exists is not None or op.function:  # one order in both lanes, so that copies stay equal
                is_upper = _is_upper(thread, lane_bit)
                own, other = _select(is_upper, other, own), _select(is_upper, own, other)
            items[offset] = _select(upper_exists, _combine(op, own, other), own)
    for number, result in enumerate(op.results):
        thread.values[result] = {offset: item[number] for offset, item in items.items()}


@rule(ScanOp)
def _scan(thread: Thread, op: ScanOp) -> None:
    """At each bit, the upper of two blocks puts the lower one's total before its own elements."""
    layout, axis = thread.layout(op.values[0], op), op.axis
    prefixes = _items(thread, op)
    totals, done = dict(prefixes), 0
    for place in range(ceil_log2(min(op.segment or layout.shape[axis], layout.shape[axis]))):
        bit = 1 << place
        op.require((axis, place) not in layout.warps, "a scan must lie within warps. Run tile-split-scans first.")
        if (axis, place) in layout.lanes:
            lane_bit = layout.lanes.index((axis, place))
            is_upper, others = _is_upper(thread, lane_bit), {at: _exchange(own, lane_bit) for at, own in totals.items()}
            for offset, prefix in prefixes.items():
                lower = others[_moved(offset, axis, offset[axis] & ~done)]
                prefixes[offset] = _select(is_upper, _combine(op, lower, prefix), prefix)
            for offset, own in totals.items():
                totals[offset] = _combine(
                    op, _select(is_upper, others[offset], own), _select(is_upper, own, others[offset])
                )
            continue
        done |= bit
        for offset, prefix in prefixes.items():
            if offset[axis] & bit:
                prefixes[offset] = _combine(op, totals[_moved(offset, axis, offset[axis] & ~done)], prefix)
        for offset in [offset for offset in totals if offset[axis] & bit]:
            lower_offset = _moved(offset, axis, offset[axis] - bit)
            totals[lower_offset] = _combine(op, totals[lower_offset], totals.pop(offset))
    for number, result in enumerate(op.results):
        thread.values[result] = {offset: item[number] for offset, item in prefixes.items()}
