"""`--verify-diagnostics`: the diagnostics that an input's comments say it must give."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tileir.opt.diagnostics import Diagnostic, Position
from tileir.opt.source import Chunk

_MENTION = re.compile(r"expected-(error|warning|note|remark)\b")
_COMMENT = re.compile(_MENTION.pattern + r"(-re)? *(?:@([+-]\d{1,9}|above|below))? *\{\{(.*)\}\}\s*$")


@dataclass(frozen=True)
class _Expectation:
    written_at: Position
    severity: str
    line: int
    text: str
    pattern: re.Pattern[str]

    def matches(self, found: Diagnostic) -> bool:
        in_place = (self.written_at.file, self.line) == (found.where.file, found.where.line)
        return in_place and self.severity == found.severity and self.pattern.search(found.message) is not None


def mismatches(chunk: Chunk, produced: Sequence[Diagnostic]) -> list[Diagnostic]:
    """How the chunk's outcome differs from what its comments expect. A note need not be expected."""
    try:
        unmet = _expectations(chunk)
    except Diagnostic as malformed:
        return [malformed]
    problems = []
    for found in (each for diagnostic in produced for each in (diagnostic, *diagnostic.notes)):
        if met := next((expected for expected in unmet if expected.matches(found)), None):
            unmet.remove(met)
        elif found.severity != "note":
            problems.append(Diagnostic(found.where, f"unexpected {found.severity}: {found.message}"))
    return problems + [Diagnostic(e.written_at, f'expected {e.severity} "{e.text}" was not produced') for e in unmet]


def _expectations(chunk: Chunk) -> list[_Expectation]:
    lines = dict(enumerate(chunk.text.split("\n"), start=chunk.start.line))
    mentions = {number: found for number, line in lines.items() if (found := _MENTION.search(line))}
    expectations = []
    for number, mention in mentions.items():
        where = Position(chunk.start.file, number, mention.start() + 1)
        if not (comment := _COMMENT.search(lines[number])):
            raise Diagnostic(where, f"write {mention[0]}, then @+N, @-N, @above or @below if needed, then {{{{text}}}}")
        severity, is_regex, offset, text = comment.groups()
        line = number
        if offset in ("above", "below"):
            while line in mentions:
                line += 1 if offset == "below" else -1
        elif offset:
            line += int(offset)
        pattern = _with_regexes(text, where) if is_regex else re.compile(re.escape(text))
        expectations.append(_Expectation(where, severity, line, text, pattern))
    return expectations


def _with_regexes(text: str, where: Position) -> re.Pattern[str]:
    """Literal text, but for regular expressions in double braces."""
    pieces = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    try:
        return re.compile("".join(f"(?:{piece})" if i % 2 else re.escape(piece) for i, piece in enumerate(pieces)))
    except re.error as failure:
        raise Diagnostic(where, f"invalid regular expression: {failure.msg}") from None
