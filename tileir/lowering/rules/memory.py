"""Loads and stores."""

from __future__ import annotations

from functools import partial

from mlir import ir
from mlir.dialects import arith, llvm, nvvm

from tileir import targets
from tileir.analysis import arena
from tileir.analysis.indices import at
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, PrefetchOp, RefillOp, SkewOp, StoreOp
from tileir.dialect.structure import ops_of
from tileir.dialect.thread_ops import LoadIfOp, StoreIfOp
from tileir.dialect.types import Shape, ViewType
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.lowering.access import Access, Run, inside_or_edge
from tileir.lowering.addresses import Addresses
from tileir.lowering.fragments import load_fragments, moves_fragments, store_fragments
from tileir.lowering.nvgpu_ops import cp_async
from tileir.lowering.rules.mbarriers import Mbarrier
from tileir.lowering.scalars import (
    Int,
    constant,
    i32,
    pack,
    packed_type,
    unpack,
)
from tileir.lowering.sectors import trade_pairs, writes_half_sectors
from tileir.lowering.skewed import is_skewed, load_skewed
from tileir.lowering.thread import Thread, rule
from tileir.lowering.unaligned import (
    cut_shared,
    has_abutting_lanes,
    is_ragged,
    load_ragged,
    load_shifted,
    part_in_row,
    store_ragged,
    store_shifted,
)


@rule(SharedOp)
def _shared(thread: Thread, op: SharedOp) -> None:
    thread.values[op.result] = i32(arena.offset_of(op))


@rule(LoadOp)
def _load(thread: Thread, op: LoadOp) -> None:
    access = Access(thread, op)
    if is_skewed(access):
        load_skewed(access)
        return
    if op.shifted and access.layout.contiguous(access.axis) * access.dtype.itemsize >= targets.VECTOR_BYTES:
        if thread.indices.is_argument(op.array):
            thread.unfinished[op.result] = load_shifted(access)
        else:
            thread.values[op.result] = cut_shared(access)
        return
    access.record()
    if moves_fragments(access) and not ops_of(thread.kernel, WarpMmaOp):  # beside mma.sync it is often slower
        thread.values[op.result] = load_fragments(access)
        return

    def load(run: Run, masked: bool) -> Int:
        kind, address = packed_type(access.stored_type, len(run.offsets)), access.addresses.at(run.coords)

        def plain() -> ir.Value:
            return llvm.load(kind, address, alignment=access.alignment(run))

        if run.accepted == 1 and not op.cache:  # LLVM's own load takes no hint
            packed = plain()
        else:
            otherwise = constant(kind, 0)
            if masked and op.fill is not None:
                fills = (thread.element(op.fill, thread.coords(access.layout, offset)) for offset in run.offsets)
                otherwise = pack([access.to_stored(fill) for fill in fills])
            condition = thread.code.condition(run.accepted)
            if access.is_natural(run):
                packed = LoadIfOp(kind, condition, address, otherwise, op.cache).result
            else:
                (packed,) = thread.choose(condition, [kind], lambda: [plain()], lambda: [otherwise])
        return Int(packed)

    # The taps of a stencil read the same rows.
    may_share = op.fill is None and thread.indices.is_constant_memory(op.array)

    def emit(masked: bool) -> list[ir.Value]:
        if masked and is_ragged(access):
            return list(load_ragged(access).values())
        registers: dict[Shape, ir.Value] = {}
        loaded = {}
        for run in access.runs(masked):
            # Registers that share an element, as packed values do, share its load.
            key = (at(access.addresses.offset, run.coords), run.accepted) if op.fill is None else run.offsets[0]
            if key not in loaded:
                name, fetch = (op.array, op.cache, thread.stretch, key, len(run.offsets)), partial(load, run, masked)
                packed = thread.code.cached(name, fetch) if may_share else fetch()
                loaded[key] = [access.from_stored(cell) for cell in unpack(packed.value, access.stored_type)]
            registers.update(zip(run.offsets, loaded[key]))
        return [registers[offset] for offset in access.layout.offsets]

    access.emit(emit)


@rule(PrefetchOp)
def _prefetch(thread: Thread, op: PrefetchOp) -> None:
    access = Access(thread, op)
    for run in access.runs(masked=True, once=True):
        with thread.only_if(thread.predicate(run.accepted)):
            nvvm.prefetch(access.addresses.at(run.coords), cache_level=nvvm.PrefetchCacheLevel.L2)


@rule(StoreOp)
def _store(thread: Thread, op: StoreOp) -> None:
    access = Access(thread, op)
    registers = thread.registers(op.value, access.layout)
    if op.shifted and has_abutting_lanes(access):
        store_shifted(access, registers)
        return
    if writes_half_sectors(access):
        access, registers = trade_pairs(access, registers)
    access.record()
    if thread.target.has_stmatrix and moves_fragments(access):
        store_fragments(access, registers)
        return

    def emit(masked: bool) -> list[ir.Value]:
        if masked and is_ragged(access):
            store_ragged(access, registers)
            return []
        for run in access.runs(masked, once=True):
            packed = pack([access.to_stored(registers[offset]) for offset in run.offsets])
            address, condition = access.addresses.at(run.coords), thread.predicate(run.accepted)
            if (condition is not None or op.cache) and access.is_natural(run):
                StoreIfOp(thread.code.condition(run.accepted), address, packed, op.cache)
            else:
                with thread.only_if(condition):
                    llvm.store(packed, address, alignment=access.alignment(run))
        return []

    access.emit(emit)


@rule(AsyncCopyOp)
def _async_copy(thread: Thread, op: AsyncCopyOp) -> None:
    access, destination = Access(thread, op), Addresses(thread, op.buffer, op.to)
    access.record("async")
    size = access.edge_width * access.dtype.itemsize

    def emit(masked: bool) -> list[ir.Value]:
        for run in access.runs(masked=True):
            accepted = thread.predicate(at(access.mask, run.coords)) if masked else None
            read = None if accepted is None else arith.select(accepted, i32(size), i32(0))
            owns = thread.is_first_copy(access.layout) * thread.exists(access.layout, run.offsets[0])
            if op.shifted and (masked or op.inside is None):
                read, is_copied = part_in_row(access, run)
                owns *= is_copied
            with thread.only_if(thread.predicate(owns)):
                source = access.addresses.at(run.coords)
                cp_async(destination.at(run.coords), source, size, read)
        return []

    inside_or_edge(thread, op, emit)
    if op.barrier is not None:
        barrier: Mbarrier = thread.values[op.barrier]
        nvvm.cp_async_mbarrier_arrive(barrier.address)


@rule(SkewOp)
def _skew(thread: Thread, op: SkewOp) -> None:
    size = thread.indices.base(op.array) if op.axis is None else thread.indices.stride(op.array, op.axis)
    skew = size % op.unit // ViewType.of(op.array).dtype.itemsize
    thread.values[op.result] = thread.code.integer(skew).value


@rule(RefillOp)
def _refill(thread: Thread, op: RefillOp) -> None:
    layout = thread.layout(op.result, op)
    registers = list(thread.registers(op.value, layout).values())

    def emit(masked: bool) -> list[ir.Value]:
        if not masked:
            return registers
        mask, fill = (thread.registers(value, layout).values() for value in (op.mask, op.fill))
        return [arith.select(*row) for row in zip(mask, registers, fill)]

    inside_or_edge(thread, op, emit)
