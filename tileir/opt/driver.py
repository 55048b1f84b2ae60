"""One run of the tool: read, parse, verify, run the steps, print."""

from __future__ import annotations

import argparse
import dataclasses
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from mlir import ir

import tileir
from tileir import pipeline
from tileir.dialect import functions, new_context, verify
from tileir.dialect.declaration import error
from tileir.dialect.parser import memory_bounded, parse_unchecked
from tileir.lowering.ptx.to_nvvm import emit_ptx
from tileir.lowering.to_gpu import TARGET, containers
from tileir.opt import command_line, expectations, instrumentation, plugins, source, steps
from tileir.opt.diagnostics import Diagnostic, Position
from tileir.opt.reporting import Reporter
from tileir.opt.supervisor import Activity
from tileir.passes import stages

_OUT_OF_ORDER = "It may need other passes to run first: --tile-pipeline has them in order."


def run(arguments: Sequence[str], activity: Activity | None = None) -> int:
    """Do what the command line says, in this process, and give the exit code."""
    activity = activity or Activity()
    try:
        options = command_line.parse(arguments)
        plugins.load_all(options.load_pass_plugin, activity)  # first, so that the context has their ops
        if options.help or options.version:
            write("-", (command_line.help_text() if options.help else f"tileir-opt {tileir.__version__}\n").encode())
            return 0
        with new_context() as context, ir.Location.unknown():
            context.allow_unregistered_dialects = options.allow_unregistered_dialect
            return _run(options, activity)
    except Diagnostic as diagnostic:
        print(diagnostic, file=sys.stderr)
        return 1


def _run(options: argparse.Namespace, activity: Activity) -> int:
    timing = instrumentation.Timing()
    asked = [step for flag in options.passes for step in steps.from_flag(flag)]
    for name in (*options.mlir_print_ir_before, *options.mlir_print_ir_after):
        steps.require_pass(name)
    whole = source.read(options.input)
    outputs, failed = [], False
    for chunk in whole.split() if options.split_input_file else [whole]:
        reporter = Reporter(chunk.start, activity)
        found = reporter.collected
        try:
            outputs.append(_Job(options, reporter, timing).run(chunk, asked))
        except Diagnostic as diagnostic:
            outputs.append(b"")
            found.append(diagnostic)
        for problem in expectations.mismatches(chunk, found) if options.verify_diagnostics else found:
            print(problem, file=sys.stderr)
            failed |= problem.severity == "error"
    if options.output == "-" or not failed:
        write(options.output, f"{source.SEPARATOR}\n".encode().join(outputs))
    if options.mlir_timing:
        print(timing.report(), file=sys.stderr)
    return int(failed)


def write(path: str, data: bytes) -> None:
    try:
        if path == "-":
            sys.stdout.flush()  # a plugin may have printed
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            Path(path).write_bytes(data)
    except OSError as failure:
        name = "<stdout>" if path == "-" else path
        raise Diagnostic(Position(name), f"cannot write the output: {failure.strerror}") from None


class _Job:
    """The work on one chunk."""

    def __init__(self, options: argparse.Namespace, reporter: Reporter, timing: instrumentation.Timing) -> None:
        self._options, self._reporter, self._timing = options, reporter, timing
        self._order = steps.tile_passes()

    def run(self, chunk: source.Chunk, asked: Sequence[steps.Step]) -> bytes:
        options, during = self._options, self._reporter.during
        with during("parsing the input"), self._timing.of("Parser"), memory_bounded(chunk.in_place):
            parsed = parse_unchecked(chunk.in_place, chunk.start.file)
            module = parsed.operation
            self._reporter.note_columns(module)
        with during("verifying the input"), self._timing.of("Verifier"):
            verify(module)
            if options.target:
                _set_target(module, options.target)
        if options.dump_pass_pipeline and options.emit == "mlir":
            print(steps.as_pipeline(asked), file=sys.stderr)
        for step in asked:
            self._run_step(step, module)
        if options.emit == "ptx":
            with during("choosing the passes that remain"):
                remaining = [steps.OwnStep(instance) for instance in pipeline.remaining(module, self._order)]
            if options.dump_pass_pipeline:
                print(steps.as_pipeline([*asked, *remaining]), file=sys.stderr)
            for step in remaining:
                self._run_step(step, module)
        with during("emitting PTX" if options.emit == "ptx" else "printing the output"), self._timing.of("Output"):
            return self._output(module)

    def _run_step(self, step: steps.Step, module: ir.Operation) -> None:
        during = self._reporter.during
        with instrumentation.dumping(step.name, module, self._options):
            with during(f"running {step.name}", remedy=_OUT_OF_ORDER), self._timing.of(step.name):
                step.run(module)
                if isinstance(step, steps.OwnStep):
                    stages.record(module, step.instance, self._order)
            invalid = f"{step.name} left invalid IR: "
            with during(f"verifying what {step.name} made", prefix=invalid), self._timing.of("Verifier"):
                verify(module)

    def _output(self, module: ir.Operation) -> bytes:
        if self._options.emit == "ptx":
            return emit_ptx(module).encode()
        if self._options.emit_bytecode:
            module.write_bytecode(bytecode := io.BytesIO())
            return bytecode.getvalue()
        return instrumentation.text_of(module, self._options).encode()


def _set_target(module: ir.Operation, target: str) -> None:
    """The passes read the target from the first on, so IR that they have run on keeps its own."""
    lowered = [(op, op.attributes[TARGET].value) for op in containers(module) if TARGET in op.attributes]
    for kernel in functions.kernels(module):
        if stages.STAGE in module.attributes:
            lowered.append((kernel, functions.target_of(kernel).name))
        else:
            functions.specialise(kernel, (), dataclasses.replace(functions.options_of(kernel), target=target))
    for op, own in lowered:
        if own != target:
            raise error(op, f"this kernel is already lowered for {own}. Give --target={target} with the first pass.")
