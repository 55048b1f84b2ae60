"""The ops that only a kernel compiled for the checker has."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir.dialect.declaration import FLAG, INT, TEXT, TYPES, Effect, Op, attribute, one_of, operand, operands
from tileir.dialect.types import BUFFER, INDEX, ViewType

WAS_UNCHECKED = "tile.was_unchecked"
"""Marks a reporting access that the source has as an unchecked one."""
_EVENT_VALUES = {
    "block": 3,
    "buffer": 1,
    "stage": 2,
    "shared": 4,
    "global": 4,
    "atomic": 2,
    "atomic_end": 0,
    "fence": 0,
    "accumulator": 2,
}


class NoteBlockOp(Op, mnemonic="note_block"):
    """What follows is the work of the grid's block `ids`, whichever of the hardware's runs it."""

    effect = Effect.WRITE
    ids: Sequence[ir.Value] = operands(INDEX)

    def check(self) -> None:
        self.expect("the length of `ids` to be", 3, len(self.ids))


class NoteBufferOp(Op, mnemonic="note_buffer"):
    """From here on the bytes at `offset` are called `label`, and hold nothing yet. `holds` is empty for an mbarrier."""

    effect = Effect.WRITE
    label: str = attribute(TEXT)
    offset: int = attribute(INT)
    holds: tuple[ir.Type, ...] = attribute(TYPES, default=())
    stages: int = attribute(INT, default=1)
    stage_bytes: int = attribute(INT, default=0)

    def check(self) -> None:
        laid_out = all(BUFFER.accepts(kind) and ViewType.of(kind).layout for kind in self.holds)
        self.require(laid_out and len(self.holds) < 2, "`holds` must be one shared buffer with a layout, or none")


class NoteStageOp(Op, mnemonic="note_stage"):
    """These warps fill a stage of the ring at `offset`, or receive one. Each block must do both equally often."""

    effect = Effect.WRITE
    offset: int = attribute(INT)
    received: bool = attribute(FLAG, default=False)


class CheckMultipleOp(Op, mnemonic="check_multiple"):
    """Fails the launch unless `value` is a multiple of `multiple_of`, whatever the passes take as known."""

    effect = Effect.WRITE
    value: ir.Value = operand(INDEX)
    multiple_of: int = attribute(INT)

    def check(self) -> None:
        self.require(self.multiple_of > 0, f"`multiple_of` must be positive, got {self.multiple_of}")


class TellOp(Op, mnemonic="thread_tell"):
    """A thread's call of the CPU model's `tileir_check_<event>`."""

    effect = Effect.WRITE
    syntax = "$event"
    event: str = attribute(one_of(*_EVENT_VALUES))
    values: Sequence[ir.Value] = operands(INDEX, default=())

    def check(self) -> None:
        self.expect("the length of `values` to be", _EVENT_VALUES[self.event], len(self.values))
