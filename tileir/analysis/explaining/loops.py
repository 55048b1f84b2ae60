"""Each loop's stages, and the loads in loops of dots that got none."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import func

from tileir import targets
from tileir.analysis import arena
from tileir.analysis.explaining.origins import Origin, Origins, WrittenDot, WrittenLoop, line_of
from tileir.analysis.indices import Indices
from tileir.analysis.lookahead import is_settled
from tileir.analysis.tensor_maps import why_not_constant
from tileir.analysis.trips import values_made_in
from tileir.analysis.workload import can_come_between_dots
from tileir.dialect import functions
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.folded_ops import AtomicRmwOp, FillOp, LoadOp, Traced
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp
from tileir.dialect.remarks import Remark
from tileir.dialect.structure import CONTROL, LOOPS, Slice, ancestors, in_producer, innermost_loop, ops_of, users
from tileir.dialect.tile_ops import ReduceOp, ScanOp
from tileir.dialect.types import dtype_of, is_tile, shape_of
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp
from tileir.explanation import Loop, Loss

_WORTH_MENTIONING_BYTES = 2048


def _written_loop_around(op: ir.OpView, origins: Origins) -> ir.OpView | None:
    loops = (outer for outer in ancestors(op) if isinstance(outer, LOOPS))
    return next((loop for loop in loops if isinstance(origins.at(loop.location), WrittenLoop)), None)


def explain_loops(kernel: func.FuncOp, origins: Origins, remarks: Sequence[Remark]) -> Iterator[Loop | Loss]:
    """Loops that touch no array, but in the loops that they hold, are left out."""
    received: defaultdict[Origin | None, dict[ir.OpView, Counter[NewPipeOp]]] = defaultdict(dict)
    ops: list[ir.OpView] = ops_of(kernel, (ReceiveOp, Traced))
    for op in ops:
        if (isinstance(op, ReceiveOp) or op.access) and (loop := _written_loop_around(op, origins)) is not None:
            pipes = received[origins.at(loop.location)].setdefault(loop, Counter())
            pipes.update([op.pipe.owner] if isinstance(op, ReceiveOp) else [])
    for written in filter(received.__contains__, origins.all(WrittenLoop)):
        pipes = max(received[written].values(), key=len)  # passes copy loops, and the producer's copy receives nothing
        choices = {said.message: None for said in remarks if not said.is_loss and origins.at(said.location) is written}
        yield Loop(written.where, "; ".join([*(_stages(*item) for item in pipes.items()), *choices]) or "none")
        if any(pipe.stages == 1 and not pipe.fixed for pipe in pipes):
            cause = "shared memory has room for only one stage, so loads and dots take turns"
            yield Loss(written.where, f"{cause}; take a shorter step along the summed axis")
    yield from _changes_of_layout(kernel, origins)


def _stages(pipe: NewPipeOp, per_trip: int) -> str:
    text = f"{pipe.stages} of {' and '.join(map(arena.describe, pipe.buffers))}"
    return text + f", used in {per_trip} places" * (per_trip > 1)


def _changes_of_layout(kernel: func.FuncOp, origins: Origins) -> Iterator[Loss]:
    for op in ops_of(kernel, SharedOp):
        is_collective = type(origins.at(op.location)) is Origin  # their parts must meet there
        if op.purpose != arena.CHANGE_OF_LAYOUT or is_collective or _written_loop_around(op, origins) is None:
            continue
        if (size := arena.footprint(op)[0]) >= _WORTH_MENTIONING_BYTES:
            cause = f"{arena.describe(op.result_type)} changes its layout through {size} bytes of shared memory"
            cure = "if it is transposed or reshaped, do that to its view, or outside the loop"
            yield Loss(line_of(op.location), f"{cause} on every trip; {cure}")


def late_loads(kernel: func.FuncOp, origins: Origins) -> Iterator[Remark]:
    """Ask just after `tile-pipeline-loops`. Later passes hide what a load depends on."""
    if functions.hand_schedule_of(kernel):
        return
    ops: list[ir.OpView] = ops_of(kernel, (MmaOp, WarpMmaOp, *LOOPS))
    dots = [op for op in ops if isinstance(origins.at(op.location), WrittenDot)]
    loops, indices = {loop for dot in dots for loop in ancestors(dot) if isinstance(loop, LOOPS)}, Indices(kernel)
    for load in ops_of(kernel, LoadOp):
        size = math.prod(shape_of(load.result_type)) * dtype_of(load.result_type).itemsize
        is_late = indices.is_argument(load.array) and not load.explicit and not in_producer(load)
        matters = is_late and size >= _WORTH_MENTIONING_BYTES and _written_loop_around(load, origins) in loops
        if matters and not can_come_between_dots(load, kernel) and (cause := _why_late(load, indices)):
            yield Remark(load.location, f"{load.access.partition(' ')[2]} is not fetched ahead: {cause}", is_loss=True)


def _why_late(load: LoadOp, indices: Indices) -> str:
    if functions.schedule_of(indices.kernel).warps + targets.WARPGROUP_WARPS > targets.MAX_WARPS:
        return f"the block has no room for a producer's warps; use warps={targets.MAX_WARPS // 2}"
    is_operand = [type(user) for user in users(load.result)] == [FillOp]
    if not is_settled(load, load, indices):
        return "" if is_operand else why_not_constant(indices)  # an operand's access says so itself
    changing = values_made_in(innermost_loop(load))  # a scalar from before the loop can be posted
    needed = Slice([load], stops_at=lambda value: not is_tile(value.type) and value not in changing)
    blockers = [value.owner for value in needed.values if is_tile(value.type) and _needs_other_threads(value, indices)]
    if blockers:
        line = min(line_of((op.owner if isinstance(op, ir.Block) else op).location).line for op in blockers)
        cure = "work it out from scalars that are known before the loop, or read it from an array"
        return f"its position, or whether it runs, depends on a tile that threads compute at line {line}; {cure}"
    if is_operand:
        return ""
    if not (chip := functions.target_of(indices.kernel)).has_tma:
        return f"threads use its elements, and {chip.name} has no TMA to fetch such tiles"
    cure = "read a plain box of an aligned array with no fill, or take smaller steps"
    return f"TMA cannot fetch it, or two stages of it do not fit; {cure}"


def _needs_other_threads(tile: ir.Value, indices: Indices) -> bool:
    """Whether it is more than a function of coordinates, scalars and arrays, element by element."""
    op = tile.owner
    if isinstance(op, LoadOp):
        return not is_settled(op, op, indices)
    return isinstance(op, (ir.Block, *CONTROL, AtomicRmwOp, ReduceOp, ScanOp, AccumulatedOp, WarpMmaOp))
