"""take_along_axis, run-time indices and bincount, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

from support.tile_cases import check

pytestmark = pytest.mark.usefixtures("checker")


def taken(x, indices, axis):
    inside = (indices >= 0) & (indices < x.shape[axis])
    return np.where(inside, np.take_along_axis(x, np.where(inside, indices, 0).astype(int), axis), x.dtype.type(0))


def counted(x, bins):
    return np.bincount(x[(x >= 0) & (x < bins)].astype(int), minlength=bins)


@pytest.mark.parametrize(
    ("dtype", "shape", "index_dtype", "index_shape", "axis"),
    [
        (np.float32, (5, 37), np.int32, (5, 70), 1),
        (ml_dtypes.bfloat16, (9, 64), np.int64, (3, 1), 0),
        (np.float64, (1, 7, 3), np.uint8, (4, 2, 3), -2),
        (np.bool_, (1000,), np.uint64, (33,), 0),
    ],
)
def test_take_along_axis(device, dtype, shape, index_dtype, index_shape, axis):
    @ti.kernel
    def take(x: ti.View, indices: ti.View, out: ti.ViewMut):
        origin = (0,) * len(shape)
        out.write(origin, ti.take_along_axis(x.read(origin, shape), indices.read(origin, index_shape), axis))

    rng = np.random.default_rng(0)
    x, indices = rng.integers(0, 9, shape).astype(dtype), rng.integers(-3, shape[axis] + 3, index_shape)
    indices.flat[0] = 2**32 + 1  # inside, to whoever reads only 32 bits
    indices = indices.astype(index_dtype)
    out = np.ones_like(expected := taken(x, indices, axis))
    device.run(take[1], x, indices, out)
    np.testing.assert_array_equal(out, expected)


def test_indices_that_are_computed(device):
    def nested(take, t):
        return take(t, take(t, take(t, t, 1) % 7, 1) + 1, 1)

    cases = [
        (lambda m, t: m.take_along_axis(t, m.argsort(t), 1), lambda m, t: m.sort(t)),
        (lambda m, t: m.take_along_axis(t, m.arange(-1, 12)[None], 1), lambda m, t: m.pad(t, ((0, 0), (1, 0)))[:, :13]),
        (lambda m, t: m.take_along_axis(m.arange(13)[None] * 3, t, 1), lambda m, t: t * 3),
        (lambda m, t: nested(m.take_along_axis, t), lambda m, t: nested(taken, t)),
        lambda m, t: m.take_along_axis(t, t[0] * 5, None),
        lambda m, t: t[t[0, 0] % 6, t[1, 1]],
        lambda m, t: t[::2, None, t[2, 2]],
        (lambda m, t: m.bincount(m.bincount(t, 13), 9), lambda m, t: counted(counted(t, 13), 9)),
        (lambda m, t: m.bincount(t > 3, 2), lambda m, t: counted(t > 3, 2)),
        (lambda m, t: m.bincount(t[0, 0], 13), lambda m, t: counted(t[:1, 0], 13)),
    ]
    check(device, np.random.default_rng(0).integers(0, 13, (6, 13)), cases)


def test_a_loop_indexes_a_tile(device):
    @ti.kernel
    def recur(x: ti.View, out: ti.ViewMut, last: int):
        rows, state = x.read((0, 0), (5, 37)), ti.zeros((37,), ti.i32)
        for i in range(-1, last):
            state = state * 2 + rows[i] - state[i]
        out.write((0,), state)

    x, out = np.random.default_rng(0).integers(-9, 9, (5, 37), np.int32), np.zeros(37, np.int32)
    device.run(recur[1], x, out, 7)
    state = np.zeros(37, np.int32)
    for i in range(7):
        state = state * 2 + (x[i] if i < 5 else 0) - state[i]
    np.testing.assert_array_equal(out, state)


@pytest.mark.parametrize(
    ("dtype", "shape", "bins"),
    [(np.int32, (1000,), 37), (np.int8, (3, 50), 256), (np.uint8, (7,), 1), (np.int64, (2, 3, 11), 32)],
)
def test_bincount_in_a_loop(device, dtype, shape, bins):
    @ti.kernel
    def histogram(x: ti.View, out: ti.ViewMut):
        total = ti.zeros((bins,), ti.i64)
        for i in range(x.shape[0]):
            total += ti.bincount(x[i].read((0,) * len(shape), shape), bins)
        out.write((0,), total)

    x = np.random.default_rng(0).integers(-5, bins + 5, (3, *shape))
    x.flat[0] = 2**32
    x, out = x.astype(dtype), np.zeros(bins, np.int64)
    device.run(histogram[1], x, out)
    np.testing.assert_array_equal(out, counted(x.astype(np.int64), bins))
