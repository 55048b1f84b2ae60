"""A progress bar that shows on a terminal, and leaves nothing behind."""

from __future__ import annotations

import sys

_WIDTH = 24


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._is_shown = total > 0 and sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> Progress:
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        filled = _WIDTH * self._done // max(self._total, 1)
        self._show(f"{self._label} [{'#' * filled:{_WIDTH}}] {self._done}/{self._total}")

    def _show(self, line: str) -> None:
        if self._is_shown:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
