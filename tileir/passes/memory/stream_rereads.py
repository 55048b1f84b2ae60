from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import func, scf

from tileir.analysis.indices import Indices
from tileir.analysis.workload import follows_block_id
from tileir.dialect.folded_ops import LoadOp, StoreOp
from tileir.dialect.structure import LOOPS, has_signed_index, ops_of
from tileir.dialect.tile_ops import DotOp
from tileir.passes.base import Pass


@dataclass(frozen=True)
class StreamRereads(Pass, name="tile-stream-rereads"):
    """Where a block walks twice over its part of an array, as over a long row, let the last walk stream.

    What it has read for the last time, and what it writes, then leave L2 before what other blocks will read again.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        loops = [loop for loop in ops_of(kernel, scf.ForOp) if has_signed_index(loop) and not ops_of(loop, LOOPS)]
        if len(loops) < 2 or ops_of(kernel, DotOp):
            return
        indices = Indices(kernel)
        walks = [_walks(loop, indices) for loop in loops]
        for number, loop in enumerate(loops):
            earlier, later = (
                {op.array for ops in part for op in ops} for part in (walks[:number], walks[number + 1 :])
            )
            last_reads = [load for load in walks[number] if load.array not in later]
            if any(load.array in earlier for load in last_reads):
                stores = [op for op in ops_of(loop, StoreOp) if indices.is_argument(op.array) and op.array not in later]
                for access in (*last_reads, *stores):
                    access.cache = access.cache or "streaming"


def _walks(loop: scf.ForOp, indices: Indices) -> list[LoadOp]:
    """The loads that move with the loop, and with the block."""

    def is_walk(load: LoadOp) -> bool:
        coords, trip = [indices[coord] for coord in load.coords], indices[loop.induction_variable].variables
        moves = any(trip <= coord.variables for coord in coords)
        return moves and any(follows_block_id(coord, axis) for coord in coords for axis in range(3))

    return [load for load in ops_of(loop, LoadOp) if indices.is_argument(load.array) and is_walk(load)]
