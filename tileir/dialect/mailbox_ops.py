"""The ops by which the other warps tell the producer what it cannot know. They may change between releases."""

from __future__ import annotations

from mlir import ir

from tileir.dialect.declaration import INT, Effect, Op, attribute, operand, result, results
from tileir.dialect.types import MAILBOX, SCALAR


class NewMailboxOp(Op, mnemonic="new_mailbox"):
    """Room for one message to the producer. Both roles must meet its `tile.post`s and `tile.collect`s in one order."""

    effect = Effect.ALLOCATE
    result_type: ir.Type = result(MAILBOX, init=False)
    offset: int | None = attribute(INT, default=None)


class MailboxOp(Op):
    effect = Effect.WRITE
    mailbox: ir.Value = operand(MAILBOX)

    def check(self) -> None:
        self.require(isinstance(self.mailbox.owner, NewMailboxOp), "`mailbox` must come from tile.new_mailbox")


class PostOp(MailboxOp, mnemonic="post"):
    """Sends `value` to the producer. With none, it says that the block's writes so far have landed."""

    value: ir.Value | None = operand(SCALAR, default=None)


class CollectOp(MailboxOp, mnemonic="collect"):
    """The producer waits for the next `tile.post`, and gets its value if it has one."""

    result_types: list[ir.Type] = results(SCALAR)

    def check(self) -> None:
        super().check()
        self.require(len(self.results) <= 1, f"a message has at most one value, got {len(self.results)}")
