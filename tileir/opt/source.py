"""Reading the input, and cutting it into chunks."""

from __future__ import annotations

import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tileir.opt.diagnostics import Diagnostic, Position

SEPARATOR = "// -----"
_SEPARATOR_LINE = re.compile(rf"^[ \t]*{SEPARATOR}[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Chunk:
    start: Position
    text: str

    @property
    def text_in_place(self) -> str:
        """The text under enough blank lines that the parser's line numbers are the file's."""
        return "\n" * (self.start.line - 1) + self.text

    def split(self) -> list[Chunk]:
        chunks, line = [], self.start.line
        for text in _SEPARATOR_LINE.split(self.text):
            chunks.append(Chunk(Position(self.start.file, line), text))
            line += text.count("\n")
        return chunks


def read(path: str) -> Chunk:
    """A whole file, or standard input for `-`."""
    name = "<stdin>" if path == "-" else path
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as failure:
        raise Diagnostic(Position(name), f"cannot read the input: {failure.strerror}") from None
    try:
        return Chunk(Position(name), io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read())
    except UnicodeDecodeError as failure:
        lines = failure.object[: failure.start + 1].split(b"\n")
        message = f"the input must be UTF-8 text, and has the byte {failure.object[failure.start]:#04x}"
        raise Diagnostic(Position(name, len(lines), len(lines[-1])), message) from None
