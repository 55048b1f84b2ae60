"""Loads code for the CPU model."""

from __future__ import annotations

from collections.abc import Collection

from tileir.arrays import arrays_in
from tileir.errors import user_line
from tileir.launch_plan import LaunchPlan
from tileir.runtime import _native, status
from tileir.runtime.arguments import Call
from tileir.runtime.binary import Binary


def load(binary: Binary) -> _native.HostLauncher:
    from tileir import pipeline

    entry, keepalive = pipeline.load_host(binary.code, binary.plan.entry, _native.model_symbols())
    return launcher_at(entry, keepalive, binary.plan)


class CheckedLauncher:
    """Runs code that was compiled for the checker."""

    def __init__(self, binary: Binary) -> None:
        self._launcher, self._plan = load(binary), binary.plan

    def launch(self, grid: list[int], call: Call, written: Collection[int]) -> None:
        arrays = [
            (name, array, index in written)
            for index, leaf in enumerate(call.leaves)
            if arrays_in(leaf)
            for name, array in zip(call.array_names(index), arrays_in(leaf))
        ]
        self._launcher.check(grid, call.packed, self._plan, arrays)


def launcher_at(entry: int, keepalive: object, plan: LaunchPlan) -> _native.HostLauncher:
    """A launcher for the function `void entry(const char* params, const ThreadInfo* info)` at an address."""

    def report(words: list[int], fault: tuple[str, str, int] | None, reporter: str) -> None:
        # The kernel's own report comes first, because a skipped access may be why it faulted later.
        if words[0] or fault is None:
            raise status.reported_error(plan.sites, words, user_line(status.library_folders()), reporter)
        class_name, message, site = fault
        raise status.error_at(plan.sites, site, class_name, message)

    return _native.HostLauncher(plan, entry, keepalive, report)
