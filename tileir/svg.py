"""Captioned grids of labelled cells, one under another, as SVG."""

from __future__ import annotations

import colorsys
import html
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Position = tuple[int, ...]
SHOWN = 16
"""The rows and the columns of a grid that are drawn, by default."""

_MARGIN, _LINE, _CELL_HEIGHT, _CHARACTER = 12, 20, 22, 7
_INK, _FAINT, _REFUSED = "#1a1a1a", "#666666", "#c62828"
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Drawing:
    """An SVG image. A notebook shows it inline."""

    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True)
class Cell:
    label: str
    tooltip: str
    colour: str | None
    """`None` for a refused cell, which is crossed out."""


@dataclass(frozen=True)
class Panel:
    caption: str
    shape: Position
    cells: dict[Position, Cell]
    """In the order of `shown_positions`."""


def shown_positions(shape: Position, rows: int, columns: int) -> list[Position]:
    """The first `columns` of the last axis, for the first `rows` of the others in row-major order."""
    if not shape:
        return [()]
    heads = [unravel(row, shape[:-1]) for row in range(min(rows, math.prod(shape[:-1])))]
    return [(*head, column) for head in heads for column in range(min(columns, shape[-1]))]


def unravel(number: int, shape: Position) -> Position:
    return tuple(number // math.prod(shape[axis + 1 :]) % extent for axis, extent in enumerate(shape))


def spelt(position: Position) -> str:
    return ",".join(map(str, position))


def colour(group: int, shade: int) -> str:
    """A pale colour. Neighbouring groups are far apart in hue, and shades darken in a cycle of eight."""
    channels = colorsys.hls_to_rgb((0.58 + group % 1000 * 0.382) % 1, 0.9 - shade % 8 * 0.028, 0.65)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def render(title: str, panels: Sequence[Panel], legend: str) -> Drawing:
    page = _Page()
    if title:
        page.line(title, 'font-weight="bold"')
    for panel in panels:
        page.panel(panel)
    page.line(legend, f'fill="{_FAINT}"')
    width, height = page.width + _MARGIN, page.height + _MARGIN
    return Drawing(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="monospace" font-size="11" fill="{_INK}">\n'
        f'<rect width="{width}" height="{height}" fill="white"/>\n' + "\n".join(page.elements) + "\n</svg>\n"
    )


def _escaped(text: str) -> str:
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


def _text(x: int, y: int, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y + 15}" {attributes}>{_escaped(text)}</text>'


def _cell(cell: Cell, x: int, y: int, width: int) -> Iterator[str]:
    yield f"<g><title>{_escaped(cell.tooltip)}</title>"
    fill = cell.colour or "white"
    yield f'<rect x="{x}" y="{y}" width="{width}" height="{_CELL_HEIGHT}" fill="{fill}" stroke="#b0b0b0"/>'
    if cell.colour is None:
        yield f'<path d="M{x + width // 2 - 4} {y + 7}l8 8m0 -8l-8 8" stroke="{_REFUSED}" stroke-width="1.5"/>'
    else:
        yield _text(x + width // 2, y, cell.label, 'text-anchor="middle"')
    yield "</g>"


class _Page:
    def __init__(self) -> None:
        self.elements: list[str] = []
        self.width = self.height = _MARGIN

    def line(self, text: str, attributes: str) -> None:
        self.elements.append(_text(_MARGIN, self.height, text, attributes))
        self.width = max(self.width, _MARGIN + _CHARACTER * len(text))
        self.height += _LINE

    def panel(self, panel: Panel) -> None:
        total = math.prod(panel.shape)
        cut = f", first {len(panel.cells)} of {total} cells" if len(panel.cells) < total else ""
        self.elements.append('<g class="panel">')
        self.line(f"{panel.caption} {panel.shape}{cut}", 'font-weight="bold"')
        if panel.cells:
            self._grid(panel.cells)
        self.elements.append("</g>")
        self.height += _MARGIN

    def _grid(self, cells: dict[Position, Cell]) -> None:
        rows = {head: row for row, head in enumerate(dict.fromkeys(position[:-1] for position in cells))}
        columns = len(cells) // len(rows)
        width = _CHARACTER * max(3, *(len(cell.label) for cell in cells.values())) + 8
        left, top = _MARGIN + _CHARACTER * max(len(spelt(head)) for head in rows) + 6, self.height + _LINE
        for column in range(columns):
            x = left + column * width + width // 2
            self.elements.append(_text(x, self.height, str(column), f'text-anchor="middle" fill="{_FAINT}"'))
        for head, row in rows.items():
            y = top + row * _CELL_HEIGHT
            self.elements.append(_text(left - 6, y, spelt(head), f'text-anchor="end" fill="{_FAINT}"'))
        for index, cell in enumerate(cells.values()):
            row, column = divmod(index, columns)
            self.elements.append("".join(_cell(cell, left + column * width, top + row * _CELL_HEIGHT, width)))
        self.width = max(self.width, left + columns * width)
        self.height = top + len(rows) * _CELL_HEIGHT
