from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

from mlir import ir
from mlir.dialects import func

from tileir.analysis.held_registers import held_registers
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import LoadOp, ReportOp, ShuffleOp, StoreOp
from tileir.dialect.structure import LOOPS, ancestor_in, effect_of, ops_of, users
from tileir.dialect.tile_ops import CombineOp
from tileir.dialect.types import layout_of, shape_of
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.schedule.early_loads import is_repeatable, registers_of

_MOST_REGISTERS, _MOST_OVER_A_REDUCTION, _MOST_SINGLES = 64, 24, 8
_LEAST_WARPS_ON_AN_SM, _MANY_REGISTERS, _SPARE = 12, 88, 32


@dataclass(frozen=True)
class GroupLoads(Pass, name="tile-group-loads"):
    """Start independent loads together, before the arithmetic on the first, so that a thread waits once for all.

    Loads and their reports branch for tiles at the edge, and ptxas moves nothing across a branch.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel) or ops_of(kernel, (MmaOp, WarpMmaOp)):
            return
        indices = Indices(kernel)
        for block in dict.fromkeys(load.operation.block for load in ops_of(kernel, LoadOp)):
            _shuffle_late(block)
            _group(block, indices)
        if functions.schedule_of(kernel).warps and not ops_of(kernel, LOOPS):
            _leave_room_for_more_blocks(kernel)


def _leave_room_for_more_blocks(kernel: func.FuncOp) -> None:
    """Only they hide the wait of a block that loads once. For large tiles, ptxas takes the registers of one or two."""
    schedule = functions.schedule_of(kernel)
    shared = replace(schedule, blocks_per_sm=-(-_LEAST_WARPS_ON_AN_SM // schedule.warps))
    if schedule.blocks_per_sm == 1 and _MANY_REGISTERS <= held_registers(kernel) <= shared.launch_registers - _SPARE:
        functions.set_schedule(kernel, shared)


def _shuffle_late(block: ir.Block) -> None:
    """A loaded tile that changes its layout is waited for there, and then takes more registers."""
    for op in list(block):
        if isinstance(op, ShuffleOp) and isinstance(op.value.owner, LoadOp) and users(op.result):
            readers = (ancestor_in(block, user) for user in users(op.result))
            op.move_before(functools.reduce(lambda a, b: a if a.is_before_in_block(b) else b, readers))


def _group(block: ir.Block, indices: Indices) -> None:
    """A load joins the earlier of the last two groups if it can, as the later one may wait for a position."""
    groups: list[list[LoadOp]] = []
    recent: list[ir.OpView] = []  # from the earlier group on, in their order
    for op in list(block):
        if isinstance(op, LoadOp) and indices.is_argument(op.array) and layout_of(op.result_type):
            if not any(_join(op, group, recent, indices) for group in groups):
                groups = [*groups[-1:], [op]]
                recent.append(op)
                del recent[: recent.index(groups[0][0])]
        elif _ends_a_group(op):
            groups, recent = [], []
        elif groups:
            recent.append(op)


def _join(load: LoadOp, group: list[LoadOp], recent: list[ir.OpView], indices: Indices) -> bool:
    """Single elements stay last, as ptxas waits for each at once, to put it in a register of the whole warp."""
    tiles = [op for op in group if not _is_single(op)]
    last = tiles[-1] if tiles and not _is_single(load) else group[-1]
    start = recent.index(last) + 1
    passed = recent[start:]
    # A reduction is where a thread holds the most.
    most = _MOST_OVER_A_REDUCTION if any(isinstance(op, CombineOp) for op in passed) else _MOST_REGISTERS
    fits = (
        len(group) - len(tiles) < _MOST_SINGLES if _is_single(load) else sum(map(registers_of, (*tiles, load))) <= most
    )
    if not fits or (moving := _needed_among(load, passed, group, indices)) is None:
        return False
    for op in (load, *moving):
        op.move_after(last)
    group.insert(group.index(last) + 1, load)
    recent[start:] = [*reversed(moving), load, *(op for op in passed if op not in moving)]
    return True


def _is_single(load: LoadOp) -> bool:
    return math.prod(shape_of(load.result_type)) == 1


def _ends_a_group(op: ir.OpView) -> bool:
    has_other_effect = effect_of(op) == Effect.WRITE and not (isinstance(op, (StoreOp, ReportOp)) or is_repeatable(op))
    return has_other_effect or len(op.regions) > 0


def _needed_among(
    load: LoadOp, passed: list[ir.OpView], group: list[LoadOp], indices: Indices
) -> list[ir.OpView] | None:
    """The ops that must move with `load`, last first, or `None` if it cannot go before the rest."""
    written = (op.array for op in passed if isinstance(op, StoreOp) and indices.is_argument(op.array))
    if any(indices.facts(array).alias_group == indices.facts(load.array).alias_group for array in written):
        return None
    needed, moving = set(load.operands), []
    for op in reversed(passed):
        if not needed.isdisjoint(op.results):
            if not is_repeatable(op):
                return None
            needed.update(op.operands)
            moving.append(op)
    return None if any(other.result in needed for other in group) else moving
