"""MLIR and the dialect, each imported when first used. The language gets them here and nowhere else.

Only tracing uses them, so a server with no MLIR can still build views, and pass them to saved kernels.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__all__ = ["arith", "builders", "dialect", "func", "functions", "ir", "layout_runs", "structure"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # `inspect` and the like probe whatever they meet
            raise AttributeError(name)
        vars(self)[name] = value = getattr(importlib.import_module(self._module_name), name)
        return value


if TYPE_CHECKING:
    from mlir import ir
    from mlir.dialects import arith, func

    from tileir import dialect
    from tileir.dialect import builders, functions, layout_runs, structure
else:
    ir, arith, func = map(_LazyModule, ("mlir.ir", "mlir.dialects.arith", "mlir.dialects.func"))
    dialect, functions = map(_LazyModule, ("tileir.dialect", "tileir.dialect.functions"))
    builders, structure = map(_LazyModule, ("tileir.dialect.builders", "tileir.dialect.structure"))
    layout_runs = _LazyModule("tileir.dialect.layout_runs")
