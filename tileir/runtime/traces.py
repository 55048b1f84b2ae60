"""The variants of one kernel. Each trace is kept with guards on what it read, and is used only while they hold."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence

from tileir.runtime import _native
from tileir.runtime.guards import Watch, failed_guards, guards_of, has_other_threads
from tileir.runtime.locks import compiling
from tileir.runtime.variant import Variant

_TRACES_PER_KEY = 8
"""So a global may go back and forth among a few values, and cost no trace."""


@dataclasses.dataclass
class Trace:
    variant: Variant
    roots: Sequence[object]
    guards: _native.Guards
    watch: Watch


class Traces:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, list[Trace]] = {}
        self._variants: dict[tuple[str, str], Variant] = {}

    def current(
        self, key: Hashable, target: str, make_tile_ir: Callable[[], str], find_roots: Callable[[], Sequence[object]]
    ) -> Trace:
        with compiling:
            for trace in self._by_key.get(key, ()):
                if trace.guards.hold():
                    return trace
            valid = [trace for traces in self._by_key.values() for trace in traces if trace.guards.hold()]
            had_other_threads, roots = has_other_threads(), find_roots()
            watch = Watch(roots)
            with watch.tracing():
                tile_ir = make_tile_ir()
            # A kernel may change things as it is traced, such as a counter. Its variants must not evict each other.
            for trace in valid:
                if not trace.guards.hold():
                    guards = guards_of(trace.roots)
                    if not trace.watch.is_disturbed(had_other_threads):
                        trace.guards = guards
            variant = self._variants.setdefault((tile_ir, target), Variant(tile_ir, target))
            trace = Trace(variant, roots, guards_of(roots), watch)
            if watch.is_disturbed(had_other_threads):  # the guards may have a newer value than the trace read
                return dataclasses.replace(trace, guards=failed_guards())
            self._by_key[key] = [trace, *self._by_key.get(key, ())][:_TRACES_PER_KEY]
            return trace
