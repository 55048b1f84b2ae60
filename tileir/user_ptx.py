"""The text of a `ti.inline_ptx`: what it may hold, and how an assembler's complaint finds its way back to it."""

from __future__ import annotations

import itertools
import re
from urllib.parse import quote, unquote

from tileir.errors import CompileError, SourceLine

REGISTER_BITS = (1, 16, 32, 64)
MAX_REGISTERS = 64

_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_STRAY = re.compile(r'[^ -~\t\n]|["#\\]|/[*/]')
_PLACEHOLDER = re.compile(r"\$(\d{1,9}\b)?")
_OPENING, _CLOSING = "// ti.inline_ptx at ", "// ti.inline_ptx ends"
_COMPLAINT = re.compile(r"line (\d+); (?:error|fatal) *: *(.*)")


def without_comments(text: str) -> str:
    """An assembler takes only ASCII, even in a comment."""
    return _COMMENT.sub(" ", text.removeprefix("\ufeff")).replace("\r\n", "\n").strip()


def broken_rule(text: str, results: int, operands: int) -> str:
    """Why the text could reach outside its own braces, or misses a register. Nothing if it is fit to assemble."""
    if results + operands > MAX_REGISTERS:
        return f"there are {results + operands} results and operands, and the limit is {MAX_REGISTERS}"
    if stray := _STRAY.search(text):
        return f"the PTX has {stray[0]!r}, which belongs in no instruction"
    depths = list(itertools.accumulate((letter == "{") - (letter == "}") for letter in text))
    if depths and (min(depths) < 0 or depths[-1]):
        return "the braces of the PTX do not match"
    numbers = [found[1] for found in _PLACEHOLDER.finditer(text)]
    for number in numbers:
        if number is None or int(number) >= results + operands:
            return (
                f"the PTX has `${number or ''}`, and its registers are $0 to ${results + operands - 1}: "
                f"{results} for results, then {operands} for operands"
            )
    if unused := set(range(results)) - set(map(int, numbers)):
        return f"the PTX never writes the result ${min(unused)}"
    return ""


def enclosed(text: str, widths: tuple[int, ...], results: int, where: SourceLine | None) -> str:
    """The text in a scope of its own, on copies of its registers, between marks that say where it came from.

    With copies it may change an operand, and may write a result before it has read them all.
    """
    names = [f"tileir_register{number}" for number in range(len(widths))]
    types = ["pred" if width == 1 else f"b{width}" for width in widths]
    lines = [f"{_OPENING}{quote(where.file, errors='backslashreplace')}:{where.line}" if where else _OPENING, "{"]
    lines += [f".reg .{kind} {name};" for kind, name in zip(types, names)]
    lines += [f"mov.{types[number]} {names[number]}, ${number};" for number in range(results, len(widths))]
    lines += ["{", _PLACEHOLDER.sub(lambda found: names[int(found[1])], text), "}"]
    lines += [f"mov.{types[number]} ${number}, {names[number]};" for number in range(results)]
    return "\n".join([*lines, "}", _CLOSING, ""])


def is_in(ptx: str) -> bool:
    return _OPENING in ptx


def blamed(ptx: str, log: str) -> CompileError | None:
    """The first complaint in the log of ptxas, or of the driver, that concerns a user's text."""
    lines = [line.strip() for line in ptx.split("\n")]
    for complaint in _COMPLAINT.finditer(log):
        above = lines[: int(complaint[1])]
        mark = next((line for line in reversed(above) if line.startswith((_OPENING.strip(), _CLOSING))), _CLOSING)
        if mark != _CLOSING:
            file, _, line = mark[len(_OPENING) :].rpartition(":")
            shown = next(line for line in reversed(above) if line not in ("", "}"))
            message = f"inline_ptx: `{shown}` does not assemble: {complaint[2].strip()}"
            message = re.sub(r"tileir_register(\d+)", r"$\1", message)
            return CompileError(message, SourceLine(unquote(file), int(line)) if line else None)
    return None
