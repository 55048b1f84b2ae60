"""Turns whatever the compiler, MLIR or a plugin has to say about one input into diagnostics."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from tileir.dialect import locations
from tileir.dialect.parser import ParseError
from tileir.dialect.verifier import notes_of, walk
from tileir.errors import SourceLine, TileError, user_line
from tileir.opt.diagnostics import Diagnostic, Position, describe
from tileir.opt.supervisor import Activity

_show_warning = warnings.showwarning
_SEVERITIES = {ir.DiagnosticSeverity.WARNING: "warning", ir.DiagnosticSeverity.REMARK: "remark"}


class Reporter:
    def __init__(self, start: Position, activity: Activity) -> None:
        self.collected: list[Diagnostic] = []
        """The warnings and remarks so far."""
        self._start, self._activity = start, activity
        self._columns: dict[SourceLine, int] = {}
        self._caller = user_line()  # where an error says it is when its op has no location

    def note_columns(self, module: ir.Operation) -> None:
        """The compiler's errors carry a line alone. Their column is that of the line's first op."""
        places = [_position(at) for op in walk(module) if (at := locations.in_file(op.location)) is not None]
        for place in reversed(places):
            self._columns[SourceLine(place.file, place.line)] = place.column
        if places:
            self._start = places[0]

    @contextmanager
    def during(self, doing: str, *, prefix: str = "", remedy: str = "") -> Iterator[None]:
        """Raise whatever goes wrong as a diagnostic, at the module's first op if it names no better place."""
        self._activity.begin(self._start, doing)
        try:
            with warnings.catch_warnings(), ir.Context.current.attach_diagnostic_handler(self._collect_from_mlir):
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = self._collect_from_python
                yield
        except TileError as failure:
            where = self._position_of(failure.where, failure.column if isinstance(failure, ParseError) else None)
            notes = [_note(text, where) for text in getattr(failure, "__notes__", ())]
            raise Diagnostic(where, prefix + failure.message, notes=notes) from None
        except (Exception, SystemExit) as failure:
            raise Diagnostic(self._start, f"failed while {doing} ({describe(failure)}). {remedy}".strip()) from None

    def _collect_from_python(  # the parameters of `warnings.showwarning`
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: object = None,
        line: object = None,
    ) -> None:
        if issubclass(category, UserWarning):  # the rest are about Python code, and not about the input
            self.collected.append(Diagnostic(self._position_of(SourceLine(filename, lineno)), str(message), "warning"))
        else:
            _show_warning(message, category, filename, lineno)

    def _collect_from_mlir(self, diagnostic: ir.Diagnostic) -> bool:
        if severity := _SEVERITIES.get(diagnostic.severity):
            found = ir.DiagnosticInfo(diagnostic)
            notes = [Diagnostic(self._place(note), note.message, "note") for note in notes_of(found)]
            self.collected.append(Diagnostic(self._place(found), found.message, severity, notes))
        return severity is not None

    def _place(self, found: ir.DiagnosticInfo) -> Position:
        at = locations.in_file(found.location)
        return self._start if at is None else _position(at)

    def _position_of(self, where: SourceLine | None, column: int | None = None) -> Position:
        if where is None or where.line == 0 or where == self._caller:
            return self._start
        return Position(*where, column or self._columns.get(where, 1))


def _position(at: ir.Location) -> Position:
    return Position(at.filename, at.start_line, max(at.start_col, 1))


def _note(text: str, otherwise: Position) -> Diagnostic:
    if placed := locations.NOTE.fullmatch(text):
        return Diagnostic(Position(placed[1], int(placed[2]), int(placed[3])), placed[4], "note")
    return Diagnostic(otherwise, text, "note")
