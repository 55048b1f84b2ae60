"""Wide loads from rows that start unaligned: each run is cut out of the two aligned vectors that it straddles."""

from __future__ import annotations

import itertools

from mlir import ir
from mlir.dialects import llvm

from tileir.algebra.expr import Expr
from tileir.dialect.thread_ops import LoadIfOp
from tileir.dialect.types import Shape
from tileir.lowering.access import Access, Run
from tileir.lowering.scalars import Int, advance, constant, integer, pack, packed_type, unpack, words_of
from tileir.lowering.thread import Registers
from tileir.passes.support.bounds import within
from tileir.passes.support.indices import at
from tileir.target import VECTOR_BYTES


def load_shifted(access: Access) -> Registers:
    """All the wide loads start first. Runs at the end of a row or of the view then go element by element."""
    thread = access.thread
    thread.launch.record(access.op, "vector", "scalar", "the rows start unaligned, so each vector takes two loads")
    access.width = VECTOR_BYTES // access.dtype.itemsize
    runs = [(run, thread.code.condition(_is_clear(access, run))) for run in access.runs(masked=False)]
    wide = [_cut(access.addresses.at(run.coords), is_clear) for run, is_clear in runs]
    registers: Registers = {}
    for (run, is_clear), words in zip(runs, wide):
        branches = (lambda words=words: words), (lambda run=run: _one_by_one(access, run))
        chosen = thread.choose(is_clear, [integer(32)] * len(words), *branches)
        cells = (cell for word in chosen for cell in unpack(word, access.cell))
        registers.update(zip(run.offsets, map(access.from_cell, cells)))
    return {offset: registers[offset] for offset in access.layout.offsets}


def _is_clear(access: Access, run: Run) -> Expr:
    """Whether the run is in bounds, and both vectors lie within its row of the array."""
    thread, op = access.thread, access.op
    axis = thread.indices.facts(op.array).unit_axis
    column, margin = at(thread.indices[op.coords[axis]], run.coords), access.width
    last = thread.coords(access.layout, run.offsets[-1])
    room = within([column - margin], [thread.indices.extent(op.array, axis) - 3 * margin + 1])
    return run.accepted * at(access.mask, run.coords) * at(access.mask, last) * room


def _cut(address: ir.Value, condition: ir.Value) -> list[ir.Value]:
    kind, skew = packed_type(integer(32), 4), Int(llvm.ptrtoint(integer(32), address)) & VECTOR_BYTES - 1
    aligned = advance(address, (skew * -1).value)
    vectors = (LoadIfOp(kind, condition, advance(aligned, step), constant(kind, 0)) for step in (0, VECTOR_BYTES))
    words = [Int(word) for vector in vectors for word in words_of(vector.result)]
    for step in (2, 1):
        moves = (skew & 4 * step) > 0
        words = [word.unless(moves, later) for word, later in zip(words, words[step:])]
    bits = (skew << 3).value  # a funnel shift takes it modulo 32
    return [llvm.intr_fshr(high.value, low.value, bits) for low, high in itertools.pairwise(words)]


def _one_by_one(access: Access, run: Run) -> list[ir.Value]:
    thread, op = access.thread, access.op

    def cell(offset: Shape) -> ir.Value:
        coords = thread.coords(access.layout, offset)
        fill = constant(access.cell, 0) if op.fill is None else access.to_cell(thread.element(op.fill, coords))
        accepted = thread.code.condition(run.accepted * at(access.mask, coords))
        return LoadIfOp(access.cell, accepted, access.addresses.at(coords), fill).result

    return words_of(pack([cell(offset) for offset in run.offsets]))
