"""Layouts that users write."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.lazy import dialect, ir, layout_runs
from tileir.language.outlining import outline
from tileir.language.tile import Index, Tile, as_tuple, as_value, convert, describe
from tileir.language.tracing import build, refusal
from tileir.language.views.base import Layer, as_extents, as_index, index_operands, not_negative
from tileir.language.views.view import View

T = TypeVar("T")
Static = Annotated[T, "Static"]
"""Marks a field of a `Layout` as a compile-time constant: `page: ti.Static[int]`."""


class Layout:
    """A map from a view's coordinates to its source's. Subclass it as a frozen dataclass.

    Number and view fields travel to the kernel as run-time arguments, unless they are annotated `ti.Static[...]`.
    """

    @abc.abstractmethod
    def shape(self) -> Sequence[Any]:
        """The extents of the view."""
        raise refusal(f"with_layout: {type(self).__name__} must define shape(self)")

    @abc.abstractmethod
    def to_source(self, *coordinates: Any) -> Any:
        """The source's coordinates for one element. It is traced, and may read views."""
        raise refusal(f"with_layout: {type(self).__name__} must define to_source(self, *coordinates)")

    def is_in_bounds(self, *coordinates: Any) -> Any:
        """A further test, for elements that are inside the shape."""
        return True


@dataclass(frozen=True, eq=False, repr=False)
class Relayout(Layer):
    layout: Layout

    _name = "view with a layout"

    @property
    def _what(self) -> str:
        return f"with_layout: {type(self.layout).__name__}"

    def _extents(self) -> Sequence[Index]:
        shape: Any = self.layout.shape
        return not_negative(as_extents(shape() if callable(shape) else shape, f"{self._what}'s shape"))

    def _locate(self, *coordinates: Tile) -> list[Tile]:
        found = as_tuple(self.layout.to_source(*coordinates))
        if len(found) != self.source.ndim:
            raise CompileError(
                f"{self._what}.to_source returned {len(found)} coordinates, and its source has {self.source.ndim} axes"
            )
        indices = [as_index(index, f"{self._what}.to_source: each coordinate") for index in found]
        accepted = as_value(self.layout.is_in_bounds(*coordinates), f"the result of {self._what}.is_in_bounds")
        return [*(convert(index, dtypes.i64) for index in indices), convert(accepted, dtypes.bool)]

    def runs_along(self, axis: int) -> layout_runs.Runs | None:
        """Where neighbours along `axis` go. `to_source` can be traced, and so looked into, only in a kernel."""
        if not tracing.is_tracing():
            return None
        symbol = outline("with_layout", [dtypes.i64] * self.ndim, self._locate).symbol
        return layout_runs.runs_along(next(f for f in tracing.current().functions if f.sym_name.value == symbol), axis)

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        function = outline("with_layout", [dtypes.i64] * self.ndim, self._locate)
        return build(dialect.relayout, result, source, index_operands(self.shape), function.captures(), function.symbol)


def with_layout(view: View, layout: Layout) -> View:
    if not isinstance(layout, Layout):
        raise refusal(f"with_layout takes an instance of a subclass of ti.Layout, not {describe(layout)}")
    return Relayout(view, layout)
