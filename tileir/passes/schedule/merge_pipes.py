from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import func

from tileir import targets
from tileir.dialect import functions
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp, ReleaseOp
from tileir.dialect.structure import erase_dead_ops, ops_of, users
from tileir.dialect.verifier import walk
from tileir.passes.base import Pass


@dataclass(frozen=True)
class MergePipes(Pass, name="tile-merge-pipes"):
    """Let pipes with stages of one kind share a ring, where the readers never hold stages of both at once."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        position = {op: number for number, op in enumerate(walk(kernel))}
        rings: dict[NewPipeOp, list[range]] = {}
        for pipe in ops_of(kernel, NewPipeOp):
            uses = [user for user in users(pipe.result) if isinstance(user, (ReceiveOp, ReleaseOp))]
            places = [position[op] for op in uses]
            held = range(min(places, default=0), max(places, default=0) + 1)
            ring = next((ring for ring, spans in rings.items() if _fits(pipe, held, ring, spans)), pipe)
            rings.setdefault(ring, []).append(held)
            if ring is not pipe:
                # Pipes of one loop take turns, so each needs its share of the ring.
                ring.stages = min(ring.stages + pipe.stages * (not ring.fixed), targets.MAX_STAGES)
                pipe.result.replace_all_uses_with(ring.result)
        erase_dead_ops(kernel)


def _fits(pipe: NewPipeOp, held: range, ring: NewPipeOp, spans: list[range]) -> bool:
    alike = (pipe.buffers, pipe.arrivals, pipe.fixed) == (ring.buffers, ring.arrivals, ring.fixed)
    return alike and all(span.stop <= held.start or held.stop <= span.start for span in spans)
