"""One run of `tileir-run`: compile, launch, and print or save what the kernel may have written."""

from __future__ import annotations

import argparse
import io
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from mlir import ir

import tileir as ti
from tileir import pipeline
from tileir.dialect import new_context
from tileir.dialect.parser import memory_bounded, parse_unchecked
from tileir.opt import plugins, source, steps
from tileir.opt.command_line import Parser
from tileir.opt.diagnostics import COMMAND_LINE, Diagnostic
from tileir.opt.driver import write
from tileir.opt.reporting import Reporter
from tileir.opt.runner.arguments import stored_as, value_of
from tileir.opt.supervisor import Activity
from tileir.runtime.jit import kernel_of_ir
from tileir.targets import TARGETS

_NEGATIVE = re.compile(r"-(\d|\.\d|inf)")


def _parser() -> Parser:
    parser = Parser(prog="tileir-run", description="Launches a kernel, and prints its mut arrays.", allow_abbrev=False)
    parser.add_argument("input", help="MLIR text or bytecode at any stage, or - for standard input")
    parser.add_argument("arguments", nargs="*", help="a number, true, false, FILE.npy, zeros:2x3, arange:2x3 or [1,2]")
    parser.add_argument("--grid", type=grid, default=(1,), metavar="X,Y,Z", help="default: one block")
    parser.add_argument("--kernel", metavar="NAME", help="which of the module's kernels")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--target", choices=list(TARGETS), help="compile for this GPU, or model it")
    parser.add_argument("--check", action="store_true", help="look for races and accesses out of bounds, on the CPU")
    parser.add_argument("--load-pass-plugin", action="append", default=[], metavar="FILE.py", help="as in tileir-opt")
    parser.add_argument("-o", dest="output", metavar="PREFIX", help="save argument N as PREFIXN.npy, and print nothing")
    return parser


def grid(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def run(arguments: Sequence[str], activity: Activity | None = None) -> int:
    """Do what the command line says, in this process, and give the exit code."""
    activity = activity or Activity()
    try:
        # argparse would take -1e3 for an option, and a number may start with a space.
        options = _parser().parse_intermixed_args([f" {word}" if _NEGATIVE.match(word) else word for word in arguments])
        if options.check and options.device != "cpu":
            raise Diagnostic(COMMAND_LINE, "--check runs on the CPU: drop --device")
        plugins.load_all(options.load_pass_plugin, activity)
        chunk = source.read(options.input)
        reporter = Reporter(chunk.start, activity)
        try:
            with new_context(), ir.Location.unknown():
                results = _launch(chunk, options, reporter)
        finally:
            for warning in reporter.collected:
                print(warning, file=sys.stderr)
        for number, array in results.items():
            _put(number, array, options.output)
    except Diagnostic as diagnostic:
        print(diagnostic, file=sys.stderr)
        return 1
    return 0


def _launch(chunk: source.Chunk, options: argparse.Namespace, reporter: Reporter) -> dict[int, np.ndarray]:
    with reporter.during("reading the input"), memory_bounded(chunk.in_place):
        module = parse_unchecked(chunk.in_place, chunk.start.file)
        reporter.note_columns(module.operation)
        text = pipeline.to_text(module, options.kernel)
        parameters = pipeline.signature(text)
        is_lowered = pipeline.lowered_for(text) is not None
    if len(options.arguments) != len(parameters):
        raise Diagnostic(
            COMMAND_LINE, f"the kernel takes {len(parameters)} arguments, and got {len(options.arguments)}"
        )
    values = [value_of(*given, number) for number, given in enumerate(zip(options.arguments, parameters))]
    passes = [] if is_lowered else [step for step in steps.tile_passes() if step.runs_after]
    with reporter.during("launching the kernel"), ti.checking() if options.check else nullcontext():
        if on_gpu := options.device == "cuda":
            values = [ti.to_device(value) if isinstance(value, np.ndarray) else value for value in values]
        kernel_of_ir(text).options(target=options.target, passes=passes)[options.grid](*values)
        if on_gpu:
            ti.synchronize()
        written = [number for number, parameter in enumerate(parameters) if parameter.writable]
        return {number: values[number].numpy() if on_gpu else values[number] for number in written}


def _put(number: int, array: np.ndarray, prefix: str | None) -> None:
    if prefix is None:
        everything = np.array2string(array, sys.maxsize, threshold=sys.maxsize, separator=", ", formatter={"all": str})
        write("-", f"argument {number}:\n{everything}\n".encode())
    else:
        np.save(saved := io.BytesIO(), array.view(stored_as(array.dtype)))
        write(f"{prefix}{number}.npy", saved.getvalue())
