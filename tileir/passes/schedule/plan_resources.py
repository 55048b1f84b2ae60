from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from mlir.dialects import func, scf

from tileir import dtypes, targets
from tileir.algebra.linear import round_up
from tileir.algebra.register_layout import RegisterLayout
from tileir.analysis import arena, im2col
from tileir.analysis.indices import Indices
from tileir.analysis.registers import SCALAR_REGISTERS, address_registers, peak_registers
from tileir.analysis.tensor_maps import is_explicit
from tileir.analysis.workload import Workload, only_multiplies, workload_of
from tileir.dialect import functions
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.folded_ops import FillOp, LoadOp
from tileir.dialect.functions import Schedule
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp, StageOp
from tileir.dialect.structure import in_loop, ops_of, splits_roles, users
from tileir.dialect.tile_ops import ReshapeOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp, NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import choose_vector
from tileir.passes.memory.epilogue import Write, least_staging_bytes, writes_by_tma

_MOST_BLOCKS = 4
_LEAST_STAGES = 2
_EXCHANGE_BYTES = 512  # for reductions and changes of layout, whose buffers come later
_WIDE_ENOUGH = 128  # columns of one wgmma. A narrower one waits for its first operand
_F64_FRAGMENT_REGISTERS = 48  # operands that are loaded ahead of their mma.sync
_DOUBTFUL_REGISTERS = 16  # by which ptxas may exceed the estimate
_TMA_REGISTERS, LEAST_TMA_REGISTERS = 40, 24
_REGISTERS_TO_FIND_TILES = 56
COPYING_REGISTERS, _LEAST_COPYING_REGISTERS = 104, 56


@dataclass(frozen=True)
class PlanResources(Pass, name="tile-plan-resources"):
    """Share an SM out: how many blocks it holds, the producer's warps and registers, and which buffers stay.

    Tensor cores, arithmetic and memory overlap between warps. So an SM takes as many blocks as its registers and two
    stages of each pipe allow, and what shared memory is then left goes to more stages.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        roles = next(filter(splits_roles, kernel.entry_block), None)
        if roles is None:
            return
        fills = [fill for fill in ops_of(roles, FillOp) if isinstance(fill.buffer.owner, StageOp)]
        indices = Indices(kernel)
        copies = not all(_is_mostly_by_tma(fill, indices) for fill in fills)
        schedule = functions.schedule_of(kernel)
        registers = max(peak_registers(roles, schedule.warps), _to_copy_operands(roles, schedule)) + SCALAR_REGISTERS
        if any(dtype_of(op.result_type) == dtypes.f64 for op in ops_of(roles, WarpMmaOp)):
            registers += _F64_FRAGMENT_REGISTERS
        chosen = replace(schedule, producer_registers=COPYING_REGISTERS if copies else _TMA_REGISTERS)
        densest = [chosen]
        if not functions.hand_schedule_of(kernel):
            options = _shared_sms(chosen, copies, _most_blocks(kernel, indices), functions.target_of(kernel))
            fitting = [option for option in options if _fits(option, registers, kernel)] or [chosen]
            densest = [option for option in fitting if option.blocks_per_sm == fitting[0].blocks_per_sm]
        functions.set_schedule(kernel, densest[0])
        if densest[0].blocks_per_sm == 2:
            _drop_staging(kernel)
        addresses = address_registers(kernel, schedule.warps)  # only now is it known which stores need them
        functions.set_schedule(kernel, max(densest, key=lambda option: _comfort(option, registers, addresses)))


def spare_registers_for_producer(roles: scf.IfOp) -> None:
    """For one that has more than usual to work out for each tile, if the other warps can do without them."""
    kernel = roles.parent.opview
    schedule = functions.schedule_of(kernel)
    if not (only_multiplies(kernel) and 0 < schedule.producer_registers < _REGISTERS_TO_FIND_TILES):
        return
    richer = replace(schedule, producer_registers=_REGISTERS_TO_FIND_TILES)
    may_hold_a_result = schedule.blocks_per_sm == 1 and len(ops_of(roles, NewAccumulatorOp)) == 1  # to defer its store
    needed = (1 + may_hold_a_result) * peak_registers(roles, schedule.warps) + SCALAR_REGISTERS + _DOUBTFUL_REGISTERS
    if needed <= richer.consumer_registers:
        functions.set_schedule(kernel, richer)


def _to_copy_operands(roles: scf.IfOp, schedule: Schedule) -> int:
    """The registers for a dot's result, its interleaved copy as a tf32 operand, and the sums of that second dot."""
    dots = [op for op in ops_of(roles, MmaOp) if isinstance(op.a.owner, ReshapeOp) and dtype_of(op.a.type).bits == 32]
    tiles = ((op.a, op.a, op.accumulator.owner.value) for op in dots)
    sizes = ([len(RegisterLayout.wgmma(shape_of(x.type), schedule.warps).offsets) for x in held] for held in tiles)
    return max(map(sum, sizes), default=0)


def _is_mostly_by_tma(fill: FillOp, indices: Indices) -> bool:
    """Only a few tiles lie on a window's edge. But all of an im2col matrix's may straddle two taps."""
    load = fill.value.owner
    if not (isinstance(load, LoadOp) and load.path == "tma"):
        return False
    return not load.patches or im2col.guard(load, layout_of_buffer(fill.buffer), indices) == 1


def _most_blocks(kernel: func.FuncOp, indices: Indices) -> int:
    """Two warpgroups that only multiply keep the tensor cores busy, and gain more from stages than from neighbours."""
    if not only_multiplies(kernel) or workload_of(indices) == Workload.RAGGED:
        return _MOST_BLOCKS
    return 1 if functions.schedule_of(kernel).warps > targets.WARPGROUP_WARPS else 2


def _shared_sms(alone: Schedule, copies: bool, most: int, chip: targets.Target) -> list[Schedule]:
    """The ways to fit several blocks, best first. One warp starts TMA's copies, but only four can hand registers on."""
    producers = [] if copies else [replace(alone, producer_warps=1, producer_registers=0)]
    handed = (_LEAST_COPYING_REGISTERS,) if copies else (_TMA_REGISTERS, LEAST_TMA_REGISTERS)
    producers += [replace(alone, producer_registers=count) for count in (handed if chip.has_setmaxnreg else (0,))]
    return [replace(option, blocks_per_sm=blocks) for blocks in range(most, 1, -1) for option in producers]


def _comfort(option: Schedule, registers: int, addresses: int) -> int:
    """How many registers the consumers get that they can use. Addresses are not worth a producer that spills."""
    is_starved = option.producer_registers == LEAST_TMA_REGISTERS
    return min(option.consumer_registers, registers + _DOUBTFUL_REGISTERS + (0 if is_starved else addresses))


def _fits(option: Schedule, registers: int, kernel: func.FuncOp) -> bool:
    if option.consumer_registers < registers or option.launch_registers < _LEAST_COPYING_REGISTERS:
        return False
    for mma in ops_of(kernel, MmaOp):
        layout = RegisterLayout.wgmma(shape_of(mma.accumulator.owner.value.type), option.warps)
        if option.widest_wgmma < min(layout.offsets[-1][1] + 1, _WIDE_ENOUGH):
            return False
    # A second block is worth more than a result's buffers, and a third is not.
    staging = _staging_bytes(kernel) * (option.blocks_per_sm > 2)
    share = functions.target_of(kernel).share_of_sm(option.blocks_per_sm)
    return bytes_needed(kernel) + staging <= share


def bytes_needed(kernel: func.FuncOp, stages: int = _LEAST_STAGES) -> int:
    """With `stages` for each of a trip's fills."""
    size = _EXCHANGE_BYTES + sum(arena.footprint(op)[0] for op in ops_of(kernel, SharedOp))
    for pipe in ops_of(kernel, NewPipeOp):
        fills = Counter(user.operation.block for user in users(pipe.result) if isinstance(user, ReceiveOp))
        size += round_up(arena.pipe_bytes(pipe, stages * max(fills.values(), default=1)), arena.footprint(pipe)[1])
    return size


def _staged_stores(kernel: func.FuncOp) -> list[Write]:
    return [op for op in writes_by_tma(kernel) if not is_explicit(op)]


def _staging_bytes(kernel: func.FuncOp) -> int:
    return sum(least_staging_bytes(op, functions.schedule_of(kernel).warps) for op in _staged_stores(kernel))


def _drop_staging(kernel: func.FuncOp) -> None:
    """Of two blocks, one works while the other stores. So a result's buffers are not worth a third stage either,
    unless every trip has a result."""
    indices, limit = Indices(kernel), arena.budget(kernel)
    most = _LEAST_STAGES + (bytes_needed(kernel, _LEAST_STAGES + 1) <= limit)
    for in_every_trip, stages in (False, most), (True, _LEAST_STAGES):
        if bytes_needed(kernel, stages) + _staging_bytes(kernel) > limit:
            for store in _staged_stores(kernel):
                if _is_in_every_trip(store) == in_every_trip:
                    choose_vector(store, indices)
                    store.reason = "a buffer for TMA would leave no room for a second block on the SM"


def _is_in_every_trip(store: Write) -> bool:
    return in_loop(store) and any(isinstance(op, ReceiveOp) for op in store.operation.block)
