"""Locks that a forked child can take. It has only the thread that forked, so nobody else would release them."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import time
import weakref
from typing import Any

_FORK_WAIT_SECONDS = 5.0
_IMPORT_POLL_SECONDS = 0.01

compiling = threading.RLock()
"""Held while tracing, compiling or loading, so that each happens once however many threads ask."""

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_forking = threading.local()


def new_lock() -> threading.Lock:
    """A lock that is free in a forked child."""
    _locks.add(lock := threading.Lock())
    return lock


def new_reentrant_lock() -> threading.RLock:
    _locks.add(lock := threading.RLock())
    return lock


def _is_importing() -> bool:
    """The compiler is imported by the first launch, and a module that is half imported stays locked in a child."""
    import_locks = importlib._bootstrap._module_locks.copy()  # type: ignore[attr-defined]
    owners = (getattr(lock(), "owner", None) for name, lock in import_locks.items() if name.startswith("tileir."))
    return any(owner not in (None, threading.get_ident()) for owner in owners)


def _property_locks() -> list[Any]:
    """In Python 3.11, each of the compiler's cached properties has one lock for all its objects."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tileir.") and module]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    members = [member for kind in classes for member in vars(kind).values()]
    return [each.lock for each in members if isinstance(each, functools.cached_property) and hasattr(each, "lock")]


def _before_fork() -> None:
    """Lets the compiler come to rest. The wait has a limit, as a kernel's Python may be waiting for this thread."""
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    _forking.has_lock = False  # should Ctrl-C end the wait
    _forking.has_lock = compiling.acquire(timeout=_FORK_WAIT_SECONDS)
    while _is_importing() and time.monotonic() < deadline:
        time.sleep(_IMPORT_POLL_SECONDS)


def _after_fork_in_parent() -> None:
    if _forking.has_lock:
        compiling.release()


def _after_fork_in_child() -> None:
    _after_fork_in_parent()
    for lock in [*_locks] if _forking.has_lock else [*_locks, compiling, *_property_locks()]:
        lock._at_fork_reinit()  # type: ignore[union-attr]


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
