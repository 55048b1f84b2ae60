"""prod, mean, any, all, cumprod and reversed scans, against NumPy."""

import numpy as np
import pytest

import tileir as ti

from support.tile_cases import check

pytestmark = pytest.mark.usefixtures("checker")


def backwards(scan, t, axis):
    return np.flip(scan(np.flip(t, axis), axis), axis)


@pytest.mark.parametrize(
    ("dtype", "shape"), [(np.float32, (3, 5, 7)), (np.int8, (2, 1, 37)), (np.float64, (300, 1, 1))]
)
def test_against_numpy(device, dtype, shape):
    """Powers of two multiply exactly, in any order."""
    x = np.random.default_rng(0).choice([-2, -1, 1, 1, 1, 1, 2], shape).astype(dtype)
    cases = [
        lambda m, t: m.prod(t),
        lambda m, t: m.prod(t, axis=(0, 1), keepdims=True),
        lambda m, t: m.mean(t),
        lambda m, t: m.mean(t > 0, axis=-1),
        lambda m, t: m.any(t - 1, axis=1),
        lambda m, t: m.any(t > 2),
        lambda m, t: m.all(t + 2, axis=(1, 2), keepdims=True),
        lambda m, t: m.all(t),
        lambda m, t: m.cumprod(t, axis=2),
        (lambda m, t: m.cumprod(t, 0, reverse=True), lambda m, t: backwards(m.cumprod, t, 0)),
        (lambda m, t: m.cumsum(t, reverse=True), lambda m, t: backwards(m.cumsum, t.ravel(), 0)),
    ]
    check(device, x, cases, tolerance=1e-7)


@ti.kernel
def recurrence(a: ti.View, b: ti.View, out: ti.ViewMut, picked: ti.ViewMut, *, shape: tuple, axis: int, row: int):
    def then(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    origin = (0,) * len(shape)
    states = ti.scan((a.read(origin, shape), b.read(origin, shape)), then, axis)[1]
    out.write(origin, states)
    picked.write(origin, states[(slice(None),) * axis + (slice(row, row + 1),)])


@pytest.mark.parametrize("seed", range(16))
def test_a_scan_that_does_not_commute_along_any_axis_and_one_row_of_it(device, seed):
    draw = np.random.default_rng(seed)
    shape = tuple(int(draw.choice(extents)) for extents in ([1, 3, 8, 20, 64, 300], [1, 2, 5], [1, 3, 4]))
    shape, warps = tuple(map(int, draw.permutation(shape))), int(draw.choice([2, 4, 8]))
    axis = int(np.argmax(shape)) if seed % 4 else int(draw.integers(3))
    row, (a, b) = int(draw.integers(shape[axis])), draw.integers(-(2**15), 2**15, (2, *shape), np.int32) | 1
    expected, out = b.copy(), np.zeros_like(b)
    states, factors, picked = np.moveaxis(expected, axis, 0), np.moveaxis(a, axis, 0), out.take([row], axis)
    for at in range(1, shape[axis]):
        states[at] += states[at - 1] * factors[at]
    device.run(recurrence.options(warps=warps)[1], a, b, out, picked, shape=shape, axis=axis, row=row)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(picked, expected.take([row], axis))


def test_a_scan_down_columns_and_its_last_row_need_no_shared_memory():
    arrays = np.zeros((4, 64, 64), np.float32)
    assert ".shared" not in recurrence.compile(*arrays, shape=(64, 64), axis=0, row=63).ptx.partition(".entry")[2]


@ti.kernel
def one_row(x: ti.View, out: ti.ViewMut):
    out.write((0,), x.read((0, 0), (32, 64))[21])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_a_row_that_is_picked_keeps_its_bits(device, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(2048 * np.dtype(dtype).itemsize), dtype).reshape(32, 64).copy()
    x[21, 0], out = -0.0, np.ones(64, dtype)
    device.run(one_row[1], x, out)
    assert out.tobytes() == x[21].tobytes()


def test_a_reversed_scan_starts_at_the_end(device):
    def then(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    def returns(m, rewards):
        out = rewards.copy()
        for i in reversed(range(rewards.shape[1] - 1)):
            out[:, i] -= out[:, i + 1]
        return out

    case = lambda m, t: m.scan((m.full(t.shape, -1, t.dtype), t), then, reverse=True)[1]  # noqa: E731
    check(device, np.random.default_rng(0).integers(-9, 9, (3, 45), np.int32), [(case, returns)])


def test_types_and_extremes(device):
    def typed(tile, dtype):
        assert tile.dtype == dtype
        return tile

    cases = [
        (lambda m, t: typed(m.mean(t), ti.f32), lambda m, t: m.mean(t)),
        (lambda m, t: typed(m.mean(t.astype(ti.f64)), ti.f64), lambda m, t: m.mean(t)),
        (lambda m, t: typed(m.prod(m.full((3,), 200, ti.f16)), ti.f32), lambda m, t: 200**3),
        (lambda m, t: typed(m.prod(m.full((3,), 7, ti.i8)), ti.i64), lambda m, t: 7**3),
        (lambda m, t: typed(m.prod(m.full((3,), 7, ti.i8), dtype=ti.i8), ti.i8), lambda m, t: 7**3 - 256),
        (lambda m, t: typed(m.all(m.full((3,), m.nan)), ti.bool), lambda m, t: True),
        (lambda m, t: m.any(m.full((3,), -0.0)), lambda m, t: False),
    ]
    check(device, np.full(5, 2**62), cases)
