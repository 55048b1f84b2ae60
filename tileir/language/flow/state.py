"""The Python state that a branch or a loop can change: its variables, and the objects that it reaches from them."""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.flow.jumps import RESULT
from tileir.language.flow.merging import UNBOUND, is_record

_MAX_DEPTH = 8


class Variables(NamedTuple):
    """The variables that a statement assigns: those that may be read later, the others, and its flag for jumps."""

    live: Sequence[str] = ()
    dead: Sequence[str] = ()
    flag: str | None = None


@dataclasses.dataclass(eq=False)
class Slot:
    """A place that holds a value: a variable's cell, an item of a list or a dict, or an attribute."""

    name: str
    holder: Any
    key: Any = None

    @property
    def is_variable(self) -> bool:
        return isinstance(self.holder, types.CellType)

    def get(self) -> Any:
        try:
            if isinstance(self.holder, (list, dict)):
                return self.holder[self.key]
            return self.holder.cell_contents if self.is_variable else getattr(self.holder, self.key)
        except (ValueError, AttributeError, KeyError):
            return UNBOUND

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict) and value is UNBOUND:
            self.holder.pop(self.key, None)
        elif isinstance(self.holder, (list, dict)):
            self.holder[self.key] = value
        elif value is not UNBOUND:
            setattr(self.holder, "cell_contents" if self.is_variable else self.key, value)
        else:
            with contextlib.suppress(AttributeError):
                delattr(self.holder, "cell_contents" if self.is_variable else self.key)

    def lose(self, reason: str | None) -> None:
        """Leave the slot without a value. For a variable, that is an error only if it is read.

        There is no `reason` if nothing can read it.
        """
        if reason is None:
            return self.set(UNBOUND)
        message = f"{'the returned value' if self.name == RESULT else f'`{self.name}`'} {reason}"
        if not self.is_variable or self.name == RESULT:
            raise CompileError(message)
        tracing.current().lost[self.name] = message
        self.set(UNBOUND)


def cells_of(function: Any) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def _members(container: Any) -> Any:
    return len(container) if isinstance(container, list) else set(container)


class State:
    """Every slot that some closures can reach, and the value that each has now."""

    def __init__(self, what: str, closures: Sequence[Callable[..., Any]], variables: Variables) -> None:
        self.what = f"the run-time {what} on line {tracing.user_frame().f_lineno}"
        self.before: dict[Slot, Any] = {}
        self._containers: list[tuple[str, Any, Any]] = []
        self._seen: set[int] = set()
        self.named: dict[str, Slot] = {}
        for closure in closures:
            for name, cell in cells_of(closure).items():
                if id(cell) not in self._seen:
                    self._seen.add(id(cell))
                    self.named[name] = Slot(name, cell)
        self.dead = {self.named[name] for name in variables.dead if name in self.named}
        for name in (*variables.live, *variables.dead):
            self.named.setdefault(name, Slot(name, closures[0].__globals__, name))  # declared `global`
        for slot in self.named.values():
            self._add(slot, 0)

    def _add(self, slot: Slot, depth: int) -> None:
        self.before[slot] = value = slot.get()
        self._explore(slot.name, value, depth + 1)

    def _explore(self, name: str, value: Any, depth: int) -> None:
        if id(value) in self._seen or depth > _MAX_DEPTH or isinstance(value, (type, types.ModuleType)):
            return
        self._seen.add(id(value))
        slots = []
        if isinstance(value, tuple):
            for place, item in enumerate(value):
                self._explore(f"{name}[{place}]", item, depth + 1)
        elif isinstance(value, (list, dict, set)):
            self._containers.append((name, value, _members(value)))
            keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
            slots = [Slot(f"{name}[{key!r}]", value, key) for key in keys]
        elif isinstance(value, types.MethodType):
            self._explore(name, value.__self__, depth)
        elif isinstance(value, types.FunctionType):
            cells = {inner: cell for inner, cell in cells_of(value).items() if id(cell) not in self._seen}
            self._seen.update(map(id, cells.values()))
            slots = [Slot(inner, cell) for inner, cell in cells.items()]
        elif type(value).__module__.startswith("tileir.language"):
            return
        elif isinstance(attributes := getattr(value, "__dict__", None), dict):
            slots = [Slot(f"{name}.{key}", attributes, key) for key in attributes]
        elif is_record(value):
            slots = [Slot(f"{name}.{field.name}", value, field.name) for field in dataclasses.fields(value)]
        for slot in slots:
            self._add(slot, depth)

    def changes(self) -> dict[Slot, Any]:
        """The slots that differ from before, with their values."""
        for name, container, members in self._containers:
            if _members(container) != members:
                raise CompileError(
                    f"the {type(container).__name__} `{name}` gains or loses items inside {self.what}. Its length is "
                    "fixed at compile time: assign to items that it already has, or loop with ti.static_range."
                )
        return {slot: value for slot, old in self.before.items() if (value := slot.get()) is not old}

    def restore(self) -> None:
        for slot in self.changes():
            slot.set(self.before[slot])
