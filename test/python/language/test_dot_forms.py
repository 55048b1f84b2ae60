"""dot with batch axes, with tf32="x3", and on f64."""

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble

pytestmark = pytest.mark.usefixtures("checker")


@ti.kernel
def multiply(a: ti.View, b: ti.View, c: ti.ViewMut, *, shapes, tf32=False):
    tiles = [view.read((0,) * len(shape), shape) for view, shape in zip((a, b, c), shapes)]
    c.write((0,) * c.ndim, ti.dot(*tiles, tf32=tf32))


def run(device, a, b, c, **how):
    """`a @ b + c`, and the number of dots on the tensor cores."""
    out, shapes = c.copy(), (a.shape, b.shape, c.shape)
    device.run(multiply[1], a, b, out, shapes=shapes, **how)
    placed = multiply.compile(a, b, out, shapes=shapes, **how).ir("gpu")
    return out, "tile.thread_wgmma" in placed or "tile.thread_mma_sync" in placed


@pytest.mark.parametrize(
    ("dtype", "total", "left", "right"),
    [
        (np.float16, np.float32, (2, 64, 32), (2, 32, 16)),
        (np.float16, np.float32, (2, 1, 5, 19), (2, 19, 7)),
        (np.int8, np.int32, (3, 20, 33), (1, 1, 33, 9)),
        (np.float16, np.float32, (17, 16), (3, 16, 8)),
    ],
)
def test_batch_axes_broadcast(device, dtype, total, left, right):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape) for shape in (left, right))
    c = rng.integers(-9, 9, (a @ b).shape)
    out, on_tensor_cores = run(device, a.astype(dtype), b.astype(dtype), c.astype(total))
    np.testing.assert_array_equal(out, a @ b + c)
    assert on_tensor_cores


@pytest.mark.parametrize(("left", "right"), [((64, 64), (64, 32)), ((2, 9, 37), (2, 37, 11))])
def test_three_tf32_dots_have_nearly_the_accuracy_of_f32(device, left, right):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in (left, right))
    c = rng.standard_normal((a @ b).shape, np.float32)
    out, on_tensor_cores = run(device, a, b, c, tf32="x3")
    error = abs(out - (a.astype(float) @ b + c)) / (abs(a) @ abs(b) + abs(c))
    assert error.max() < 2**-20 and on_tensor_cores  # one tf32 dot is wrong by 2**-12


def test_three_tf32_dots_keep_special_values(device):
    a, b = np.zeros((64, 64), np.float32), np.zeros((64, 32), np.float32)
    low_nan = np.uint32(0x7F800001).view(np.float32)
    a[:6, 0] = np.inf, -np.inf, np.nan, low_nan, np.finfo(np.float32).max, 1 / 3
    b[0, :4] = 0.5, -1 / 3, 0.1, 0
    with np.errstate(invalid="ignore"):
        expected = a[:, :1].astype(float) * b[:1]
    out, _ = run(device, a, b, np.zeros((64, 32), np.float32), tf32="x3")
    np.testing.assert_allclose(out, expected, rtol=2**-19)


@ti.kernel
def matmul(a: ti.View, b: ti.View, c: ti.ViewMut, *, shape, depth):
    acc = ti.zeros(shape, ti.f64)
    for k in range(0, a.shape[1], depth):
        acc += a.read_checked((0, k), (shape[0], depth)) @ b.read_checked((k, 0), (depth, shape[1]))
    c.write((0, 0), acc)


@pytest.mark.parametrize(
    ("shape", "depth", "order", "target"),
    [((64, 32), 16, "C", None), ((37, 21), 10, "F", None), ((3, 5), 7, "C", "sm_80")],
)
def test_f64_keeps_every_bit_on_the_tensor_cores(device, shape, depth, order, target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-(2**22), 2**22, size) for size in ((shape[0], 50), (50, shape[1])))
    arrays = a.astype(float, order), b.astype(float, order), np.zeros(shape)
    kernel = matmul.options(target=target)
    device.run(kernel[1], *arrays, shape=shape, depth=depth)
    np.testing.assert_array_equal(arrays[2], a @ b)
    ptx = kernel.compile(*arrays, shape=shape, depth=depth).ptx
    assert "row.col.f64" in ptx and not assemble(ptx).spilled_bytes
