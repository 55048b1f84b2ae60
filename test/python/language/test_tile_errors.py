"""Bad input to sorts, gathers, scans and dots is refused at its line, with its value."""

import re

import numpy as np
import pytest

import tileir as ti


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda t, n: ti.topk(t, 7), "topk: `k` is 7, and must be from 1 to 6, the extent of axis 1"),
        (lambda t, n: ti.topk(t, 0, 0), "`k` is 0, and must be from 1 to 4"),
        (lambda t, n: ti.topk(t, n), "topk: `k` must be an integer known at compile time, not a run-time i64"),
        (lambda t, n: ti.sort(t, 2), "sort: there is no axis 2 among 2"),
        (lambda t, n: ti.argsort(n), "argsort: there is no axis -1 among 0"),
        (lambda t, n: ti.sort(t, descending=n > 0), "True or False, known at compile time, not a run-time bool"),
        (lambda t, n: ti.sort([3, 1]), "sort takes tiles and numbers, not a list"),
        (lambda t, n: ti.sort(ti.full((2**14,), n, ti.i32)), "512 elements to sort, and the limit is 256"),
        (lambda t, n: ti.take_along_axis(t, t, 1), "`indices` must be of integers, not a tile of f32"),
        (lambda t, n: ti.take_along_axis(t, ti.arange(3), 1), "the tile has shape (4, 6) and the indices (3,)"),
        (lambda t, n: ti.take_along_axis(t, ti.arange(3)[:, None], 1), "(4, 6) and the indices (3, 1)"),
        (lambda t, n: t[ti.arange(2)], "not a tile of i64 with shape (2,). Use ti.take_along_axis."),
        (lambda t, n: t[n / 2], "a tile's index must be an integer scalar, not a run-time f64"),
        (lambda t, n: t[n : n + 2], "Use ti.take_along_axis with `start + ti.arange(extent)`"),
        (lambda t, n: [t, -t][n], "A list of tiles takes a run-time index once ti.stack has made it a tile."),
        (lambda t, n: ti.bincount(t, 4), "bincount: `x` must be of integers, not a tile of f32"),
        (lambda t, n: ti.bincount(n, 0), "bincount: `bins` is 0, and must be at least 1"),
        (lambda t, n: ti.bincount(n, 60000), "counts of bincount i32[60032]"),
        (lambda t, n: ti.cumprod(t, 0, reverse="no"), "cumprod: `reverse` must be True or False"),
        (lambda t, n: ti.any(t, (0, -2)), "any: the axes (0, 0) repeat"),
        (lambda t, n: ti.mean(t, 3), "mean: there is no axis 3 among 2"),
        (lambda t, n: ti.dot(t, t.T, tf32="x2"), "`tf32` is 'x2', and must be False, True or \"x3\""),
        (lambda t, n: ti.zeros((2, 4, 4)) @ ti.zeros((3, 4, 4)), "batch axes: the shapes (2,) and (3,) do not"),
        (lambda t, n: ti.zeros((65, 2, 2)) @ ti.zeros((65, 2, 2)), "hold 65 matrices, and the limit is 64"),
        (lambda t, n: ti.dot(t[None], t.T, ti.zeros((4, 4))), "`acc` must be a tile of f32 with shape (1, 4, 4)"),
    ],
)  # fmt: skip
def test_refusals(body, message):
    @ti.kernel
    def run(x: ti.ViewMut, n: int):
        x.write_checked((0, 0), body(x.read((0, 0), (4, 6)), n))

    with pytest.raises(ti.CompileError, match=re.escape(message)) as caught:
        run.options(warps=1)[1](np.zeros((4, 6), np.float32), 1)
    assert f"test_tile_errors.py:{body.__code__.co_firstlineno}" in str(caught.value)
