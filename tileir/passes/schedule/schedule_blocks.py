from __future__ import annotations

import itertools
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import targets
from tileir.algebra.expr import Expr, divide, less, product
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.workload import Workload, only_multiplies, workload_of
from tileir.dialect import functions
from tileir.dialect.access_ops import StoreWaitOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.builders import index, inside
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, TmaLoadOp, TmaStoreOp
from tileir.dialect.pipe_ops import AcquireOp, HardwareIdOp, NewPipeOp, StageOp, TileIdOp
from tileir.dialect.structure import (
    Slice,
    before,
    erase_dead_ops,
    in_loop,
    in_producer,
    ops_of,
    splits_roles,
    terminator,
    users,
)
from tileir.dialect.tile_ops import BlockIdOp, GridSizeOp
from tileir.dialect.types import ViewType
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder

_WORTH_SHARING_BYTES = 16 * 1024


def _multicast_as_asked(kernel: func.FuncOp, size: int) -> int:
    """Gives the cluster's size. Each block fetches for itself a tile that TMA cannot serve, or cannot share out."""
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


def _finish_stores(roles: scf.IfOp) -> None:
    """The user's stores may be pending when a block ends, but a block that persists goes on to reuse their buffers."""
    if stores := [store for store in ops_of(roles, TmaStoreOp) if not arena.is_by_warps(store.buffer)]:
        with before(terminator(roles.else_block)):
            StoreWaitOp(loc=stores[-1].location)


def _hardware_place(axis: int) -> ir.Value:
    return arith.addi(HardwareIdOp("origin", axis).result, HardwareIdOp("block", axis).result)


def _persists(kernel: func.FuncOp, workload: Workload, indices: Indices) -> bool:
    """A block that persists fetches its next tile early, but only the hardware gives an idle SM the next one."""
    if by_hand := functions.hand_schedule_of(kernel):
        return by_hand.persistent
    if indices.ordering_atomics or workload == Workload.RAGGED:
        return False
    has_warpgroups = functions.schedule_of(kernel).warps > targets.WARPGROUP_WARPS
    return workload == Workload.EVEN or (has_warpgroups and only_multiplies(kernel))


def _reuses_across_columns(roles: scf.IfOp) -> bool:
    """Whether blocks along the grid's second axis stream the same tiles, as those of a matmul do."""
    loads = [op for op in ops_of(roles, (TmaLoadOp, AsyncCopyOp, LoadOp)) if in_producer(op) and in_loop(op)]
    axes = [{op.axis for op in Slice([load]).ops if isinstance(op, BlockIdOp)} for load in loads]
    return any(0 in used and 1 not in used for used in axes) and any(1 in used for used in axes)


@dataclass(frozen=True)
class ScheduleBlocks(Pass, name="tile-schedule-blocks"):
    """Map block ids onto the hardware. Pipelined blocks of equal work persist, and clusters share their loads."""

    band: int = 16
    """Tiles are walked in bands of this many along the grid's first axis, so that operands stay in L2."""

    def __post_init__(self) -> None:
        if not 0 < self.band <= targets.MAX_BLOCKS:
            raise ValueError(f"band must be from 1 to {targets.MAX_BLOCKS}, got {self.band}")

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        roles = next(filter(splits_roles, kernel.entry_block), None)
        by_hand = None if roles is None else functions.hand_schedule_of(kernel)
        if by_hand:
            functions.update_schedule(kernel, cluster=_multicast_as_asked(kernel, by_hand.cluster))
        indices = Indices(kernel)
        workload = Workload.EVEN if roles is None or by_hand else workload_of(indices)
        if roles is not None and _persists(kernel, workload, indices):
            if not by_hand:
                functions.update_schedule(kernel, cluster=self._share_loads(kernel))
                _finish_stores(roles)
            functions.update_schedule(kernel, persistent=True)
            order = ScheduleBlocks(by_hand.band) if by_hand else self
            for block in (roles.then_block, roles.else_block):
                order._persist(block, indices)
        elif ids := ops_of(kernel, BlockIdOp):
            # Blocks that may wait for those before them must start in the grid's order.
            is_free = roles is not None and not by_hand and not indices.ordering_atomics
            with before(kernel.entry_block.operations[0]):
                places = [_hardware_place(axis) for axis in range(3)]
                if is_free and _reuses_across_columns(roles):
                    (x, y, z), grid = (indices[place] for place in places), [indices.grid(axis) for axis in range(3)]
                    tile = TileIdOp(Builder(indices).integer(x + grid[0] * (y + grid[1] * z))).result
                    places = self._tile_order(indices[tile], grid, Builder(indices))
                if is_free and workload == Workload.RISING:  # the longest start first
                    places[0] = TileIdOp(arith.subi(arith.subi(GridSizeOp(0).result, index(1)), places[0])).result
            for op in ids:
                op.result.replace_all_uses_with(places[op.axis])
        erase_dead_ops(kernel)

    def _share_loads(self, kernel: func.FuncOp) -> int:
        """Multicast the loads that neighbours along the grid's first axis have in common. Gives the cluster's size."""
        asked = functions.options_of(kernel).cluster if functions.target_of(kernel).has_clusters else 1
        # Where decoding sets the pace, a cluster's barriers cost more than its shared loads save.
        decodes = any(product.parts > 1 for product in ops_of(kernel, MmaOp))
        size, loads = (
            asked or (1 if decodes else 2),
            ops_of(kernel, TmaLoadOp),
        )
        for pipe in ops_of(kernel, NewPipeOp) if size > 1 and self.band % size == 0 else []:
            laps = [user for user in users(pipe.result) if isinstance(user, AcquireOp)]
            common = [
                [load for load in loads if _has_shares(load, size) and _is_common(load, lap, asked is not None)]
                for lap in laps
            ]
            # Only waiting for its neighbours' shares keeps a block from releasing a stage a lap ahead of them.
            if laps and all(common):
                pipe.multicast = True
                for load in itertools.chain(*common):
                    load.multicast = True
        return size if any(load.multicast for load in loads) else 1

    def _persist(self, block: ir.Block, indices: Indices) -> None:
        """Hardware block `b` of `n` takes tiles `b`, `b + n` and so on. A cluster's tiles are then neighbours."""
        body, grid = list(block)[:-1], [indices.grid(axis) for axis in range(3)]
        with before(terminator(block)):
            total = Builder(indices).integer(product(grid))
            loop = scf.ForOp(HardwareIdOp("block").result, total, HardwareIdOp("blocks").result)
            with inside(loop.body):
                ids = self._tile_order(indices[loop.induction_variable], grid, Builder(indices))
        for op in body:
            op.move_before(terminator(loop.body))
        for op in ops_of(loop, BlockIdOp):
            op.result.replace_all_uses_with(ids[op.axis])

    def _tile_order(self, tile: Expr, grid: list[Expr], build: Builder) -> list[ir.Value]:
        def split(value: Expr, by: Expr | int) -> tuple[Expr, Expr]:
            return divide(value, Expr.of(by), False, positive=True), divide(value, Expr.of(by), True, positive=True)

        z, in_plane = split(tile, grid[0] * grid[1])
        band, in_band = split(in_plane, grid[1] * self.band)
        # Both band heights are known at launch, so neither division is a slow one.
        is_full = build.condition(less(band, grid[0] // self.band))
        full, last = split(in_band, self.band), split(in_band, grid[0] % self.band)
        y, row = (build.expr(arith.select(is_full, build.integer(a), build.integer(b))) for a, b in zip(full, last))
        return [TileIdOp(build.integer(id)).result for id in (band * self.band + row, y, z)]


def _is_common(load: TmaLoadOp, lap: AcquireOp, is_asked_for: bool) -> bool:
    """Whether neighbours fill this stage with the same tile, and always by TMA: an edge path has no shares."""
    if load.barrier != lap.result or load.operation.block != lap.operation.block:
        return False
    if any(isinstance(op, BlockIdOp) and op.axis == 0 for op in Slice([load]).ops):
        return False
    return is_asked_for or layout_of_buffer(load.buffer).size >= _WORTH_SHARING_BYTES
