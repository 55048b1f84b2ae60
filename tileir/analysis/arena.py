"""The bytes that buffers, barriers and pipes take in shared memory."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir.algebra.linear import round_up
from tileir.dialect import functions
from tileir.dialect.access_ops import BarrierOp, SharedOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.declaration import error, source_line
from tileir.dialect.mailbox_ops import NewMailboxOp
from tileir.dialect.pipe_ops import NewPipeOp
from tileir.dialect.structure import ops_of
from tileir.dialect.types import ViewType

MBARRIER_BYTES = 8
CHANGE_OF_LAYOUT = "change of layout"
Owner = SharedOp | BarrierOp | NewPipeOp | NewMailboxOp


@dataclass(frozen=True)
class PipeLayout:
    """The stages come first, then a full barrier for each, then an empty barrier for each."""

    buffers: tuple[int, ...]
    """Each buffer's offset in its stage."""
    stage_bytes: int
    alignment: int

    @staticmethod
    def of(pipe: NewPipeOp) -> PipeLayout:
        layouts = [layout_of_buffer(kind) for kind in pipe.buffers]
        offsets, size = [], 0
        for kind in pipe.kinds:
            end = 0
            for layout in layouts[kind.start : kind.stop]:
                offsets.append(round_up(end, layout.alignment))
                end = offsets[-1] + layout.size
            size = max(size, end)
        alignment = max(layout.alignment for layout in layouts)
        return PipeLayout(tuple(offsets), round_up(size, alignment), alignment)


def pipe_bytes(pipe: NewPipeOp, stages: int) -> int:
    """If it keeps no more than `stages`, where it may drop any."""
    kept = pipe.stages if pipe.fixed else min(pipe.stages, stages)
    return kept * (PipeLayout.of(pipe).stage_bytes + 2 * MBARRIER_BYTES)


def footprint(op: Owner) -> tuple[int, int]:
    """Size and alignment."""
    if isinstance(op, BarrierOp):
        return MBARRIER_BYTES, MBARRIER_BYTES
    if isinstance(op, NewMailboxOp):  # a full barrier, an empty one, and a word
        return 3 * MBARRIER_BYTES, MBARRIER_BYTES
    if isinstance(op, NewPipeOp):
        return pipe_bytes(op, op.stages), PipeLayout.of(op).alignment
    layout = layout_of_buffer(op.result)
    return layout.size, layout.alignment


def describe(buffer: ir.Type) -> str:
    view = ViewType.of(buffer)
    padded = view.layout.padded if view.layout else view.shape
    return f"{view.dtype}{list(view.shape)}" + f" padded to {list(padded)}" * (padded != view.shape)


def _cures(owners: Collection[Owner]) -> str:
    """Only those that would free bytes of these owners."""
    buffers = [op for op in owners if isinstance(op, SharedOp)]
    pipes = [op for op in owners if isinstance(op, NewPipeOp)]
    kinds = [*(op.result_type for op in buffers), *(kind for pipe in pipes for kind in pipe.buffers)]
    is_padded = any(layout_of_buffer(kind).padded != ViewType.of(kind).shape for kind in kinds)
    cures = ["Shrink the largest of these" + ", along an axis that is not padded" * is_padded]
    if any(pipe.stages > 1 for pipe in pipes):
        cures.append("use fewer stages")
    if sum(op.purpose == SharedOp.fields["purpose"].default for op in buffers) > 1:
        cures.append("free buffers sooner")
    return ", or ".join(cures)


def too_large(owners: Collection[Owner], size: int, limit: int) -> str:
    lines = [f"the kernel needs {size} bytes of shared memory, and the limit is {limit}. {_cures(owners)}."]
    for op in owners:
        if isinstance(op, SharedOp):
            what = f"{op.purpose} {describe(op.result_type)}"
        elif isinstance(op, NewPipeOp):
            what = f"{op.stages} stages of {' and '.join(map(describe, op.buffers))}"
        else:
            what = "barrier"
        lines.append(f"  {source_line(op) or 'unknown line'}: {what}, {footprint(op)[0]} bytes")
    return "\n".join(lines)


def is_by_warps(buffer: ir.Value) -> bool:
    return isinstance(buffer.owner, SharedOp) and buffer.owner.by_warps


def offset_of(op: Owner) -> int:
    if op.offset is None:
        raise error(op, "shared memory is not laid out yet. Run tile-allocate-shared first.")
    return op.offset


def span_of(op: Owner) -> range:
    return range(offset_of(op), offset_of(op) + footprint(op)[0])


def budget(kernel: func.FuncOp) -> int:
    """A block's share of its SM's shared memory."""
    return functions.target_of(kernel).share_of_sm(functions.schedule_of(kernel).blocks_per_sm)


def spare_bytes(kernel: func.FuncOp, stages: int = 3) -> int:
    """What is left if pipes keep no more than `stages`, less some room for barriers and padding."""
    buffers = [op.result_type for op in ops_of(kernel, SharedOp)]
    for pipe in ops_of(kernel, NewPipeOp):
        buffers += pipe.buffers * (pipe.stages if pipe.fixed else min(pipe.stages, stages))
    return functions.target_of(kernel).shared_bytes - sum(layout_of_buffer(buffer).size for buffer in buffers) - 2048
