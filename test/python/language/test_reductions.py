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
