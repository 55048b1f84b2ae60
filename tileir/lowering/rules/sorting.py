"""Sorting networks within a warp, in registers and by shuffles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import arith, gpu, llvm, vector

from tileir import targets
from tileir.algebra.expr import less
from tileir.algebra.linear import LinearMap, ceil_log2, ceil_pow2
from tileir.algebra.sorting import is_within_warps, rank_bits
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
        self._warp_size = i32(targets.WARP)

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

    def step(self, line: Line, bits: Sequence[int], only_least: bool = False) -> Line:
        """The last of `bits` says which key of a pair takes the greater. With `only_least`, that one is dropped."""
        in_registers, top = sum(1 << bit for bit in bits if bit not in self.lanes), bits[-1]
        made = {}
        if top not in self.lanes:
            for low in (place for place in line if not place >> top & 1):
                if only_least:
                    made[low] = _least(line[low], line[low ^ in_registers])
                else:
                    made[low], made[low ^ in_registers] = _ordered(line[low], line[low ^ in_registers])
            return made
        across, is_upper = i32(sum(self.lanes.get(bit, 0) for bit in bits)), self.thread.role.thread & self.lanes[top]
        takes_greater = is_upper > 0
        for place, own in line.items():
            partner = line[place ^ in_registers]
            other = [gpu.shuffle(word, across, self._warp_size, gpu.ShuffleMode.XOR)[0] for word in partner]
            if only_least:
                made[place] = _least(own, other)
            else:
                made[place] = _select(arith.xori(_is_less(own, other), takes_greater), own, other)
        return made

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
    network, kept = _Network(thread, op), ranks[: ceil_log2(op.kept)]
    lines = {}
    for first, line in network.lines():
        for count in range(1, len(kept) + 1):
            line = network.merge(line, kept[:count])
        for bit in ranks[len(kept) :]:
            line = network.clean(network.step(line, [*kept, bit], only_least=True), kept)
        lines[first] = {
            (place >> len(ranks) << len(kept)) + sum((place >> bit & 1) << rank for rank, bit in enumerate(kept)): key
            for place, key in line.items()
        }
    network.finish(lines)


@rule(CompareExchangeOp)
def _compare_exchange(thread: Thread, op: CompareExchangeOp) -> None:
    network = _Network(thread, op)
    network.finish({first: network.clean(line, op.bits[::-1]) for first, line in network.lines()})
