from __future__ import annotations

import os
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir.analysis import arena
from tileir.dialect.access_ops import BarrierOp, SharedOp
from tileir.dialect.buffers import buffer_type
from tileir.dialect.checker_ops import CheckMultipleOp, NoteBufferOp, NoteStageOp
from tileir.dialect.declaration import source_line
from tileir.dialect.functions import hand_schedule_of
from tileir.dialect.mailbox_ops import NewMailboxOp
from tileir.dialect.pipe_ops import AcquireOp, NewPipeOp, ReceiveOp
from tileir.dialect.structure import before, ops_of
from tileir.dialect.tile_ops import AssumeOp
from tileir.passes.base import Pass


@dataclass(frozen=True)
class AddNotes(Pass, name="tile-add-notes"):
    """For the checker, once tiles are placed: name each part of shared memory, test assumptions, count stages."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        for op in ops_of(kernel, (SharedOp, BarrierOp, NewPipeOp, NewMailboxOp, AssumeOp)):
            with before(op):
                if isinstance(op, SharedOp):
                    is_users = op.purpose.isidentifier() and op.purpose != "buffer"
                    name = op.purpose if is_users else _made_by(op, op.purpose)
                    NoteBufferOp(name, arena.offset_of(op), (op.result_type,))
                elif isinstance(op, BarrierOp):
                    NoteBufferOp(_made_by(op, "barrier"), arena.offset_of(op))
                elif isinstance(op, NewPipeOp):
                    _note_pipe(op)
                elif isinstance(op, NewMailboxOp):
                    _note_mailbox(op)
                elif isinstance(op, AssumeOp):
                    CheckMultipleOp(op.value, op.multiple_of)
        for step in ops_of(kernel, (AcquireOp, ReceiveOp)) if hand_schedule_of(kernel) else ():
            with before(step):
                NoteStageOp(arena.offset_of(step.pipe.owner), received=isinstance(step, ReceiveOp))


def _made_by(op: ir.OpView, what: str) -> str:
    at = source_line(op)
    return f"<{what} at {os.path.basename(at.file)}:{at.line}>" if at else f"<{what}>"


def _note_mailbox(mailbox: NewMailboxOp) -> None:
    start, word = arena.offset_of(mailbox), buffer_type((1,), ir.IntegerType.get_signless(64))
    NoteBufferOp(_made_by(mailbox, "mailbox's barrier"), start, (), 2, arena.MBARRIER_BYTES)
    NoteBufferOp(_made_by(mailbox, "mailbox"), start + 2 * arena.MBARRIER_BYTES, (word,))


def _note_pipe(pipe: NewPipeOp) -> None:
    start, layout = arena.offset_of(pipe), arena.PipeLayout.of(pipe)
    for number, (kind, offset) in enumerate(zip(pipe.buffers, layout.buffers)):
        NoteBufferOp(_made_by(pipe, f"operand {number}"), start + offset, (kind,), pipe.stages, layout.stage_bytes)
    if pipe.overlays:  # one thing must own these bytes, whichever kind of stage they hold
        whole = buffer_type((layout.stage_bytes,), ir.IntegerType.get_signless(8))
        NoteBufferOp(_made_by(pipe, "stage"), start, (whole,), pipe.stages, layout.stage_bytes)
    for number, state in enumerate(("full", "empty")):
        first = start + pipe.stages * (layout.stage_bytes + number * arena.MBARRIER_BYTES)
        NoteBufferOp(_made_by(pipe, f"{state} barrier"), first, (), pipe.stages, arena.MBARRIER_BYTES)
