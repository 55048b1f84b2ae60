"""A `while` that only counts becomes a `for`, and gives what Python gives. Others stay as they are."""

import operator

import numpy as np
import pytest

import tileir as ti

INT64_MAX = 2**63 - 1


def is_raised(kernel, *args, **constants):
    return "scf.while" not in kernel.compile(*args, **constants).ir("gpu")


def count(first, limit, goes_on, step):
    k, trips, total = first, 0, 0
    while goes_on(k, limit):
        trips, total, k = trips + 1, total * 3 % 1009 + k, k + step
    return k, trips, total


traced_count = ti.function(count)


@ti.kernel
def counting(out: ti.ViewMut, first: int, limit: int, *, goes_on, step: int):
    for place, value in enumerate(traced_count(first, limit, goes_on, step)):
        out.write((place,), value)


@pytest.mark.parametrize(
    ("goes_on", "step"),
    [
        (operator.lt, 64),
        (operator.le, 7),
        (operator.gt, -1),
        (operator.ge, -5),
        (lambda k, limit: limit > k, 1),
        (lambda k, limit: k + 8 <= 2 * limit, 8),
        (lambda k, limit: limit - 3 < k, -4),
        (lambda k, limit: limit - k > 0, 3),
    ],
)
def test_a_counted_loop_makes_pythons_trips_and_leaves_its_counter(device, goes_on, step):
    out, ends = np.zeros(3, np.int64), np.random.default_rng(0).integers(-99, 100, (12, 2)).tolist()
    for first, limit in [*ends, (5, 5), (0, step), (0, 3 * step), (2**31 - 9, 2**31 - 1), (9 - 2**31, -(2**31))]:
        if not goes_on(first + 999 * step, limit):
            device.run(counting[1], out, first, limit, goes_on=goes_on, step=step)
            assert tuple(out) == count(first, limit, goes_on, step)
    assert is_raised(counting, out, 1, 9, goes_on=goes_on, step=step)


@ti.kernel
def up_to_the_top(out: ti.ViewMut, first: int, limit: int):
    k = first
    while k < limit:
        k += 2**58 + 1
    out.write((0,), k)


def test_a_counter_that_wraps_goes_on(device):
    """After 64 trips it has gone once round."""
    out, first, limit = np.zeros(1, np.int64), INT64_MAX - 100, INT64_MAX - 50
    device.run(up_to_the_top[1], out, first, limit)
    assert out[0] == first + 64 and not is_raised(up_to_the_top, out, first, limit)
    assert "nounroll" in up_to_the_top.compile(out, first, limit).ptx


def irregular(limit, step, form):
    k, trips = 1, 0
    while k < limit:
        trips += 1
        if form == "break" and trips == 3:
            break
        if form == "moving limit":
            limit -= 1
        k += {"growing step": trips, "any step": step, "doubling": k}.get(form, 2)
    return k * 1000 + trips


traced_irregular = ti.function(irregular)


@ti.kernel
def irregularly(out: ti.ViewMut, limit: int, step: int, *, form: str):
    out.write((0,), traced_irregular(limit, step, form))


@pytest.mark.parametrize("form", ["break", "moving limit", "growing step", "any step", "doubling"])
def test_other_loops_are_left_alone(device, form):
    out = np.zeros(1, np.int64)
    device.run(irregularly[1], out, 50, 3, form=form)
    assert out[0] == irregular(50, 3, form) and not is_raised(irregularly, out, 50, 3, form=form)


@ti.kernel
def triangle(out: ti.ViewMut):
    row = ti.block_id(0)
    while row < out.shape[0]:
        column = row
        while column < out.shape[1]:
            out.write((row, column), 1)
            column += 1
        row += ti.grid_size(0)


def test_nested_loops_and_a_step_that_the_launch_gives(device):
    out = np.zeros((7, 9), np.int32)
    device.run(triangle[3], out)
    np.testing.assert_array_equal(out, np.triu(np.ones_like(out)))
    assert is_raised(triangle, out)
