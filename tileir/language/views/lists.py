"""A parameter that takes any number of arrays, which the kernel indexes at run time."""

from __future__ import annotations

from typing import Any, NoReturn

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.facts import ArrayFacts
from tileir.language import tracing
from tileir.language.lazy import dialect, ir
from tileir.language.tile import Index, Tile, index_scalar, operand
from tileir.language.views.base import as_index
from tileir.language.views.requirements import require
from tileir.language.views.sources import Argument


class ViewList:
    """What a `list[ti.View]` is in a kernel. It has `len()`, and the `dtype` and `ndim` of its arrays."""

    def __init__(
        self, value: ir.Value, dtype: DType, rank: int, facts: ArrayFacts, read_only_reason: str | None
    ) -> None:
        self.dtype, self.ndim = dtype, rank
        self._handle, self._facts, self._read_only_reason = tracing.Traced(value), facts, read_only_reason
        self._length = index_scalar(tracing.build(dialect.length, value))
        self._name = "the list"

    def __repr__(self) -> str:
        return f"<list of arrays of {self.dtype} with {self.ndim} axes>"

    def __getitem__(self, index: Any) -> Member:
        place = as_index(index, f"the index of {self._name}")
        if not isinstance(place, Tile) and place < 0:
            place = self._length + place
        member = Member(self, place)
        is_inside = (place >= 0) & (place < self._length)
        require(is_inside, "the index ", index, f" is outside {self._name}, whose length is ", self._length)
        return member

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise CompileError(
            f"{self._name} cannot be changed. To write one of its arrays, index it, and use write_checked."
        )

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> NoReturn:
        raise CompileError(
            f"the length of {self._name} is a run-time value. Write `len(...)` in the kernel, or in a helper marked "
            "@ti.function."
        )

    def __iter__(self) -> NoReturn:
        raise CompileError(
            f"the length of {self._name} is a run-time value, so only a `for` statement can walk it. "
            "In place of zip, enumerate or a comprehension, index it in `for i in range(len(...))`."
        )

    def _as_loop(self) -> Any:
        from tileir.language.flow.loops import Range  # which merges members

        return Range(0, self._length, 1, lambda index: Member(self, index))


class Member(Argument):
    """One array of a list. If `index` is outside the list, it has no element."""

    def __init__(self, arrays: ViewList, index: Index) -> None:
        tracing.require_kernel_level("an index into a list of arrays")
        self._arrays, self._index = arrays, index
        kind = dialect.view_type([None] * arrays.ndim, arrays.dtype, "const" if arrays._read_only_reason else "mut")
        value = tracing.build(dialect.member, kind, arrays._handle._use(), operand(index, dtypes.i64))
        super().__init__(value, arrays.dtype, arrays.ndim, arrays._facts, arrays._read_only_reason)


class EmptyList(tuple[()]):
    """A list of no arrays is known at compile time, as `None` is."""

    _name = "the list"

    def __getitem__(self, index: Any) -> NoReturn:
        raise CompileError(
            f"{self._name} is empty, so there is no element or rank to compile its arrays for. "
            "Test it first: `if` on a list costs nothing."
        )
