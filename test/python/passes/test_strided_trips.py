"""Trips that lie a tile or more apart along a row need no barrier between them."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy


@ti.kernel
def by_the_grid(x: ti.ViewMut, *, step: int):
    for start in range(ti.block_id(0) * step, x.shape[0], ti.grid_size(0) * step):
        x.write_checked((start,), ti.arange(1024) + 2 * start)


@ti.kernel
def by_trips(x: ti.ViewMut, first: int, trips: int, *, step: int):
    for trip in range(trips):
        x.write_checked((first + trip * step,), ti.arange(1024) + trip)


@pytest.mark.parametrize(("step", "blocks"), [(1024, 3), (2048, 2), (512, 1)])
def test_a_step_of_the_grids_size(device, step, blocks):
    x, expected = aligned_copy(np.zeros(9000), np.float32), np.zeros(9000)
    for start in range(0, 9000, step):
        expected[start : start + 1024] = (np.arange(1024) + 2 * start)[: 9000 - start]
    device.run(by_the_grid[blocks], x, step=step)
    np.testing.assert_array_equal(x, expected)
    assert ("bar.sync" in by_the_grid.compile(x, step=step).ptx) == (step < 1024)


@pytest.mark.parametrize(
    ("step", "is_apart"), [(1024, True), (-1024, True), (1020, False), (-1020, False), (0, False), (2**62 + 4, False)]
)
def test_trips_that_overlap_or_may_wrap_round_keep_their_barrier(device, step, is_apart):
    x, expected = aligned_copy(np.zeros(9216), np.float32), np.zeros(9216)
    for trip in range(5):
        if (start := (4096 + trip * step) % 2**64) < 9216:
            expected[start : start + 1024] = np.arange(1024) + trip
    device.run(by_trips[1], x, 4096, 5, step=step)
    np.testing.assert_array_equal(x, expected)
    assert ("bar.sync" not in by_trips.compile(x, 4096, 5, step=step).ptx) == is_apart


@ti.kernel
def short_then_long(x: ti.ViewMut, trips: int, *, step: int):
    for trip in range(trips):
        x.write_checked((trip * step,), ti.zeros((128,)))
        x.write_checked((trip * step,), ti.arange(1024) + trip)


@pytest.mark.parametrize("step", [128, 1024])
def test_the_longest_tile_decides_whether_trips_overlap(device, checker, step):
    x, expected = aligned_copy(np.zeros(5120), np.float32), np.zeros(5120)
    for trip in range(5):
        expected[trip * step :][:1024] = np.arange(1024) + trip
    device.run(short_then_long[1], x, 5, step=step)
    np.testing.assert_array_equal(x, expected)
