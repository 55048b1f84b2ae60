from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import targets
from tileir.analysis.indices import Indices
from tileir.analysis.lookahead import is_producible
from tileir.dialect import functions
from tileir.dialect.declaration import Effect, error, source_line
from tileir.dialect.folded_ops import FillOp, LoadOp, ReportOp
from tileir.dialect.pipe_ops import AcquireOp, IsProducerOp, NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import (
    CONTROL,
    TERMINATORS,
    Slice,
    effect_of,
    erase_dead_ops,
    in_producer,
    ops_of,
    splits_roles,
    users,
)
from tileir.dialect.tile_ops import BlockIdOp, FloorDivOp, PermuteOp, ReshapeOp
from tileir.dialect.types import is_tile
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import MmaOp, MmaWaitOp
from tileir.passes.base import Pass
from tileir.passes.schedule.pipeline_loops import is_producing, separate_roles, wrap_in_roles

_CONSUMING = {ReceiveOp: "receive", ReleaseOp: "release", MmaOp: "dot_async", MmaWaitOp: "wait_for_dots"}


@dataclass(frozen=True)
class AdoptRoles(Pass, name="tile-adopt-roles"):
    """Check a kernel that was split into roles by hand, and give it the form of one that the passes split.

    The consumers take over the code around the split, and the producer computes again what it needs of that.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        schedule = functions.hand_schedule_of(kernel)
        if schedule is None:
            return
        if not (chip := functions.target_of(kernel)).has_wgmma:
            raise error(kernel, f"ti.experimental needs {targets.HOPPER.name}, and the target is {chip.name}")
        split = _only_split(kernel)
        _check_places(kernel)
        if split is None:
            for op in ops_of(kernel, (ReceiveOp, ReleaseOp)):
                raise error(op, "a ring needs a producer and a consumer. Call split_roles.")
            return
        pipes, indices = ops_of(kernel, NewPipeOp), Indices(kernel)
        if not pipes:
            raise error(split, "split_roles: the producer fills no ring")
        for pipe in pipes:
            _check_ring(pipe, split)
            for acquire in _users(pipe, AcquireOp):
                _check_fills(acquire, indices)
            if pipe.common and schedule.cluster > 1:
                _check_multicast(pipe, schedule.cluster)

        for op in (*list(split.then_block)[:-1], *list(split.else_block)[:-1]):
            op.move_before(split)
        with split.location:
            split.erase()
            separate_roles(wrap_in_roles(kernel, [op for op in list(kernel.entry_block)[:-1] if op not in pipes]))
        erase_dead_ops(kernel)
        warps = schedule.warpgroups * targets.WARPGROUP_WARPS
        functions.update_schedule(kernel, warps=warps, producer_warps=targets.WARPGROUP_WARPS)


def _users(op: ir.OpView, kind: type) -> list[ir.OpView]:
    return [user for user in users(op.result) if isinstance(user, kind)]


def _only_split(kernel: func.FuncOp) -> scf.IfOp | None:
    splits = [user for test in ops_of(kernel, IsProducerOp) for user in users(test.result)]
    for split in splits:
        if not splits_roles(split) or len(split.results) or not len(split.regions[1].blocks):
            raise error(split, "tile.is_producer must be the condition of an scf.if with two branches and no results")
        if split.operation.block != kernel.entry_block or split != splits[0]:
            raise error(split, "split_roles is called once in a kernel, and not under a run-time condition or loop")
    return splits[0] if splits else None


def _check_places(kernel: func.FuncOp) -> None:
    for op in walk(kernel):
        if not in_producer(op):
            if is_producing(op):
                raise error(op, "fill: only the producer fills a ring. Call it in split_roles's first function.")
        elif type(op) in _CONSUMING:
            raise error(op, f"{_CONSUMING[type(op)]} cannot be used in the producer. Move it to the consumer.")
        elif effect_of(op) == Effect.WRITE and not (is_producing(op) or isinstance(op, ReportOp)):
            raise error(op, "the producer only reads and fills rings. Move this to the consumer.")


def _check_ring(pipe: NewPipeOp, split: scf.IfOp) -> None:
    if pipe.operation.block != split.operation.block or not pipe.is_before_in_block(split):
        raise error(
            pipe, "ring: both roles use a ring, so make it before split_roles and outside run-time control flow"
        )
    for kind, missing in ((AcquireOp, "filled"), (ReceiveOp, "received"), (ReleaseOp, "released")):
        if not _users(pipe, kind):
            raise error(pipe, f"ring: its stages are never {missing}. Each is filled, received and then released.")
    pipe.fixed, pipe.multicast = True, False


def _check_fills(acquire: AcquireOp, indices: Indices) -> None:
    """The producer runs ahead of the other warps, with no barrier among its threads, and copies a tile in pieces."""
    fills = _users(acquire, FillOp)
    stages = [fill.buffer.owner for fill in fills if fill.operation.block == acquire.operation.block]
    own = [stage.index for stage in stages if isinstance(stage, StageOp) and stage.pipe == acquire.pipe]
    whole = sorted(own) == list(range(len(acquire.pipe.owner.buffers))) and len(own) == len(users(acquire.result))
    acquire.require(whole, "it must be followed by one tile.fill of each of the stage's buffers")
    needed = Slice(fills)
    for op in walk(indices.kernel):
        if op in needed.ops and (obstacle := _obstacle(op, acquire, needed, indices)):
            at = source_line(op)
            raise error(acquire, f"fill depends on {f'line {at.line}' if at else op.operation.name}, {obstacle}")


def _obstacle(op: ir.OpView, acquire: AcquireOp, needed: Slice, indices: Indices) -> str:
    if isinstance(op, LoadOp):
        if indices.is_constant_memory(op.array, until=acquire) and not indices.is_written(op.array):
            return ""
        return "a read of memory that the kernel may write, or past an acquire or a release: it cannot be read ahead"
    if isinstance(op, CONTROL):
        held = [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]
        carries = any(is_tile(value.type) and value in needed.values for value in held)
        return "where control flow carries a tile. The producer carries only scalars." if carries else ""
    if isinstance(op, PermuteOp):
        return "a transposed tile. Read through the view's `.T` instead."
    if isinstance(op, ReshapeOp):
        old, new = ([extent for extent in shape if extent > 1] for shape in op.shapes)
        return "" if old == new else "a reshaped tile. Read through the view's `reshape` instead."
    if isinstance(op, (NewPipeOp, AcquireOp, StageOp, FillOp, IsProducerOp)) or is_producible(op):
        return ""
    return f"and the producer cannot do {op.operation.name}: it reads, and works on each element alone"


def _check_multicast(pipe: NewPipeOp, cluster: int) -> None:
    """The blocks of a cluster differ only in their first id."""
    for acquire in _users(pipe, AcquireOp):
        common = [fill for fill in _users(acquire, FillOp) if fill.buffer.owner.index in pipe.common]
        for roots, what in (([acquire], "how often this runs"), (common, "a multicast tile")):
            needed = Slice(roots)
            for op in needed.ops:
                if isinstance(op, BlockIdOp) and op.axis == 0 and not _names_cluster(op, needed, cluster):
                    raise error(
                        acquire,
                        f"fill: {what} depends on ti.block_id(0), which differs across the cluster. A ring with "
                        f"multicast may depend on ti.block_id(0) // {cluster}, and on the other axes.",
                    )


def _names_cluster(block_id: BlockIdOp, needed: Slice, cluster: int) -> bool:
    """Whether all that `needed` does with the id is to divide it by a multiple of the cluster's size."""
    # A value that control flow hands on is used by a terminator, which is in no slice.
    uses = [user for user in users(block_id.result) if user in needed.ops or isinstance(user, TERMINATORS)]
    return all(
        isinstance(user, FloorDivOp)
        and isinstance(divisor := user.operands[1].owner, arith.ConstantOp)
        and divisor.literal_value > 0
        and divisor.literal_value % cluster == 0
        for user in uses
    )
