"""The places that hold Python's values."""

from __future__ import annotations

import contextlib
import dataclasses
import types
from typing import Any

from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.flow.jumps import RESULT
from tileir.language.flow.merging import UNBOUND


@dataclasses.dataclass(eq=False)
class Slot:
    """A place that holds a value. `name` is how the user would spell it."""

    name: str
    holder: Any
    key: Any = None

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError

    def lose(self, reason: str | None) -> None:
        """Leave the slot without a value. For a variable, that is an error only if it is read.

        There is no `reason` if nothing can read it.
        """
        if reason is None:
            return self.set(UNBOUND)
        message = f"{'the returned value' if self.name == RESULT else f'`{self.name}`'} {reason}"
        if not isinstance(self.holder, types.CellType) or self.name == RESULT:
            raise CompileError(message)
        tracing.current().lost[self.name] = message
        self.set(UNBOUND)


class Item(Slot):
    """Of a list, a deque or a dict. Globals and most attributes are items of a dict."""

    def get(self) -> Any:
        return dict.get(self.holder, self.key, UNBOUND) if isinstance(self.holder, dict) else self.holder[self.key]

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict) and value is UNBOUND:
            self.holder.pop(self.key, None)
        else:
            self.holder[self.key] = value


class Field(Slot):
    """One of an object's `__slots__`, or the contents of a variable's cell."""

    def get(self) -> Any:
        try:
            return object.__getattribute__(self.holder, self.key)
        except (ValueError, AttributeError):
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            return object.__setattr__(self.holder, self.key, value)
        with contextlib.suppress(AttributeError):
            object.__delattr__(self.holder, self.key)


@dataclasses.dataclass(eq=False)
class Attribute(Slot):
    """Of a class or an instance. Where the holder has none of its own, its class or its base gives `inherited`."""

    inherited: Any = UNBOUND

    def get(self) -> Any:
        return vars(self.holder).get(self.key, self.inherited)

    def set(self, value: Any) -> None:
        kind: Any = type if isinstance(self.holder, type) else object
        if value is not self.inherited:
            kind.__setattr__(self.holder, self.key, value)
        elif self.key in vars(self.holder):
            kind.__delattr__(self.holder, self.key)


def cells_of(function: Any) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def variable(name: str, cell: types.CellType) -> Slot:
    return Field(name, cell, "cell_contents")
