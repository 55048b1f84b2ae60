from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import func

from tileir import targets
from tileir.analysis.arena import PipeLayout
from tileir.dialect import functions
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import erase_dead_ops, in_loop, ops_of, users
from tileir.dialect.verifier import walk
from tileir.passes.base import Pass

_MOST_UNEQUAL = 2  # the ratio of two stages' sizes. Past it, the smaller would waste too much of the larger's room


@dataclass(frozen=True)
class MergePipes(Pass, name="tile-merge-pipes"):
    """Let pipes share their stages, where the readers never hold stages of both at once.

    Stages of one kind share anywhere. Those of different kinds share between loops, which then each have all the room.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        pipes = ops_of(kernel, NewPipeOp)
        if len(pipes) < 2 or functions.hand_schedule_of(kernel):
            return
        position = {op: number for number, op in enumerate(walk(kernel))}
        kept: dict[NewPipeOp, list[range]] = {}
        for pipe in pipes:
            places = [position[user] for user in users(pipe.result) if isinstance(user, (ReceiveOp, ReleaseOp))]
            held = range(min(places, default=0), max(places, default=0) + 1)
            free = [other for other, spans in kept.items() if other.fixed == pipe.fixed and _is_apart(held, spans)]
            alike = (other for other in free if _first_buffer(pipe, other) is not None)
            host = next(alike, None) or next((other for other in free if _is_another_phase(pipe, other)), pipe)
            kept.setdefault(host, []).append(held)
            if host is not pipe:
                _move(pipe, host)
        erase_dead_ops(kernel)


def _is_apart(held: range, spans: list[range]) -> bool:
    return all(span.stop <= held.start or held.stop <= span.start for span in spans)


def _first_buffer(pipe: NewPipeOp, host: NewPipeOp) -> int | None:
    """Where the host's kind of stage that is the pipe's starts, among its buffers."""
    return next((kind.start for kind in host.kinds if host.buffers[kind.start : kind.stop] == pipe.buffers), None)


def _is_another_phase(pipe: NewPipeOp, host: NewPipeOp) -> bool:
    own, others = ([user for user in users(op.result) if isinstance(user, ReceiveOp)] for op in (pipe, host))
    shares_a_loop = any(a.operation.block == b.operation.block for a in own for b in others)
    small, large = sorted(PipeLayout.of(op).stage_bytes for op in (pipe, host))
    return all(map(in_loop, own + others)) and not shares_a_loop and large <= _MOST_UNEQUAL * small


def _move(pipe: NewPipeOp, host: NewPipeOp) -> None:
    if (first := _first_buffer(pipe, host)) is None:
        first = len(host.buffers)
        host.overlays, host.buffers = (*host.overlays, first), host.buffers + pipe.buffers
    # Pipes of one loop alternate, so each needs its share of the stages.
    host.stages = min(host.stages + pipe.stages * (not host.fixed), targets.MAX_STAGES)
    for stage in users(pipe.result):
        if isinstance(stage, StageOp):
            stage.index += first
    pipe.result.replace_all_uses_with(host.result)
