"""One word of shared memory, with an mbarrier that says it is full and one that says it is empty."""

from __future__ import annotations

from mlir.dialects import llvm

from tileir.analysis import arena
from tileir.dialect.mailbox_ops import CollectOp, NewMailboxOp, PostOp
from tileir.lowering.rules.control import producer_threads
from tileir.lowering.rules.mbarriers import Mbarrier
from tileir.lowering.scalars import Int, advance, bitcast, bits_of, i32, integer, register_type, resize
from tileir.lowering.thread import Thread, Variable, rule


class _Mailbox:
    def __init__(self, thread: Thread, op: NewMailboxOp) -> None:
        full, empty, word = arena.span_of(op)[:: arena.MBARRIER_BYTES]
        self.full, self.empty = Mbarrier(thread, Int(i32(full))), Mbarrier(thread, Int(i32(empty)))
        self.word = advance(thread.arena_pointer, word)
        self._phase = Variable(thread, 1)

    def next_phase(self) -> Int:
        self._phase.set(phase := self._phase.get() ^ 1)
        return phase


@rule(NewMailboxOp)
def _new_mailbox(thread: Thread, op: NewMailboxOp) -> None:
    """The first pipe's barrier, which follows, shows these to the block."""
    mailbox = thread.values[op.result] = _Mailbox(thread, op)
    with thread.only_if(thread.is_leader):
        mailbox.full.initialise(Int(i32(1)))
        mailbox.empty.initialise(Int(i32(producer_threads(thread))))


@rule(PostOp)
def _post(thread: Thread, op: PostOp) -> None:
    mailbox: _Mailbox = thread.values[op.mailbox]
    phase, value = mailbox.next_phase(), None if op.value is None else thread.scalar(op.value)
    with thread.only_if(thread.is_leader):
        mailbox.empty.wait(phase ^ 1)  # at first, the phase before the first
        if value is not None:
            llvm.store(resize(bits_of(value), 64), mailbox.word)
        mailbox.full.arrive()


@rule(CollectOp)
def _collect(thread: Thread, op: CollectOp) -> None:
    mailbox: _Mailbox = thread.values[op.mailbox]
    mailbox.full.wait(mailbox.next_phase())
    for value in op.results:
        kind = register_type(value.type)
        thread.values[value] = bitcast(resize(llvm.load(integer(64), mailbox.word), kind.width), kind)
    mailbox.empty.arrive()
