"""Partitionings, their regions, staging, and levels of scales."""

import re
import runpy

import numpy as np
import pytest

import tileir as ti

from support.paths import ROOT

BLOCKS, STRIPS, CELLS = ti.Level.spread(m=8), ti.Level.loop(n=16), ti.Level.loop(m=4, n=8)


def test_the_example(checker, capsys, monkeypatch):
    monkeypatch.syspath_prepend(examples := ROOT / "examples")
    runpy.run_path(str(examples / "partitioned_scales.py"), run_name="__main__")
    assert capsys.readouterr().out.count("against NumPy") == 3


@ti.kernel
def rescale(x: ti.View, words: ti.View | None, out: ti.ViewMut, *, level, storage):
    problem = ti.Partitioning(dict(zip("mn", x.shape)), [BLOCKS, STRIPS, CELLS])
    x, out = problem.bind(x, ("m", "n")), problem.bind(out, ("m", "n"))
    scales = ti.scale_tile(words, ti.f16, problem, ("m", "n"), block=(2, 4))
    stage, staged_scales = x.staged(level, storage), scales.staged(level, storage)
    for block in problem:
        for strip in block:
            stage.copy_from(x.at(strip))
            staged_scales.copy_from(scales.at(strip))
            for cell in strip:
                out.at(cell).write_checked(staged_scales.at(cell).apply(stage.at(cell).read_checked()))


@pytest.mark.parametrize(
    ("level", "storage"), [(None, "dense"), (STRIPS, "dense"), (STRIPS, "padded"), (STRIPS, "swizzled")]
)
def test_three_levels_cover_a_ragged_problem(device, level, storage):
    x = np.arange(19 * 37, dtype=np.float32).reshape(19, 37)
    scales = np.random.default_rng(0).integers(1, 9, (10, 10)).astype(np.float16)
    out, grid = np.zeros_like(x), ti.Partitioning({"m": 19, "n": 37}, [BLOCKS, STRIPS, CELLS]).grid
    assert grid == (3,)
    device.run(rescale[grid], x, scales.view(np.uint32), out, level=level, storage=storage)
    np.testing.assert_array_equal(out, x * np.kron(scales, np.ones((2, 4)))[:19, :37])


def test_what_is_unbound_or_unstaged_emits_nothing():
    def ops(words, level):
        x = np.zeros((19, 37), np.float32)
        text = rescale.compile(x, words, x.copy(), level=level, storage="dense").ir("tile")
        return sorted(re.findall(r"tile\.(shared|decoded|read|write)\b|arith\.(mulf)", text))

    assert ["".join(op) for op in ops(None, None)] == ["read", "write"]
    assert ["".join(op) for op in ops(None, STRIPS)] == ["read", "read", "shared", "write", "write"]


def problem(*levels):
    return ti.Partitioning({"m": 19, "n": 37}, levels)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: ti.Level.loop(m=0), "positive extent"),
        (lambda x: problem(ti.Level.loop(k=4)), "no axis 'k'"),
        (lambda x: problem(STRIPS, BLOCKS), "only the first level"),
        (lambda x: problem(BLOCKS, ti.Level.loop(m=3)), "tiles of 3 on `m` must divide the level above's 8"),
        (lambda x: problem(BLOCKS).bind(x, ("m",)), "a view of rank 2"),
        (lambda x: problem(BLOCKS).bind(x, ("m", "n")).staged(BLOCKS), "needs a static shape"),
        (lambda x: problem(BLOCKS).bind(x, ("m", "n")).staged(STRIPS), "not a level of the partitioning"),
        (lambda x: problem(CELLS).bind(x, ("m", "n")).staged(CELLS, "sparse"), "got 'sparse'"),
        (lambda x: problem(CELLS).bind(x, ("m", "n"), (3, 1)).staged(CELLS), "tiles of 4 and blocks of 3 do not nest"),
        (lambda x: problem(CELLS).bind(x, ("m", "n")).at(3), "takes a region"),
        (lambda x: list(problem(STRIPS)), "walked by `for region in"),
        (lambda x: ti.scale_tile(x, ti.f16, problem(), ("m", "n"), (1, 1)), "32-bit integers, got f32"),
        (lambda x: ti.scale_tile(None, ti.f64, problem(), ("m", "n"), (1, 1)), "scales of f64 cannot be packed"),
    ],
)
def test_refusals(body, message):
    @ti.kernel
    def run(x: ti.View):
        body(x)

    with pytest.raises(ti.CompileError, match=message):
        run.compile(np.zeros((19, 37), np.float32))
