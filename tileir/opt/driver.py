"""One run of the tool: read, parse, verify, run the steps, print."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from tileir import pipeline
from tileir.dialect import new_context, verify
from tileir.dialect.parser import ParseError, parse_unchecked
from tileir.dialect.verifier import walk
from tileir.errors import SourceLine, TileError, user_line
from tileir.lowering.ptx.to_nvvm import emit_ptx
from tileir.opt import command_line, expectations, plugins, source, steps
from tileir.opt.diagnostics import Diagnostic, Position, describe
from tileir.opt.supervisor import Activity

_OUT_OF_ORDER = "It may need other passes to run first: --tile-pipeline has them in order."


def run(arguments: Sequence[str], activity: Activity | None = None) -> int:
    """Do what the command line says, in this process, and give the exit code."""
    try:
        with new_context(), ir.Location.unknown():
            return _run(command_line.parse(arguments), activity or Activity())
    except Diagnostic as diagnostic:
        print(diagnostic, file=sys.stderr)
        return 1


def _run(options: argparse.Namespace, activity: Activity) -> int:
    for path in options.load_pass_plugin:
        activity.begin(Position(path), "loading this plugin")
        plugins.load(path)
    if options.help:
        _write("-", command_line.help_text())
        return 0
    asked = [step for flag in options.passes for step in steps.from_flag(flag)]
    whole = source.read(options.input)
    outputs, failed = [], False
    for chunk in whole.split() if options.split_input_file else [whole]:
        found = None
        try:
            outputs.append(_Job(chunk, options, activity).run(asked))
        except Diagnostic as diagnostic:
            outputs.append("")
            found = diagnostic
        for problem in expectations.mismatches(chunk, found) if options.verify_diagnostics else filter(None, [found]):
            print(problem, file=sys.stderr)
            failed = True
    if options.output == "-" or not failed:
        _write(options.output, f"{source.SEPARATOR}\n".join(outputs))
    return int(failed)


def _write(path: str, text: str) -> None:
    try:
        if path == "-":
            sys.stdout.flush()  # a plugin may have printed
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        else:
            Path(path).write_bytes(text.encode())
    except OSError as failure:
        name = "<stdout>" if path == "-" else path
        raise Diagnostic(Position(name), f"cannot write the output: {failure.strerror}") from None


class _Job:
    """The work on one chunk."""

    def __init__(self, chunk: source.Chunk, options: argparse.Namespace, activity: Activity) -> None:
        self._chunk, self._options, self._activity = chunk, options, activity
        self._start = chunk.start
        self._columns: dict[SourceLine, int] = {}
        self._caller = user_line()  # where an error says it is when its op has no location

    def run(self, asked: Sequence[steps.Step]) -> str:
        with self._reporting("parsing the input"):
            parsed = parse_unchecked(self._chunk.text_in_place, self._chunk.start.file)
            module = parsed.operation
            self._note_columns(module)
        with self._reporting("verifying the input"):
            verify(module)
        for step in asked:
            self._run_step(step, module)
        if self._options.emit == "mlir":
            with self._reporting("printing the output"):
                return self._text_of(module)
        with self._reporting("choosing the passes that remain"):
            remaining = pipeline.remaining(module)
        for instance in remaining:
            self._run_step(steps.OwnStep(instance), module)
        with self._reporting("emitting PTX"):
            return emit_ptx(module)

    def _run_step(self, step: steps.Step, module: ir.Operation) -> None:
        with self._reporting(f"running {step.name}", remedy=_OUT_OF_ORDER):
            step.run(module)
        with self._reporting(f"verifying what {step.name} made", prefix=f"{step.name} left invalid IR: "):
            verify(module)
            if self._options.mlir_print_ir_after_all:
                print(f"// -----// IR Dump After {step.name} //----- //\n{self._text_of(module)}", file=sys.stderr)

    def _text_of(self, module: ir.Operation) -> str:
        text = module.get_asm(
            enable_debug_info=self._options.mlir_print_debuginfo,
            print_generic_op_form=self._options.mlir_print_op_generic,
        )
        return text.rstrip("\n") + "\n"

    def _note_columns(self, module: ir.Operation) -> None:
        """The compiler's errors carry a line alone. Their column is that of the line's first op."""
        places = [op.location for op in walk(module) if op.location.is_a_file()]
        for at in reversed(places):
            self._columns[SourceLine(at.filename, at.start_line)] = max(at.start_col, 1)
        if places:
            self._start = Position(places[0].filename, places[0].start_line, max(places[0].start_col, 1))

    @contextmanager
    def _reporting(self, doing: str, *, prefix: str = "", remedy: str = "") -> Iterator[None]:
        """Turn whatever goes wrong into a diagnostic, at the module's first op if it names no better place."""
        self._activity.begin(self._start, doing)
        try:
            yield
        except TileError as failure:
            raise Diagnostic(self._position_of(failure), prefix + failure.message) from None
        except (Exception, SystemExit) as failure:
            raise Diagnostic(self._start, f"failed while {doing} ({describe(failure)}). {remedy}".strip()) from None

    def _position_of(self, failure: TileError) -> Position:
        where = failure.where
        if where is None or where.line == 0 or where == self._caller:
            return self._start
        return Position(*where, failure.column if isinstance(failure, ParseError) else self._columns.get(where, 1))
