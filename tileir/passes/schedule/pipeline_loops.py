from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir import dtypes, targets
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.lookahead import Posts, lie_outside_its_loop, posts_for
from tileir.analysis.workload import can_come_between_dots
from tileir.dialect import functions
from tileir.dialect.access_ops import FreeOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.builders import inside
from tileir.dialect.checker_ops import NoteBlockOp
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import FillOp, LoadOp
from tileir.dialect.mailbox_ops import CollectOp, PostOp
from tileir.dialect.pipe_ops import AcquireOp, IsProducerOp, NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import (
    CONTROL,
    LOOPS,
    Slice,
    ancestors,
    before,
    effect_of,
    effects_in,
    erase_dead_ops,
    in_loop,
    ops_of,
    terminator,
    users,
)
from tileir.dialect.tile_ops import AssumeOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.memory.epilogue import STAGING_BYTES
from tileir.passes.products.prefetch import prefetch, prefetched_bytes
from tileir.passes.schedule.posts import drop_collects, write_posts

_LEAST_STAGED_BYTES = 128
_SMALL_BYTES = 1024
_DEFAULT_STAGES = 6
_DECODING_STAGES = 4  # arithmetic sets the pace there, and every further stage delays the first one's arrival


@dataclass(frozen=True)
class PipelineLoops(Pass, name="tile-pipeline-loops"):
    """Give the loading of dots' operands to a producer warpgroup, which runs ahead through a ring of stages."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        if functions.schedule_of(kernel).warps + targets.WARPGROUP_WARPS > targets.MAX_WARPS:
            return
        _stage_other_loads(kernel)
        fills, posts = _fills_to_produce(kernel, Indices(kernel))
        if not any(map(in_loop, fills)):
            return
        roles = wrap_in_roles(kernel, list(kernel.entry_block)[:-1])
        write_posts(posts, roles)
        stages = functions.options_of(kernel).stages
        for group in _share_stages(fills):
            _make_pipe(group, roles, stages)
        separate_roles(roles)
        functions.update_schedule(kernel, producer_warps=targets.WARPGROUP_WARPS)


def _stage_other_loads(kernel: func.FuncOp) -> None:
    """Tiles that a loop of dots uses in registers go through buffers too, while two stages of everything fit."""
    loops = {op for dot in ops_of(kernel, (MmaOp, WarpMmaOp)) for op in ancestors(dot) if isinstance(op, LOOPS)}
    if not loops:
        return
    indices, fills = Indices(kernel), ops_of(kernel, FillOp)
    produced, posts = _fills_to_produce(kernel, indices)
    explicit = [fill for fill in fills if fill.barrier is not None]
    copied = Slice([*produced, *explicit], stops_at=posts.scalars.__contains__).ops
    loads = [op for op in ops_of(kernel, LoadOp) if op not in copied and not loops.isdisjoint(ancestors(op))]
    loads = [load for load in loads if not can_come_between_dots(load, kernel)]
    stages = functions.options_of(kernel).stages or 2
    looped = sum(layout_of_buffer(fill.buffer).size for fill in fills if in_loop(fill))
    room = arena.spare_bytes(kernel) - (stages - 1) * looped - STAGING_BYTES

    def is_within_reach(load: LoadOp) -> bool:
        needed = posts_for(load, indices)
        return needed is not None and posts.joined(needed) == posts

    for load in loads:
        size = math.prod(shape_of(load.result_type)) * dtype_of(load.result_type).itemsize
        is_mask = dtype_of(load.result_type) == dtypes.bool  # which cannot wait in registers, as other small tiles do
        if (
            (size >= _LEAST_STAGED_BYTES or (is_mask and size >= targets.TMA_ALIGN))
            and is_within_reach(load)
            and stages * prefetched_bytes(load, indices) <= room
        ):
            room -= stages * prefetched_bytes(load, indices)
            prefetch(load, indices, may_widen=False, may_guard=size > _SMALL_BYTES)
    erase_dead_ops(kernel)


def _fills_to_produce(kernel: func.FuncOp, indices: Indices) -> tuple[list[FillOp], Posts]:
    """A post is made only where it lets the producer run through a loop. Other fills may then stand on it too."""
    fills = [op for op in ops_of(kernel, FillOp) if op.barrier is None]
    needs = {fill: posts for fill in fills if (posts := posts_for(fill, indices)) is not None}
    worthwhile = (posts for fill, posts in needs.items() if lie_outside_its_loop(posts, fill))
    made = functools.reduce(Posts.joined, worthwhile, Posts())
    return [fill for fill, posts in needs.items() if made.joined(posts) == made], made


def _share_stages(fills: list[FillOp]) -> list[list[FillOp]]:
    """Operands that are staged side by side share a stage. A small tile, or one that only threads read, joins them.

    Groups stay in program order, which both roles must take them in.
    """

    def is_minor(group: list[FillOp]) -> bool:
        readers = (user for fill in group for user in users(fill.buffer))
        is_small = sum(layout_of_buffer(fill.buffer).size for fill in group) <= _SMALL_BYTES
        return is_small or not any(isinstance(reader, (MmaOp, WarpMmaOp)) for reader in readers)

    groups: list[list[FillOp]] = []
    for _, side_by_side in itertools.groupby(fills, key=_first_reader):
        group = list(side_by_side)
        is_beside = groups and _can_share_a_stage(groups[-1][0], group[0])
        if is_beside and in_loop(group[0]) and (is_minor(groups[-1]) or is_minor(group)):
            groups[-1] += group
        else:
            groups.append(group)
    return groups


def _can_share_a_stage(first: FillOp, second: FillOp) -> bool:
    """Not across a post: the readers would wait for the stage before they post, and the producer for the post."""
    ops = list(first.operation.block)
    if second not in ops:
        return False
    return not any(isinstance(op, PostOp) or ops_of(op, PostOp) for op in ops[ops.index(first) : ops.index(second)])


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


def _make_pipe(fills: list[FillOp], roles: scf.IfOp, stages: int | None) -> None:
    """Write both roles' sides of a pipe into the one program. Each role later drops the other's."""
    buffers = [fill.buffer for fill in fills]
    looped, reader = in_loop(fills[0]), _first_reader(fills[-1])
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


def is_producing(op: ir.OpView) -> bool:
    return isinstance(op, AcquireOp) or (isinstance(op, FillOp) and isinstance(op.buffer.owner, StageOp))


def separate_roles(roles: scf.IfOp) -> None:
    with before(roles):
        copy = roles.operation.clone()
    drop_collects(copy)
    Slice(op for op in effects_in(copy) if not is_producing(op)).prune(copy.then_block)
    producer = Slice(filter(is_producing, walk(roles)))
    producer.extend(op for op in ops_of(roles, AssumeOp) if op.value in producer.values)
    producer.extend(ops_of(roles, (NoteBlockOp, CollectOp)))
    producer.prune(roles.then_block)
    for op in list(copy.then_block)[:-1]:
        op.move_before(terminator(roles.else_block))
    copy.erase()
