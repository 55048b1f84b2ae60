"""Loads code for the CPU model."""

from __future__ import annotations

from tileir.launch_plan import LaunchPlan
from tileir.runtime import _native, status
from tileir.runtime.binary import Binary


def load(binary: Binary) -> _native.Launcher:
    from tileir import pipeline

    entry, keepalive = pipeline.load_host(binary.code, binary.plan.entry, _native.model_symbols())
    return launcher_at(entry, keepalive, binary.plan)


def launcher_at(entry: int, keepalive: object, plan: LaunchPlan) -> _native.Launcher:
    """A launcher for the function `void entry(const char* params, const ThreadInfo* info)` at an address."""

    def report(words: list[int], fault: tuple[str, str, int] | None) -> None:
        # The kernel's own report comes first, because a skipped access may be why it faulted later.
        if words[0] or fault is None:
            raise status.reported_error(plan.sites, words)
        class_name, message, site = fault
        raise status.error_at(plan.sites, site, class_name, message)

    return _native.HostLauncher(plan, entry, keepalive, report)
