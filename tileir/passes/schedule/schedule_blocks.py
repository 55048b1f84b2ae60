from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import targets
from tileir.algebra.expr import product
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.workload import Workload, axes_deciding_stages, only_multiplies, slope_of, workload_of
from tileir.dialect import functions
from tileir.dialect.access_ops import StoreWaitOp
from tileir.dialect.builders import inside
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, TmaLoadOp, TmaStoreOp
from tileir.dialect.mailbox_ops import CollectOp
from tileir.dialect.pipe_ops import HardwareIdOp, NewPipeOp
from tileir.dialect.structure import (
    Slice,
    ancestors,
    before,
    erase_dead_ops,
    in_loop,
    in_producer,
    innermost_loop,
    ops_of,
    splits_roles,
    terminator,
)
from tileir.dialect.tile_ops import BlockIdOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.schedule.multicast import axes_of_loads, multicast_as_asked, share_loads
from tileir.passes.schedule.pairs import pair_up
from tileir.passes.schedule.plan_resources import LEAST_TMA_REGISTERS, bytes_needed, spare_registers_for_producer
from tileir.passes.schedule.tile_order import evened_out, in_bands, longest_first, tile_id
from tileir.passes.schedule.unshared import explain_unshared

_BLOCKS_THAT_HIDE_A_START = 4


def _finish_stores(roles: scf.IfOp) -> None:
    """The user's stores may be pending when a block ends, but a block that persists goes on to reuse their buffers."""
    if stores := [store for store in ops_of(roles, TmaStoreOp) if not arena.is_by_warps(store.buffer)]:
        with before(terminator(roles.else_block)):
            StoreWaitOp(loc=stores[-1].location)


def _add_stages_for_the_next_tile(kernel: func.FuncOp) -> None:
    """With one stage for what a tile loads once, the producer could start nothing of the next tile before this ends."""
    for pipe in ops_of(kernel, NewPipeOp):
        has_room = bytes_needed(kernel) + arena.footprint(pipe)[0] <= arena.budget(kernel)
        if pipe.stages == 1 and not pipe.fixed and has_room:
            pipe.stages = 2


def _hardware_place(axis: int) -> ir.Value:
    return arith.addi(HardwareIdOp("origin", axis).result, HardwareIdOp("block", axis).result)


def _persists(kernel: func.FuncOp, workload: Workload, indices: Indices) -> bool:
    """A block that persists fetches its next tile early, but only the hardware gives an idle SM the next one."""
    if by_hand := functions.hand_schedule_of(kernel):
        return by_hand.persistent
    if indices.ordering_atomics or workload == Workload.RAGGED:
        return False
    schedule = functions.schedule_of(kernel)
    if schedule.blocks_per_sm >= _BLOCKS_THAT_HIDE_A_START and schedule.producer_registers == LEAST_TMA_REGISTERS:
        return False  # such a producer spills if it walks the tiles
    has_warpgroups = schedule.warps > targets.WARPGROUP_WARPS
    return workload == Workload.EVEN or (has_warpgroups and only_multiplies(kernel))


def _slope_to_even_out(roles: scf.IfOp, indices: Indices) -> int:
    """Other blocks of the SM hide a block's start, but one other does not if that has a dot of its own."""
    schedule = functions.schedule_of(indices.kernel)
    starts_slowly = not all(map(in_loop, ops_of(roles, MmaOp))) and schedule.producer_registers != LEAST_TMA_REGISTERS
    is_alone, has_one_neighbour = schedule.blocks_per_sm == 1, schedule.blocks_per_sm == 2
    gains = (is_alone and not _reuses_across_columns(roles)) or (has_one_neighbour and starts_slowly)
    return slope_of(indices) if gains and not indices.ordering_atomics else 0


def _axis_of_equals(kernel: func.FuncOp, workload: Workload) -> int:
    """Neighbours along it are empty together, so they can share loads, and every block meets as many empty tiles."""
    if workload != Workload.EQUAL_OR_EMPTY or 0 not in axes_deciding_stages(kernel):
        return 0
    return int(1 in axes_of_loads(kernel))


def _reuses_across_columns(roles: scf.IfOp) -> bool:
    """Whether blocks along the grid's second axis stream the same tiles, as those of a matmul do."""
    loads = [op for op in ops_of(roles, (TmaLoadOp, AsyncCopyOp, LoadOp)) if in_producer(op) and in_loop(op)]
    axes = [{op.axis for op in Slice([load]).ops if isinstance(op, BlockIdOp)} for load in loads]
    across = [load for load, used in zip(loads, axes) if 1 in used]
    return any(0 in used and 1 not in used for used in axes) and not all(map(_is_looked_up, across))


def _is_looked_up(load: ir.OpView) -> bool:
    """In every trip, as in a sparse product. The blocks of a band then read other tiles."""
    loop = innermost_loop(load)
    assert loop is not None
    sources = (op for op in Slice([load]).ops if isinstance(op, LoadOp) and op != load)
    return any(
        loop in ancestors(op) and not Slice([op]).values.isdisjoint(loop.regions[0].blocks[0].arguments)
        for op in sources
    )


@dataclass(frozen=True)
class ScheduleBlocks(Pass, name="tile-schedule-blocks"):
    """Map block ids onto the hardware. Pipelined blocks persist if their work evens out, and clusters share loads."""

    band: int = 16
    """Tiles are walked in bands of this many along the grid's first axis, so that operands stay in L2."""

    def __post_init__(self) -> None:
        if not 0 < self.band <= targets.MAX_BLOCKS:
            raise ValueError(f"band must be from 1 to {targets.MAX_BLOCKS}, got {self.band}")

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        roles = next(filter(splits_roles, kernel.entry_block), None)
        by_hand = None if roles is None else functions.hand_schedule_of(kernel)
        if by_hand:
            functions.update_schedule(kernel, cluster=multicast_as_asked(kernel, by_hand.cluster))
        indices = Indices(kernel)
        workload = Workload.EVEN if roles is None or by_hand else workload_of(indices)
        slope = _slope_to_even_out(roles, indices) if workload == Workload.UNEVEN else 0
        persists = roles is not None and bool(slope or _persists(kernel, workload, indices))
        if roles is not None and not by_hand:
            if persists and not slope and not ops_of(roles, CollectOp):  # what is posted may differ between blocks
                share_loads(roles, self.band, _axis_of_equals(kernel, workload), indices)
            explain_unshared(roles, workload, indices)
        if roles is not None and persists:
            if not by_hand:
                _finish_stores(roles)
                _add_stages_for_the_next_tile(kernel)
            if functions.schedule_of(kernel).pairs_any_grid or workload == Workload.EQUAL_OR_EMPTY:
                spare_registers_for_producer(roles)
            functions.update_schedule(kernel, persistent=True)
            order = ScheduleBlocks(by_hand.band) if by_hand else self
            for block in (roles.then_block, roles.else_block):
                order._persist(block, slope, indices)
            if functions.schedule_of(kernel).pairs_any_grid:
                pair_up(roles, Indices(kernel))
        elif ids := ops_of(kernel, BlockIdOp):
            # Blocks that may wait for those before them must start in the grid's order.
            is_free = not by_hand and not indices.ordering_atomics
            with before(kernel.entry_block.operations[0]):
                places = [_hardware_place(axis) for axis in range(3)]
                places = self._reordered(places, roles, indices) if roles is not None and is_free else places
            for op in ids:
                op.result.replace_all_uses_with(places[op.axis])
        erase_dead_ops(kernel)

    def _reordered(self, places: list[ir.Value], roles: scf.IfOp, indices: Indices) -> list[ir.Value]:
        (x, y, z), slope = (indices[place] for place in places), slope_of(indices)
        if not _reuses_across_columns(roles):
            return [*longest_first(x, y, slope, indices), places[2]] if slope else places
        tile = tile_id(x + indices.grid(0) * (y + indices.grid(1) * z), indices)
        first, *others = in_bands(indices[tile], self.band, indices)
        return [tile_id(indices.grid(0) - 1 - indices[first], indices) if slope > 0 else first, *others]

    def _persist(self, block: ir.Block, slope: int, indices: Indices) -> None:
        """Hardware block `b` of `n` takes tiles `b`, `b + n` and so on. A cluster's tiles are then neighbours."""
        body, grid = list(block)[:-1], [indices.grid(axis) for axis in range(3)]
        with before(terminator(block)):
            total = Builder(indices).integer(product(grid))
            loop = scf.ForOp(HardwareIdOp("block").result, total, HardwareIdOp("blocks").result)
            with inside(loop.body):
                tile, blocks = indices[loop.induction_variable], indices[loop.operands[2]]
                axis = functions.schedule_of(indices.kernel).cluster_axis
                ids = evened_out(tile, blocks, slope, indices) if slope else in_bands(tile, self.band, indices, axis)
        for op in body:
            op.move_before(terminator(loop.body))
        for op in ops_of(loop, BlockIdOp):
            op.result.replace_all_uses_with(ids[op.axis])
