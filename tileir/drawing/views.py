"""Where each cell of a view comes from. The compiler answers: a kernel reads the same layers over numbered cells."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tileir as ti
from tileir.arrays import Array, original
from tileir.errors import LaunchError
from tileir.language import flatten, tracing
from tileir.language.views.base import Layer, stack_of
from tileir.language.views.calls import Elementwise
from tileir.language.views.custom import Relayout
from tileir.language.views.packed import Decoded
from tileir.language.views.sources import HostArray, as_view
from tileir.svg import Cell, Panel, Position, colour, shown_positions, spelt, unravel

LEGEND = "each cell names its source; × is refused; zero is a boundary"

_REFUSED, _ZERO, _FIRST = -1, 0, 1


@ti.kernel
def _read_elements(view: ti.View, positions: ti.View, found: ti.ViewMut) -> None:
    cell = ti.block_id(0)
    position = tuple([positions.read_checked((cell, axis)) for axis in ti.static_range(view.ndim)])
    found.write_checked((cell,), view.read_masked(position, fill=_REFUSED))


@dataclasses.dataclass(frozen=True)
class _Numbering:
    """A stand-in for the bottom of a stack, whose cells read as numbers from `_FIRST` up."""

    view: ti.View
    source_shape: Position
    source_element: Callable[[int], Position]


def panels(subject: object, rows: int, columns: int) -> list[Panel]:
    """The source, and then each layer from the bottom up."""
    if tracing.is_tracing():
        raise LaunchError("draw: a view is drawn on the host, where its sizes are known, and not inside a kernel")
    try:
        top = as_view(subject, "draw")
    except LaunchError as error:  # the language takes this file for the user's
        raise LaunchError(error.message) from None
    stack: list[Any] = []
    for layer in stack_of(top):
        stack.append(layer)
        if isinstance(layer, Decoded):  # its cells are not those of the words below
            break
    bottom = stack.pop()
    numbering = _of_array(bottom.array) if isinstance(bottom, HostArray) else _of_cells(bottom.shape)
    shape, view = numbering.source_shape, numbering.view
    own = {position: _from(position, position) for position in shown_positions(shape, rows, columns)}
    found = [Panel("array" if isinstance(bottom, HostArray) else bottom._name, shape, own)]
    if isinstance(bottom, HostArray) and not stack and original(bottom.array) is not bottom.array:
        found.append(_panel("strided view", view, numbering, rows, columns))
    for layer in reversed(stack):
        if not isinstance(layer, Elementwise):  # which changes values, and moves no cell
            view = dataclasses.replace(layer, source=view)
        found.append(_panel(_caption(layer), view, numbering, rows, columns))
    return found


def _caption(layer: Layer) -> str:
    return type(layer.layout).__name__ if isinstance(layer, Relayout) else layer._name


def _panel(caption: str, view: Any, numbering: _Numbering, rows: int, columns: int) -> Panel:
    positions = shown_positions(view.shape, rows, columns)
    cells = {}
    for position, number in zip(positions, _read(view, positions)):
        if number == _REFUSED:
            cells[position] = Cell("", f"{position}: refused", None)
        elif number == _ZERO:
            cells[position] = Cell("zero", f"{position}: zero", "#eeeeee")
        else:
            cells[position] = _from(position, numbering.source_element(number - _FIRST))
    return Panel(caption, view.shape, cells)


def _from(position: Position, source: Position) -> Cell:
    row, column = sum(source[:-1]), sum(source[-1:])
    return Cell(spelt(source), f"{position} from {source}", colour(row, column))


def _read(view: ti.View, positions: list[Position]) -> list[int]:
    table, found = np.array(positions, np.int64).reshape(len(positions), view.ndim), np.empty(len(positions), np.int64)
    launch = _read_elements.options(warps=1)[len(positions)]
    # The source is never read, but a layout's own tables are, wherever they lie.
    gpus = [leaf.device for leaf in flatten((view,))[1] if isinstance(leaf, Array) and leaf.device is not None]
    if not gpus:
        launch(view, table, found)
        return found.tolist()
    on_gpu = ti.to_device(found, gpus[0])
    launch(view, ti.to_device(table, gpus[0]), on_gpu)
    return on_gpu.numpy().tolist()


def _numbered(shape: Position, start: int, weights: Position) -> ti.View:
    if start + sum(extent * abs(weight) for extent, weight in zip(shape, weights)) >= 2**63:
        raise LaunchError(f"draw: a source of shape {shape} has too many cells to number. Draw a smaller one.")
    return ti.computed(shape, ti.i64, lambda *at: sum(map(lambda i, step: i * step, at, weights), _FIRST + start))


def _of_cells(shape: Any) -> _Numbering:
    weights = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return _Numbering(_numbered(shape, 0, weights), shape, functools.partial(unravel, shape=shape))


def _of_array(array: Array) -> _Numbering:
    """Slices and transposes on the host became strides, so cells are numbered by their byte in the first array."""
    root = original(array)
    if root is array:
        return _of_cells(array.shape)
    axes = sorted(range(root.ndim), key=lambda axis: -abs(root.strides[axis]))
    lowest = root.address + sum(min(stride, 0) * max(extent - 1, 0) for extent, stride in zip(root.shape, root.strides))

    def steps_to(offset: int, axes: list[int]) -> dict[int, int] | None:
        """Usually the first try. Axes that interleave, as after `as_strided`, need others."""
        if not axes:
            return None if offset else {}
        stride, last = abs(root.strides[axes[0]]), root.shape[axes[0]] - 1
        reach = sum(abs(root.strides[axis]) * (root.shape[axis] - 1) for axis in axes[1:])
        tries = range(min(offset // stride, last), max(-((reach - offset) // stride), 0) - 1, -1) if stride else [0]
        for count in tries:
            if (rest := steps_to(offset - count * stride, axes[1:])) is not None:
                return rest | {axes[0]: last - count if root.strides[axes[0]] < 0 else count}
        return None

    def source_element(offset: int) -> Position:
        steps = steps_to(offset, axes)
        assert steps is not None, "a view's cells are its array's"
        return tuple(steps[axis] for axis in range(root.ndim))

    return _Numbering(_numbered(array.shape, array.address - lowest, array.strides), root.shape, source_element)
