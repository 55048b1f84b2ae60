"""What each layout op means: its shape, and its map onto the coordinates of the view below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tileir.algebra.expr import Expr, divide, less, maximum, minimum, product
from tileir.dialect.view_ops import Im2colOp, LayerOp, ReshapedOp, StridedOp, TiledOp, WindowOp
from tileir.passes.support.bounds import within

Exprs = Sequence[Expr]
Operands = Callable[[str], list[Expr]]
"""Gives one of the op's operand lists, by its name."""


def _true() -> Expr:
    return Expr.of(1)


@dataclass(frozen=True)
class Step:
    """Where cells of a layer lie in the view below."""

    coords: Exprs
    accepted: Expr = field(default_factory=_true)
    """The layer's own rule, besides its shape."""
    stored: Expr = field(default_factory=_true)
    """False where a cell reads as zero."""
    writable: Expr = field(default_factory=_true)
    """False where a cell is a boundary's, which drops writes."""
    in_range: bool = False
    """Accepted cells are within the shape below, so that it needs no test."""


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
        moved = [coord + start for coord, start in zip(coords, operands("origin"))]
        stored = writable = _true()
        for axis, boundary in enumerate(op.boundary):
            coord, extent = moved[axis], below[axis]
            if boundary != "none":
                writable *= within([coord], [extent])
            if boundary == "zero":
                stored *= within([coord], [extent])
            elif boundary == "clamp":
                moved[axis] = minimum(maximum(coord, 0), extent - 1)
            elif boundary == "wrap":
                moved[axis] = coord % extent
            elif boundary == "reflect":
                period = maximum(extent * 2 - 2, 1)
                moved[axis] = minimum(coord % period, period - coord % period)
        return Step(moved, stored=stored, writable=writable)

    return None, step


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
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(op.kernel, op.dilation)]
    outputs = [
        maximum((extent + 2 * padding - span) // stride + 1, 0)
        for extent, padding, span, stride in zip(pixels, op.padding, spans, op.stride)
    ]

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
