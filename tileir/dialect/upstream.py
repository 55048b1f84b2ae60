"""Running MLIR's own passes."""

from __future__ import annotations

from mlir import ir
from mlir.passmanager import PassManager

from tileir.dialect.verifier import from_mlir
from tileir.errors import CompileError


def run_upstream(op: ir.Operation, pipeline: str) -> None:
    """Run a textual pipeline on `op`, or raise a `CompileError`."""
    manager = PassManager(op.operation.name, op.context)
    try:
        manager.add(pipeline)
    except ValueError as failure:
        raise CompileError(str(failure).strip().splitlines()[0].rpartition("error: ")[2]) from None
    errors: list[ir.DiagnosticInfo] = []

    def note(diagnostic: ir.Diagnostic) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            errors.append(ir.DiagnosticInfo(diagnostic))
        return diagnostic.severity == ir.DiagnosticSeverity.ERROR  # the rest go on to the caller's handler, if any

    # A pass may emit an error and still succeed. Left to the bindings, that aborts the process.
    emitted, op.context.emit_error_diagnostics = op.context.emit_error_diagnostics, True
    try:
        with op.context.attach_diagnostic_handler(note):
            manager.run(op)
    except ir.MLIRError as failure:
        raise from_mlir(ir.MLIRError(failure.message, errors)) from None
    finally:
        op.context.emit_error_diagnostics = emitted
    if errors:
        raise from_mlir(ir.MLIRError("", errors))
