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
    [(0, LARGEST, 2**62), (LARGEST - 100, LARGEST, 64), (-LARGEST, LARGEST, 2**62), (LARGEST, -LARGEST, -(2**62))],
)
def test_constant_bounds(checker, bounds):
    assert trips_of(constant, bounds=bounds) == padded(*bounds)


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
