"""Turns what a failed kernel left behind into the error for the user's line."""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Callable, Sequence

from tileir import errors
from tileir.launch_plan import Site

TAG_UNIT = 2**32


class _Word(int):
    """A reported value. The format specs `unsigned` and `float` say what its 64 bits hold."""

    def __format__(self, spec: str) -> str:
        (value,) = struct.unpack({"unsigned": "Q", "float": "d"}.get(spec, "q"), struct.pack("q", self))
        return f"{value:g}" if spec == "float" else str(value)


class TagsByCaller(dict[tuple[str, int], int]):
    """A status tag for each line that launches a kernel, as a GPU reports a failure after the call has returned."""

    def __init__(self, new_tag: Callable[[errors.SourceLine], int]) -> None:
        self._new_tag = new_tag

    def __missing__(self, caller: tuple[str, int]) -> int:
        return self.setdefault(caller, self._new_tag(errors.SourceLine(*caller)))


def library_folders() -> tuple[str, ...]:
    """Of the frames between a launch and the user's call. `ti.nn` goes through PyTorch's dispatcher."""
    torch_file = getattr(sys.modules.get("torch"), "__file__", None)
    return errors.PACKAGE_FOLDER, *([os.path.dirname(torch_file) + os.sep] if torch_file else [])


def is_library_assertion(site: Site) -> bool:
    """One that tests the values that its caller gave."""
    return site.error == errors.KernelAssertionError.__name__ and site.file.startswith(errors.PACKAGE_FOLDER)


def reported_error(
    sites: Sequence[Site], words: Sequence[int], caller: errors.SourceLine | None, reporter: str = ""
) -> errors.TileError:
    """The error that a kernel wrote to its status words. `caller` is the user's line that launched it, if known."""
    index = words[0] % TAG_UNIT
    if index >= len(sites):
        return errors.TileError("a kernel's status was overwritten. Look for an unchecked write out of bounds.")
    site = sites[index]
    message = site.message.format(*map(_Word, words[1:])) + (f" ({reporter})" if reporter else "")
    if caller and is_library_assertion(site):
        return errors.KernelAssertionError(f"{message} (tested at {site.file}:{site.line})", caller)
    return error_at(sites, index, site.error, message)


def error_at(sites: Sequence[Site], index: int, class_name: str, message: str) -> errors.TileError:
    where = errors.SourceLine(sites[index].file, sites[index].line) if 0 <= index < len(sites) else None
    return getattr(errors, class_name, errors.TileError)(message, where)
