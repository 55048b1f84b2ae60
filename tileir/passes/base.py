"""What a pass is."""

from __future__ import annotations

from typing import ClassVar

from mlir import ir
from mlir.dialects import func

from tileir.dialect import functions

PASSES: dict[str, type[Pass]] = {}


class Pass:
    """A frozen dataclass whose fields are its options. Declaring one with a `name` gives `tileir-opt` that flag.

    A user's pass that is declared with `after="tile-fold-views"` joins the pipeline behind that pass.
    """

    name: ClassVar[str]
    runs_after: ClassVar[str | None] = None

    def __init_subclass__(cls, name: str | None = None, after: str | None = None) -> None:
        if after:
            if not name:
                raise TypeError(f"{cls.__name__} joins the pipeline, so it needs a name as well as `after`")
            cls.runs_after = after
        if name:
            cls.name = name
            PASSES[name] = cls

    def run(self, module: ir.Operation) -> None:
        """Change the module in place, or raise a `CompileError`."""
        for kernel in functions.kernels(module):
            with kernel.location:
                self.run_on_kernel(kernel)

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        raise NotImplementedError
