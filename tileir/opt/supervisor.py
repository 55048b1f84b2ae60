"""Runs the tool in a child process. MLIR's passes and LLVM abort on some IR, and the user should get a diagnostic."""

from __future__ import annotations

import mmap
import os
import signal
import sys
from collections.abc import Callable

from tileir.opt.diagnostics import COMMAND_LINE, Diagnostic, Position

_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)
_ACTIVITY_BYTES = 8192


class Activity:
    """What the child is doing, in memory that outlives it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _ACTIVITY_BYTES)
        self.begin(COMMAND_LINE, "reading the command line")

    def begin(self, where: Position, doing: str) -> None:
        last_words = str(Diagnostic(where, f"MLIR crashed while {doing}")).encode(errors="replace")
        self._memory[:] = last_words[:_ACTIVITY_BYTES].ljust(_ACTIVITY_BYTES, b"\0")

    def last_words(self) -> str:
        return self._memory[:].rstrip(b"\0").decode(errors="replace")


def supervise(work: Callable[[Activity], int]) -> int:
    """The exit code for this process. It returns in the child too, so that both end as Python programs do."""
    activity = Activity()
    for number in (signal.SIGINT, signal.SIGPIPE):  # end at once and quietly, as a native tool does
        signal.signal(number, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        return work(activity)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, frame: os.kill(child, received))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -code in _CRASHES:
        print(f"{activity.last_words()} ({signal.Signals(-code).name})", file=sys.stderr)
        return 1
    return code if code >= 0 else 128 - code
