"""Control flow, ids, and the ops that only pick registers."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir
from mlir.dialects import arith, gpu, llvm, nvvm, scf, ub

from tileir import targets
from tileir.algebra.expr import Expr
from tileir.dialect import functions
from tileir.dialect.access_ops import ArriveOp
from tileir.dialect.builders import LOOP_ANNOTATION, is_unrolled, unroll
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, SyncOp, TmaStoreOp
from tileir.dialect.pipe_ops import AwaitLaunchOp, DrainOp, HardwareIdOp, IsProducerOp, StageOp, TileIdOp
from tileir.dialect.structure import ops_of, splits_roles, terminator
from tileir.dialect.tile_ops import AssumeOp, ConcatenateOp, ExtractOp, PrintOp
from tileir.dialect.types import is_tile, shape_of
from tileir.lowering.index_code import fits
from tileir.lowering.packing import Packing
from tileir.lowering.scalars import Int, bitcast, i32, integer, register_type, resize
from tileir.lowering.thread import Role, Thread, rule

_MEETINGS = (gpu.BarrierOp, gpu.ShuffleOp, nvvm.BarrierOp, nvvm.ReduxOp, nvvm.SyncWarpOp)


def _packing(thread: Thread, tile: ir.Value, op: ir.OpView) -> Packing:
    return Packing(tile.type, thread.layout(tile, op))


def _flatten(thread: Thread, values: Iterable[ir.Value], op: ir.OpView) -> list[ir.Value]:
    words = []
    for value in values:
        if is_tile(value.type):
            words += _packing(thread, value, op).words(thread.registers(value, thread.layout(value, op)))
        else:
            words.append(thread.scalar(value))
    return words


def _flat_types(thread: Thread, values: Iterable[ir.Value], op: ir.OpView) -> list[ir.Type]:
    types = []
    for value in values:
        types += _packing(thread, value, op).types if is_tile(value.type) else [register_type(value.type)]
    return types


def _bind(thread: Thread, values: Iterable[ir.Value], words: Iterable[ir.Value], op: ir.OpView) -> None:
    source = iter(list(words))
    for value in values:
        if is_tile(value.type):
            packing = _packing(thread, value, op)
            thread.values[value] = packing.registers([next(source) for _ in packing.types])
        else:
            thread.values[value] = next(source)


def _run(thread: Thread, block: ir.Block) -> list[ir.Value]:
    """Emit a block, and give the registers of what its terminator hands on."""
    thread.lower(block)
    return _flatten(thread, terminator(block).operands, terminator(block))


def _shifts_rows(loop: scf.ForOp) -> bool:
    """Whether it is the producer's loop over tiles with unaligned rows, or the loop that reads their stages."""
    if splits_roles(loop.parent.opview) and any(copy.shifted for copy in ops_of(loop, AsyncCopyOp)):
        return True
    return any(isinstance(op, LoadOp) and op.shifted and isinstance(op.array.owner, StageOp) for op in loop.body)


@rule(scf.ForOp)
def _for(thread: Thread, op: scf.ForOp) -> None:
    width = op.induction_variable.type.width
    limits = [thread.scalar(op.operands[i]) for i in range(3)]
    if width == 64:
        first, end, step = (thread.indices[op.operands[i]] for i in range(3))
        if fits(first, end, step, end + step):
            limits = [thread.code.integer(limit, 32).value for limit in (first, end, step)]
    loop = scf.ForOp(*limits, _flatten(thread, op.initArgs, op))
    for name in ("unsignedCmp", LOOP_ANNOTATION):
        if name in op.attributes:
            loop.attributes[name] = op.attributes[name]
    with thread.region(loop.body):
        if _shifts_rows(op):
            thread.renumber()  # unaligned rows take many addresses, which would spill if LLVM lifted them out
        thread.values[op.induction_variable] = resize(loop.induction_variable, width, signed=True)
        _bind(thread, op.inner_iter_args, loop.inner_iter_args, op)
        scf.YieldOp(_run(thread, op.body))
    _bind(thread, op.results, loop.results, op)
    if is_unrolled(loop) and ops_of(loop, _MEETINGS):
        del loop.attributes[LOOP_ANNOTATION]  # LLVM would refuse, and print a warning


@rule(scf.WhileOp)
def _while(thread: Thread, op: scf.WhileOp) -> None:
    loop = scf.WhileOp(_flat_types(thread, op.results, op), _flatten(thread, op.operands, op))
    unroll(loop, 1)  # ptxas would take it that no counter wraps
    for old, new in zip(op.regions, loop.regions):
        arguments = old.blocks[0].arguments
        block = new.blocks.append(*_flat_types(thread, arguments, op))
        with thread.region(block):
            _bind(thread, arguments, block.arguments, op)
            handed = _run(thread, old.blocks[0])
            if isinstance(terminator(old.blocks[0]), scf.ConditionOp):
                scf.ConditionOp(handed[0], handed[1:])
            else:
                scf.YieldOp(handed)
    _bind(thread, op.results, loop.results, op)


@rule(scf.IfOp)
def _if(thread: Thread, op: scf.IfOp) -> None:
    if splits_roles(op):
        thread.choose(thread.scalar(op.operands[0]), [], lambda: _produce(thread, op), lambda: _consume(thread, op))
        return
    branches = [
        lambda region=region: _run(thread, region.blocks[0]) if len(region.blocks) else [] for region in op.regions
    ]
    _bind(
        thread,
        op.results,
        thread.choose(thread.scalar(op.operands[0]), _flat_types(thread, op.results, op), *branches),
        op,
    )


@rule(ub.PoisonOp)
def _poison(thread: Thread, op: ub.PoisonOp) -> None:
    _bind(thread, op.results, [llvm.mlir_undef(kind) for kind in _flat_types(thread, op.results, op)], op)


@rule(IsProducerOp)
def _is_producer(thread: Thread, op: IsProducerOp) -> None:
    thread.values[op.result] = thread.role.warp > thread.schedule.warps - 1


def _register_budgets(thread: Thread) -> tuple[int, int] | None:
    """The producer's and the other warps', if moving registers from one to the other gains anything."""
    schedule = thread.schedule
    if (by_hand := functions.hand_schedule_of(thread.kernel)) and by_hand.registers:
        producer, consumer = by_hand.registers
        return (producer, consumer) if schedule.launch_registers < consumer else None
    gains = (
        thread.target.has_setmaxnreg
        and schedule.launch_registers < schedule.consumer_registers
        and schedule.producer_registers
    )
    return (schedule.producer_registers, schedule.consumer_registers) if gains else None


def producer_threads(thread: Thread) -> int:
    """Those that run its code. One is enough to start TMA copies."""
    is_alone = not any(arrival.each_thread for arrival in ops_of(thread.kernel, ArriveOp))
    return 1 if is_alone else thread.schedule.producer_warps * targets.WARP


def _produce(thread: Thread, op: scf.IfOp) -> list[ir.Value]:
    block, schedule = thread.role, thread.schedule
    if budgets := _register_budgets(thread):
        nvvm.setmaxregister(budgets[0], nvvm.SetMaxRegisterAction.decrease)
    warp, threads = block.warp - schedule.warps, producer_threads(thread)
    if threads == 1:
        thread.role = Role(Int(i32(0)), warp, 1)
        with thread.only_elected():
            thread.lower(op.then_block)
    else:
        thread.role = Role(block.thread - schedule.warps * targets.WARP, warp, threads)
        thread.lower(op.then_block)
    if any(arrival.of_copies for arrival in ops_of(op, ArriveOp)):  # a thread must outlive the arrivals that it owes
        nvvm.cp_async_commit_group()
        nvvm.cp_async_wait_group(0)
    thread.role = block
    return []


def _consume(thread: Thread, op: scf.IfOp) -> list[ir.Value]:
    block = thread.role
    if budgets := _register_budgets(thread):
        nvvm.setmaxregister(budgets[1], nvvm.SetMaxRegisterAction.increase)
    thread.role = Role(block.thread, block.warp, thread.schedule.warps * targets.WARP)
    thread.lower(op.else_block)
    thread.role = block
    return []


def await_launch() -> None:
    """The next kernel may then start, and wait in its turn."""
    nvvm.griddepcontrol(nvvm.GridDepActionKind.wait)
    nvvm.griddepcontrol(nvvm.GridDepActionKind.launch_dependents)


@rule(AwaitLaunchOp)
def _await_launch(thread: Thread, op: AwaitLaunchOp) -> None:
    if thread.target.has_dependent_launch:
        await_launch()


def finish_block(thread: Thread) -> None:
    """A block's shared memory must outlive the copies that read it, and its neighbours' arrivals.

    A pipe that the compiler made is drained instead, as a barrier's fence would wait for every store.
    """
    if ops_of(thread.kernel, TmaStoreOp):
        with thread.only_if(thread.is_first_lane):
            nvvm.cp_async_bulk_wait_group(0, read=True)
    if thread.schedule.cluster > 1 and not ops_of(thread.kernel, DrainOp):
        nvvm.cluster_arrive()
        nvvm.cluster_wait()


def sync_warp() -> None:
    nvvm.bar_warp_sync(i32(-1))


def fence_proxy(scope: str) -> None:
    if scope == "shared":
        nvvm.fence_proxy(nvvm.ProxyKind.async_shared, space=nvvm.SharedSpace.shared_cta)
    else:
        nvvm.fence_proxy(nvvm.ProxyKind.async_)


@rule(SyncOp)
def _sync(thread: Thread, op: SyncOp) -> None:
    if op.fence:
        fence_proxy(op.fence)
    thread.sync()


@rule(HardwareIdOp)
def _hardware_id(thread: Thread, op: HardwareIdOp) -> None:
    if op.which == "origin":
        thread.values[op.result] = thread.launch.value(f"origin_{'xyz'[op.axis]}")
    else:
        read = gpu.block_id if op.which == "block" else gpu.grid_dim
        thread.values[op.result] = arith.index_castui(integer(64), read(gpu.Dimension(op.axis)))


@rule(TileIdOp)
def _tile_id(thread: Thread, op: TileIdOp) -> None:
    value = thread.scalar(op.value)
    thread.values[op.result] = thread.pinned(value) if op.pinned else value


@rule(AssumeOp)
def _assume(thread: Thread, op: AssumeOp) -> None:
    thread.values[op.result] = thread.scalar(op.value)


@rule(ExtractOp)
def _extract(thread: Thread, op: ExtractOp) -> None:
    thread.values[op.result] = thread.element(op.value, [Expr.of(0)] * len(shape_of(op.value.type)))


@rule(ConcatenateOp)
def _concatenate(thread: Thread, op: ConcatenateOp) -> None:
    joined, axis = {}, op.axis
    for part, start in ((op.head, 0), (op.tail, shape_of(op.head.type)[axis])):
        for offset, register in thread.registers(part, thread.layout(part, op)).items():
            joined[(*offset[:axis], offset[axis] + start, *offset[axis + 1 :])] = register
    thread.values[op.result] = {offset: joined[offset] for offset in thread.layout(op.result, op).offsets}


@rule(PrintOp)
def _print(thread: Thread, op: PrintOp) -> None:
    formats = [{"signed": "%lld", "unsigned": "%llu", "float": "%g"}[kind] for kind in op.kinds]
    pieces = [piece.replace("%", "%%").replace("\0", "\\0") for piece in op.pieces]
    with thread.only_if(thread.is_leader):
        values = [thread.scalar(value) for value in op.values]
        values = [
            bitcast(value, ir.F64Type.get()) if kind == "float" else value for value, kind in zip(values, op.kinds)
        ]
        gpu.printf("".join(piece + format for piece, format in zip(pieces, [*formats, "\n"])), *values)
