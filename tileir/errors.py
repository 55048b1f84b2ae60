"""The errors that tileir raises, and the source position that each one carries."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def user_line(skipped: tuple[str, ...] = (PACKAGE_FOLDER,)) -> SourceLine | None:
    """The innermost line on the call stack that lies outside the `skipped` folders."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    return None if frame is None else SourceLine(frame.f_code.co_filename, frame.f_lineno)


class TileError(Exception):
    """The base of every tileir error. `where` defaults to the user's line that is running."""

    def __init__(self, message: str, where: SourceLine | None = None) -> None:
        self.message = message
        self.where = where or user_line()
        super().__init__(message, self.where)

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class CompileError(TileError):
    """A kernel or a piece of IR cannot be compiled."""


class LaunchError(TileError):
    """The arguments, the grid or the device do not suit the kernel."""


class OutOfBoundsError(TileError):
    """A reporting access left its view, or a tensor map got a position that the hardware faults on."""


class KernelAssertionError(TileError, AssertionError):
    """An `assert` on a run-time condition failed."""


class RaceError(TileError):
    """Two accesses touch the same memory with nothing to order them."""


class DeadlockError(TileError):
    """A barrier is awaited that can never complete."""
