"""Windows, reshapes, tilings and im2col."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir.language.arithmetic import cdiv, maximum
from tileir.language.lazy import dialect, ir
from tileir.language.tile import Index, Tile, as_tuple, static_int
from tileir.language.tracing import build, refusal
from tileir.language.views.base import (
    Layer,
    as_extents,
    as_indices,
    index_operands,
    is_same,
    is_static,
    not_negative,
    product,
)
from tileir.language.views.requirements import require, require_equal
from tileir.language.views.sources import HostArray
from tileir.language.views.view import Extents, View

_BOUNDARIES = ("zero", "clamp", "wrap", "reflect")
_IM2COL_LIMIT = 2**15


@dataclass(frozen=True, eq=False, repr=False)
class Window(Layer):
    origin: Extents
    extents: Extents
    boundary: tuple[str, ...]

    _name = "window"
    _run_time = ("origin", "extents")

    def _extents(self) -> Sequence[Index]:
        whole = self.source.shape
        return [new if is_same(new, old) else maximum(new, 0) for new, old in zip(self.extents, whole)]

    def keeps_elements(self, axis: int) -> bool:
        """Whether no position on `axis` is sent to another element of the source."""
        return self.boundary[axis] in ("none", "zero")

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        boundary = self.boundary if set(self.boundary) != {"none"} else ()
        return build(dialect.window, result, source, index_operands(self.origin), index_operands(self.shape), boundary)


def window(view: View, origin: Any, shape: Any, boundary: Any = None) -> View:
    corner = as_indices(origin, "window: the origin", view.ndim)
    extents = as_extents(shape, "window: the shape", view.ndim)
    rules = as_tuple(boundary) if isinstance(boundary, (tuple, list)) else (boundary,) * view.ndim
    if len(rules) != view.ndim or any(rule is not None and rule not in _BOUNDARIES for rule in rules):
        raise refusal(
            f"window: the boundary must be None or one of {_BOUNDARIES}, or a tuple of {view.ndim} such; "
            f"got {boundary!r}"
        )
    layer = Window(view, corner, extents, tuple(rule or "none" for rule in rules))
    return _on_overlap(layer) if isinstance(view, HostArray) and is_static(corner + extents) else layer


def _on_overlap(layer: Any) -> View:
    """The same window over only the part of the array that it covers, which is all that a tensor map should see."""
    parts, origin, is_inside = [], [], True
    for axis, (start, extent, limit) in enumerate(zip(layer.origin, layer.extents, layer.source.shape)):
        fits = start >= 0 and start + extent <= limit
        is_inside &= fits
        first, end = (min(max(n, 0), limit) for n in (start, start + extent))
        parts.append(slice(first, end) if fits or layer.keeps_elements(axis) else slice(0, limit))
        origin.append(start - parts[-1].start)
    overlap = layer.source[tuple(parts)]
    return overlap if is_inside else Window(overlap, tuple(origin), layer.extents, layer.boundary)


@dataclass(frozen=True, eq=False, repr=False)
class Reshaped(Layer):
    """Without `extents`, it is flat."""

    extents: Extents | None

    _name = "reshaped view"
    _run_time = ("extents",)

    def _extents(self) -> Sequence[Index]:
        return [product(self.source.shape)] if self.extents is None else not_negative(self.extents)

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        return build(dialect.reshaped, result, source, index_operands(self.shape))


def _reshaped(view: View, extents: Extents | None) -> View:
    layer = Reshaped(view, extents)
    return (isinstance(view, HostArray) and is_static(layer.shape) and view.reshaped(layer.shape)) or layer


def flat(view: View) -> View:
    return view if view.ndim == 1 else _reshaped(view, None)


def reshape(view: View, shape: Sequence[Any]) -> View:
    extents = list(as_extents(shape, "reshape: the shape", least=-1))
    refused = "reshape: a view of shape ", view.shape, " cannot take the shape ", tuple(extents), ", whose size differs"
    unknown = [axis for axis, extent in enumerate(extents) if is_same(extent, -1)]
    if len(unknown) > 1:
        raise refusal(f"reshape: at most one extent may be -1, got {tuple(extents)}")
    if unknown and len(extents) == 1:
        return flat(view)
    # Extents on both sides cancel, so that `v.reshape(-1, v.shape[-1])` needs no test at run time.
    old, new = list(view.shape), []
    for extent in (extent for axis, extent in enumerate(extents) if axis not in unknown):
        twin = next((place for place, other in enumerate(old) if other is extent), None)
        if isinstance(extent, Tile) and twin is not None:
            del old[twin]
        else:
            new.append(extent)
    size, known = product(old), product(new)
    if unknown:
        require(not is_same(known, 0), *refused)
        extents[unknown[0]] = size // known
        known = known * extents[unknown[0]]
    require_equal(size, known, *refused)
    return _reshaped(view, tuple(extents))


@dataclass(frozen=True, eq=False, repr=False)
class Tiled(Layer):
    tile_shape: Extents

    _name = "tiled view"

    def _extents(self) -> Sequence[Index]:
        sizes = not_negative(self.tile_shape)
        return [*map(cdiv, self.source.shape, sizes), *sizes]

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        return build(dialect.tiled, result, source, index_operands(self.shape[self.source.ndim :]))


def tiled(view: View, shape: Any) -> View:
    return Tiled(view, as_extents(shape, "tiled: the tile's shape", view.ndim, least=1))


@dataclass(frozen=True, eq=False, repr=False)
class Im2col(Layer):
    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]

    _name = "im2col view"

    def _extents(self) -> Sequence[Index]:
        images, *sides, channels = self.source.shape
        places = [
            maximum((side + (2 * padding - dilation * (kernel - 1) - 1)) // stride + 1, 0)
            for side, kernel, stride, padding, dilation in zip(
                sides, self.kernel, self.stride, self.padding, self.dilation
            )
        ]
        return product([images, *places]), product([*self.kernel, channels])

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        return build(dialect.im2col, result, source, self.kernel, self.stride, self.padding, self.dilation)


def im2col(view: View, **geometry: Any) -> View:
    if view.ndim != 4:
        raise refusal(f"im2col needs an NHWC view of rank 4, and the shape is {view.shape}")
    pairs: dict[str, Any] = {}
    for name, given in geometry.items():
        pair = tuple(static_int(n, f"im2col: `{name}`") for n in as_tuple(given))
        pair, least = pair * 2 if len(pair) == 1 else pair, 0 if name == "padding" else 1
        if len(pair) != 2 or not all(least <= n < _IM2COL_LIMIT for n in pair):
            raise refusal(f"im2col: `{name}` is one or two integers from {least} to {_IM2COL_LIMIT - 1}, got {given}")
        pairs[name] = pair
    return Im2col(view, **pairs)
