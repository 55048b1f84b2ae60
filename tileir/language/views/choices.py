"""Views that run-time control flow chooses between: how they come apart into what it carries, and go back together.

Control flow carries only numbers: the origins and extents of the layers, which memory lies under them, and which array
of a list that is.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir.dtypes import DType
from tileir.language import tracing
from tileir.language.arithmetic import where
from tileir.language.lazy import dialect, ir
from tileir.language.tile import Index, Tile
from tileir.language.views.base import is_same, stack_of
from tileir.language.views.lists import Member, ViewList
from tileir.language.views.sources import Memory
from tileir.language.views.strided import Strided
from tileir.language.views.view import View


class Candidates:
    """The arrays, lists and shared buffers that a view may lie on."""

    def __init__(self, memories: Sequence[Memory | ViewList]) -> None:
        self.memories = memories

    def joined(self, other: Candidates) -> Candidates | None:
        """These themselves if they include the others, and `None` if no one view can stand for them all."""
        memories = list(dict.fromkeys([*self.memories, *other.memories]))
        agree = len({(memory.dtype, memory.ndim) for memory in memories}) == 1
        if not agree or not all(memory._handle._region.is_open for memory in memories):
            return None
        return self if len(memories) == len(self.memories) else Candidates(memories)


def _number_of(memory: Memory | ViewList) -> int:
    numbers = tracing.current().memory_numbers
    return numbers.setdefault(memory, len(numbers))


@dataclass(frozen=True, eq=False, repr=False)
class Chosen(View):
    """`first` if `test` holds, and otherwise `second`. `parts` are what it was made of."""

    test: Tile
    first: View
    second: View
    parts: dict[str, Any]

    _name = "view that is chosen at run time"

    def __post_init__(self) -> None:
        pairs = zip(self.first.shape, self.second.shape)
        self._set_shape([a if is_same(a, b) else where(self.test, a, b) for a, b in pairs])

    @property
    def dtype(self) -> DType:
        return self.first.dtype

    def _why_read_only(self) -> str | None:
        return self.first._why_read_only() or self.second._why_read_only()

    def _emit(self, written: DType | None = None) -> ir.Value:
        first, second = self.first._emit(written), self.second._emit(written)
        return tracing.build(
            dialect.choose, self._type(self.dtype, written is not None), self.test._use(), first, second
        )


def kind_of(view: View) -> type:
    """Views of one kind have the same parts."""
    return Memory if isinstance(view, (Memory, Chosen)) else type(view)


def parts_of(view: View) -> tuple[dict[str, Any], Sequence[str]]:
    """Its parts by name, and the names of those whose Python numbers may become run-time values."""
    if isinstance(view, Chosen):
        return view.parts, ("which", "index")
    if isinstance(view, Memory):
        memory, index = (view._arrays, view._index) if isinstance(view, Member) else (view, 0)
        return {"candidates": Candidates([memory]), "which": _number_of(memory), "index": index}, ("which", "index")
    parts = {field.name: getattr(view, field.name) for field in dataclasses.fields(view)}  # type: ignore[arg-type]
    if isinstance(view, Strided):  # so that `x[:n]` and `x[i:]` have one structure
        parts |= {"origin": tuple(view.starts), "extents": view.shape, "steps": tuple(view.strides)}
    return parts, view._run_time


def assembled(model: View, parts: dict[str, Any]) -> View:
    """A view of the kind of `model`."""
    if kind_of(model) is not Memory:
        return type(model)(*parts.values())

    def view_of(memory: Memory | ViewList, index: Index = parts["index"]) -> View:
        return Member(memory, index) if isinstance(memory, ViewList) else memory

    def chosen(otherwise: View, memory: Memory | ViewList) -> View:
        return Chosen(parts["which"] == _number_of(memory), view_of(memory), otherwise, parts)

    first, *others = parts["candidates"].memories
    return functools.reduce(chosen, others, view_of(first))


def structure_of(view: View) -> str:
    *layers, source = stack_of(view)
    name = "an array" if kind_of(source) is Memory else source._name
    return " over ".join([*(layer._name for layer in layers), f"{name} of {source.dtype} with {source.ndim} axes"])
