"""Sorting networks within a warp, in registers and by shuffles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from mlir import ir
from mlir.dialects import arith, gpu, llvm, vector

from tileir import targets
from tileir.algebra.expr import less
from tileir.algebra.linear import LinearMap, ceil_log2, ceil_pow2
from tileir.algebra.sorting import after_halving, is_within_warps, rank_bits
from tileir.dialect.order_ops import CompareExchangeOp, NetworkOp, SortOp
from tileir.dialect.types import Shape
from tileir.lowering.scalars import Int, i32, integer
from tileir.lowering.thread import Thread, rule

Key = list[ir.Value]
"""Its words, the highest first."""
Line = dict[int, Key]
"""A thread's keys along the axis, by their coordinates in thread 0."""


def _joined(high: ir.Value, low: ir.Value) -> Int:
    """A pair of registers, which two instructions compare."""
    pair = vector.from_elements(ir.VectorType.get([2], high.type), [low, high])
    return Int(llvm.bitcast(integer(64), pair))


def _is_less(a: Key, b: Key) -> ir.Value:
    if len(a) <= 2:
        return Int(a[0]) < b[0] if len(a) == 1 else _joined(*a) < _joined(*b)
    return arith.select(Int(a[0]).equals(b[0]), _is_less(a[1:], b[1:]), Int(a[0]) < b[0])


def _select(condition: ir.Value, chosen: Key, otherwise: Key) -> Key:
    return [arith.select(condition, a, b) for a, b in zip(chosen, otherwise)]


def _least(a: Key, b: Key) -> Key:
    return [arith.minui(*a, *b)] if len(a) == 1 else _select(_is_less(a, b), a, b)


def _ordered(a: Key, b: Key) -> tuple[Key, Key]:
    if len(a) == 1:
        return [arith.minui(*a, *b)], [arith.maxui(*a, *b)]
    is_less = _is_less(a, b)
    return _select(is_less, a, b), _select(is_less, b, a)


def _odd_even_merge(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge of two sorted halves compares: fewer than a bitonic merge does."""
    yield from ((low, low + count // 2) for low in range(count // 2))
    for gap in (count >> shift for shift in range(2, count.bit_length())):
        yield from ((low, low + gap) for low in range(count - gap) if low & gap)


def _without(line: Line, bit: int) -> list[int]:
    return [place for place in line if not place >> bit & 1]


class _Network:
    """Steps along one axis of a layout. Each names the bits of the coordinate in which two compared keys differ."""

    def __init__(self, thread: Thread, op: NetworkOp) -> None:
        self.thread, self.op, self.layout = thread, op, thread.layout(op.words[0], op)
        within = is_within_warps(self.layout, op.axis, op.stepped_bits)
        op.require(within, "a sort must lie within warps. Run tile-split-sorts first.")
        op.require(
            len(self.layout.offsets) <= targets.MAX_THREAD_KEYS,
            f"a tile of shape {self.layout.shape} gives each thread {len(self.layout.offsets)} elements to sort, and "
            f"the limit is {targets.MAX_THREAD_KEYS}. Use a smaller tile, or more warps.",
        )
        self.lanes = {bit[1]: 1 << lane for lane, bit in enumerate(self.layout.lanes) if bit and bit[0] == op.axis}

    def lines(self) -> Iterator[tuple[Shape, Line]]:
        """Each line and its first offset. Padding becomes the greatest key."""
        thread, layout, axis = self.thread, self.layout, self.op.axis
        tiles = [thread.registers(word, layout) for word in self.op.words]
        extent, greatest = layout.shape[axis], [i32(-1)] * len(tiles)
        places = [place for place in range(ceil_pow2(extent)) if not place & layout.thread_mask(axis)]
        for first in (offset for offset in layout.offsets if offset[axis] == 0):
            line = dict.fromkeys(places, greatest)
            for place in (place for place in places if place < extent):
                key = [tile[(*first[:axis], place, *first[axis + 1 :])] for tile in tiles]
                exists = thread.predicate(less(thread.thread_part(layout.thread_maps[axis]) + place, extent))
                line[place] = key if exists is None else _select(exists, key, greatest)
            yield first, line

    def _partners(self, line: Line, bits: Sequence[int], places: Iterable[int]) -> Iterator[tuple[int, Key]]:
        """For each of `places`, the key whose coordinate differs from it in `bits`."""
        in_registers = sum(1 << bit for bit in bits if bit not in self.lanes)
        across = sum(self.lanes.get(bit, 0) for bit in bits)
        operands = (i32(across), i32(targets.WARP), gpu.ShuffleMode.XOR) if across else None
        for place in places:
            key = line[place ^ in_registers]
            yield place, [gpu.shuffle(word, *operands)[0] for word in key] if operands else key

    def step(self, line: Line, bits: Sequence[int]) -> Line:
        """Orders each pair. The last of `bits` is set in the place of the greater key, and only a lane's has others."""
        made, top = {}, bits[-1]
        if top in self.lanes:
            takes_greater = (self.thread.role.thread & self.lanes[top]) > 0
            for place, other in self._partners(line, bits, line):
                made[place] = _select(arith.xori(_is_less(line[place], other), takes_greater), line[place], other)
        else:
            for low in _without(line, top):
                made[low], made[low + (1 << top)] = _ordered(line[low], line[low + (1 << top)])
        return made

    def halve(self, line: Line, run: list[int], bit: int) -> tuple[Line, list[int]]:
        """The lesser half of each two sorted runs that differ in `bit`, sorted, and the bits of its rank."""
        shared = after_halving(self.layout, self.op.axis, run, bit)
        (dropped,) = {*run, bit} - {*shared}
        partners = self._partners(line, [*run, bit], _without(line, dropped))
        line = {place: _least(line[place], other) for place, other in partners}
        for rank in reversed(range(len(shared))):  # the upper lane holds its share backwards
            line = self.step(line, shared[: rank + 1] if shared[rank] == bit else [shared[rank]])
        return line, shared

    def merge(self, line: Line, bits: Sequence[int]) -> Line:
        """Joins sorted runs in pairs. `bits` are those of a key's rank in the joined run, the lowest first."""
        if bits[-1] in self.lanes:  # against its neighbour read backwards, each run stays ascending
            return self.clean(self.step(line, bits), bits[:-1])
        place_of, made = LinearMap(tuple(1 << bit for bit in bits)), dict(line)
        for start in (place for place in line if not place & sum(place_of.images)):
            for ranks in _odd_even_merge(1 << len(bits)):
                low, high = (start + place_of(rank) for rank in ranks)
                made[low], made[high] = _ordered(made[low], made[high])
        return made

    def clean(self, line: Line, bits: Sequence[int]) -> Line:
        """Sorts bitonic runs."""
        for bit in reversed(bits):
            line = self.step(line, [bit])
        return line

    def finish(self, lines: dict[Shape, Line]) -> None:
        axis = self.op.axis
        for number, result in enumerate(self.op.results):
            self.thread.values[result] = {
                offset: lines[(*offset[:axis], 0, *offset[axis + 1 :])][offset[axis]][number]
                for offset in self.thread.layout(result, self.op).offsets
            }


@rule(SortOp)
def _sort(thread: Thread, op: SortOp) -> None:
    """Runs grow until they hold the keys to keep. From then on, each two give the lesser half of their keys."""
    ranks = rank_bits(thread.layout(op.words[0], op), op.axis, op.span)
    network, lines = _Network(thread, op), {}
    for first, line in network.lines():
        run = ranks[: ceil_log2(op.kept)]
        for count in range(1, len(run) + 1):
            line = network.merge(line, run[:count])
        for bit in ranks[len(run) :]:
            line, run = network.halve(line, run, bit)
        lines[first] = {
            (place >> len(ranks) << len(run)) + sum((place >> bit & 1) << rank for rank, bit in enumerate(run)): key
            for place, key in line.items()
        }
    network.finish(lines)


@rule(CompareExchangeOp)
def _compare_exchange(thread: Thread, op: CompareExchangeOp) -> None:
    network = _Network(thread, op)
    network.finish({first: network.clean(line, op.bits[::-1]) for first, line in network.lines()})
