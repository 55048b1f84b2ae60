"""Finds the reads that are boxes of an im2col matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.patches import Patches
from tileir.dialect.types import Shape
from tileir.passes.index_builder import Builder


@dataclass(frozen=True)
class MatrixElements:
    """Elements of an im2col matrix, of which the layers above refuse none that the matrix accepts."""

    patches: Patches
    coords: Sequence[Expr]

    def load_fields(self, shape: Shape, build: Builder) -> dict[str, Any]:
        """What a `tile.load` of this shape records of them: nothing, unless they are a box."""
        origin = [coord.part(lambda term: not term.axes) for coord in self.coords]
        moves, along = [coord - start for coord, start in zip(self.coords, origin)], list(axes_of(shape))
        if min(shape) == 1 or moves not in (along, along[::-1]):
            return {}
        return {"box_origin": [*map(build.integer, origin)], "patches": self.patches, "transposed": moves != along}
