"""Values packed into words, and the view that decodes them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir import dtypes
from tileir.dtypes import PACKED_BITS, DType
from tileir.language.arithmetic import cdiv
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import as_dtype, as_number
from tileir.language.rearrange import normal_axis
from tileir.language.tile import Index, Tile, Value, operand
from tileir.language.tracing import build, refusal
from tileir.language.views.base import Layer, as_extents, is_static, product
from tileir.language.views.calls import Computed
from tileir.language.views.requirements import require, require_equal
from tileir.language.views.sources import HostArray, as_view
from tileir.language.views.view import Extents, View

_ONLY_INT = frozenset((int,))


def _unpacked_shape(words: Extents, word_bytes: int, format: str, axis: int) -> Extents:
    word, value, shape = 8 * word_bytes, PACKED_BITS[format], list(words)
    shape[axis] = shape[axis] * (word // value) if word >= value else shape[axis] // (value // word)
    return tuple(shape)


def _find_blocks(words: Extents, word_bytes: int, format: str, axis: int, block: Any) -> tuple[Extents, Extents]:
    if block is None:
        raise refusal("decoded: `scales` and `zeros` need `block`, the extent on each axis that shares one of them")
    if not isinstance(block, (tuple, list)):
        block = [block if each == axis else 1 for each in range(len(words))]
    extents = as_extents(block, "decoded: `block`", len(words), least=1)
    require(is_static(extents), f"decoded: `block` must be known at compile time, got {extents}")
    return extents, tuple(map(cdiv, _unpacked_shape(words, word_bytes, format, axis), extents))


_known_blocks = functools.lru_cache(maxsize=1024)(_find_blocks)
"""For plain ints, as a program may build the same view for each launch."""


@dataclass(frozen=True, eq=False, repr=False)
class Decoded(Layer):
    format: str
    axis: int
    element: DType
    block: Any
    scales: View | None
    zeros: View | None
    table: View | None
    global_scale: View | Value | None

    _name = "decoded"
    _run_time = ("global_scale",)

    def _extents(self) -> Sequence[Index]:
        return _unpacked_shape(self.source.shape, self.source.dtype.itemsize, self.format, self.axis)

    @property
    def dtype(self) -> DType:
        return self.element

    def _why_read_only(self) -> str | None:
        return "a view made by decoded is read-only. Write the words themselves"

    def _emit(self, written: DType | None = None) -> ir.Value:
        levels = {name: getattr(self, name) for name in ("scales", "zeros", "table")}
        operands = {name: level._emit() for name, level in levels.items() if level is not None}
        if (scale := self.global_scale) is not None:
            value = scale.read_checked((0,) * scale.ndim) if isinstance(scale, View) else scale
            operands["global_scale"] = operand(value, dtypes.f32)
        result, words = self._type(self.element, False), self.source._emit()
        return build(dialect.decoded, result, words, self.format, self.axis, block=self.block, **operands)


@dataclass(frozen=True, eq=False, repr=False)
class Packed:
    """Words that hold several values each. It has no elements to address until it is `decoded`."""

    words: View
    format: str
    axis: int

    @property
    def shape(self) -> Extents:
        """In values."""
        return _unpacked_shape(self.words.shape, self.words.dtype.itemsize, self.format, self.axis)

    @property
    def ndim(self) -> int:
        return self.words.ndim

    def decoded(
        self,
        scales: Any = None,
        block: Sequence[int] | int | None = None,
        global_scale: Any = None,
        zeros: Any = None,
        table: Any = None,
        dtype: DType = dtypes.f32,
    ) -> View:
        """A read-only view of `((code or table[code]) - zero) * scale * global_scale`, computed in f32.

        `block` is the extent on each axis that shares one scale and one zero; an int is that on the packed axis.
        """
        extents, counts = ((), ()) if scales is None and zeros is None else self._blocks(block)
        return Decoded(
            self.words,
            self.format,
            self.axis,
            as_dtype(dtype, "decoded"),
            extents,
            None if scales is None else self._per_block("scales", scales, extents, counts),
            None if zeros is None else self._per_block("zeros", zeros, extents, counts),
            None if table is None else self._table(table),
            None if global_scale is None else _scalar(global_scale),
        )

    def _blocks(self, block: Any) -> tuple[Extents, Extents]:
        """The extents of a block, and how many blocks each axis has."""
        words = self.words
        is_plain = type(block) is int or (type(block) is tuple and _ONLY_INT.issuperset(map(type, block)))
        find = _known_blocks if is_plain and isinstance(words, HostArray) else _find_blocks
        return find(words.shape, words.dtype.itemsize, self.format, self.axis, block)

    def _per_block(self, name: str, level: Any, block: Extents, expected: Extents) -> View:
        if (number := as_number(level)) is not None:
            return Computed(expected, dtypes.f32, lambda *_: number)
        view = as_view(level, f"decoded: `{name}`")
        if isinstance(view, HostArray) and isinstance(self.words, HostArray) and view.shape == expected:
            return view
        refused = f"decoded: blocks of {block} need `{name}` of shape ", expected, ", got ", view.shape
        require(view.ndim == self.ndim, *refused)
        for actual, wanted in zip(view.shape, expected):
            require_equal(actual, wanted, *refused)
        return view

    def _table(self, table: Any) -> View:
        view, codes = as_view(table, "decoded: `table`"), 2 ** PACKED_BITS[self.format]
        refused = f"decoded: {self.format} has {codes} codes, so `table` needs the shape ({codes},), got ", view.shape
        require(view.ndim == 1, *refused)
        require_equal(view.shape[0], codes, *refused)
        return view

    def _refuse(self, what: str) -> Any:
        raise refusal(f"{what}: a packed view of {self.format} has no elements to address. Use its .decoded(...) view.")

    def __getitem__(self, index: Any) -> Any:
        self._refuse("slice")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(View, name):
            raise AttributeError(f"a packed view has no attribute {name!r}")
        self._refuse(name)

    def __repr__(self) -> str:
        return f"<{self.format} packed along axis {self.axis} of {self.words!r}>"


def _scalar(scale: Any) -> View | Value:
    if isinstance(scale, Tile) and not scale.shape:
        return scale
    if (number := as_number(scale)) is not None:
        return float(number)
    view = as_view(scale, "decoded: `global_scale`, if it is not a number,")
    require_equal(product(view.shape), 1, "decoded: `global_scale` must have one element, not the shape ", view.shape)
    return view


def packed(words: Any, format: str, axis: int = -1) -> Packed:
    """8- or 32-bit integers as values of `format` along `axis`, the first in the lowest bits."""
    view = as_view(words, "packed")
    if not isinstance(format, str) or format not in PACKED_BITS:
        raise refusal(f"packed: the format must be one of {', '.join(PACKED_BITS)}; got {format!r}")
    if not (dtype := view.dtype).is_integer or dtype.itemsize not in (1, 4):
        raise refusal(f"packed: the words must be 8- or 32-bit integers, got {dtype}. Reinterpret the array first.")
    return Packed(view, format, normal_axis(axis, len(view.shape), "packed"))
