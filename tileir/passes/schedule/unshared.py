"""Tells `explain()` why a kernel that only multiplies has no clusters, if its blocks have a large operand in common."""

from __future__ import annotations

from mlir.dialects import scf

from tileir.analysis.indices import Indices
from tileir.analysis.influence import influenced_by
from tileir.analysis.workload import Workload, axes_deciding_stages, is_ragged, only_multiplies
from tileir.dialect import functions
from tileir.dialect.folded_ops import TmaLoadOp
from tileir.dialect.mailbox_ops import CollectOp
from tileir.dialect.pipe_ops import AcquireOp
from tileir.dialect.remarks import give_up
from tileir.dialect.structure import ancestors, in_loop, ops_of
from tileir.dialect.tile_ops import BlockIdOp
from tileir.passes.schedule.multicast import (
    always_fills,
    axes_of_loads,
    cluster_size_wanted,
    is_worth_sharing,
    mostly_agrees,
)
from tileir.passes.schedule.pairs import PAIR, counts_own_tiles, differing_between_blocks, starts_at_block_id

_RAGGED = "what a block reads decides how many stages it takes; give every tile the same number of them, or none"
_UNEVEN = "neighbours along the grid's first axis take different stages; let another axis decide how many"
_EDGE_PATH = "some of its tiles cannot come by TMA; read a plain box of an array, and mask or fill after the dot"
_OTHER_AXIS = (
    "its tile changes with ti.block_id(0); order the grid so that neighbours along the first axis have the same"
)
_IRREGULAR_LOOP = (
    "two blocks cannot walk this loop over tiles together; write `for t in range(ti.block_id(0), tiles, "
    "ti.grid_size(0))`, with equal stages in every trip, no carried value and no other use of the id"
)
_OVERLAID = "its stages also hold a tile that each block loads for itself; give each block one tile of the result"
_POSTED = "the producer waits for the other warps; find each tile by scalars alone, in arrays that nothing writes"
_WRITTEN = "the kernel writes an array that it loads; write the result to another one"


def explain_unshared(roles: scf.IfOp, workload: Workload, indices: Indices) -> None:
    kernel = indices.kernel
    if functions.schedule_of(kernel).cluster > 1 or functions.options_of(kernel).cluster:
        return  # the report itself speaks of an option that has no effect
    if not only_multiplies(kernel) or indices.ordering_atomics or cluster_size_wanted(kernel, indices) == 1:
        return
    staged = (load for load in ops_of(roles, TmaLoadOp) if isinstance(load.barrier.owner, AcquireOp) and in_loop(load))
    large = (load for load in staged if is_worth_sharing(load, PAIR, is_asked_for=False))
    if obstacles := {load: why for load in large if (why := _obstacle(load, roles, workload, indices))}:
        load = min(obstacles, key=lambda load: obstacles[load] == _OTHER_AXIS)  # which is so of one operand anyway
        give_up(load, f"no cluster shares this load, since {obstacles[load]}")


def _obstacle(load: TmaLoadOp, roles: scf.IfOp, workload: Workload, indices: Indices) -> str:
    """Empty if no other block is known to load the same, or if nothing in the source would be better."""
    ids, loops = ops_of(roles, BlockIdOp), list(ancestors(load.barrier.owner))
    differing = differing_between_blocks(roles)
    is_common = mostly_agrees(load, differing, indices) and 0 in axes_of_loads(indices.kernel)
    along = (influenced_by(op.result for op in ids if op.axis == axis) for axis in axes_of_loads(indices.kernel))
    if not (is_common or any(moved.isdisjoint(load.origin) for moved in along)):
        return ""
    if ops_of(roles, CollectOp):
        return _POSTED
    if workload == Workload.RAGGED:
        return _RAGGED if any(map(is_ragged, loops)) else ""  # a triangle is faster as the hardware deals it out
    if not always_fills(load, load.barrier.owner):
        return _EDGE_PATH
    if not all(indices.is_constant_memory(other.array) for other in ops_of(roles, TmaLoadOp)) and is_common:
        return _WRITTEN
    if load.barrier.owner.pipe.owner.overlays:
        return _OVERLAID
    if any(starts_at_block_id(loop) or counts_own_tiles(loop, differing) for loop in loops):
        return _IRREGULAR_LOOP
    if 0 in axes_deciding_stages(indices.kernel):
        return _UNEVEN
    return "" if is_common else _OTHER_AXIS
