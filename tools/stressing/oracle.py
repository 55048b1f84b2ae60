"""Runs a generated kernel's own source on NumPy. Every tile is an int64 array, whatever its element type."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from types import SimpleNamespace

import ml_dtypes
import numpy as np

TYPE_NAMES = {
    "i8": "int8",
    "i32": "int32",
    "e4m3": "float8_e4m3fn",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
}
"""As NumPy and torch both spell them."""
Pair = tuple[int, int]


def numpy_type(element: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, TYPE_NAMES[element], TYPE_NAMES[element]))


class View:
    """The methods of `ti.ViewMut` that the generator uses, at positions that are not negative."""

    def __init__(self, cells: np.ndarray, element: str) -> None:
        self.cells, self.shape, self._type = cells.copy(), cells.shape, numpy_type(element)

    def __getitem__(self, rows: slice) -> View:
        part = copy.copy(self)
        part.cells = self.cells[rows]
        return part

    def _box(self, pos: Pair, shape: Sequence[int]) -> np.ndarray:
        return self.cells[pos[0] : pos[0] + shape[0], pos[1] : pos[1] + shape[1]]

    def read(self, pos: Pair) -> int:
        return int(self.cells[pos])

    def read_checked(self, pos: Pair, shape: Pair) -> np.ndarray:
        tile, box = np.zeros(shape, np.int64), self._box(pos, shape)
        tile[: box.shape[0], : box.shape[1]] = box
        return tile

    def write_checked(self, pos: Pair, tile: np.ndarray) -> None:
        box = self._box(pos, tile.shape)
        box[...] = tile[: len(box)].astype(np.float32).astype(self._type).astype(np.float32)

    def atomic_add(self, pos: Pair, tile: np.ndarray) -> None:
        self._box(pos, tile.shape)[...] += tile


def _dot(a: np.ndarray, b: np.ndarray, acc: np.ndarray | int = 0, tf32: bool = False) -> np.ndarray:
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64) + acc  # BLAS has no integer product


def run(source: str, grid: Pair, arguments: Sequence[View | int]) -> None:
    ti = SimpleNamespace(
        **dict.fromkeys(TYPE_NAMES, np.int64),
        **{name: getattr(np, name) for name in ("zeros", "sum", "max", "maximum")},
        View=View,
        ViewMut=View,
        dot=_dot,
        cdiv=lambda a, b: -(-a // b),
    )
    scope = {"ti": ti}
    exec(source, scope)
    for block in itertools.product(*map(range, grid)):
        ti.block_id = block.__getitem__
        scope["kernel"](*arguments)
