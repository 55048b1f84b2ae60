"""MLIR contexts that know the tile dialect."""

from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from tileir.dialect import decoding_cache, irdl, library
from tileir.dialect.declaration import OPS

_UPSTREAM = ["arith", "math", "scf", "func", "ub", "memref", "vector", "gpu", "nvgpu", "nvvm", "llvm"]
_UPSTREAM += ["cf", "tensor"]  # which only front ends build


def definition() -> str:
    """The dialect in IRDL, with the ops that plugins have declared, for stock `mlir-opt --irdl-file`."""
    return irdl.of_dialect(plugin_ops().values())


def plugin_ops() -> dict[str, str]:
    """Each one's IRDL by its name: all that a process without the plugin needs to parse it."""
    return {name: irdl.of_op(op) for name, op in OPS.items() if op.is_from_plugin()}


def register_dialect(context: ir.Context | None = None) -> None:
    """Add the tile dialect to `context`, or to the current one. Call it again for the ops of a later plugin."""
    _load(context or ir.Context.current, plugin_ops())


def new_context() -> ir.Context:
    """A context with the tile dialect and those that it lowers to."""
    return context_with(plugin_ops())


def context_with(added_ops: Mapping[str, str]) -> ir.Context:
    decoding_cache.forget()
    context = ir.Context(load_on_create_dialects=[])
    for name in _UPSTREAM:  # unlike the constructor, this imports no Python module, and tracing needs few of them
        context.get_dialect_descriptor(name)
    context.enable_multithreading(False)
    _load(context, added_ops)
    return context


def _load(context: ir.Context, added_ops: Mapping[str, str]) -> None:
    if library.is_built():
        library.load(context, added_ops.keys())
    elif not context.is_registered_operation("tile.dim"):
        irdl.load(context, added_ops.values())
