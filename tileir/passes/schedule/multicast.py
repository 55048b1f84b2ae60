"""Which loads the blocks of a cluster share."""

from __future__ import annotations

import itertools

from mlir import ir
from mlir.dialects import func, scf

from tileir.algebra.expr import Expr, Var
from tileir.algebra.linear import ceil_log2
from tileir.analysis.indices import Indices
from tileir.analysis.workload import TYPICAL_EXTENT, follows_block_id, may_follow_block_id, only_multiplies
from tileir.dialect import functions
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.folded_ops import AsyncCopyOp, TmaLoadOp
from tileir.dialect.pipe_ops import AcquireOp, NewPipeOp, StageOp
from tileir.dialect.structure import (
    Slice,
    ancestors,
    ops_of,
    users,
)
from tileir.dialect.tile_ops import BlockIdOp
from tileir.dialect.types import ViewType
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.schedule.pairs import PAIR, can_pair, counts_own_tiles, differing_between_blocks, starts_at_block_id

_WORTH_SHARING_BYTES = 16 * 1024


def multicast_as_asked(kernel: func.FuncOp, size: int) -> int:
    """Each block fetches for itself a tile that TMA cannot serve, or cannot share out. Gives the cluster's size."""
    shared = False
    for load in ops_of(kernel, TmaLoadOp):
        stage = load.buffer.owner
        if (
            size > 1
            and isinstance(stage, StageOp)
            and stage.index in stage.pipe.owner.common
            and _has_shares(load, size)
        ):
            load.multicast = stage.pipe.owner.multicast = shared = True
    return size if shared else 1


def _has_shares(load: TmaLoadOp, size: int) -> bool:
    """Whether the tile splits into a box for every block of a cluster."""
    return len(layout_of_buffer(load.buffer).boxes(ViewType.of(load.buffer).static_shape, size)) >= size


def share_loads(roles: scf.IfOp, band: int, axis: int, indices: Indices) -> None:
    """Those that neighbours along `axis` of the grid have in common: always, or else mostly."""
    kernel = indices.kernel
    size = cluster_size_wanted(kernel, indices)
    functions.update_schedule(kernel, cluster=1, cluster_axis=axis)
    if size == 1 or band % size:
        return
    loads = ops_of(kernel, TmaLoadOp)
    shared = _of_whole_pipes({load: _bits_apart(load, size, axis, indices) for load in loads}, size, kernel)
    # Where arithmetic sets the pace, pairing is not worth the registers that it takes.
    may_pair = size == PAIR and axis == 0 and (only_multiplies(kernel) or bool(functions.options_of(kernel).cluster))
    is_guess = may_pair and not shared
    if is_guess:
        differing = differing_between_blocks(roles)
        shared = _of_whole_pipes({load: 0 for load in loads if mostly_agrees(load, differing, indices)}, size, kernel)
    pairs = may_pair and bool(shared) and can_pair(roles, list(shared), indices)
    if shared and (pairs or not is_guess):
        for load, apart in shared.items():
            load.multicast, load.apart = True, apart
            load.barrier.owner.pipe.owner.multicast = True
        functions.update_schedule(kernel, cluster=size, pairs_any_grid=pairs)


def cluster_size_wanted(kernel: func.FuncOp, indices: Indices) -> int:
    asked = functions.options_of(kernel).cluster if functions.target_of(kernel).has_clusters else 1
    return asked or (PAIR if _gains_from_clusters(kernel, indices) else 1)


def _of_whole_pipes(loads: dict[TmaLoadOp, int], size: int, kernel: func.FuncOp) -> dict[TmaLoadOp, int]:
    """Of some loads, each with its bits apart, those that are worth sharing in pipes whose every lap has one."""
    is_asked_for = bool(functions.options_of(kernel).cluster)
    shared: dict[TmaLoadOp, int] = {}
    for pipe in ops_of(kernel, NewPipeOp):
        laps = [user for user in users(pipe.result) if isinstance(user, AcquireOp)]
        common = [
            [
                load
                for load, apart in loads.items()
                if always_fills(load, lap) and is_worth_sharing(load, size >> apart.bit_count(), is_asked_for)
            ]
            for lap in laps
        ]
        # Only waiting for its neighbours' shares keeps a block from releasing a stage a lap ahead of them.
        if all(common) and len({frozenset(loads[load] for load in lap) for lap in common}) == 1:
            shared |= {load: loads[load] for load in itertools.chain(*common)}
    return shared


def _gains_from_clusters(kernel: func.FuncOp, indices: Indices) -> bool:
    """Their barriers cost more than shared loads save where decoding sets the pace, or memory, as with a split K."""
    starts = (indices[loop.operands[0]] for loop in ops_of(kernel, scf.ForOp) if ops_of(loop, MmaOp))
    is_split = any(follows_block_id(start, axis=2) for start in starts)
    return not is_split and all(dot.parts == 1 for dot in ops_of(kernel, MmaOp))


def always_fills(load: TmaLoadOp, lap: AcquireOp) -> bool:
    """An edge path has no shares."""
    return load.barrier == lap.result and load.operation.block == lap.operation.block


def is_worth_sharing(load: TmaLoadOp, sharers: int, is_asked_for: bool) -> bool:
    is_large = is_asked_for or layout_of_buffer(load.buffer).size >= _WORTH_SHARING_BYTES
    return sharers > 1 and is_large and _has_shares(load, sharers)


def axes_of_loads(kernel: func.FuncOp) -> set[int]:
    """The axes of the grid that have a part in what the producer fetches."""
    loads = ops_of(kernel, (TmaLoadOp, AsyncCopyOp))
    return {op.axis for op in Slice(loads).ops if isinstance(op, BlockIdOp)}


def _ids(op: ir.OpView, axis: int) -> list[BlockIdOp]:
    return [source for source in Slice([op]).ops if isinstance(source, BlockIdOp) and source.axis == axis]


def _bits_apart(load: TmaLoadOp, size: int, axis: int, indices: Indices) -> int:
    """The bits of a block's rank that may change its tile, as the lowest does not for `ti.block_id(0) // 2`."""
    if not (ids := _ids(load, axis)):
        return 0
    numbers, origin = indices[ids[0].result].variables, [indices[value] for value in load.origin]
    others = {variable for coord in origin for variable in coord.variables} - numbers
    is_hidden = any(may_follow_block_id(variable, axis) for variable in others)
    if is_hidden or any(_ids(op, axis) for op in ancestors(load)) or not isinstance(load.array.owner, ir.Block):
        return size - 1

    def origin_of(rank: int) -> list[Expr]:
        return [coord.substitute({number: number.expr * size + rank for number in numbers}) for coord in origin]

    origins, bits = [*map(origin_of, range(size))], (1 << bit for bit in range(ceil_log2(size)))
    return sum(bit for bit in bits if any(origins[rank] != origins[rank ^ bit] for rank in range(size)))


def mostly_agrees(load: TmaLoadOp, differing: set[ir.Value], indices: Indices) -> bool:
    """A guess, from the first two tiles of large arrays. It holds for `t // n` and not for `t % n`."""
    origin = [indices[value] for value in load.origin]
    first: dict[Var, Expr] = {}
    second: dict[Var, Expr] = {}
    for variable in {variable for coord in origin for variable in coord.variables}:
        if not isinstance(source := variable.source, ir.Value) or source not in differing:
            first[variable] = second[variable] = Expr.of(TYPICAL_EXTENT)
        elif isinstance(source.owner, BlockIdOp):
            first[variable], second[variable] = Expr.of(0), Expr.of(int(source.owner.axis == 0))
        elif isinstance(source.owner, ir.Block) and starts_at_block_id(source.owner.owner):
            first[variable], second[variable] = Expr.of(0), Expr.of(1)
        elif isinstance(source.owner, ir.Block) and counts_own_tiles(source.owner.owner, differing):
            first[variable] = second[variable] = Expr.of(0)
        else:
            return False
    return all(coord.substitute(first) == coord.substitute(second) for coord in origin)
