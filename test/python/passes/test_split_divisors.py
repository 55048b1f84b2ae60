"""Positions that are divided by a multiple of 16 keep their vectors, and Python's values for every sign."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy

DIVISORS = [16, 48, 1040, 2**31 - 16, 0, -16, -48]
X = np.arange(1, 8193)


def divided(numbers, divisor):
    with np.errstate(divide="ignore"):
        return np.divmod(numbers, divisor)


def taken(places):
    return np.where((places >= 0) & (places < len(X)), X[places.clip(0, len(X) - 1)], 0)


def arrays():
    return aligned_copy(X, np.float32), aligned_copy(np.zeros(2048), np.float32)


@ti.kernel
def halves(x: ti.View, y: ti.ViewMut, d: int, *, lanes):
    places = ti.block_id(0) * 1024 - 512 + ti.arange(1024, dtype=lanes)
    y.write((ti.block_id(0) * 1024,), x.read_checked((places // d * 2 * d + places % d + 1024,)))


@pytest.mark.parametrize(("lanes", "dtype"), [(ti.i64, np.int64), (ti.i32, np.int32)])
def test_a_quotient_with_its_remainder(device, lanes, dtype):
    for d in [*DIVISORS, 7, -7]:
        x, y = arrays()
        device.run(halves[2], x, y, d, lanes=lanes)
        rows, columns = divided(np.arange(-512, 1536, dtype=dtype), d)
        np.testing.assert_array_equal(y, taken(rows * 2 * d + columns + 1024))
    assert [access.path for access in halves.compile(x, y, 48, lanes=lanes).accesses] == ["vector", "vector"]


@ti.kernel
def two_periods(x: ti.View, y: ti.ViewMut, table: ti.View, a: int):
    b, total = table.read((0,)) * 16, ti.zeros((1024,))
    for start in range(0, 2048, 1024):
        places = start + ti.arange(1024)
        total += x.read_checked((places % a + 64,)) - x.read_checked((places // b * 64 + places % b + 4096,))
        y.write((start,), total - ti.max(total))


@pytest.mark.parametrize("a", [48, 0, -32])
@pytest.mark.parametrize("b", [32, 0, -48])
def test_two_divisors_in_a_loop_one_of_them_loaded(device, a, b):
    (x, y), table, places = arrays(), np.array([b // 16], np.int32), np.arange(2048).reshape(2, 1024)
    device.run(two_periods[1], x, y, table, a)
    rows, columns = divided(places, b)
    totals = np.cumsum(taken(divided(places, a)[1] + 64) - taken(rows * 64 + columns + 4096), axis=0)
    np.testing.assert_array_equal(y.reshape(2, 1024), totals - totals.max(axis=1, keepdims=True))
    assert [access.path for access in two_periods.compile(x, y, table, a).accesses][1:] == ["vector"] * 3


@ti.kernel
def growing_periods(x: ti.View, y: ti.ViewMut):
    for row in range(2):
        y.write((row * 1024,), x.read_checked((ti.arange(1024) % (row * 32 - 16) + 64,)))


def test_a_divisor_that_a_loop_changes(device):
    x, y = arrays()
    device.run(growing_periods[1], x, y)
    np.testing.assert_array_equal(y.reshape(2, 1024), taken(np.arange(1024) % np.array([[-16], [16]]) + 64))
