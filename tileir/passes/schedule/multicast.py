"""Which loads the blocks of a cluster share. Each function marks them, and gives the cluster's size."""

from __future__ import annotations

import itertools

from mlir import ir
from mlir.dialects import func, scf

from tileir.algebra.expr import Expr
from tileir.algebra.linear import ceil_log2
from tileir.analysis.indices import Indices
from tileir.analysis.workload import follows_block_id, may_follow_block_id
from tileir.dialect import functions
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.folded_ops import TmaLoadOp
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

_WORTH_SHARING_BYTES = 16 * 1024


def multicast_as_asked(kernel: func.FuncOp, size: int) -> int:
    """Each block fetches for itself a tile that TMA cannot serve, or cannot share out."""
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


def share_loads(kernel: func.FuncOp, band: int, indices: Indices) -> int:
    """Those that neighbours along the grid's first axis have in common."""
    asked = functions.options_of(kernel).cluster if functions.target_of(kernel).has_clusters else 1
    size = asked or (2 if _gains_from_clusters(kernel, indices) else 1)
    if size == 1 or band % size:
        return 1
    loads = {load: _bits_apart(load, size, indices) for load in ops_of(kernel, TmaLoadOp)}
    for pipe in ops_of(kernel, NewPipeOp):
        laps = [user for user in users(pipe.result) if isinstance(user, AcquireOp)]
        common = [
            [
                load
                for load, apart in loads.items()
                if _always_fills(load, lap) and _is_worth_sharing(load, size >> apart.bit_count(), bool(asked))
            ]
            for lap in laps
        ]
        # Only waiting for its neighbours' shares keeps a block from releasing a stage a lap ahead of them.
        if all(common) and len({frozenset(loads[load] for load in lap) for lap in common}) == 1:
            pipe.multicast = True
            for load in itertools.chain(*common):
                load.multicast, load.apart = True, loads[load]
    return size if any(load.multicast for load in loads) else 1


def _gains_from_clusters(kernel: func.FuncOp, indices: Indices) -> bool:
    """Their barriers cost more than shared loads save where decoding sets the pace, or memory, as with a split K."""
    starts = (indices[loop.operands[0]] for loop in ops_of(kernel, scf.ForOp) if ops_of(loop, MmaOp))
    is_split = any(follows_block_id(start, axis=2) for start in starts)
    return not is_split and all(dot.parts == 1 for dot in ops_of(kernel, MmaOp))


def _always_fills(load: TmaLoadOp, lap: AcquireOp) -> bool:
    """An edge path has no shares."""
    return load.barrier == lap.result and load.operation.block == lap.operation.block


def _is_worth_sharing(load: TmaLoadOp, sharers: int, is_asked_for: bool) -> bool:
    is_large = is_asked_for or layout_of_buffer(load.buffer).size >= _WORTH_SHARING_BYTES
    return sharers > 1 and is_large and _has_shares(load, sharers)


def _first_ids(op: ir.OpView) -> list[BlockIdOp]:
    return [source for source in Slice([op]).ops if isinstance(source, BlockIdOp) and source.axis == 0]


def _bits_apart(load: TmaLoadOp, size: int, indices: Indices) -> int:
    """The bits of a block's rank that may change its tile, as the lowest does not for `ti.block_id(0) // 2`."""
    if not (ids := _first_ids(load)):
        return 0
    numbers, origin = indices[ids[0].result].variables, [indices[value] for value in load.origin]
    others = {variable for coord in origin for variable in coord.variables} - numbers
    is_hidden = any(may_follow_block_id(variable, axis=0) for variable in others)
    if is_hidden or any(map(_first_ids, ancestors(load))) or not isinstance(load.array.owner, ir.Block):
        return size - 1

    def origin_of(rank: int) -> list[Expr]:
        return [coord.substitute({number: number.expr * size + rank for number in numbers}) for coord in origin]

    origins, bits = [*map(origin_of, range(size))], (1 << bit for bit in range(ceil_log2(size)))
    return sum(bit for bit in bits if any(origins[rank] != origins[rank ^ bit] for rank in range(size)))
