"""The one form in which the tools report anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Position(NamedTuple):
    file: str
    line: int = 1
    column: int = 1


COMMAND_LINE = Position("<command line>")


class Diagnostic(Exception):
    """An error is raised. A warning or a remark is only collected, and a note belongs to one of the three."""

    def __init__(
        self, where: Position, message: str, severity: str = "error", notes: Sequence[Diagnostic] = ()
    ) -> None:
        super().__init__(where, message)
        self.where, self.message, self.severity, self.notes = where, message, severity, notes

    def __str__(self) -> str:
        own = f"{self.where.file}:{self.where.line}:{self.where.column}: {self.severity}: {self.message}"
        return "\n".join([own, *map(str, self.notes)])


def describe(failure: BaseException) -> str:
    """An unexpected exception, on one line."""
    return ": ".join([type(failure).__name__, *str(failure).strip().splitlines()[:1]])
