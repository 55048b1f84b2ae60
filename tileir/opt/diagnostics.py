"""The one form in which the tool reports anything wrong."""

from __future__ import annotations

from typing import NamedTuple


class Position(NamedTuple):
    file: str
    line: int = 1
    column: int = 1


COMMAND_LINE = Position("<command line>")


class Diagnostic(Exception):
    def __init__(self, where: Position, message: str) -> None:
        super().__init__(where, message)
        self.where, self.message = where, message

    def __str__(self) -> str:
        return f"{self.where.file}:{self.where.line}:{self.where.column}: error: {self.message}"


def describe(failure: BaseException) -> str:
    """An unexpected exception, on one line."""
    return ": ".join([type(failure).__name__, *str(failure).strip().splitlines()[:1]])
