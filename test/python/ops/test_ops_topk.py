"""ti.ops.topk against NumPy's stable sort."""

import numpy as np

import tileir as ti

from support.ops_support import checked_on_a_small_card as checked_on_a_small_card
from support.ops_support import f16, f32, random, refused, run


def assert_selected(device, x, k, axis):
    values, indices = run(device, ti.ops.topk, x, k, axis=axis)
    expected = np.argsort(-np.nan_to_num(x.astype(float), nan=np.inf), axis, kind="stable").take(range(k), axis)
    np.testing.assert_array_equal(indices, expected, strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, axis), strict=True)


def test_long_rows_with_ties(device):
    """The second part of each row is shorter than `k`."""
    x = random((3, 4098), f16).round()
    x[0, [5, 4097]], x[1], x[2, 4096] = np.nan, -np.inf, 9
    assert_selected(device, x, 3, -1)


def test_integers_along_a_middle_axis(device):
    x = np.random.default_rng(0).integers(-128, -120, (2, 6, 3), np.int8)
    assert_selected(device, x, 6, 1)
    assert_selected(device, x, 0, 1)


def test_refusals():
    x = np.ones((2, 2000), f32)
    for k, keywords, *parts in [
        (3, {"axis": 0}, "`k` is 3", "from 0 to 2,"),
        (1025, {}, "at most 1024"),
        (1.5, {}, "`k` is 1.5"),
        (1, {"axis": 2}, "no axis 2"),
        (1, {"out": x}, "pair"),
        (1, {"out": (x[:, :1], x[:, :1])}, "overlap"),
    ]:
        with refused(*parts):
            ti.ops.topk(x, k, **keywords)
