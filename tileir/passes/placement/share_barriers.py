from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir.analysis.arena import CHANGE_OF_LAYOUT, footprint
from tileir.dialect.access_ops import FreeOp, SharedOp
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import LoadOp, ReportOp, StoreOp
from tileir.dialect.structure import effect_of, ops_of
from tileir.dialect.tile_ops import RearrangeOp
from tileir.dialect.types import layout_of
from tileir.passes.base import Pass

_SMALL_BYTES, _FEW_REGISTERS = 1024, 8


@dataclass(frozen=True)
class ShareBarriers(Pass, name="tile-share-barriers"):
    """Let independent reductions all write their warps' partial results before any reads them, behind one barrier."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        buffers = [op for op in ops_of(kernel, SharedOp) if op.purpose == CHANGE_OF_LAYOUT]
        small = [op for op in buffers if footprint(op)[0] <= _SMALL_BYTES]
        for block in dict.fromkeys(op.operation.block for op in small):
            _delay_reads(block, {op.result for op in small})


def _delay_reads(block: ir.Block, buffers: set[ir.Value]) -> None:
    """A read and the little work that follows from it move behind the next write, if nothing else needs them first."""
    delayed: list[ir.OpView] = []
    tied: set[ir.Value] = set()
    for op in list(block):
        is_read = isinstance(op, LoadOp) and op.array in buffers and tied.isdisjoint(op.coords)
        depends = not tied.isdisjoint(op.operands)
        if is_read or (depends and _is_light(op)):
            delayed.append(op)
            tied.update(op.results, [op.array] if is_read else [])
        elif depends or len(op.regions) or (effect_of(op) == Effect.WRITE and not isinstance(op, (StoreOp, ReportOp))):
            delayed, tied = [], set()
        elif isinstance(op, StoreOp) and op.array in buffers:
            for earlier in reversed(delayed):
                earlier.move_after(op)


def _is_light(op: ir.OpView) -> bool:
    if isinstance(op, (FreeOp, RearrangeOp)):
        return True
    layouts = filter(None, map(layout_of, op.results.types))
    is_pure = effect_of(op) == Effect.NONE and len(op.results) > 0 and not len(op.regions)
    return is_pure and all(len(layout.offsets) <= _FEW_REGISTERS for layout in layouts)
