"""Slicing, permuting and broadcasting: the layers that only move along the source's axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir.language.arithmetic import cdiv, distance, maximum, minimum, where
from tileir.language.lazy import dialect, ir
from tileir.language.rearrange import expanded_index, permutation
from tileir.language.tile import Index, Tile
from tileir.language.tracing import build, refusal
from tileir.language.views.base import Layer, as_extents, as_index, index_operands, is_same
from tileir.language.views.requirements import require
from tileir.language.views.sources import Argument, HostArray
from tileir.language.views.view import View

NO_AXIS = -1


@dataclass(frozen=True, eq=False, repr=False)
class Strided(Layer):
    """As `tile.strided`. `None` is the origin 0, the step 1 or the whole extent, and stays known in the kernel."""

    origin: tuple[Index | None, ...]
    extents: tuple[Index | None, ...]
    steps: tuple[Index | None, ...]
    axes: tuple[int, ...]
    is_broadcast: bool = False

    _name = "strided view"
    _run_time = ("origin", "extents", "steps")

    def _extents(self) -> Sequence[Index]:
        old, shape = self.source.shape, []
        for extent, axis in zip(self.extents, self.axes):
            whole = 1 if axis == NO_AXIS else old[axis]
            shape.append(whole if extent is None else maximum(extent, 0))
        return shape

    @property
    def starts(self) -> list[Index]:
        return [0 if start is None else start for start in self.origin]

    @property
    def strides(self) -> list[Index]:
        return [1 if step is None else step for step in self.steps]

    def __bool__(self) -> bool:
        """Python's own answer would make `if v[i]:` true at compile time."""
        if not self.shape:
            raise refusal("a view of one cell is neither true nor false. Read the cell first, with read_checked.")
        return True

    def _why_read_only(self) -> str | None:
        return "a view made by broadcast_to is read-only" if self.is_broadcast else super()._why_read_only()

    def _emit_over(self, result: ir.Type, source: ir.Value) -> ir.Value:
        operands = map(index_operands, (self.starts, self.shape, self.strides))
        return build(dialect.strided, result, source, *operands, self.axes)


def _strided(
    source: View, origin: Sequence[Any], moves: Sequence[tuple[Any, Any, int]], is_broadcast: bool = False
) -> View:
    """`moves` has the extent, step and source axis of each axis."""
    extents, steps, axes = zip(*moves) if moves else ((), (), ())
    layer = Strided(source, tuple(origin), extents, steps, axes, is_broadcast)
    if not isinstance(source, HostArray) or any(isinstance(n, Tile) for n in (*origin, *extents, *steps)):
        return layer
    old = source.array.strides
    starts: Any = layer.starts
    taken = [step if extent > 1 else 1 for step, extent in zip(layer.strides, layer.shape)]
    strides: Any = [0 if axis == NO_AXIS else old[axis] * step for axis, step in zip(axes, taken)]
    offset = sum(start * stride for start, stride in zip(starts, old))
    return source.restrided(offset, layer.shape, strides, writable=not is_broadcast)


def _slice_bound(bound: Index | None, extent: Index, backward: bool, is_stop: bool) -> Index:
    """A Python int wraps and is clamped, as in NumPy. A run-time bound is taken as it is."""
    low, high = (-1, extent - 1) if backward else (0, extent)
    if bound is None:
        return low if is_stop == backward else high
    if isinstance(bound, Tile):
        return bound
    if bound < 0:
        return maximum(extent + bound, low)
    # A start past the end leaves nothing either way, and unclamped it stays a constant.
    return minimum(bound, high) if is_stop or backward else bound


def _slice(entry: slice, extent: Index, axis: int) -> tuple[Index | None, Index | None, Index | None]:
    """The origin, extent and step."""
    parts = {"start": entry.start, "stop": entry.stop, "step": entry.step}
    start, stop, step = (None if n is None else as_index(n, f"slice: the {name}") for name, n in parts.items())
    if step is None or is_same(step, 1):
        if start is None and stop is None:
            return None, None, None
        step = None
    elif is_same(step, 0):
        raise refusal(f"slice: the step on axis {axis} must not be 0")

    def bounds(backward: bool) -> tuple[Index, Index]:
        return _slice_bound(start, extent, backward, is_stop=False), _slice_bound(stop, extent, backward, is_stop=True)

    if isinstance(step, Tile):
        first, end = (where(step < 0, down, up) for down, up in zip(bounds(True), bounds(False)))
    else:
        first, end = bounds(step is not None and step < 0)
    span = distance(first, end)
    if step is None:
        return None if start is None else first, span, None
    return first, cdiv(span, step) if isinstance(step, Tile) or step > 0 else cdiv(-span, -step), step


def index(view: View, index: Any) -> View:
    origin: list[Index | None] = []
    moves: list[tuple[Index | None, Index | None, int]] = []
    for entry in expanded_index(index, view.ndim):
        axis = len(origin)
        if entry is None:
            moves.append((None, None, NO_AXIS))
        elif isinstance(entry, slice):
            start, extent, step = _slice(entry, view.shape[axis], axis)
            origin.append(start)
            moves.append((extent, step, axis))
        elif isinstance(entry, Tile) and entry.shape:
            raise refusal("slice: a tile cannot index a view. To gather, put it in the `pos` of read_checked.")
        else:
            cell, extent = as_index(entry, f"slice: the index on axis {axis}"), view.shape[axis]
            if not isinstance(cell, Tile) and not isinstance(extent, Tile) and not -extent <= cell < extent:
                raise refusal(f"slice: the index {cell} is outside axis {axis}, whose extent is {extent}")
            origin.append(extent + cell if not isinstance(cell, Tile) and cell < 0 else cell)
    return _strided(view, origin, moves)


def permute(view: View, axes: Sequence[Any]) -> View:
    return _permuted(view, permutation(axes, view.ndim))


def transposed(view: View) -> View:
    return _permuted(view, tuple(range(len(view.shape) - 1, -1, -1)))


def _permuted(view: View, axes: tuple[int, ...]) -> View:
    shape = tuple(map(view.shape.__getitem__, axes))
    if isinstance(view, HostArray):
        return view.restrided(0, shape, tuple(map(view.array.strides.__getitem__, axes)))
    # Nothing is left to check, and the constructor would be the dearest part of a `w.T` made for each launch.
    layer, same = object.__new__(Strided), (None,) * len(axes)
    layer.__dict__.update(source=view, origin=same, extents=same, steps=same, axes=axes, shape=shape)
    return layer


def _is_never_one(view: View, axis: int) -> bool:
    return isinstance(view, Argument) and view._facts.unit_axis == axis and view._facts.whole_vectors


def broadcast_to(view: View, shape: Any, what: str = "broadcast_to") -> View:
    extents = as_extents(shape, f"{what}: the shape")
    refused = f"{what}: a view of shape ", view.shape, " does not broadcast to ", extents
    added = len(extents) - view.ndim
    require(added >= 0, *refused)
    moves: list[tuple[Index | None, Index | None, int]] = [(extent, None, NO_AXIS) for extent in extents[:added]]
    for axis, (old, new) in enumerate(zip(view.shape, extents[added:])):
        if is_same(old, new):
            moves.append((None, None, axis))
        elif is_same(old, 1):
            moves.append((new, None, NO_AXIS))
        elif isinstance(old, Tile) and not _is_never_one(view, axis):
            require((old == new) | (old == 1), *refused)
            moves.append((new, where(old == 1, 0, 1), axis))
        else:
            require(old == new, *refused)
            moves.append((new, None, axis))
    return _strided(view, [None] * view.ndim, moves, is_broadcast=True)
