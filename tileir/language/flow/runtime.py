"""Everything that rewritten code calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tileir import dtypes
from tileir.language.arithmetic import maximum, minimum
from tileir.language.flow.assertions import asserted
from tileir.language.flow.branches import both, branch, choose, either, negation, truth
from tileir.language.flow.loops import Range, for_loop, while_loop
from tileir.language.flow.merging import ANYTHING
from tileir.language.flow.state import Variables
from tileir.language.printing import f_string
from tileir.language.promotion import Strength
from tileir.language.tile import Tile, convert
from tileir.language.tracing import is_tracing
from tileir.language.views.lists import ViewList

__all__ = [
    "ANYTHING", "Variables", "asserted", "both", "branch", "builtin", "choose", "either", "f_string", "for_loop",
    "negation", "truth", "while_loop",
]  # fmt: skip


def _extreme(python: Callable[..., Any], traced: Callable[[Any, Any], Any], *args: Any, **options: Any) -> Any:
    if len(args) == 1 and not isinstance(args[0], Tile):
        args = (list(args[0]),)
    items = args[0] if len(args) == 1 else args
    if options or isinstance(items, Tile) or not any(isinstance(item, Tile) for item in items):
        return python(*args, **options)
    return functools.reduce(traced, items)


def _conversion(python: type, dtype: dtypes.DType, *args: Any, **options: Any) -> Any:
    if len(args) != 1 or not isinstance(args[0], Tile) or args[0].shape:
        return python(*args, **options)
    if python is int and args[0].dtype == dtypes.u64 and args[0]._strength == Strength.WEAK:
        return args[0]  # an argument that i64 cannot hold
    return Tile(convert(args[0], dtype)._use(), dtype, (), Strength.WEAK)


def _length(*args: Any) -> Any:
    return args[0]._length if len(args) == 1 and isinstance(args[0], ViewList) else len(*args)


_BUILTINS: dict[int, Callable[..., Any]] = {
    id(range): Range.of,
    id(len): _length,
    id(min): functools.partial(_extreme, min, minimum),
    id(max): functools.partial(_extreme, max, maximum),
    id(int): functools.partial(_conversion, int, dtypes.i64),
    id(float): functools.partial(_conversion, float, dtypes.f64),
    id(bool): functools.partial(_conversion, bool, dtypes.bool),
}


def builtin(function: Any) -> Any:
    """The form of one of Python's builtins that takes run-time scalars too. The name may be the user's own."""
    return _BUILTINS.get(id(function), function) if is_tracing() else function
