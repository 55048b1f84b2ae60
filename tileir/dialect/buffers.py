"""The types of shared buffers."""

from __future__ import annotations

from mlir import ir

from tileir.algebra.shared_layout import SharedLayout
from tileir.dialect.types import Shape, ViewType, dtype_of
from tileir.errors import CompileError


def buffer_type(shape: Shape, element: ir.Type, inner: int = -1, padded: Shape | None = None) -> ir.Type:
    dtype = dtype_of(element)
    return ViewType(shape, dtype, "shared", SharedLayout.of(padded or shape, dtype.itemsize, inner)).build()


def layout_of_buffer(buffer: ir.Value | ir.Type) -> SharedLayout:
    layout = ViewType.of(buffer).layout
    if layout is None:
        raise CompileError("a shared buffer has no layout yet. Run tile-fold-views first.")
    return layout
