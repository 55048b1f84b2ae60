"""Parses text or bytecode, after refusing what MLIR's parser would crash on."""

from __future__ import annotations

import io
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from tileir import targets
from tileir.dialect import library, mistakes
from tileir.dialect.functions import functions
from tileir.dialect.locations import in_file
from tileir.dialect.verifier import COUNTED_PASSES, from_mlir, walk
from tileir.errors import CompileError, SourceLine

_BYTECODE_MAGIC = b"ML\xefR"
_MEMORY_PER_BYTE = 1000
UNNAMED = "-"
"""The file in the locations that MLIR gives to text from memory."""
_ARGUMENT = re.compile(rb"%(?!arg\d+\b)([A-Za-z_][\w$.-]*)")
_MAX_DEPTH = 2 * targets.MAX_NESTING
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_TOKENS = re.compile(
    r'(?P<string>"(?:[^"\\\n]|\\.)*"?)|//.*|->|>=|<=|(?P<open>[(\[{<])|(?P<close>[)\]}>])'
    r"|(?P<counted>tile\.passes_done *= *[1-9])"
)


class ParseError(CompileError):
    line = column = 1


def decoded(data: bytes, file: str) -> str | bytes:
    """A file's text, whatever its line endings and with or without a BOM, or else its bytecode."""
    if data.startswith(_BYTECODE_MAGIC):
        return data
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as failure:
        lines = failure.object[: failure.start + 1].split(b"\n")
        message = f"the input must be UTF-8 text, and has the byte {failure.object[failure.start]:#04x}"
        raise _error(message, file, len(lines), len(lines[-1])) from None


def parse_unchecked(source: str | bytes, file: str = UNNAMED) -> ir.Module:
    """Parse in the current context. Only MLIR's own rules are checked: `verify` checks the dialect's."""
    if isinstance(source, bytes):
        return _read_bytecode(source, file)
    _check_tokens(source, file)
    try:
        module = ir.Module.parse(source)
    except ir.MLIRError as failure:
        if not library.is_built() and (op := mistakes.OP_IN_OWN_SYNTAX.search(source)):
            raise _error_at(mistakes.ONLY_GENERIC, file, source, op.start(1)) from None
        raise _placed(failure, source, file) from None
    if file != UNNAMED:
        _name_file(module.operation, file)
    _name_arguments(module.operation, source, file)
    return module


def _read_bytecode(bytecode: bytes, file: str) -> ir.Module:
    try:
        module = ir.Module.parse(bytecode)
        _check_tokens(module.operation.get_asm(enable_debug_info=True), file)
        return module
    except ir.MLIRError as failure:
        problem = from_mlir(failure).message
    except ParseError as failure:
        problem = failure.message
    except (UnicodeError, RuntimeError):  # the second is the bindings' word for it
        problem = "a string in it is not UTF-8"
    except MemoryError:
        problem = "a count in it is too large"
    raise _error(f"the bytecode is not valid: {problem}", file, 1, 1)


@contextmanager
def memory_bounded(source: str | bytes) -> Iterator[None]:
    """MLIR allocates whatever a damaged count in bytecode asks for. The bound is on the whole process: a tool's own."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    if isinstance(source, bytes) and limits[0] == resource.RLIM_INFINITY:
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30 + _MEMORY_PER_BYTE * len(source), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def _placed(failure: ir.MLIRError, text: str, file: str) -> CompileError:
    found = from_mlir(failure)
    at = in_file(failure.error_diagnostics[0].location) if failure.error_diagnostics else None
    if at is None:
        return found
    message = found.message
    if at.filename == UNNAMED and 0 < at.start_line <= len(lines := text.split("\n")):
        message = mistakes.explained(message, lines[at.start_line - 1], at.start_col)
    error = _error(message, file if at.filename == UNNAMED else at.filename, at.start_line, at.start_col)
    for note in getattr(found, "__notes__", ()):
        error.add_note(file + note.removeprefix(UNNAMED) if note.startswith(f"{UNNAMED}:") else note)
    return error


def _error(message: str, file: str, line: int, column: int) -> ParseError:
    error = ParseError(message, SourceLine(file, line))
    error.line, error.column = line, max(column, 1)
    return error


def _error_at(message: str, file: str, text: str, offset: int) -> ParseError:
    lines = text[: offset + 1].split("\n")
    return _error(message, file, len(lines), len(lines[-1]))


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
        raise _error_at(problem, file, text, token.start())


def _spells_text(literal: str) -> bool:
    try:
        _ESCAPE.sub(lambda at: bytes.fromhex(at[1].decode()) if len(at[1]) == 2 else at[1], literal.encode()).decode()
    except UnicodeError:
        return False
    return True


def _name_file(module: ir.Operation, file: str) -> None:
    def named(at: ir.Location) -> ir.Location:
        return ir.Location.file(file, at.start_line, at.start_col) if at.is_a_file() and at.filename == UNNAMED else at

    for op in (module, *walk(module)):
        op.location = named(op.location)
        for argument in (argument for region in op.regions for block in region.blocks for argument in block.arguments):
            argument.set_location(named(argument.location))


def _name_arguments(module: ir.Operation, text: str, file: str) -> None:
    """MLIR's parser forgets what values were called. The printer takes their names from named locations."""
    lines = text.encode().split(b"\n")
    for function in functions(module):
        for argument in () if function.is_external else function.arguments:
            at = argument.location
            is_in_text = at.is_a_file() and at.filename == file and 0 < at.start_line <= len(lines)
            if is_in_text and (name := _ARGUMENT.match(lines[at.start_line - 1], at.start_col - 1)):
                argument.set_location(ir.Location.name(name[1].decode(), at))
