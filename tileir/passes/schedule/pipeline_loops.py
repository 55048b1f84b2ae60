from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import targets
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.access_ops import FreeOp, SharedOp
from tileir.dialect.builders import inside
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import FillOp, LoadOp, RefillOp
from tileir.dialect.pipe_ops import AcquireOp, IsProducerOp, NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import (
    CONTROL,
    Slice,
    after,
    before,
    block_of,
    effect_of,
    effects_in,
    in_loop,
    is_elementwise,
    only_moves_unit_axes,
    ops_of,
    terminator,
    users,
)
from tileir.dialect.tile_ops import AssumeOp, BroadcastOp, ExtractOp, GridOp, IotaOp
from tileir.dialect.types import is_tile
from tileir.dialect.verifier import walk
from tileir.dialect.view_ops import DimOp, ListOp
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp, MmaWaitOp
from tileir.passes.base import Pass

_DEFAULT_STAGES = 6
_DECODING_STAGES = 4  # arithmetic sets the pace there, and every further stage delays the first one's arrival
PRODUCIBLE = (
    *CONTROL,
    arith.ConstantOp,
    AssumeOp,
    BroadcastOp,
    DimOp,
    ExtractOp,
    GridOp,
    IotaOp,
    ListOp,
    RefillOp,
    SharedOp,
)


@dataclass(frozen=True)
class PipelineLoops(Pass, name="tile-pipeline-loops"):
    """Give the loading of dots' operands to a producer warpgroup, which runs ahead through a ring of stages."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        indices = Indices(kernel)
        fills = [op for op in ops_of(kernel, FillOp) if op.barrier is None and _can_run_ahead(op, indices)]
        room = functions.schedule_of(kernel).warps + targets.WARPGROUP_WARPS <= targets.MAX_WARPS
        if not room or not any(map(in_loop, fills)):
            return
        # Operands that are staged side by side share a stage.
        groups: dict[ir.OpView, list[FillOp]] = {}
        for fill in fills:
            groups.setdefault(_first_reader(fill), []).append(fill)
        body = list(kernel.entry_block)[:-1]
        roles = wrap_in_roles(kernel, body)
        stages = functions.options_of(kernel).stages
        for reader, group in groups.items():
            _make_pipe(group, reader, roles, stages)
        for loop in ops_of(roles, scf.ForOp):
            _overlap_products(loop)
        separate_roles(roles)
        functions.update_schedule(kernel, producer_warps=targets.WARPGROUP_WARPS)


def _can_run_ahead(fill: FillOp, indices: Indices) -> bool:
    """Whether the tile comes from memory that the kernel never writes, by work that no other thread has a part in."""
    needed = Slice([fill])
    loads = [op for op in needed.ops if isinstance(op, LoadOp)]
    for op in needed.ops - {fill, *loads}:
        if not (isinstance(op, PRODUCIBLE) or is_elementwise(op) or only_moves_unit_axes(op)):
            return False
    carried = (value for value in needed.values if isinstance(value.owner, (ir.Block, *CONTROL)))
    constant = all(indices.is_constant_memory(load.array, until=fill) for load in loads)
    return bool(loads) and constant and not any(is_tile(value.type) for value in carried)


def _first_reader(fill: FillOp) -> ir.OpView:
    """The next op that does more than stage an operand, or make one in registers."""
    ops = list(fill.operation.block)
    ends = (op for op in ops[ops.index(fill) :] if not isinstance(op, (FillOp, FreeOp)))
    return next((op for op in ends if isinstance(op, (*CONTROL, WarpMmaOp)) or effect_of(op) == Effect.WRITE), ops[-1])


def wrap_in_roles(kernel: func.FuncOp, body: list[ir.OpView]) -> scf.IfOp:
    with before(terminator(kernel.entry_block)):
        roles = scf.IfOp(IsProducerOp().result, has_else=True)
        with inside(roles.else_block):
            pass
        with inside(roles.then_block):
            pass
    for op in body:
        op.move_before(terminator(roles.then_block))
    return roles


def _make_pipe(fills: list[FillOp], reader: ir.OpView, roles: scf.IfOp, stages: int | None) -> None:
    """Write both roles' sides of a pipe into the one program. Each role later drops the other's."""
    buffers = [fill.buffer for fill in fills]
    looped = in_loop(fills[0])
    with before(roles), fills[0].location:
        usual = _DECODING_STAGES if isinstance(reader, MmaOp) and reader.parts > 1 else _DEFAULT_STAGES
        count = (stages or usual) if looped else 1
        pipe = NewPipeOp(tuple(buffer.type for buffer in buffers), count, fixed=bool(stages and looped)).result
    frees = [user for buffer in buffers for user in users(buffer) if isinstance(user, FreeOp)]
    with before(next(op for op in reversed(list(frees[0].operation.block)) if op in frees)):
        ReleaseOp(pipe)
    with before(fills[-1]):
        full = AcquireOp(pipe).result
        for number, fill in enumerate(fills):
            FillOp(StageOp(pipe, fill.buffer.type, number).result, fill.value, full, fill.zero_axis)
    with before(fills[0]):
        ReceiveOp(pipe)
        for number, buffer in enumerate(buffers):
            buffer.replace_all_uses_with(StageOp(pipe, buffer.type, number).result)
    for op in (*fills, *frees, *(buffer.owner for buffer in buffers)):
        op.erase()


def _overlap_products(loop: scf.ForOp) -> None:
    """Let a dot run on into the next trip, if nothing in the loop needs its result or its operands' memory back."""
    ops = list(loop.body)
    for position, op in enumerate(ops):
        if not isinstance(op, MmaOp) or block_of(op.accumulator) == loop.body or is_tile(op.a.type):
            continue
        fresh = [buffer.owner for buffer in (op.a, op.b) if block_of(buffer) == loop.body]
        kept = [buffer.owner for buffer in (op.a, op.b) if block_of(buffer) != loop.body]
        staged = all(
            isinstance(owner, StageOp) or any(isinstance(u, FillOp) and u.barrier is None for u in users(owner.result))
            for owner in kept
        )
        if not (
            fresh and staged and all(isinstance(owner, StageOp) and owner.pipe.owner.stages > 1 for owner in fresh)
        ):
            continue
        pipe = fresh[0].pipe
        next(later for later in ops[position:] if isinstance(later, MmaWaitOp)).pending = 1
        next(later for later in ops[position:] if isinstance(later, ReleaseOp) and later.pipe == pipe).keep = 1
        with after(loop), op.location:
            MmaWaitOp()
            ReleaseOp(pipe)


def is_producing(op: ir.OpView) -> bool:
    return isinstance(op, AcquireOp) or (isinstance(op, FillOp) and isinstance(op.buffer.owner, StageOp))


def separate_roles(roles: scf.IfOp) -> None:
    with before(roles):
        copy = roles.operation.clone()
    Slice(op for op in effects_in(copy) if not is_producing(op)).prune(copy.then_block)
    producer = Slice(filter(is_producing, walk(roles)))
    producer.extend(op for op in ops_of(roles, AssumeOp) if op.value in producer.values)
    producer.prune(roles.then_block)
    for op in list(copy.then_block)[:-1]:
        op.move_before(terminator(roles.else_block))
    copy.erase()
