"""Views backed by a call, which fuse a producer or a consumer into any kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tileir import arrays, dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.lazy import dialect, ir
from tileir.language.outlining import Outlined, outline
from tileir.language.promotion import as_dtype, as_number, settled
from tileir.language.tile import Tile, Value, as_value, convert, describe, typed
from tileir.language.tracing import build, refusal
from tileir.language.views import strided
from tileir.language.views.base import Layer, as_extents, index_operands, is_same, not_negative, stack_of
from tileir.language.views.sources import as_view
from tileir.language.views.view import Extents, View


def _checked_function(what: str, fn: Any) -> Callable[..., Any]:
    if not callable(fn):
        raise refusal(f"{what} needs a function, not {describe(fn)}")
    return fn


def _argument(what: str, value: Any) -> View | Value | None:
    if value is None or (isinstance(value, Tile) and not value.shape):
        return value
    if (number := as_number(value)) is not None:
        return number
    if not (isinstance(value, View) or arrays.is_array(value)):
        raise refusal(f"{what}: the function's other arguments are views, arrays or scalars, not {describe(value)}")
    return as_view(value, what)


def _spans_last_axes(other: View, view: View) -> bool:
    """Then it is read by their coordinates alone, which shows the compiler that a bias repeats."""
    rank = len(other.shape)
    return 0 < rank <= len(view.shape) and all(map(is_same, other.shape, view.shape[-rank:]))


def function_and_others(what: str, view: View, fn: Any, others: Sequence[Any]) -> tuple[Callable[..., Any], Any]:
    arguments = [_argument(what, other) for other in others]
    for place, other in enumerate(arguments):
        if isinstance(other, View) and not _spans_last_axes(other, view):
            arguments[place] = strided.broadcast_to(other, view.shape, what)
    return _checked_function(what, fn), tuple(arguments)


def _result(what: str, value: Any) -> Value:
    return as_value(value, f"{what}: the function's result must be a value, as it")


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Layer):
    fn: Callable[..., Any]
    others: tuple[Any, ...]

    _run_time = ("others",)

    def _outline(self, given: DType, result_type: Callable[[DType], DType]) -> Outlined:
        def body(value: Tile, *coordinates: Tile) -> list[Tile]:
            others = [
                other.read_checked(coordinates[len(coordinates) - other.ndim :]) if isinstance(other, View) else other
                for other in self.others
            ]
            result = _result(self._name, self.fn(value, *others))
            return [convert(result, result_type(settled(typed(result))))]

        return outline(self._name, [given, *[dtypes.i64] * self.ndim], body)


@dataclass
class _KnownType:
    dtype: DType
    is_current: Callable[[], bool]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the view asks again


class Mapped(Elementwise):
    _name = "map"

    @property
    def dtype(self) -> DType:
        """What the function returns, which only tracing it can tell. It may change with what the function reads."""
        known = vars(self).get("_known_type")
        if known is None or not known.is_current():
            known = vars(self)["_known_type"] = self._traced_type()
        return known.dtype

    def _traced_type(self) -> _KnownType:
        if not tracing.is_tracing():
            from tileir.language.kernels import evaluate
            from tileir.runtime.guards import Watch

            watch = Watch([self])
            with watch.tracing():
                dtype = evaluate(self, lambda view: view.dtype)
            return _KnownType(dtype, watch.guards_of_result().hold)
        trace = tracing.current()
        functions = len(trace.functions)
        (dtype,) = self._outline(self.source.dtype, lambda dtype: dtype).results
        trace.drop_functions(keep=functions)
        return _KnownType(dtype, lambda: tracing.is_tracing() and tracing.current() is trace)

    def _why_read_only(self) -> str | None:
        return "a view made by map is read-only. To change what is written, use on_write"

    def _emit(self, written: DType | None = None) -> ir.Value:
        source, function = self.source._emit(), self._outline(self.source.dtype, lambda dtype: dtype)
        return build(dialect.map, self._type(function.results[0], False), source, function.captures(), function.symbol)


class OnWrite(Elementwise):
    _name = "on_write"

    def _type_taken(self, offered: DType) -> DType:
        return offered

    def _emit(self, written: DType | None = None) -> ir.Value:
        if written is None:
            return self.source._emit()
        function = self._outline(written, self.source._type_taken)
        source = self.source._emit(function.results[0])
        return build(dialect.on_write, self._type(written, True), source, function.captures(), function.symbol)


@dataclass(frozen=True, eq=False, repr=False)
class Call(View):
    """A view with no memory under it."""

    extents: Extents
    element: DType
    fn: Callable[..., Any]

    _run_time = ("extents", "views")

    def __post_init__(self) -> None:
        self._set_shape(not_negative(self.extents))

    @property
    def dtype(self) -> DType:
        return self.element

    def _emit_call(self, builder: Any, function: Outlined) -> ir.Value:
        result = self._type(self.element, builder is dialect.sink)
        return build(builder, result, index_operands(self.shape), function.captures(), function.symbol)


class Computed(Call):
    _name = "computed"

    def _why_read_only(self) -> str | None:
        return "a view made by computed is read-only. To consume what is written, use sink"

    def _emit(self, written: DType | None = None) -> ir.Value:
        def body(*coordinates: Tile) -> list[Tile]:
            return [convert(_result("computed", self.fn(*coordinates)), self.element)]

        return self._emit_call(dialect.computed, outline("computed", [dtypes.i64] * self.ndim, body))


@dataclass(frozen=True, eq=False, repr=False)
class Sink(Call):
    views: tuple[Any, ...]

    _name = "sink"

    def _emit(self, written: DType | None = None) -> ir.Value:
        if written is None:
            raise CompileError("a view made by sink cannot be read: it only passes what is written to its function")

        def body(value: Tile, *coordinates: Tile) -> list[Tile]:
            self.fn(value, coordinates, *self.views)
            return []

        function = outline("sink", [self.element, *[dtypes.i64] * self.ndim], body, may_write=True)
        return self._emit_call(dialect.sink, function)


def computed(shape: Any, dtype: DType, fn: Callable[..., Any]) -> View:
    """A read-only view whose element at `coordinates` is `fn(*coordinates)`."""
    return Computed(
        as_extents(shape, "computed: the shape"), as_dtype(dtype, "computed"), _checked_function("computed", fn)
    )


def sink(shape: Any, dtype: DType, fn: Callable[..., Any], *views: Any) -> View:
    """A write-only view that calls `fn(value, coordinates, *views)` for each element written in bounds."""
    extents, arguments = as_extents(shape, "sink: the shape"), tuple(_argument("sink", view) for view in views)
    return Sink(extents, as_dtype(dtype, "sink"), _checked_function("sink", fn), arguments)


def require_plain_memory(view: View, what: str) -> None:
    for layer in stack_of(view):
        if isinstance(layer, (Call, Elementwise)) or (isinstance(layer, Layer) and layer._name == "decoded"):
            raise refusal(f"{what} needs cells that lie in memory, and this view is made by {layer._name}")
