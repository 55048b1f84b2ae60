"""What is known of where a view's elements lie: its vector size, whether TMA serves it, and its contiguous parts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from tileir import targets
from tileir.facts import ArrayFacts
from tileir.language import tracing
from tileir.language.arithmetic import known_divisor
from tileir.language.tile import Index, Tile
from tileir.language.tracing import refusal
from tileir.language.views import layers
from tileir.language.views.base import Layer, as_extents, as_indices, is_same, product
from tileir.language.views.calls import Elementwise, require_plain_memory
from tileir.language.views.custom import Relayout
from tileir.language.views.layers import Im2col, Reshaped, Tiled, Window
from tileir.language.views.requirements import require, require_equal
from tileir.language.views.sources import HostArray, Memory, SharedBuffer
from tileir.language.views.strided import NO_AXIS, Strided
from tileir.language.views.view import View


def _facts(view: HostArray | Memory) -> ArrayFacts:
    if isinstance(view, Memory):
        return view._facts
    array = view.array
    moving = {axis: stride for axis, stride in enumerate(array.strides) if array.shape[axis] > 1}
    adjacent = [axis for axis in range(array.ndim) if moving.get(axis) == array.dtype.itemsize]
    unit_axis = max(adjacent, default=-1 if array.ndim - 1 in moving else array.ndim - 1)
    others = [stride for axis, stride in moving.items() if axis != unit_axis]
    return ArrayFacts(
        align=math.gcd(array.address, *others, targets.VECTOR_BYTES),
        unit_axis=unit_axis,
        whole_vectors=unit_axis >= 0 and array.shape[unit_axis] * array.dtype.itemsize % targets.VECTOR_BYTES == 0,
        forward=all(0 < stride < targets.TMA_MAX_STRIDE for stride in moving.values()),
        nonempty=all(array.shape),
        small=math.prod(array.shape) <= targets.TMA_MAX_EXTENT,
    )


def _is_transparent(view: View) -> bool:
    """A layer that neither moves nor changes elements."""
    return type(view)._emit is Layer._emit and type(view)._emit_over is Layer._emit_over  # type: ignore[attr-defined]


def _run(view: View, axis: int) -> int:
    """The longest runs along `axis` that are adjacent in memory and aligned, where they start at a multiple."""
    if isinstance(view, (HostArray, Memory)):
        facts = _facts(view)
        return max(facts.align // view.dtype.itemsize, 1) if axis == facts.unit_axis else 1
    if not isinstance(view, Layer):
        return 1
    source, last = view.source, view.source.ndim - 1
    if isinstance(view, Strided) and view.axes[axis] != NO_AXIS and is_same(view.strides[axis], 1):
        return math.gcd(_run(source, view.axes[axis]), known_divisor(view.starts[view.axes[axis]]))
    if isinstance(view, Window) and view.keeps_elements(axis):
        return math.gcd(_run(source, axis), known_divisor(view.origin[axis]))
    if isinstance(view, Tiled) and axis > last:
        return math.gcd(_run(source, axis - source.ndim), known_divisor(view.shape[axis]))
    if isinstance(view, (Reshaped, Im2col)) and axis == view.ndim - 1 and source.ndim:
        row = known_divisor(view.shape[axis]) if isinstance(view, Reshaped) and view.ndim > 1 else 0
        return math.gcd(_run(source, last), known_divisor(source.shape[last]) if last else 0, row)
    if isinstance(view, Relayout) and (runs := view.runs_along(axis)) and runs.is_unbroken:
        return math.gcd(_run(source, runs.axis), runs.divisor)
    return _run(source, axis) if isinstance(view, Elementwise) or _is_transparent(view) else 1


def vector_size(view: View) -> int:
    return _run(view, view.ndim - 1) if view.ndim else 1


def broken_tma_rule(view: View) -> str:
    """Why TMA cannot serve the view, or nothing if it can."""
    axis = view.ndim - 1
    while isinstance(view, Layer):
        if isinstance(view, Strided):
            if view.is_broadcast or not all(is_same(step, 1) for step in view.strides):
                return "the view is broadcast or sliced with a step, and TMA needs steps of 1"
            axis = view.axes[axis] if axis != NO_AXIS else axis
        elif isinstance(view, Tiled):
            axis = max(axis - view.source.ndim, NO_AXIS)
        elif isinstance(view, Relayout) and axis != NO_AXIS and (runs := view.runs_along(axis)):
            axis = runs.axis
        elif not (isinstance(view, Window) or _is_transparent(view)):
            return f"a box of this {view._name} is not a box of its array, which TMA needs"
        view = view.source
    if not isinstance(view, (HostArray, Memory)) or isinstance(view, SharedBuffer):
        return f"this {view._name} is not an array, and TMA reads and writes arrays"
    facts = _facts(view)
    if broken := facts.broken_tma_rule(view.ndim):
        return broken
    if facts.unit_axis != axis:
        return f"the array's adjacent elements lie along its axis {facts.unit_axis}, not along the buffer's rows"
    return ""


@dataclass(frozen=True)
class _Stride:
    """In elements: the product of `factors`, and of a stride that the kernel does not know if `opaque` names one."""

    factors: tuple[Index, ...] = ()
    opaque: int | None = None

    def times(self, factor: Index) -> _Stride:
        return _Stride((*self.factors, factor), self.opaque)

    @property
    def constant(self) -> int:
        return math.prod(factor for factor in self.factors if not isinstance(factor, Tile))

    @property
    def variables(self) -> list[int]:
        return sorted(id(factor) for factor in self.factors if isinstance(factor, Tile))


def _dense(innermost: _Stride, shape: Any) -> list[_Stride]:
    return [_Stride((*innermost.factors, *shape[axis + 1 :]), innermost.opaque) for axis in range(len(shape))]


def _strides(view: View) -> list[_Stride]:
    if isinstance(view, HostArray):
        pairs = (divmod(stride, view.dtype.itemsize) for stride in view.array.strides)
        return [_Stride((whole,), axis if rest else None) for axis, (whole, rest) in enumerate(pairs)]
    if isinstance(view, Memory):
        strides: list[_Stride] = []
        for axis in reversed(range(view.ndim)):
            if axis in view._facts.merges and axis != view._facts.unit_axis:
                strides.insert(0, strides[0].times(view.shape[axis + 1]))
            else:
                strides.insert(0, _Stride(opaque=None if axis == view._facts.unit_axis else axis))
        return strides
    if not isinstance(view, Layer):
        raise refusal(
            f"as_linear_slice: the strides of a {view._name} are not known. Use flat(), which takes any view."
        )
    if isinstance(view, Reshaped):
        _require_contiguous(view.source, view.source.shape)
        return _dense(_Stride(), view.shape)
    if isinstance(view, Strided):
        under = _strides(view.source)
        return [
            _Stride((0,)) if axis == NO_AXIS else under[axis].times(step) for axis, step in zip(view.axes, view.strides)
        ]
    if isinstance(view, Tiled):
        under = _strides(view.source)
        return [*map(_Stride.times, under, view.tile_shape), *under]
    if isinstance(view, Relayout) and tracing.is_tracing():
        under = _strides(view.source)
        each = enumerate(map(view.runs_along, range(view.ndim)))
        return [under[runs.axis] if runs and runs.is_unbroken else _Stride(opaque=axis) for axis, runs in each]
    if _is_transparent(view) or (isinstance(view, Window) and all(map(view.keeps_elements, range(view.ndim)))):
        return _strides(view.source)
    raise refusal(
        f"as_linear_slice: the cells of this {view._name} have no fixed stride. Use flat(), which takes any view."
    )


def _require_contiguous(view: View, shape: Any) -> None:
    if any(is_same(extent, 0) for extent in shape):
        return
    for axis, (actual, wanted) in enumerate(zip(_strides(view), _dense(_Stride(), shape))):
        if is_same(shape[axis], 1):
            continue
        remedy = ". Use flat(), which takes any strides."
        what = f"as_linear_slice: the stride of axis {axis} is "
        require(actual.opaque is None, what, "not the size of the axes after it", remedy)
        has, needs = product(actual.factors), product(wanted.factors)
        refused = what, has, " elements, and to be contiguous the shape ", tuple(shape), " needs ", needs, remedy
        if actual.variables == wanted.variables:
            require(actual.constant == wanted.constant, *refused)
        else:
            require(bool(wanted.factors), *refused)
            require_equal(has, needs, *refused)


def as_linear_slice(view: View, pos: Any, shape: Any) -> View:
    require_plain_memory(view, "as_linear_slice")
    if pos is None and shape is None:
        _require_contiguous(view, view.shape)
        return view.flat()
    corner = (0,) * view.ndim if pos is None else as_indices(pos, "as_linear_slice: `pos`", view.ndim)
    if shape is None:
        extents = tuple(extent - start for extent, start in zip(view.shape, corner))
    else:
        extents = as_extents(shape, "as_linear_slice: the shape")
        require(
            len(extents) <= view.ndim, f"as_linear_slice: the shape {extents} has more axes than the view's {view.ndim}"
        )
        extents = (1,) * (view.ndim - len(extents)) + extents
    _require_contiguous(view, extents)
    return layers.window(view, corner, extents).flat()
