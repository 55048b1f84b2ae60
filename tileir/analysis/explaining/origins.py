"""Follows the program's loops, dots and reductions through the passes.

A pass builds an op's replacement at that op's location. So each gets a location of its own first: its line, and a
column past any real one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from mlir import ir

from tileir import dtypes
from tileir.dialect.structure import LOOPS, ops_of
from tileir.dialect.tile_ops import DotOp, ReduceOp, ScanOp
from tileir.dialect.types import ViewType, dtype_of, is_tile, shape_of
from tileir.dialect.wgmma_ops import MmaOp
from tileir.dtypes import DType
from tileir.errors import SourceLine

_FIRST_COLUMN = 2**20
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Origin:
    where: SourceLine


class WrittenLoop(Origin):
    pass


@dataclass(frozen=True, eq=False)
class WrittenDot(Origin):
    dtype: DType
    rows: int
    columns: int
    depth: int
    tf32: bool


def line_of(location: ir.Location) -> SourceLine:
    return SourceLine(location.filename, location.start_line) if location.is_a_file() else SourceLine("", 0)


class Origins:
    """Make it before the first pass."""

    def __init__(self, module: ir.Operation) -> None:
        self._by_column: dict[int, Origin] = {}
        ops: list[ir.OpView] = ops_of(module, (*LOOPS, DotOp, MmaOp, ReduceOp, ScanOp))
        for column, op in enumerate(ops, start=_FIRST_COLUMN):
            origin = self._by_column[column] = _origin(op)
            op.operation.location = ir.Location.file(*origin.where, column)

    def at(self, location: ir.Location) -> Origin | None:
        return self._by_column.get(location.start_col) if location.is_a_file() else None

    def all(self, kind: type[T]) -> list[T]:
        """In program order."""
        return [origin for origin in self._by_column.values() if isinstance(origin, kind)]


def _origin(op: ir.OpView) -> Origin:
    where = line_of(op.location)
    if isinstance(op, DotOp):
        (rows, depth), columns = shape_of(op.a.type), shape_of(op.b.type)[1]
        return WrittenDot(where, _element(dtype_of(op.a.type), op.unsigned), rows, columns, depth, op.tf32)
    if isinstance(op, MmaOp):  # written by hand
        b = ViewType.of(op.b)
        rows = shape_of(op.a.type)[0] if is_tile(op.a.type) else ViewType.of(op.a).static_shape[1 - op.k_axes[0]]
        columns, depth = (b.static_shape[axis] for axis in (1 - op.k_axes[1], op.k_axes[1]))
        return WrittenDot(where, _element(b.dtype, op.unsigned), rows, columns, min(depth, op.k[1] - op.k[0]), True)
    return WrittenLoop(where) if isinstance(op, LOOPS) else Origin(where)


def _element(dtype: DType, unsigned: bool) -> DType:
    return getattr(dtypes, f"u{dtype.bits}") if unsigned else dtype
