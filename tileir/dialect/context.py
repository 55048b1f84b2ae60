"""MLIR contexts that know the tile dialect."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import irdl

from tileir.dialect import decoding_cache, types
from tileir.dialect.declaration import OPS

_UPSTREAM = ["arith", "math", "scf", "func", "ub", "memref", "vector", "gpu", "nvgpu", "nvvm", "llvm", "irdl"]
_UPSTREAM += ["cf", "tensor"]  # which only front ends build


def definition() -> str:
    """The dialect in IRDL, with the ops that plugins have declared. Stock `mlir-opt --irdl-file` can load it too."""
    return "\n  ".join(["irdl.dialect @tile {", *types.IRDL, *(op.irdl() for op in OPS.values())]) + "\n}"


def register_dialect(context: ir.Context | None = None) -> None:
    """Add the tile dialect to `context`, or to the current one."""
    context = context or ir.Context.current
    if not context.is_registered_operation("tile.dim"):
        irdl.load_dialects(ir.Module.parse(definition(), context))


def new_context() -> ir.Context:
    """A context with the tile dialect and those that it lowers to."""
    return context_with(definition())


def context_with(tile_definition: str) -> ir.Context:
    decoding_cache.forget()
    context = ir.Context(load_on_create_dialects=[])
    for name in _UPSTREAM:  # unlike the constructor, this imports no Python module, and tracing needs few of them
        context.get_dialect_descriptor(name)
    context.enable_multithreading(False)
    irdl.load_dialects(ir.Module.parse(tile_definition, context))
    return context
