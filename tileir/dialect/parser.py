"""Parses text, after refusing what MLIR's parser would crash on."""

from __future__ import annotations

import re

from mlir import ir

from tileir import targets
from tileir.dialect.verifier import COUNTED_PASSES, first_complaint, walk
from tileir.errors import CompileError, SourceLine

_UNNAMED = "-"
"""The file in the locations that MLIR gives to text from memory."""
_MAX_DEPTH = 2 * targets.MAX_NESTING
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_TOKENS = re.compile(
    r'(?P<string>"(?:[^"\\\n]|\\.)*"?)|//.*|->|>=|<=|(?P<open>[(\[{<])|(?P<close>[)\]}>])'
    r"|(?P<counted>tile\.passes_done *= *[1-9])"
)


class ParseError(CompileError):
    column = 1


def parse_unchecked(text: str, file: str = _UNNAMED) -> ir.Module:
    """Parse in the current context. Only MLIR's own rules are checked: `verify` checks the dialect's."""
    _check_tokens(text, file)
    try:
        module = ir.Module.parse(text)
    except ir.MLIRError as failure:
        message, at = first_complaint(failure)
        if at is None:
            raise CompileError(message) from None
        raise _error(message, file if at.filename == _UNNAMED else at.filename, at.start_line, at.start_col) from None
    if file != _UNNAMED:
        _name_file(module.operation, file)
    return module


def _error(message: str, file: str, line: int, column: int) -> ParseError:
    error = ParseError(message, SourceLine(file, line))
    error.column = max(column, 1)
    return error


def _check_tokens(text: str, file: str) -> None:
    """The parser recurses at each bracket with no limit, and the bindings cannot read a string that is not UTF-8."""
    depth = 0
    for token in _TOKENS.finditer(text):
        depth = max(depth + (token.lastgroup == "open") - (token.lastgroup == "close"), 0)
        if depth > _MAX_DEPTH:
            problem = f"brackets nest more than {_MAX_DEPTH} deep"
        elif token.lastgroup == "string" and not _spells_text(token[0]):
            problem = "the escapes in this string do not spell UTF-8 text"
        elif token.lastgroup == "counted":  # its ops may no longer parse
            problem = COUNTED_PASSES
        else:
            continue
        lines = text[: token.start() + 1].split("\n")
        raise _error(problem, file, len(lines), len(lines[-1]))


def _spells_text(literal: str) -> bool:
    try:
        _ESCAPE.sub(lambda at: bytes.fromhex(at[1].decode()) if len(at[1]) == 2 else at[1], literal.encode()).decode()
    except UnicodeError:
        return False
    return True


def _name_file(module: ir.Operation, file: str) -> None:
    def named(at: ir.Location) -> ir.Location:
        return ir.Location.file(file, at.start_line, at.start_col) if at.is_a_file() and at.filename == _UNNAMED else at

    for op in (module, *walk(module)):
        op.location = named(op.location)
        for argument in (argument for region in op.regions for block in region.blocks for argument in block.arguments):
            argument.set_location(named(argument.location))
