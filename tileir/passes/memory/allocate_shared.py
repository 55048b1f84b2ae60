from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import func

from tileir.algebra.linear import round_up
from tileir.analysis import arena
from tileir.analysis.arena import Owner, footprint, too_large
from tileir.dialect import functions
from tileir.dialect.access_ops import BarrierOp, FreeOp, SharedOp
from tileir.dialect.declaration import error
from tileir.dialect.mailbox_ops import NewMailboxOp
from tileir.dialect.pipe_ops import NewPipeOp
from tileir.dialect.structure import LOOPS, ancestors, ops_of, users
from tileir.dialect.verifier import walk
from tileir.passes.base import Pass

_SMALL_ARENA = 16 * 1024
"""Up to here nothing is reused: that costs no occupancy, and saves the barriers between one use and the next."""


@dataclass(frozen=True)
class AllocateShared(Pass, name="tile-allocate-shared"):
    """Lay buffers, barriers and pipes out in one arena, reusing freed bytes, with as many stages as fit."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        lives = _lifetimes(kernel)
        offsets, size = _lay_out(lives, reuse=False)
        while size > _SMALL_ARENA:
            offsets, size = _lay_out(lives, reuse=True)
            if size <= (limit := arena.budget(kernel)):
                break
            blocks = functions.schedule_of(kernel).blocks_per_sm
            flexible = [op for op in lives if isinstance(op, NewPipeOp) and not op.fixed and op.stages > min(blocks, 2)]
            if flexible:
                max(flexible, key=lambda pipe: pipe.stages).stages -= 1
            elif blocks > 1:  # the plan did not know of all the buffers
                functions.update_schedule(kernel, blocks_per_sm=blocks - 1)
            else:
                raise error(max(lives, key=lambda op: footprint(op)[0]), too_large(lives, size, limit))
        for op, offset in offsets.items():
            op.offset = offset
        functions.update_schedule(kernel, shared_bytes=size)
        for free in ops_of(kernel, FreeOp):
            free.erase()


def _lifetimes(kernel: func.FuncOp) -> dict[Owner, range]:
    """The stretch of the program over which each thing's bytes are its own."""
    position = {op: number for number, op in enumerate(walk(kernel))}
    lives: dict[Owner, range] = {}
    for op in position:
        if isinstance(op, (BarrierOp, NewPipeOp, NewMailboxOp)):
            lives[op] = range(len(position))
        elif isinstance(op, SharedOp):
            if any(isinstance(user, FreeOp) for user in users(op.result)):
                lives[op] = range(position[op], max(position[user] for user in users(op.result)) + 1)
            else:  # a copy may still be in flight when the next trip of a loop begins
                loops = [position[outer] for outer in ancestors(op) if isinstance(outer, LOOPS)]
                lives[op] = range(min([position[op], *loops]), len(position))
    return lives


def _lay_out(lives: dict[Owner, range], reuse: bool) -> tuple[dict[Owner, int], int]:
    """First fit. The most aligned go first, which leaves the least padding."""
    placed: dict[Owner, range] = {}
    for op in sorted(lives, key=lambda op: (-footprint(op)[1], isinstance(op, NewPipeOp))):
        (size, alignment), life, offset = footprint(op), lives[op], 0
        rivals = (
            span
            for other, span in placed.items()
            if not reuse or (lives[other].start < life.stop and life.start < lives[other].stop)
        )
        for span in sorted(rivals, key=lambda span: span.start):
            if offset + size > span.start:
                offset = max(offset, round_up(span.stop, alignment))
        placed[op] = range(offset, offset + size)
    return {op: span.start for op, span in placed.items()}, max((span.stop for span in placed.values()), default=0)
