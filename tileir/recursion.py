"""Room on the stack for the compiler, which recurses as deep as a kernel's expressions, branches and views nest."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 10_000  # few enough for a C stack of 8 MiB, should every call go through C


class _Room:
    """The limit is the whole process's, so the first thread in raises it, and the last one out puts it back."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = self.usual_limit = 0


_room = _Room()
os.register_at_fork(after_in_child=lambda: setattr(_room, "lock", threading.Lock()))


@contextmanager
def deep_recursion() -> Iterator[None]:
    with _room.lock:
        if not _room.users:
            _room.usual_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_room.usual_limit, _FRAMES))
        _room.users += 1
    try:
        yield
    finally:
        with _room.lock:
            _room.users -= 1
            if not _room.users:
                sys.setrecursionlimit(_room.usual_limit)
