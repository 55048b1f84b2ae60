from __future__ import annotations

import math
from dataclasses import dataclass

from mlir.dialects import func

from tileir import targets
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.lookahead import can_run_ahead
from tileir.analysis.tensor_maps import TmaPlan, plan_tma
from tileir.analysis.vectors import closest_axis, vector_width
from tileir.dialect import functions
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.folded_ops import FillOp, LoadOp
from tileir.dialect.structure import erase_dead_ops, in_loop, ops_of, users
from tileir.dialect.types import dtype_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.memory import unaligned_rows
from tileir.passes.memory.accesses import SMALLEST_ASYNC_BYTES
from tileir.passes.products.prefetch import loads_behind, prefetch, prefetched_bytes

_LEAST_STAGES = 2
_WAITING_BYTES_A_THREAD = 160
_LEAST_BYTES = 2048  # a producer's threads load a smaller tile in one go
_MOST_BYTES_A_THREAD = 256  # an operand passes through registers whole, where a producer takes it in pieces


@dataclass(frozen=True)
class StageRaw(Pass, name="tile-stage-raw"):
    """Fetch as they lie the operands that must be shifted, converted or transposed, and finish them on the chip.

    A producer that did that work would wait for each load. Asynchronous copies keep whole stages in flight.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        fills = [op for op in ops_of(kernel, FillOp) if op.barrier is None and in_loop(op)]
        has_producer = functions.schedule_of(kernel).warps + targets.WARPGROUP_WARPS <= targets.MAX_WARPS
        if not fills or not has_producer or functions.hand_schedule_of(kernel):
            return
        indices = Indices(kernel)
        fills = [fill for fill in fills if can_run_ahead(fill, indices)]
        raw = {fill: load for fill in fills if (load := _raw_load(fill, indices))}
        # A finished operand has one buffer, and its raw form takes its place in the stages.
        stages = functions.options_of(kernel).stages or _LEAST_STAGES
        added = sum(stages * _raw_bytes(load, indices) for load in raw.values())
        added += sum((stages - 1) * layout_of_buffer(fill.buffer).size for fill in fills if fill not in raw)
        threads = functions.schedule_of(kernel).warps * targets.WARP
        is_large = any(layout_of_buffer(fill.buffer).size > threads * _MOST_BYTES_A_THREAD for fill in raw)
        if not raw or is_large or added > arena.spare_bytes(kernel):
            return
        _finish_in_turn(raw, threads)
        for load in raw.values():
            if _is_unaligned(load, indices):
                unaligned_rows.read_through_buffer(load, indices)
            else:
                prefetch(load, indices, may_widen=False, may_guard=True)
        erase_dead_ops(kernel)


def _finish_in_turn(raw: dict[FillOp, LoadOp], threads: int) -> None:
    """Operands wait in registers for the last dot to free their buffers. If both do not fit, the smaller follows."""
    sizes = {fill: layout_of_buffer(fill.buffer).size for fill in raw}
    if len(raw) != 2 or sum(sizes.values()) <= threads * _WAITING_BYTES_A_THREAD:
        return
    small, large = sorted(raw, key=sizes.__getitem__)
    if small.value == raw[small].result and set(users(small.buffer)) & set(users(large.buffer)):
        if small == next(iter(raw)):  # the first in program order
            small.move_after(large)
        raw[small].move_before(small)


def _raw_load(fill: FillOp, indices: Indices) -> LoadOp | None:
    """The load that an operand is made of, unless a copy can take it straight to the operand's buffer."""
    shape, layout = shape_of(fill.value.type), layout_of_buffer(fill.buffer)
    loads = [load for load in loads_behind(fill.value) or [] if shape_of(load.result_type) == shape]
    if len(loads) != 1 or len(shape) != 2 or len(users(loads[0].result)) > 1:
        return None
    (load,) = loads
    if math.prod(shape) * dtype_of(load.result_type).itemsize < _LEAST_BYTES:
        return None
    is_copy = load.result == fill.value and closest_axis(load, indices) == layout.inner
    has_tma = functions.target_of(indices.kernel).has_tma
    if is_copy and has_tma and isinstance(plan_tma(load, layout, indices), TmaPlan):
        return None
    return load if _is_unaligned(load, indices) or (has_tma and not is_copy) else None


def _is_unaligned(load: LoadOp, indices: Indices) -> bool:
    width, _ = vector_width(load, indices, closest_axis(load, indices))
    return width * dtype_of(load.result_type).itemsize < SMALLEST_ASYNC_BYTES and unaligned_rows.suits(load, indices)


def _raw_bytes(load: LoadOp, indices: Indices) -> int:
    if _is_unaligned(load, indices):
        return layout_of_buffer(unaligned_rows.raw_buffer_type(load, indices)).size
    return prefetched_bytes(load, indices)
