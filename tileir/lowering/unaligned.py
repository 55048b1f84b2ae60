"""Wide accesses on rows that start or end unaligned. Only the runs at a row's ends go element by element."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import arith, gpu, llvm, vector

from tileir.algebra.expr import Axis, Expr, less, negation, product
from tileir.algebra.linear import ceil_log2
from tileir.analysis.bounds import is_linear_along, tests_of, within
from tileir.analysis.indices import at
from tileir.dialect.thread_ops import LoadIfOp, StoreIfOp
from tileir.dialect.types import Shape
from tileir.lowering.access import Access, Run
from tileir.lowering.addresses import shared_address
from tileir.lowering.scalars import Int, advance, constant, i32, integer, negate, pack, packed_type, unpack, words_of
from tileir.lowering.thread import Registers
from tileir.passes.memory.accesses import LEAST_SHIFTED_ROW
from tileir.targets import VECTOR_BYTES, WARP


def load_shifted(access: Access) -> Callable[[], Registers]:
    """Starts the wide loads, and gives what ends them. Runs at the end of a row or of the view then go singly."""
    thread, registers = access.thread, Registers()
    thread.launch.record(
        access.op, "vector", "scalar", "the rows start unaligned, so each vector takes two loads; align them"
    )
    runs = [(run, thread.code.condition(_is_clear(access, run))) for run in access.vectors()]
    wide = [_load_around(access.addresses.at(run.coords), is_clear, access.op.cache) for run, is_clear in runs]

    def end() -> Registers:
        for (run, is_clear), cut in zip(runs, wide):
            branches = cut, (lambda run=run: _singly(access, run, _is_touched(access, run)))
            registers.update(_cells(access, run, thread.choose(is_clear, [integer(32)] * 4, *branches)))
        return {offset: registers[offset] for offset in access.layout.offsets}

    return end


def cut_shared(access: Access) -> Registers:
    """From a buffer with no swizzle, whose rows hold the two aligned vectors around each run."""
    thread, kind, registers = access.thread, packed_type(integer(32), 4), Registers()
    for run in access.vectors():
        offset = at(access.addresses.offset, run.coords)
        skew = offset % VECTOR_BYTES
        words: list[Int] = []
        for step in (0, VECTOR_BYTES):
            address = shared_address(thread, access.op.array, offset - skew + step)
            if run.accepted == 1:
                loaded = llvm.load(kind, address, alignment=VECTOR_BYTES)
            else:
                loaded = LoadIfOp(kind, thread.code.condition(run.accepted), address, constant(kind, 0)).result
            words += map(Int, words_of(loaded))
        registers.update(_cells(access, run, _shifted_down(words, thread.code.integer(skew, 32))))
    return {offset: registers[offset] for offset in access.layout.offsets}


def part_in_row(access: Access, run: Run) -> tuple[ir.Value, Expr]:
    """The bytes that `cp.async` may read of an aligned vector, and whether it can copy it: no row starts within it."""
    code, indices, width = access.thread.code, access.thread.indices, len(run.offsets)
    axis = indices.facts(access.op.array).unit_axis
    first = at(indices[access.op.coords[axis]], run.coords)
    length = indices.extent(access.op.array, axis)
    size = code.saturated(length - first, width) * access.dtype.itemsize
    is_read, is_head = run.accepted * within([first], [length]), less(first, 0) * less(-width, first)
    return arith.select(code.condition(is_read), size.value, i32(0)), negation(is_head)


def is_ragged(access: Access) -> bool:
    """Whether the vectors are aligned, and only a bound that cuts one of a long row's keeps edge tiles from them."""
    axis = Axis(access.axis, access.layout.shape[access.axis])
    is_wide = access.width * access.dtype.itemsize == VECTOR_BYTES and access.dtype.itemsize <= 4
    is_cut = access.edge_width < access.width and is_linear_along(access.mask, axis)
    return axis.extent >= LEAST_SHIFTED_ROW and is_wide and is_cut


def load_ragged(access: Access) -> Registers:
    """The few runs that a bound cuts go first, so that no branch has to wait for a wide load."""
    kind, runs, registers = packed_type(integer(32), 4), list(access.vectors()), Registers()
    cut = [_singly(access, run, _is_cut(access, run)) for run in runs]
    for run, words in zip(runs, cut):
        is_whole = access.thread.code.condition(_is_whole(access, run))
        loaded = LoadIfOp(
            kind, is_whole, access.addresses.at(run.coords), vector.from_elements(kind, words), access.op.cache
        )
        registers.update(_cells(access, run, words_of(loaded.result)))
    return {offset: registers[offset] for offset in access.layout.offsets}


def store_ragged(access: Access, registers: Registers) -> None:
    thread = access.thread
    for run in access.vectors(once=True):
        elements, address = (
            [access.to_stored(registers[offset]) for offset in run.offsets],
            access.addresses.at(run.coords),
        )
        StoreIfOp(thread.code.condition(_is_whole(access, run)), address, pack(elements), access.op.cache)
        with thread.only_if(thread.code.condition(_is_cut(access, run))):
            for place, (offset, cell) in enumerate(zip(run.offsets, elements)):
                accepted = thread.code.condition(_is_accepted(access, run, offset))
                StoreIfOp(accepted, advance(address, place * access.dtype.itemsize), pack([cell]))


def _cells(access: Access, run: Run, words: Sequence[ir.Value]) -> Registers:
    return dict(
        zip(run.offsets, (access.from_stored(cell) for word in words for cell in unpack(word, access.stored_type)))
    )


def _is_accepted(access: Access, run: Run, offset: Shape) -> Expr:
    return run.accepted * at(access.mask, access.thread.coords(access.layout, offset))


def _is_whole(access: Access, run: Run) -> Expr:
    return _is_accepted(access, run, run.offsets[0]) * _is_accepted(access, run, run.offsets[-1])


def _is_touched(access: Access, run: Run) -> Expr:
    """Whether any element of the run may be accepted: no one test refuses both of its ends."""
    ends = [access.thread.coords(access.layout, offset) for offset in (run.offsets[0], run.offsets[-1])]
    return run.accepted * product(less(0, at(test, ends[0]) + at(test, ends[1])) for test in tests_of(access.mask))


def _is_cut(access: Access, run: Run) -> Expr:
    return _is_touched(access, run) * negation(_is_whole(access, run))


def _is_clear(access: Access, run: Run) -> Expr:
    """Whether the run is in bounds, and both vectors lie within its row of the array."""
    thread, op = access.thread, access.op
    axis = thread.indices.facts(op.array).unit_axis
    column, margin = at(thread.indices[op.coords[axis]], run.coords), len(run.offsets)
    room = within([column - margin], [thread.indices.extent(op.array, axis) - 3 * margin + 1])
    return _is_whole(access, run) * room


def _load_around(address: ir.Value, condition: ir.Value, cache: str | None) -> Callable[[], list[ir.Value]]:
    """Gives what cuts the run out of its two vectors. Done here, that would make ptxas wait between the loads."""
    kind, skew = packed_type(integer(32), 4), Int(llvm.ptrtoint(integer(32), address)) & VECTOR_BYTES - 1
    aligned = advance(address, (skew * -1).value)
    vectors = (
        LoadIfOp(kind, condition, advance(aligned, step), constant(kind, 0), cache) for step in (0, VECTOR_BYTES)
    )
    words = [Int(word) for vector in vectors for word in words_of(vector.result)]
    return lambda: _shifted_down(words, skew)


def _shifted_down(words: list[Int], skew: Int) -> list[ir.Value]:
    """The four words that start `skew` bytes into these eight."""
    for step in (2, 1):
        moves = (skew & 4 * step) > 0
        words = [word.unless(moves, later) for word, later in zip(words, words[step:])]
    bits = (skew << 3).value  # a funnel shift takes it modulo 32
    return [llvm.intr_fshr(high.value, low.value, bits) for low, high in itertools.pairwise(words)]


def _singly(access: Access, run: Run, needed: Expr) -> Sequence[ir.Value]:
    """The run's words: from a load for each element where that is `needed`, and elsewhere its fill."""
    thread, op = access.thread, access.op

    def fill(offset: Shape) -> ir.Value:
        coords = thread.coords(access.layout, offset)
        return constant(access.stored_type, 0) if op.fill is None else access.to_stored(thread.element(op.fill, coords))

    def load(offset: Shape) -> ir.Value:
        accepted = thread.code.condition(_is_accepted(access, run, offset))
        address = access.addresses.at(thread.coords(access.layout, offset))
        return LoadIfOp(packed_type(access.stored_type, 1), accepted, address, pack([fill(offset)])).result

    branches = (lambda cell=cell: words_of(pack([*map(cell, run.offsets)])) for cell in (load, fill))
    return thread.choose(thread.code.condition(needed), [integer(32)] * 4, *branches)


def has_abutting_lanes(access: Access) -> bool:
    """Whether each lane's run of 16 bytes is followed by the next lane's."""
    first = ceil_log2(VECTOR_BYTES // access.dtype.itemsize)
    lanes = tuple((access.axis, first + bit) for bit in range(ceil_log2(WARP)))
    return access.layout.lanes == lanes and access.layout.contiguous(access.axis) == 1 << first


def store_shifted(access: Access, registers: Registers) -> None:
    """A lane stores the aligned vector that its run's end and the next lane's start make. What is left goes singly."""
    thread, itemsize = access.thread, access.dtype.itemsize
    thread.launch.record(
        access.op, "vector", "scalar", "the rows start unaligned, so lanes trade their runs' ends; align them"
    )
    lane = thread.role.thread & WARP - 1

    def from_lane(word: Int, other: Int) -> Int:
        return Int(gpu.shuffle(word.value, (other & WARP - 1).value, i32(WARP), gpu.ShuffleMode.IDX)[0])

    for run in access.vectors(once=True):
        elements = [access.to_stored(registers[offset]) for offset in run.offsets]
        accepted = [_is_accepted(access, run, offset) for offset in run.offsets]
        whole, address = Int(thread.code.condition(_is_whole(access, run))), access.addresses.at(run.coords)
        head = Int(llvm.ptrtoint(integer(32), address)) * -1 & VECTOR_BYTES - 1  # bytes before the boundary
        next_whole, last_whole = (from_lane(whole.resized(32), lane + step).resized(1) for step in (1, -1))
        stores_tail = whole & (next_whole & (lane < WARP - 1) | head.equals(0))
        head_is_stored = whole & (last_whole & (lane > 0) | head.equals(0))
        words = [Int(word) for word in words_of(pack(elements))]
        joined = pack(_shifted_down([*words, *(from_lane(word, lane + 1) for word in words)], head))
        StoreIfOp(stores_tail.value, advance(address, head.value), joined, access.op.cache)
        with thread.only_if(negate((stores_tail & head_is_stored).value)):
            for place, (cell, exists) in enumerate(zip(elements, accepted)):
                is_left = stores_tail.unless(head > place * itemsize, head_is_stored) ^ 1
                StoreIfOp((is_left & thread.code.condition(exists)).value, advance(address, place * itemsize), cell)
