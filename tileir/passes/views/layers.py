"""What each layout op means: its shape, and its map onto the coordinates of the view below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tileir.algebra.expr import Expr, divide, less, maximum, minimum, product
from tileir.analysis.bounds import within
from tileir.dialect.view_ops import Im2colOp, LayerOp, ReshapedOp, StridedOp, TiledOp, WindowOp

Exprs = Sequence[Expr]
Operands = Callable[[str], list[Expr]]
"""Gives one of the op's operand lists, by its name."""


def _true() -> Expr:
    return Expr.of(1)


@dataclass(frozen=True)
class Step:
    """Where elements of a layer lie in the view below."""

    coords: Exprs
    accepted: Expr = field(default_factory=_true)
    """The layer's own rule, besides its shape."""
    stored: Expr = field(default_factory=_true)
    """False where an element reads as zero."""
    writable: Expr = field(default_factory=_true)
    """False where an element is a boundary's, which drops writes."""
    in_range: bool = False
    """Accepted elements are within the shape below, so that it needs no test."""


Layer = tuple[Exprs | None, Callable[[Exprs], Step]]
"""The shape, where the op has no `shape` operands, and the map."""


def strided(op: StridedOp, operands: Operands, below: Exprs) -> Layer:
    def step(coords: Exprs) -> Step:
        moved = operands("origin")
        for coord, size, axis in zip(coords, operands("steps"), op.axes):
            if axis >= 0:
                moved[axis] += coord * size
        return Step(moved)

    return None, step


def window(op: WindowOp, operands: Operands, below: Exprs) -> Layer:
    def step(coords: Exprs) -> Step:
        moved, stored, writable, unpadded = [], _true(), _true(), _true()
        for coord, start, extent, boundary in zip(
            coords, operands("origin"), below, op.boundary or ["none"] * len(below)
        ):
            moved.append(_source_element(coord, start, extent, boundary))
            inside = within([coord + start], [extent])
            if boundary != "none":
                writable *= inside
            if boundary == "zero":
                stored *= inside
            else:
                unpadded *= inside if boundary == "none" else less(0, extent)
        # The view below tests the other axes, but it is not asked about an element that reads as zero.
        return Step(moved, _true() if stored == 1 else unpadded, stored, writable)

    return None, step


def _source_element(coord: Expr, start: Expr, extent: Expr, boundary: str) -> Expr:
    """Where a window's element is read from."""
    is_near = start.within(-(2**62), 2**62)  # if not, it is brought near first, so that adding to it cannot wrap
    if boundary == "clamp":
        return minimum(maximum(coord + (start if is_near else minimum(start, extent)), 0), extent - 1)
    if boundary in ("wrap", "reflect"):
        period = extent if boundary == "wrap" else maximum(extent * 2 - 2, 1)
        phase = (coord + (start if is_near else start % period)) % period
        return phase if boundary == "wrap" else minimum(phase, period - phase)
    return coord + start


def _unravel(flat: Expr, shape: Exprs) -> list[Expr]:
    coords = []
    for extent in reversed(shape[1:]):
        coords.append(divide(flat, extent, remainder=True, positive=True))
        flat = divide(flat, extent, remainder=False, positive=True)
    return [flat, *reversed(coords)][: len(shape)]


def reshaped(op: ReshapedOp, operands: Operands, below: Exprs) -> Layer:
    def step(coords: Exprs) -> Step:
        shape, old, flat = [maximum(extent, 0) for extent in operands("shape")], list(below), Expr.of(0)
        while len(shape) > 1 and len(old) > 1 and shape[-1] == old[-1]:  # last axes that stay need no division
            del shape[-1], old[-1]
        for coord, extent in zip(coords, shape):
            flat = flat * extent + coord
        exists = _true() if product(shape) == product(old) else within([flat], [product(old)])
        return Step([*_unravel(flat, old), *coords[len(shape) :]], accepted=exists, in_range=True)

    return None, step


def tiled(op: TiledOp, operands: Operands, below: Exprs) -> Layer:
    sizes = [maximum(size, 0) for size in operands("tile_shape")]

    def step(coords: Exprs) -> Step:
        return Step([which * size + place for which, size, place in zip(coords, sizes, coords[len(sizes) :])])

    return [*((extent + size - 1) // size for extent, size in zip(below, sizes)), *sizes], step


def im2col(op: Im2colOp, operands: Operands, below: Exprs) -> Layer:
    images, *pixels, channels = below
    outputs = op.patches.outputs(pixels)

    def step(coords: Exprs) -> Step:
        image, *output = _unravel(coords[0], [images, *outputs])
        *tap, channel = _unravel(coords[1], [*map(Expr.of, op.kernel), channels])
        pixel = [output[i] * op.stride[i] + tap[i] * op.dilation[i] - op.padding[i] for i in range(2)]
        return Step([image, *pixel, channel], accepted=within(pixel, pixels) * less(0, channels), in_range=True)

    return [product([images, *outputs]), product([*op.kernel, channels])], step


LAYERS: dict[type[LayerOp], Callable[..., Layer]] = {
    StridedOp: strided,
    WindowOp: window,
    ReshapedOp: reshaped,
    TiledOp: tiled,
    Im2colOp: im2col,
}
