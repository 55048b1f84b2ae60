"""ti.ops.softmax, the norms and the reductions against NumPy in f64."""

import numpy as np
import pytest

import tileir as ti

from support.ops_support import FLOATS, assert_close, bf16, f16, f32, f64, random, refused, run, softmax, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


def rms_norm(x, weight=1, eps=1e-6):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * weight


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias


ROW_OPS = pytest.mark.parametrize(
    ("name", "expect", "vectors"), [("softmax", softmax, 0), ("rms_norm", rms_norm, 1), ("layer_norm", layer_norm, 2)]
)


@ROW_OPS
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 50, 7), f16),
        ((3, 4099), bf16),
        ((100,), f64),
        ((5, 2051), f32),
        ((17, 33000), bf16),  # rows stay in shared memory
        ((9, 24571), f16),
        ((8, 16387), f32),
        ((17, 60000), f32),  # one block loops over a row
        ((2, 70001), f32),  # blocks share a row
    ],
)
def test_row_ops(device, name, expect, vectors, shape, dtype):
    arguments = [random(shape, dtype), *(random(shape[-1:], dtype, seed + 1) for seed in range(vectors))]
    result = run(device, getattr(ti.ops, name), *arguments)
    assert result.dtype == dtype
    assert_close(result, expect(*map(wide, arguments)), slack=1e-14 if dtype == f64 else 2e-6)


@ROW_OPS
@pytest.mark.parametrize("length", [4099, 20003])
@pytest.mark.parametrize("start", [8, 3], ids=["in step", "skewed"])
def test_odd_rows_in_place_keep_their_neighbours(device, name, expect, vectors, length, start):
    memory = random((9 * length + 16,), bf16)
    before, x = memory.copy(), memory[start:][: 9 * length].reshape(9, length)
    expected = expect(wide(x))
    device.run(lambda x: getattr(ti.ops, name)(x, out=x), x)
    assert_close(x, expected, slack=2e-6)
    assert (memory[:start] == before[:start]).all() and (memory[start - 16 :] == before[start - 16 :]).all()


@ROW_OPS
def test_empty_rows(device, name, expect, vectors):
    for shape in [(0, 5), (5, 0)]:
        assert run(device, getattr(ti.ops, name), np.ones(shape, f32)).shape == shape


def test_softmax_of_a_million_with_masked_stretches(device):
    x = random((1, 10**6 + 1)) * 3 + 1e4
    x[:, : 5 * 10**5] = -np.inf
    np.testing.assert_allclose(run(device, ti.ops.softmax, x), softmax(wide(x)), rtol=1e-5)


def test_softmax_of_extremes(device):
    x = np.array([[3e38, -3e38, 3e38], [-np.inf, 0, -np.inf], [np.nan, 1, 2], [-np.inf] * 3], f32)
    expected = np.array([[0.5, 0, 0.5], [0, 1, 0], [np.nan] * 3, [np.nan] * 3])
    assert_close(run(device, ti.ops.softmax, x), expected, slack=1e-6)


def test_softmax_reads_a_views_holes_as_zeros(device):
    x = random((4, 10))
    padded = ti.view(device.put(x)).window((0, -2), (5, 15))
    assert_close(run(device, ti.ops.softmax, padded), softmax(np.pad(wide(x), ((0, 1), (2, 3)))))


def test_softmax_of_a_transpose_in_place(device):
    x = random((300, 70)).T
    expected, same = softmax(wide(x)), device.put(x)
    assert_close(device.get(ti.ops.softmax(same, out=same)), expected)


def test_layer_norm_far_from_zero(device):
    """Summing squares would lose the variance altogether. Rounding the mean to f32 costs 3e-5."""
    x, ones = random((2, 70001)) + f32(1000), np.ones(70001, f32)
    assert_close(run(device, ti.ops.layer_norm, x, ones, ones, eps=0.5), layer_norm(wide(x), 1, 1, 0.5), slack=1e-4)


def test_norm_of_a_sum_into_an_epilogue(device):
    x, residual, out = random((5, 100), f16), random((5, 100), f16, 1), device.put(np.empty((5, 100), f32))
    summed = ti.view(device.put(x)).map(lambda a, b: a.astype(ti.f32) + b, device.put(residual))
    ti.ops.rms_norm(summed, eps=0.25, out=ti.view(out).on_write(lambda value: 2 * value))
    assert_close(device.get(out), 2 * rms_norm(wide(x) + wide(residual), eps=0.25))


def test_row_refusals():
    x = np.ones((4, 6), f32)
    with refused("weight", (4, 6), (4,)):
        ti.ops.rms_norm(x, np.ones(4, f32))
    with refused("bias", (4, 6), (1, 6)):
        ti.ops.layer_norm(x, None, np.ones((1, 6), f32))
    with refused("i32", "floats"):
        ti.ops.softmax(x.astype(np.int32))
    with refused("eps", "str"):
        ti.ops.rms_norm(x, eps="small")


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((37, 300), -1, bf16), ((3, 700, 70), 1, f16), ((301, 333), None, f32), ((5, 3), 0, np.int8), ((), None, f64)],
)
def test_reductions(device, shape, axis, dtype):
    x = np.asarray(np.round(random(shape) * 4) - 30).astype(dtype)  # with ties, and all below the 0 of a refused lane
    np.testing.assert_array_equal(run(device, ti.ops.max, x, axis=axis), x.max(axis), strict=True)
    np.testing.assert_array_equal(run(device, ti.ops.argmax, x, axis=axis), wide(x).argmax(axis), strict=True)
    expected = np.asarray(wide(x).sum(axis))
    np.testing.assert_array_equal(run(device, ti.ops.sum, x, axis=axis, out=np.empty_like(expected)), expected)


@FLOATS
def test_sum_over_several_axes(device, dtype):
    x = random((4, 5, 6, 7), dtype)
    result = run(device, ti.ops.sum, x, axis=(0, -2))
    assert result.dtype == dtype
    assert_close(result, wide(x).sum((0, 2)))


def test_maxima_of_nans_and_infinities(device):
    x = random((3, 40000))
    x[0, [39000, 20001, 20002]], x[1], x[2, -1] = np.nan, -np.inf, np.inf
    np.testing.assert_array_equal(run(device, ti.ops.argmax, x, axis=1), [20001, 0, 39999])
    np.testing.assert_array_equal(run(device, ti.ops.max, x, axis=1), [np.nan, -np.inf, np.inf])


def test_wide_integers_and_bools(device):
    big = np.array([1, 2**64 - 1, 2**63], np.uint64)
    assert run(device, ti.ops.max, big) == 2**64 - 1
    assert run(device, ti.ops.sum, np.arange(1000) % 3 == 0) == 334


def test_empty_reductions(device):
    x = np.ones((3, 0), f32)
    np.testing.assert_array_equal(run(device, ti.ops.sum, x, axis=1), np.zeros(3))
    assert run(device, ti.ops.max, x, axis=0).shape == (0,)
    with refused((3, 0), "no cells"):
        ti.ops.argmax(x, axis=1)
    with refused((3, 0), "no axis 2"):
        ti.ops.sum(x, axis=2)
    with refused("repeat"):
        ti.ops.sum(x, axis=(1, -1))
