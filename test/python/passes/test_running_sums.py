"""Sums that a loop adds up: lanes meet once, and an exponential that only ends in one may take the short way."""

import operator
import re

import numpy as np
import pytest

import tileir as ti

from support.accuracy import assert_within_ulp


@ti.kernel
def row_sums(x: ti.View, out: ti.ViewMut, columns: int, *, tile: tuple, peeks: bool):
    total = out.read((0,), tile[:1])
    for at in range(0, columns, tile[1]):
        total = total + ti.sum(x.read_checked((0, at), tile), axis=1, dtype=out.dtype)
        if peeks:
            total = ti.minimum(total, 10**6)
    out.write((0,), total)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("tile", [(16, 64), (5, 24), (3, 5), (1, 1024)])
def test_sums_of_any_tile(device, tile, dtype):
    x = np.random.default_rng(0).integers(-9, 10, (tile[0], 2100)).astype(dtype)
    for columns in (0, tile[1], 2100):
        out = -np.arange(tile[0], dtype=dtype)
        expected = out + x[:, :columns].sum(axis=1, dtype=dtype) if columns else out.copy()
        device.run(row_sums[1], x, out, columns, tile=tile, peeks=False)
        assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("peeks", [False, True])
def test_lanes_meet_in_the_loop_only_if_it_reads_the_total(peeks):
    x, out = np.zeros((16, 256), np.float32), np.zeros(16, np.float32)
    text = row_sums.compile(x, out, 256, tile=(16, 64), peeks=peeks).ir("gpu")
    loop = re.search(r"^( *)%[^\n]* scf\.for .*?^\1}", text, re.MULTILINE | re.DOTALL)[0]
    assert "gpu.shuffle" in text and ("gpu.shuffle" in loop) == peeks


@ti.kernel
def column_totals(x: ti.View, out: ti.ViewMut, rows: int, *, tile: tuple, join, reduce):
    total = out.read((0,), tile[1:])
    for at in range(0, rows, tile[0]):
        total = join(total, reduce(x.read((at, 0), tile), axis=0))
    out.write((0,), total)


TOTALS = [(operator.add, ti.sum, np.add), (ti.maximum, ti.max, np.maximum), (ti.minimum, ti.min, np.minimum)]


@pytest.mark.parametrize(("join", "reduce", "oracle"), TOTALS, ids=["sum", "max", "min"])
@pytest.mark.parametrize("tile", [(32, 128), (24, 20), (256, 2)])
def test_totals_of_columns_that_span_warps(device, tile, join, reduce, oracle):
    x = np.random.default_rng(0).integers(-999, 999, (3 * tile[0], tile[1])).astype(np.float32)
    x[:, 0], x[-1, -1] = -5 if oracle is np.maximum else 5, np.nan
    for rows in (0, tile[0], len(x)):
        out = x[0] + 1
        expected = oracle.reduce([out, *x[:rows]])
        device.run(column_totals[1], x, out, rows, tile=tile, join=join, reduce=reduce)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("join", "reduce"), [total[:2] for total in TOTALS], ids=["sum", "max", "min"])
def test_warps_meet_only_after_the_loop(join, reduce):
    x, out = np.zeros((256, 128), np.float32), np.zeros(128, np.float32)
    text = column_totals.compile(x, out, 256, tile=(32, 128), join=join, reduce=reduce).ir("gpu")
    loop = re.search(r"^( *)%[^\n]* scf\.for .*?^\1}", text, re.MULTILINE | re.DOTALL)[0]
    assert "barrier" in text and "barrier" not in loop and "gpu.shuffle" not in loop


@ti.kernel
def carried_exps(x: ti.View, out: ti.ViewMut, *, step):
    total = ti.full((32,), 1.0, ti.f32)
    for at in range(0, x.shape[1], 32):
        total = step(total, ti.sum(ti.exp(x.read((0, at), (32, 32))), axis=1))
    out.write((0,), 1 / total)


STEPS = {
    "added": lambda total, part: total + part,
    "decayed": lambda total, part: total * 0.5 + part,
    "subtracted": lambda total, part: total - part,
    "added to a negative": lambda total, part: total * -0.5 + part,
    "multiplied": lambda total, part: total * part,
    "squared": lambda total, part: total * total + part,
}


@pytest.mark.parametrize(("name", "dtype"), [*((name, np.float16) for name in STEPS), ("added", np.float32)])
def test_only_a_narrowed_sum_of_positives_takes_the_short_way(name, dtype):
    ptx = carried_exps.compile(np.zeros((32, 64), np.float32), np.zeros(32, dtype), step=STEPS[name]).ptx
    half_of_log2_e = "0f3F38AA3B"
    assert (half_of_log2_e in ptx) == (name in ("added", "decayed") and dtype == np.float16)


def test_the_short_way_keeps_its_accuracy(device):
    x, out = np.random.default_rng(0).uniform(-20, 2, (32, 640)).astype(np.float32), np.zeros(32, np.float16)
    device.run(carried_exps[1], x, out, step=STEPS["added"])
    assert_within_ulp("sum", out, 1 / (1 + np.exp(x.astype(np.float64)).sum(axis=1)), 0.5 + 2.0**-3, x[:, 0])


@ti.kernel
def beside_a_long_chain(x: ti.View, out: ti.ViewMut):
    values = x.read((0,), (32,))
    chain = ti.abs(values)
    for _ in ti.static_range(40):
        chain = chain * chain + chain
    out.write((0,), ti.exp(values) + ti.sum(chain))


def test_the_search_for_a_sign_does_not_walk_every_path(device):
    out = np.zeros(32, np.float16)
    device.run(beside_a_long_chain[1], np.zeros(32, np.float32), out)
    assert (out == 1).all()
