"""Whether CPU launches run under the checker."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_inside = ContextVar("tileir.checking", default=False)


@contextmanager
def checking() -> Iterator[None]:
    """Check this thread's CPU launches for races, stray accesses and false assumptions. GPU launches are unchanged."""
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


def is_checking() -> bool:
    return _inside.get() or os.environ.get("TILEIR_CHECK", "") not in ("", "0")
