"""Ranges at the ends of i64: constant ones are exact, and the checker refuses others that would wrap."""

import numpy as np
import pytest

import tileir as ti

LARGEST = 2**63 - 1


def trips_of(kernel, *args, **constants):
    kernel[1](out := np.zeros(8, np.int64), *args, **constants)
    return out.tolist()


def padded(*bounds):
    return [*range(*bounds), *[0] * 8][:8]


@ti.function
def list_trips(out, start, stop, step):
    trip = 0
    for i in range(start, stop, step):
        out.write_checked((trip,), i)
        trip += 1  # noqa: SIM113


@ti.kernel
def constant(out: ti.ViewMut, *, bounds: tuple):
    list_trips(out, *bounds)


@ti.kernel
def constant_step(out: ti.ViewMut, start: int, stop: int, *, step: int):
    list_trips(out, start, stop, step)


@ti.kernel
def any_step(out: ti.ViewMut, start: int, stop: int, step: int):
    list_trips(out, start, stop, step)


@pytest.mark.parametrize(
    "bounds",
    [
        (0, LARGEST, 2**62),
        (LARGEST - 100, LARGEST, 64),
        (-LARGEST, LARGEST, 2**62),
        (LARGEST, -LARGEST, -(2**62)),
        (-(2**63), 0, 2**62),
        (-(2**62) - 5, 2**62, 2**61),
        (-LARGEST, LARGEST, -1),
        (LARGEST, -LARGEST, 1),
    ],
)
def test_constant_bounds(checker, bounds):
    assert trips_of(constant, bounds=bounds) == padded(*bounds)


@ti.kernel
def first_eight(out: ti.ViewMut, start: int, stop: int, *, bounds: tuple):
    trip = 0
    for i in range(*bounds or (start, stop, -1)):
        if trip == 8:
            break
        out.write_checked((trip,), i)
        trip += 1  # noqa: SIM113


@pytest.mark.parametrize("bounds", [(-(2**63), LARGEST, 2), (LARGEST, -(2**63), -1), (2**63,)])
def test_more_trips_than_an_i64_counts(checker, bounds):
    assert trips_of(first_eight, 0, 0, bounds=bounds) == list(range(*bounds)[:8])


@pytest.mark.parametrize("bounds", [(0, 2**64, 2**62), (2**63, 2**63 + 2, 1), (0, -(2**64), -(2**62))])
def test_constant_indices_beyond_i64(bounds):
    with pytest.raises(ti.CompileError, match=r"cannot hold all of range\("):
        trips_of(constant, bounds=bounds)


@pytest.mark.parametrize("bounds", [(LARGEST - 128, LARGEST, 64), (LARGEST, LARGEST, 64), (2**62, 1 - 2**62, -(2**61))])
def test_run_time_bounds_that_just_fit(checker, bounds):
    assert trips_of(constant_step, *bounds[:2], step=bounds[2]) == trips_of(any_step, *bounds) == padded(*bounds)


def test_run_time_bounds_that_wrap(checker):
    with pytest.raises(ti.KernelAssertionError, match="this range wraps"):
        trips_of(constant_step, LARGEST - 127, LARGEST, step=64)
    with pytest.raises(ti.KernelAssertionError, match="this range wraps"):
        trips_of(constant_step, 2**62, -(2**62) - 1, step=-(2**61))
    with pytest.raises(ti.KernelAssertionError, match="this range wraps"):
        trips_of(any_step, -(2**62), 2**62, 2**61)
    with pytest.raises(ti.KernelAssertionError, match="this range wraps"):
        trips_of(any_step, 2**62 + 64, -(2**62), 64)  # which would make 2**57 trips
    with pytest.raises(ti.KernelAssertionError, match="this range wraps"):
        trips_of(first_eight, LARGEST, -9, bounds=())


@ti.kernel
def quarters(out: ti.ViewMut, ends: ti.View):
    list_trips(out, 0, (ends.read((1,)) - ends.read((0,))) // 4 + 2, 1)


def test_the_users_own_subtraction_may_wrap(checker):
    assert trips_of(quarters, np.array([LARGEST - 2, -LARGEST + 2])) == padded(3)
    assert trips_of(quarters, np.array([2**63 - 3, 2**63 + 3], np.uint64)) == padded(3)
