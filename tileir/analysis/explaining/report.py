"""The whole report, with the kernel's use of an SM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir.dialects import func

from tileir import targets
from tileir.algebra.linear import round_up
from tileir.analysis.explaining.dots import explain_dots
from tileir.analysis.explaining.loops import explain_loops
from tileir.analysis.explaining.origins import Origins, line_of
from tileir.analysis.registers import SCALAR_REGISTERS, least_registers, peak_registers
from tileir.dialect import functions
from tileir.dialect.pipe_ops import LagOp
from tileir.dialect.remarks import AHEAD_IN_REGISTERS, Remark
from tileir.dialect.structure import ops_of
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.explanation import Dot, Explanation, Loop, Loss

_PEAK_SLACK, _LEAST_SLACK = 1.3, 1.08  # by which each estimate may pass the limit, with little or no spill


def report(kernel: func.FuncOp, origins: Origins, remarks: Sequence[Remark], late: Sequence[Remark]) -> Explanation:
    """`kernel` has been through every pass on tiles. `late` is from `late_loads`."""
    schedule, chip = functions.schedule_of(kernel), functions.target_of(kernel)
    registers, limit = peak_registers(kernel, schedule.warps) + SCALAR_REGISTERS, _register_limit(kernel)
    found = [*explain_loops(kernel, origins, remarks), *explain_dots(kernel, origins, remarks), *_options(kernel)]
    rescued = [said.location for said in remarks if said.message == AHEAD_IN_REGISTERS]
    said_losses = [
        *(said for said in remarks if said.is_loss),
        *(said for said in late if said.location not in rescued),
    ]
    found += [Loss(line_of(said.location), said.message) for said in said_losses]
    if (needed := _registers_that_spill(kernel, registers, limit)) is None:
        registers = min(registers, limit)
    else:
        registers = needed
        cause = f"a thread's tiles need about {registers} registers, and it may have {limit}, so it may spill"
        # Past 8 warps, a block has all of the SM's registers already.
        cure = "use more warps, or smaller tiles" if schedule.warps < 8 else "keep fewer or smaller tiles at once"
        found.append(Loss(line_of(kernel.location), f"{cause}; {cure}"))
    return Explanation(
        chip.name,
        schedule.blocks_per_sm if schedule.producer_warps else _blocks_that_fit(schedule, min(registers, limit), chip),
        registers,
        limit,
        defers_stores=bool(ops_of(kernel, LagOp)),
        loops=tuple(item for item in found if isinstance(item, Loop)),
        dots=tuple(item for item in found if isinstance(item, Dot)),
        losses=tuple(item for item in found if isinstance(item, Loss)),
    )


def _registers_that_spill(kernel: func.FuncOp, peak: int, limit: int) -> int | None:
    """A dot's result is finished and stored a part at a time. A kernel without dots starts all its loads first."""
    if not ops_of(kernel, (MmaOp, WarpMmaOp)):
        # A limit that leaves room for more blocks is set only where the tiles were found to fit.
        alone = replace(functions.schedule_of(kernel), blocks_per_sm=1).launch_registers
        return peak if peak > min(alone, targets.MAX_THREAD_REGISTERS) * _PEAK_SLACK else None
    least = least_registers(kernel, functions.schedule_of(kernel).warps) + SCALAR_REGISTERS
    return least if least > limit * _LEAST_SLACK else None


def _register_limit(kernel: func.FuncOp) -> int:
    schedule, by_hand = functions.schedule_of(kernel), functions.hand_schedule_of(kernel)
    limit = schedule.launch_registers
    if schedule.producer_warps and functions.target_of(kernel).has_setmaxnreg:
        limit = max(limit, by_hand.registers[1] if by_hand and by_hand.registers else schedule.consumer_registers)
    return min(limit, targets.MAX_THREAD_REGISTERS)


def _blocks_that_fit(schedule: functions.Schedule, registers: int, chip: targets.Target) -> int:
    scheduler_registers = targets.REGISTERS_PER_SM // targets.SCHEDULERS_PER_SM
    warps = scheduler_registers // (round_up(registers, 8) * targets.WARP) * targets.SCHEDULERS_PER_SM
    most = min(min(warps, chip.warps_per_sm) // schedule.warps, chip.blocks_per_sm)
    return next((blocks for blocks in range(most, 1, -1) if schedule.shared_bytes <= chip.share_of_sm(blocks)), 1)


def _options(kernel: func.FuncOp) -> Iterator[Loss]:
    """Those that were asked for in vain."""
    options, schedule, where = functions.options_of(kernel), functions.schedule_of(kernel), line_of(kernel.location)
    if (options.stages or 1) > 1 and not schedule.producer_warps:
        yield Loss(where, f"stages={options.stages} has no effect, since no loop's loads are fetched ahead")
    if (options.cluster or 1) > schedule.cluster:
        if not (chip := functions.target_of(kernel)).has_clusters:
            cause = f"{chip.name} has no clusters"
        elif not schedule.persistent:
            cause = "only pipelined blocks that persist form clusters"
        else:
            cause = "no stage has a TMA load that neighbours share; make one operand independent of ti.block_id(0)"
        yield Loss(where, f"cluster={options.cluster} has no effect, since {cause}")
