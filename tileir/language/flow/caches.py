"""What `functools` caches. A result that is made under run-time control flow outlives it, so it is state too."""

from __future__ import annotations

import contextlib
import dis
import gc
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

Listener = Callable[[types.FrameType, Any], None]


class Cache:
    """An `lru_cache`, and how many of its results have been seen as they were made."""

    def __init__(self, name: str, function: Any) -> None:
        self.name, self._function = name, function
        self._misses: int = function.cache_info().misses
        maker = function.__wrapped__
        self._is_class = isinstance(maker, type)
        self.code = getattr(maker.__init__ if self._is_class else maker, "__code__", None)

    def results(self) -> list[Any]:
        return results_of(self._function)

    def has_unseen_results(self) -> bool:
        counts = self._function.cache_info()
        return counts.maxsize != 0 and counts.misses > self._misses

    def new_results(self, frame: types.FrameType, returned: Any) -> list[Any]:
        """What it is about to keep, now that `frame` returns."""
        if frame.f_code is not self.code or not self.has_unseen_results():
            return []
        self._misses += 1
        return [first_argument(frame) if self._is_class else returned]


def results_of(cache: Any) -> list[Any]:
    """A bounded `lru_cache` refers to its results among other things, and an unbounded one to a dict of them."""
    counts = cache.cache_info()
    if not counts.currsize:  # its own dict could not be told from a result
        return []
    parts = [part for part in gc.get_referents(cache) if part is not vars(cache)]
    if counts.maxsize is None:
        return [result for part in parts if isinstance(part, dict) for result in part.values()]
    return [part for part in parts if not (isinstance(part, dict) and any(map(_is_link, part.values())))]


def _is_link(value: object) -> bool:
    return type(value).__name__ == "_lru_list_elem"


def first_argument(frame: types.FrameType) -> Any:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


class _ReturnHook(list[tuple[set[Any], Listener]]):
    def __call__(self, frame: types.FrameType, event: str, value: Any) -> _ReturnHook | None:
        """As a trace function, it hears of a frame's return only if it has answered the call."""
        hook = None
        for codes, listener in self:
            if frame.f_code in codes:
                hook = self
                if event == "return" and _has_returned(frame):
                    listener(frame, value)
        return hook


def _has_returned(frame: types.FrameType) -> bool:
    """The event is the same for an exception."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


@contextlib.contextmanager
def on_return(codes: set[Any], listener: Listener) -> Iterator[None]:
    """Shows `listener` each result of `codes` before the caller can change it, unless Python's two hooks are taken."""
    outer: Any = sys.getprofile()
    install: Callable[[Any], None] = sys.setprofile
    if outer is not None and not isinstance(outer, _ReturnHook):
        outer, install = sys.gettrace(), sys.settrace
    hook = _ReturnHook() if outer is None else outer
    if not codes or not isinstance(hook, _ReturnHook):
        yield
        return
    hook.append((codes, listener))
    install(hook)
    try:
        yield
    finally:
        install(outer)
        hook.pop()
