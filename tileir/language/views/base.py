"""What the kinds of view share: the class of layers, and checks on the numbers that describe them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tileir import dtypes, targets
from tileir.dtypes import DType
from tileir.language.arithmetic import maximum
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import Strength, as_number, fits_i64
from tileir.language.tile import Index, Tile, as_tuple, convert, describe, index_scalar, operand
from tileir.language.tracing import refusal
from tileir.language.views.view import Extents, View


@dataclass(frozen=True, eq=False, repr=False)
class Layer(View):
    """A view that lies over another. By itself it changes nothing."""

    source: View

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", shape := tuple(self._extents()))
        if len(shape) > targets.MAX_RANK:
            raise refusal(f"{self._name}: a view has at most {targets.MAX_RANK} axes, and this one has {self.ndim}")
        for extent in shape:
            if not isinstance(extent, Tile) and extent > targets.MAX_EXTENT:
                raise refusal(f"{self._name}: an extent is at most {targets.MAX_EXTENT}, and the shape is {shape}")

    def _extents(self) -> Sequence[Index]:
        return self.source.shape

    @property
    def dtype(self) -> DType:
        return self.source.dtype

    def _why_read_only(self) -> str | None:
        return self.source._why_read_only()

    def _type_taken(self, offered: DType) -> DType:
        return self.source._type_taken(offered)

    def _emit(self, written: DType | None = None) -> ir.Value:
        source = self.source._emit(written)
        return self._emit_over(self._type(dialect.ViewType.of(source).dtype, written is not None), source)

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        return source


def stack_of(view: View) -> Iterator[View]:
    """The layers from the top down, and last the source."""
    yield view
    while isinstance(view, Layer):
        yield (view := view.source)


def as_index(value: object, what: str) -> Index:
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, Tile) and value.dtype.is_integer and not value.shape:
        if (value.dtype, value._strength) == (dtypes.i64, Strength.WEAK):
            return value
        wide = convert(value, dtypes.i64)
        index = index_scalar(wide._use())
        index._divisor = wide._divisor
        return index
    number = as_number(value)
    if not isinstance(number, int) or isinstance(number, bool) or not fits_i64(number):
        raise refusal(f"{what} must be a 64-bit integer scalar, not {describe(value)}")
    return number


def as_indices(values: Any, what: str, rank: int | None = None) -> Extents:
    each = f"{what}: each entry"
    indices = tuple([as_index(value, each) for value in as_tuple(values)])
    if rank is not None and len(indices) != rank:
        raise refusal(f"{what} needs one entry for each of the view's {rank} axes, got {len(indices)}: {indices}")
    return indices


def as_extents(values: Any, what: str, rank: int | None = None, least: int = 0) -> Extents:
    extents = as_indices(values, what, rank)
    for extent in extents:
        if not isinstance(extent, Tile) and not least <= extent <= targets.MAX_EXTENT:
            raise refusal(f"{what} must have extents from {least} to {targets.MAX_EXTENT}, got {extents}")
    if len(extents) > targets.MAX_RANK:
        raise refusal(f"{what} has at most {targets.MAX_RANK} axes, got {len(extents)}")
    return extents


def not_negative(extents: Sequence[Index]) -> list[Index]:
    return [max(extent, 0) if type(extent) is int else maximum(extent, 0) for extent in extents]


def product(extents: Sequence[Index]) -> Index:
    total: Index = 1
    for extent in extents:
        total = total * extent
    return total


def is_static(extents: Sequence[Index]) -> bool:
    return Tile not in map(type, extents)


def is_same(a: Index | None, b: Index | None) -> bool:
    """Whether two numbers are known to be equal, without running the kernel."""
    return a is b if isinstance(a, Tile) or isinstance(b, Tile) else a == b


def index_operands(indices: Sequence[Index]) -> list[ir.Value]:
    return [operand(index, dtypes.i64) for index in indices]
