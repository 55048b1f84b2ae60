"""Turns what a failed kernel left behind into the error for the user's line."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from tileir import errors
from tileir.launch_plan import Site

TAG_UNIT = 2**32


class _Word(int):
    """A reported value. The format specs `unsigned` and `float` say what its 64 bits hold."""

    def __format__(self, spec: str) -> str:
        (value,) = struct.unpack({"unsigned": "Q", "float": "d"}.get(spec, "q"), struct.pack("q", self))
        return f"{value:g}" if spec == "float" else str(value)


def reported_error(sites: Sequence[Site], words: Sequence[int], reporter: str = "") -> errors.TileError:
    """The error that a kernel wrote to its status words."""
    index = words[0] % TAG_UNIT
    if index >= len(sites):
        return errors.TileError("a kernel's status was overwritten. Look for an unchecked write out of bounds.")
    message = sites[index].message.format(*map(_Word, words[1:]))
    return error_at(sites, index, sites[index].error, f"{message} ({reporter})" if reporter else message)


def error_at(sites: Sequence[Site], index: int, class_name: str, message: str) -> errors.TileError:
    where = errors.SourceLine(sites[index].file, sites[index].line) if 0 <= index < len(sites) else None
    return getattr(errors, class_name, errors.TileError)(message, where)
