"""Python's floats keep their precision in f64, and do not lose it in fp8 without a word."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import tileir as ti


@ti.kernel
def applies(x: ti.View, y: ti.ViewMut, scale: float, *, fn):
    y.write((0,), fn(ti, x.read((0,), (2,)), scale))


@pytest.mark.parametrize(
    "fn",
    [
        lambda m, t, s: t * m.where(t > 0, 1.0, 0.1),
        lambda m, t, s: t * m.where(t > 0, 1e300, 1e-300),
        lambda m, t, s: m.where(t > 0, 1, s),
        lambda m, t, s: t * m.where(t > 5, 0.7, m.where(t > 0, s, 0.1)),
        lambda m, t, s: -m.where(t > 0, 1e300, 0.1) / 3 * s + t,
        lambda m, t, s: m.where(t > 0, 0.3, 0.1)[::-1, None].T[0] * t,
        lambda m, t, s: m.where(t > 0, t, m.where(t > 5, 0.3, 0.1)),
    ],
)
def test_weak_arms_meet_f64_in_full(device, fn):
    x, y = np.array([1.0, -1.0]), np.zeros(2)
    device.run(applies[1], x, y, 0.3, fn=fn)
    assert y.tolist() == fn(np, x, 0.3).tolist()


def test_weak_arms_in_a_map(device):
    x, y = np.array([1.0, -1.0]), np.zeros(2)
    mapped = ti.view(device.put(x)).map(lambda v: v * ti.where(v > 0, 1.0, 0.1))
    device.run(applies[1], mapped, y, 0.0, fn=lambda m, t, s: t)
    assert y.tolist() == [1.0, -0.1]


def test_weak_arms_stay_f32_otherwise(device):
    x, y = np.array([1.0, -1.0]), np.zeros(2)
    device.run(applies[1], x, y, 0.0, fn=lambda m, t, s: t * m.where(t > 0, 1.0, 0.1).astype(ti.f32))
    assert y.tolist() == [1.0, -float(np.float32(0.1))]
    x, y = x.astype(np.float32), y.astype(np.float32)
    compiled = applies.compile(x, y, 0.0, fn=lambda m, t, s: t * (m.where(t > 0, 1.0, 0.1) * 3))
    assert "arith.select" in (lowered := compiled.ir("gpu")) and not any(
        "f64" in line for line in lowered.splitlines() if "arith." in line
    )
    with pytest.raises(ti.CompileError, match=r"f32 cannot hold 1e\+300"):
        applies.compile(x, y, 0.0, fn=lambda m, t, s: t * m.where(t > 0, 1e300, 0.1))


CODES = np.array([448, 96], ml_dtypes.float8_e4m3fn)


@pytest.mark.parametrize(
    "fn",
    [
        lambda m, t, s: t * 0.0005,
        lambda m, t, s: s * t,
        lambda m, t, s: t / s.astype(ti.f32),
        lambda m, t, s: m.fma(t, s, 0),
    ],
)
def test_an_fp8_tile_and_a_wider_scale_warn_at_their_line(fn):
    with pytest.warns(UserWarning, match=r"rounded to e4m3.*astype") as caught:
        applies.compile(CODES, np.zeros(2, np.float32), 0.0005, fn=fn)
    assert [(found.filename, found.lineno) for found in caught] == [(__file__, fn.__code__.co_firstlineno)]


def test_the_remedy_and_an_exact_scale_do_not_warn(device):
    y = np.zeros(2, np.float32)
    with warnings.catch_warnings(action="error"):
        device.run(applies[1], CODES, y, 0.0005, fn=lambda m, t, s: (t * 0.5).astype(ti.f32) * s)
    assert y.tolist() == (np.float32([224, 48]) * np.float32(0.0005)).tolist()
