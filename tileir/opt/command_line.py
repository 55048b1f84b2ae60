"""The tool's own options, and its help. Every other flag names a pass."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence
from typing import NoReturn

from tileir.opt.diagnostics import COMMAND_LINE, Diagnostic
from tileir.opt.steps import options_of
from tileir.passes.base import PASSES
from tileir.targets import TARGETS

_SWITCHES = {
    "--help": "show this help",
    "--version": "show tileir's version",
    "--split-input-file": "treat the pieces between '// -----' lines as separate inputs",
    "--verify-diagnostics": "succeed if the diagnostics are those that expected-error comments and the like name",
    "--allow-unregistered-dialect": "parse the ops and types of unknown dialects",
    "--emit-bytecode": "write MLIR bytecode in place of text",
    "--dump-pass-pipeline": "print the passes that run to standard error",
    "--mlir-timing": "print the time that each pass took to standard error",
    "--mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "--mlir-print-ir-after-change": "print it only after the passes that changed it",
    "--mlir-print-ir-after-failure": "print it after a pass that fails",
    "--mlir-print-debuginfo": "print source locations",
    "--mlir-print-op-generic": "print every op in the generic form",
}
_DUMPS = {"--mlir-print-ir-before": "before", "--mlir-print-ir-after": "after"}
_WITH_VALUES = ("-o", "--emit", "--target", "--load-pass-plugin", "--pass-pipeline", *_DUMPS)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Diagnostic(COMMAND_LINE, message)


def _parser() -> Parser:
    parser = Parser(
        prog="tileir-opt",
        usage="%(prog)s [options] [passes] [input]",
        description="Runs passes on tile IR, in command-line order.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("input", nargs="?", default="-", help="MLIR text or bytecode (default: standard input)")
    parser.add_argument("-o", dest="output", default="-", metavar="FILE", help="default: standard output")
    parser.add_argument("--emit", choices=("mlir", "ptx"), default="mlir", help="ptx runs whatever passes remain")
    parser.add_argument(
        "--pass-pipeline", metavar="TEXT", help="as in 'builtin.module(tile-fold-views,func.func(cse))'"
    )
    parser.add_argument("--load-pass-plugin", action="append", default=[], metavar="FILE.py", help="add its passes")
    parser.add_argument("--target", choices=list(TARGETS), help="compile for this GPU, whatever the kernels name")
    for flag, when in _DUMPS.items():
        meaning = f"print the IR to standard error {when} these passes"
        parser.add_argument(flag, action="extend", type=_names, default=[], metavar="PASS,...", help=meaning)
    for switch, meaning in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    return parser


def _names(text: str) -> list[str]:
    return text.split(",")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options, with the pass flags and pipelines in order as `passes`."""
    own: list[str] = []
    passes: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if name == "-h":
            name = "--help"
        elif name.startswith("-") and not name.startswith("--") and len(name) > len("-o"):
            name = f"-{name}"  # LLVM's tools take one dash or two
        if name in _WITH_VALUES and not equals:
            if (following := next(rest, None)) is None:
                raise Diagnostic(COMMAND_LINE, f"{name} needs a value")
            equals, value = "=", following
        is_pass = name.startswith("--") and name not in (*_SWITCHES, *_WITH_VALUES)
        (passes if is_pass or name == "--pass-pipeline" else own).append(name + equals + value)
    options = _parser().parse_args(own, argparse.Namespace(passes=passes))
    if options.emit_bytecode and (options.emit == "ptx" or options.split_input_file):
        raise Diagnostic(COMMAND_LINE, "--emit-bytecode writes one module: drop --emit=ptx and --split-input-file")
    return options


def help_text() -> str:
    lines = [_parser().format_help(), "passes (give options as --pass='name=value name=value'):"]
    width = max(map(len, PASSES)) + 2
    for name, kind in sorted(PASSES.items()):
        summary = (kind.__doc__ or "").strip().partition("\n")[0]
        lines.append(f"  --{name:{width}}{summary}")
        for option, field in options_of(kind).items():
            default = "required" if field.default is dataclasses.MISSING else f"default: {field.default}"
            lines.append(f"      {option}=...  ({default})")
    return "\n".join([*lines, "", "Each of MLIR's own passes is a flag too, such as --canonicalize or --cse.", ""])
