"""What the passes left for the checker."""

from __future__ import annotations

from mlir.dialects import arith

from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis.arena import MBARRIER_BYTES
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.checker_ops import CheckMultipleOp, NoteBlockOp, NoteBufferOp, NoteStageOp, TellOp
from tileir.dialect.types import ViewType
from tileir.errors import TileError
from tileir.launch_plan import SharedBuffer
from tileir.lowering.launch import number_of
from tileir.lowering.scalars import Int, constant, integer, like, negate
from tileir.lowering.thread import Thread, rule

_MBARRIER = SharedLayout((1,), MBARRIER_BYTES, inner=0, panel=1, swizzle=0)


@rule(NoteBlockOp)
def _note_block(thread: Thread, op: NoteBlockOp) -> None:
    TellOp("block", [thread.scalar(id) for id in op.ids])


@rule(NoteBufferOp)
def _note_buffer(thread: Thread, op: NoteBufferOp) -> None:
    layout = layout_of_buffer(op.holds[0]) if op.holds else _MBARRIER
    size = layout.size if op.holds else MBARRIER_BYTES
    buffer = SharedBuffer(
        name=op.label,
        offset=op.offset,
        size=size,
        stages=op.stages,
        stage_bytes=op.stage_bytes or size,
        shape=ViewType.of(op.holds[0]).static_shape if op.holds else (),
        padded=layout.padded,
        itemsize=layout.itemsize,
        inner=layout.inner,
        panel=layout.panel,
        panel_bytes=layout.panel_bytes,
        swizzle=layout.swizzle,
    )
    TellOp("buffer", [constant(integer(64), number_of(buffer, thread.launch.buffers))])


@rule(NoteStageOp)
def _note_stage(thread: Thread, op: NoteStageOp) -> None:
    TellOp("stage", [constant(integer(64), value) for value in (op.offset, int(op.received))])


@rule(CheckMultipleOp)
def _check_multiple(thread: Thread, op: CheckMultipleOp) -> None:
    value = thread.scalar(op.value)
    with thread.only_if(negate(Int(arith.remsi(value, like(value, op.multiple_of))).equals(0))):
        thread.report(op, TileError, f"assume: {{}} is not a multiple of {op.multiple_of}.", [value])
