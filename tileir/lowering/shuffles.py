"""Moves registers between the lanes of a warp."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir
from mlir.dialects import arith, gpu

from tileir.algebra.register_layout import LANE_BITS, Bit
from tileir.algebra.shuffles import ShufflePlan, Step
from tileir.dialect.types import Shape
from tileir.lowering.scalars import Int, bitcast, bits_of, i32, pack, unpack
from tileir.lowering.thread import Registers, Thread
from tileir.targets import WARP


def shuffle(value: ir.Value, lane: ir.Value, mode: gpu.ShuffleMode) -> ir.Value:
    """Of a register of any type."""

    def moved(word: Int) -> Int:
        return Int(gpu.shuffle(word.resized(32).value, lane, i32(WARP), mode)[0])

    bits, width = Int(bits_of(value)), value.type.width
    low = moved(bits).resized(width)
    return bitcast((low | moved(bits >> 32).resized(64) << 32 if width == 64 else low).value, value.type)


def from_partner(value: ir.Value, lane_bit: int) -> ir.Value:
    """From the lane whose number differs in that bit."""
    return shuffle(value, i32(1 << lane_bit), gpu.ShuffleMode.XOR)


def is_upper(thread: Thread, thread_bit: int) -> ir.Value:
    if thread_bit < LANE_BITS:
        return (thread.role.thread & 1 << thread_bit) > 0
    return (thread.role.warp & 1 << thread_bit - LANE_BITS) > 0


def change_layout(thread: Thread, registers: Registers, plan: ShufflePlan) -> Registers:
    """Where a register is padding in every thread, a neighbour stands in for it."""
    item = next(iter(registers.values())).type
    words = Registers()
    for first in (offset for offset in registers if _cleared(offset, plan.packed) == offset):
        items = [registers.get(offset, registers[first]) for offset in _spanned(first, plan.packed)]
        words[first] = pack(items) if plan.packed else items[0]
    for step in plan.steps:
        words = _take(step, words, is_upper(thread, step.thread_bit))
    moved = Registers()
    for first in (offset for offset in plan.target.offsets if _cleared(offset, plan.packed) == offset):
        word = words[_cleared(first, filter(None, plan.lanes))]
        if plan.settles_lanes:
            by_thread, constant = plan.source_lane(first)
            lane = thread.code.integer(thread.thread_part(by_thread) + constant, 32)
            word = shuffle(word, lane.value, gpu.ShuffleMode.IDX)
        moved.update(zip(_spanned(first, plan.packed), unpack(word, item) if plan.packed else [word]))
    return {offset: moved[offset] for offset in plan.target.offsets}


def _take(step: Step, words: Registers, upper: ir.Value) -> Registers:
    made = Registers()
    for offset, low in words.items():
        if _cleared(offset, [step.leaving]) != offset:
            continue
        high = words.get(_with(offset, step.leaving), low)
        if step.arriving is None:
            made[offset] = arith.select(upper, high, low)
        else:
            got = from_partner(arith.select(upper, low, high), step.thread_bit)
            made[offset] = arith.select(upper, got, low)
            made[_with(offset, step.arriving)] = arith.select(upper, high, got)
    return made


def _with(offset: Shape, bit: Bit) -> Shape:
    axis, place = bit
    return (*offset[:axis], offset[axis] | 1 << place, *offset[axis + 1 :])


def _cleared(offset: Shape, bits: Iterable[Bit]) -> Shape:
    coords = list(offset)
    for axis, place in bits:
        coords[axis] &= ~(1 << place)
    return tuple(coords)


def _spanned(first: Shape, bits: Iterable[Bit]) -> list[Shape]:
    """The offsets that differ from `first` in `bits`, the first of which changes fastest."""
    offsets = [first]
    for bit in bits:
        offsets += [_with(offset, bit) for offset in offsets]
    return offsets
