"""What the tests of ti.ops share."""

import contextlib

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir.frameworks import operands

f16, bf16, f32, f64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
e4m3, e5m2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
FLOATS = pytest.mark.parametrize("dtype", [f32, f16, bf16], ids=["f32", "f16", "bf16"])


@pytest.fixture(autouse=True)
def checked_on_a_small_card(monkeypatch):
    """The CPU runs under the checker. Both devices plan for 8 SMs, so that small problems reach every tile choice."""
    monkeypatch.setattr(operands, "sm_count", lambda array: 8)
    with ti.checking():
        yield


def random(shape, dtype=f32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def wide(array):
    return np.asarray(array).astype(f64)


def run(device, op, *args, **keywords):
    """The op's result as a NumPy array, with its NumPy arguments moved to the device."""

    def put(value):
        return device.put(value) if isinstance(value, np.ndarray) else value

    result = op(*map(put, args), **{name: put(value) for name, value in keywords.items()})
    return tuple(map(device.get, result)) if isinstance(result, tuple) else device.get(result)


def assert_close(result, expected, dtype=None, slack=1e-5):
    """Each cell is within one rounding to `dtype`, plus `slack` times the largest cell."""
    info = ml_dtypes.finfo(dtype or result.dtype)
    assert result.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    atol = slack * largest + float(info.smallest_subnormal)
    np.testing.assert_allclose(wide(result), expected, rtol=float(info.eps) / 2, atol=atol)


@contextlib.contextmanager
def refused(*parts):
    """A `LaunchError` that points into a test's file, and shows each part."""
    with pytest.raises(ti.LaunchError) as caught:
        yield
    assert "test_ops" in caught.value.where.file
    for part in parts:
        assert str(part) in caught.value.message


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)
