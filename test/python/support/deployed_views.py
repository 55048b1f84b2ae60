"""A server of quantised layers, on which MLIR cannot be imported. test_saved_views.py runs its checks."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tileir as ti

SLOPE = 0.25


def leaky(value, bias):
    return ti.where(value + bias > 0, value + bias, (value + bias) * SLOPE)


@dataclass(frozen=True)
class Gathered(ti.Layout):
    table: ti.View
    rows: int
    width: ti.Static[int]

    def shape(self):
        return self.rows, self.width

    def to_source(self, row, column):
        return self.table.read_masked((row,), fill=-1), column


def operands(rows, columns, place=lambda array: array):
    """Those of a layer with gathered rows, int4 weights and an epilogue; their arrays; and the result."""
    random = np.random.default_rng(rows)
    x = random.integers(-3, 4, (40, 256)).astype(np.float16)
    table = random.integers(0, 40, rows).astype(np.int32)
    codes, scales = random.integers(0, 16, (columns, 256)), random.integers(1, 3, (columns, 2)).astype(np.float16)
    words = (codes[:, 0::2] | codes[:, 1::2] << 4).astype(np.uint8)
    bias, out = random.integers(-99, 99, columns).astype(np.float32), np.zeros((rows, columns), np.float32)
    linear = x[table].astype(np.float32) @ (codes * scales.repeat(128, 1)).T + bias
    arrays = x, table, words, scales, out, bias = [place(array) for array in (x, table, words, scales, out, bias)]
    views = (
        ti.view(x).with_layout(Gathered(ti.view(table), rows, 256)),
        ti.packed(words, "u4").decoded(scales, 128, dtype=ti.f16).T,
        ti.view(out).on_write(leaky, bias),
    )
    return views, arrays, np.where(linear > 0, linear, linear * SLOPE)


@pytest.fixture
def layer():
    assert sys.modules["mlir"] is None
    return ti.load(Path(os.environ["SAVED_KERNELS"], "layer.tileir"))


def fake_views_give_their_slots(layer, fake, monkeypatch):
    for is_warm in (False, True):
        views, arrays, _ = operands(21, 96, ti.to_device)
        if is_warm:
            monkeypatch.setattr(layer, "_launch", None)
        fake.events()
        layer[1, 2](*views)
        words = fake.events()[-1]["words"]
        addresses = [array.address for array in arrays]
        assert [word for word in words if word in addresses][:6] == addresses
        assert words[words.index(addresses[1]) :][1:4] == [21, 4, 21]  # the table's extent and stride, and `rows`
    monkeypatch.undo()
    monkeypatch.setitem(globals(), "SLOPE", 0.5)
    with pytest.raises(ti.LaunchError, match=r"c\.fn's SLOPE is 0\.5, and was 0\.25 when saved"):
        layer[1, 2](*views)


def gpu_views_of_new_sizes(layer):
    for rows, columns in ((21, 96), (21, 96), (100, 160)):
        views, arrays, expected = operands(rows, columns, ti.to_device)
        layer[ti.cdiv(rows, 64), ti.cdiv(columns, 64)](*views)
        np.testing.assert_array_equal(arrays[4].numpy(), expected)
