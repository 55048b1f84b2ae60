"""The register layouts of a compiled kernel."""

from __future__ import annotations

import os

from mlir import ir

from tileir import dialect, pipeline
from tileir.algebra.layout_picture import panel
from tileir.algebra.register_layout import RegisterLayout
from tileir.dialect.declaration import source_line
from tileir.dialect.types import is_tile, layout_of
from tileir.dialect.verifier import walk
from tileir.errors import SourceLine
from tileir.runtime.variant import Inspectable
from tileir.svg import Panel


def panels_of_kernel(compiled: Inspectable, rows: int, columns: int) -> list[Panel]:
    """Each layout that the passes chose, once, under the first line that makes a tile in it."""
    lines: dict[RegisterLayout, SourceLine | None] = {}
    with dialect.new_context(), ir.Location.unknown():
        module = pipeline.parse(compiled._inspected()._tile_ir)
        pipeline.TilePipeline().run(module.operation)
        for op in walk(module.operation):
            for result in op.results:
                if is_tile(result.type) and (layout := layout_of(result.type)):
                    lines.setdefault(layout, source_line(op))
    return [
        panel(layout, f"{os.path.basename(at.file)}:{at.line}" if at else "registers", rows, columns)
        for layout, at in lines.items()
    ]
