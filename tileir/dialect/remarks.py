"""What a pass tells `explain()` that the IR will not show. Nothing is kept unless someone listens."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from mlir import ir

TRANSPOSED = "transposed"
"""Said of a dot that is computed as `(b.T @ a.T).T`."""
AHEAD_IN_REGISTERS = "loads run ahead in registers"
"""Said of a loop, and of each such load."""


class Remark(NamedTuple):
    location: ir.Location
    message: str
    is_loss: bool


_heard: ContextVar[list[Remark] | None] = ContextVar("remarks", default=None)


def remark(op: ir.OpView, choice: str) -> None:
    """How a dot is computed, or a loop is fed, in a few words."""
    _add(Remark(op.location, choice, is_loss=False))


def give_up(op: ir.OpView, message: str) -> None:
    """Something faster could not be done. Give the cause, and after a semicolon the cure."""
    _add(Remark(op.location, message, is_loss=True))


def _add(said: Remark) -> None:
    if (heard := _heard.get()) is not None:
        heard.append(said)


@contextmanager
def listening() -> Iterator[list[Remark]]:
    heard: list[Remark] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)
