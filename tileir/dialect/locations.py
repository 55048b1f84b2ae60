"""From MLIR's locations, which front ends may name, fuse and nest, to the lines that errors show."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from mlir import ir

from tileir.errors import CompileError, SourceLine

NOTE = re.compile(r"(.*?):(\d+):(\d+): note: (.*)", re.DOTALL)
"""How a note with a place is spelt, among the `__notes__` of an exception."""
_MOST_CALLERS = 10


def frames(location: ir.Location) -> Iterator[ir.Location]:
    """The place in a file, and then those of the calls that led there. Of fused places, the first stands for all."""
    if location.is_a_file():
        yield location
    elif location.is_a_name():
        yield from frames(location.child_loc)
    elif location.is_a_callsite():
        yield from frames(location.callee)
        yield from frames(location.caller)
    elif location.is_a_fused():
        yield from next((frames(part) for part in location.locations if in_file(part) is not None), ())


def in_file(location: ir.Location) -> ir.Location | None:
    return next(frames(location), None)


def line_of(location: ir.Location) -> SourceLine | None:
    at = in_file(location)
    return None if at is None else SourceLine(at.filename, at.start_line)


def error_at(location: ir.Location, message: str) -> CompileError:
    where = line_of(location)
    if where is None and location.is_a_name():
        message += f' (at "{location.name_str}")'
    failure = CompileError(message, where)
    for caller in itertools.islice(frames(location), 1, 1 + _MOST_CALLERS):
        add_note(failure, caller, "called from here")
    return failure


def add_note(failure: BaseException, location: ir.Location, message: str) -> None:
    """Point at a second place. Python prints the note under the error, and so does `tileir-opt`."""
    at = in_file(location)
    failure.add_note(message if at is None else f"{at.filename}:{at.start_line}:{at.start_col}: note: {message}")
