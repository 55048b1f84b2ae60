"""Drawings, read back from their tooltips and compared with NumPy and with the PTX manual's fragment layout."""

import ast
import re
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import tileir as ti
from tileir.algebra.register_layout import RegisterLayout

SVG = "{http://www.w3.org/2000/svg}"
REFUSED, ZERO = -1, -2


def panels(svg):
    """For each panel, its caption and its cells' tooltips."""
    return [
        (panel.find(f"{SVG}text").text, [title.text for title in panel.iter(f"{SVG}title")])
        for panel in ElementTree.fromstring(svg).findall(f"{SVG}g")
    ]


def drawn(view, source, **limits):
    """The top panel, as the values of `source` that its cells name."""
    values = []
    for tooltip in panels(ti.draw(view, **limits).svg)[-1][1]:
        _, found, origin = tooltip.partition(" from ")
        values.append(source[ast.literal_eval(origin)] if found else ZERO if tooltip.endswith("zero") else REFUSED)
    return values


def padded(x, mode, **keywords):
    return np.pad(x, ((1, 2), (2, 0)), mode, **keywords)


X = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda v: v, X),
        (lambda v: v[::-1, 1::2].T, X[::-1, 1::2].T),
        (lambda v: v[1, 2], X[1, 2]),
        (lambda v: v[1].broadcast_to((2, 4)), np.broadcast_to(X[1], (2, 4))),
        (lambda v: v[:0], X[:0]),
        (lambda v: v.T.flat(), X.T),
        (lambda v: v.window((-1, -2), (6, 6)), padded(X, "constant", constant_values=REFUSED)),
        (lambda v: v.window((-1, -2), (6, 6), "zero"), padded(X, "constant", constant_values=ZERO)),
        (lambda v: v.window((-1, -2), (6, 6), "reflect").map(lambda x: x * 0), padded(X, "reflect")),
        (lambda v: v.window((1, 2), (3, 2)), [[6, 7], [10, 11], [REFUSED] * 2]),
        (
            lambda v: v.tiled((2, 3)),
            np.pad(X, ((0, 1), (0, 2)), constant_values=REFUSED).reshape(2, 2, 2, 3).transpose(0, 2, 1, 3),
        ),
        (
            lambda v: v[None, :, :, None].im2col(2, padding=1),
            sliding_window_view(np.pad(X, 1, constant_values=REFUSED), (2, 2)),
        ),
    ],
)
def test_cells_name_their_source(build, expected):
    assert drawn(build(ti.view(X)), X, rows=32) == np.ravel(expected).tolist()


@pytest.mark.parametrize("x", [X[::-1, ::-2].T, as_strided(X, (3, 3), (24, 16))], ids=["backward", "interleaved"])
def test_sources_of_any_strides(x):
    assert drawn(ti.view(x)[::-1, 1:], x) == x[::-1, 1:].ravel().tolist()


@dataclass(frozen=True)
class Paged(ti.Layout):
    table: ti.View

    def shape(self):
        return (10,)

    def to_source(self, i):
        return self.table.read_masked((i // 4,), fill=-1), i % 4


def test_a_layout_reads_its_own_table(device):
    view = ti.view(device.put(X)).with_layout(Paged(ti.view(device.put(np.array([2, 0])))))
    assert drawn(view, X) == [8, 9, 10, 11, 0, 1, 2, 3, REFUSED, REFUSED]


def test_every_layer_has_a_panel(tmp_path):
    view = ti.packed(np.zeros(1, np.uint32), "u4").decoded().window((-1,), (3,)).map(lambda x: x + 1)
    assert [caption for caption, _ in panels(view._repr_svg_())] == ["decoded (8,)", "window (3,)", "map (3,)"]
    ti.draw(view).save(tmp_path / "view.svg")
    assert (tmp_path / "view.svg").read_text(encoding="utf-8") == view._repr_svg_() == ti.draw(view)._repr_svg_()


def test_users_text_stays_text():
    text = '</text><script a="1">&amp;'
    layout = type(text, (Paged,), {})(ti.view(np.array([2, 0])))
    root = ElementTree.fromstring(ti.draw(ti.view(X).with_layout(layout), title=f"{text}\0\ud800").svg)
    assert {element.tag.removeprefix(SVG) for element in root.iter()} == {"svg", "g", "rect", "text", "title", "path"}
    assert {f"{text}\ufffd\ufffd", f"{text} (10,)"} <= {element.text for element in root.iter()}


def test_huge_views_are_cut():
    view = ti.view(X).window((0, 0), (2**40, 2**40), "wrap")
    assert panels(view._repr_svg_())[-1][0].endswith(f"first 256 of {2**80} cells")
    assert drawn(view, X) == np.tile(X, (6, 4))[:16].ravel().tolist()


def test_refusals():
    @ti.kernel
    def draws(x: ti.View):
        ti.draw(x)

    with pytest.raises(ti.LaunchError, match="too many cells"):
        ti.draw(ti.computed((2**40, 2**40), ti.i64, lambda i, j: i))
    with pytest.raises(ti.LaunchError, match="at most 262144 elements"):
        ti.draw(RegisterLayout.blocked((2**20, 2**20), 4))
    with pytest.raises(ti.LaunchError, match="rows is 1000000, and must be 1 to 128"):
        ti.draw(X, rows=10**6)
    with pytest.raises(ti.LaunchError, match="takes a view or an array") as caught:
        ti.draw("view")
    assert caught.value.where.file == __file__
    with pytest.raises(ti.LaunchError, match=r"draw kernel.compile\(\*args\)"):
        ti.draw(draws)
    with pytest.raises(ti.LaunchError, match="not inside a kernel"):
        draws[1](X)


def holders(tooltips):
    return [tuple(map(int, re.search(r"warp (\d+), lane (\d+), register (\d+)", text).groups())) for text in tooltips]


def test_the_accumulator_of_wgmma():
    ((_, tooltips),) = panels(ti.draw(RegisterLayout.wgmma((64, 8), 4), rows=64).svg)
    expected = [(r // 16, r % 8 * 4 + c // 2, r // 8 % 2 * 2 + c % 2) for r in range(64) for c in range(8)]
    assert holders(tooltips) == expected


def test_copies_and_padding():
    ((_, tooltips),) = panels(RegisterLayout.blocked((3, 4), 1, vector=2)._repr_svg_())
    assert holders(tooltips) == [(0, 2 * r + c // 2, c % 2) for r in range(3) for c in range(4)]
    assert all(text.endswith("one of 4 copies") for text in tooltips)


def test_the_layouts_of_a_compiled_kernel():
    @ti.kernel
    def double(x: ti.ViewMut):
        x.write_checked((0,), x.read_checked((0,), (128,)) * 2)

    ((caption, tooltips),) = panels(ti.draw(double.options(warps=1).compile(np.zeros(128, np.float32))).svg)
    assert re.match(r"test_drawing\.py:\d+ \(128,\)", caption)
    assert holders(tooltips) == [(0, i // 4, i % 4) for i in range(16)]  # a 16-byte load for each lane
