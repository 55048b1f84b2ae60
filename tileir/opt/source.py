"""Reading the input, and cutting it into chunks."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tileir.dialect.parser import ParseError, decoded
from tileir.opt.diagnostics import Diagnostic, Position

SEPARATOR = "// -----"
_SEPARATOR_LINE = re.compile(rf"^[ \t]*{SEPARATOR}[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Chunk:
    start: Position
    text: str
    bytecode: bytes = b""
    """In place of text."""

    @property
    def in_place(self) -> str | bytes:
        """What to parse. Text lies under enough blank lines that the parser's line numbers are the file's."""
        return self.bytecode or "\n" * (self.start.line - 1) + self.text

    def split(self) -> list[Chunk]:
        chunks, line = [], self.start.line
        for text in _SEPARATOR_LINE.split(self.text):
            chunks.append(Chunk(Position(self.start.file, line), text, self.bytecode))
            line += text.count("\n")
        return chunks


def read(path: str) -> Chunk:
    """A whole file, or standard input for `-`."""
    name = "<stdin>" if path == "-" else path
    try:
        found = decoded(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), name)
    except OSError as failure:
        raise Diagnostic(Position(name), f"cannot read the input: {failure.strerror}") from None
    except ParseError as failure:
        raise Diagnostic(Position(name, failure.line, failure.column), failure.message) from None
    return Chunk(Position(name), found) if isinstance(found, str) else Chunk(Position(name), "", found)
