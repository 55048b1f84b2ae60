"""A sum of products takes a fused multiply-add for each, and `fast_math` takes scales and zero points out of it."""

import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy


@ti.kernel
def weighted(a: ti.View, b: ti.View, out: ti.ViewMut, *, tile: tuple, axis: int, loops: bool):
    def part(at):
        # Padding in the registers holds 1, not 0, so a sum that took it in would show.
        return ti.sum((a.read_checked((at, 0, 0), tile) + 1) * (b.read_checked((at, 0, 0), tile) + 1), axis=axis)

    total = part(0)
    if loops:
        for at in range(1, a.shape[0]):
            total += part(at)
    out.write((0,), total)


@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("tile", "axis"), [((16, 64), 1), ((5, 24), 1), ((3, 5), 0), ((2, 3000), 1), ((40, 128), 0)])
def test_sums_of_any_tile(device, tile, axis, dtype, loops):
    a, b = np.random.default_rng(0).integers(-9, 10, (2, 3 if loops else 1, *tile)).astype(dtype)
    out = np.zeros(tile[1 - axis], dtype)
    device.run(weighted.options(warps=2)[1], a, b, out, tile=tile, axis=axis, loops=loops)
    np.testing.assert_array_equal(out, ((a + 1) * (b + 1)).sum(axis=(0, axis + 1)))


@ti.kernel
def inner_product(a: ti.View, b: ti.View, out: ti.ViewMut, *, keeps: bool):
    products = a.read((0,), (512,)) * b.read((0,), (512,))
    out.write((0,), ti.sum(products) + ti.max(products) if keeps else ti.sum(products))


@pytest.mark.parametrize("keeps", [False, True])
def test_products_are_fused_unless_they_have_another_use(keeps):
    a, out = aligned_copy(np.zeros(512), np.float32), np.zeros(1, np.float32)
    assert inner_product.compile(a, a, out, keeps=keeps).ptx.count("fma.rn.f32") == (0 if keeps else 15)


def test_a_sum_of_negative_zeros_keeps_its_sign(device):
    a, out = aligned_copy(np.zeros(512), np.float32), np.ones(1, np.float32)
    device.run(inner_product[1], a, a - 1, out, keeps=False)
    assert out[0] == 0 and np.signbit(out[0])


@ti.kernel
def gemv(x: ti.View, words: ti.View, scales: ti.View, zeros: ti.View, out: ti.ViewMut, *, format: str, group: int):
    weight, total = ti.packed(words, format).decoded(scales, group, zeros=zeros), ti.zeros((4,))
    for k in range(0, x.shape[0], 512):
        total += ti.sum(weight.read_checked((ti.block_id(0) * 4, k), (4, 512)) * x.read_checked((k,), (512,)), axis=1)
    out.write_checked((ti.block_id(0) * 4,), total)


def quantised(format, group, rows=7, depth=1280):
    rng, bits = np.random.default_rng(0), int(format[1])
    words = aligned_copy(rng.integers(-(2**31), 2**31, (rows, depth * bits // 32)), np.int32)
    codes = (words[..., None] >> np.arange(0, 32, bits) & 2**bits - 1).reshape(rows, depth)
    codes = codes if format[0] == "u" else (codes ^ 2 ** (bits - 1)) - 2 ** (bits - 1)
    scales, zeros = (rng.integers(-4, 5, (2, rows, depth // group)) / 2).astype(np.float16)
    x = aligned_copy(rng.integers(-3, 4, depth), np.float16)
    expected = (codes - zeros.repeat(group, 1).astype(float)) * scales.repeat(group, 1) @ x
    return (x, words, scales, zeros, np.zeros(rows, np.float32)), expected


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize(("format", "group"), [("u4", 128), ("u4", 8), ("u8", 32), ("u2", 64), ("i4", 128), ("i8", 16)])
def test_decoded_weights(device, checker, format, group, fast_math):
    arguments, expected = quantised(format, group)
    device.run(gemv.options(fast_math=fast_math, warps=1)[2], *arguments, format=format, group=group)
    np.testing.assert_array_equal(arguments[-1], expected)


def test_only_fast_math_takes_a_scale_out_of_the_sum():
    def arithmetic(fast_math):
        ptx = gemv.options(fast_math=fast_math, warps=1).compile(*quantised("u4", 128)[0], format="u4", group=128).ptx
        return sum(ptx.count(f"{name}.rn.f32") for name in ("fma", "mul", "add", "sub"))

    assert arithmetic(False) - arithmetic(True) > 64  # a thread has that many weights in a trip


@ti.kernel
def about_a_mean(q: ti.View, x: ti.View, out: ti.ViewMut, mean: float, scale: float):
    out.write((0,), ti.sum((q.read((0,), (512,)).astype(ti.f32) - mean) * scale * x.read((0,), (512,))))


@pytest.mark.parametrize(("dtype", "mean"), [(np.uint8, 128), (np.int32, 2**23), (np.float32, 2**23)])
def test_a_large_mean_stays_inside_the_sum(device, dtype, mean):
    rng, out = np.random.default_rng(0), np.zeros(1, np.float32)
    q, x = aligned_copy(rng.integers(-9, 9, 512) + mean, dtype), aligned_copy(rng.integers(1, 99, 512), np.float32)
    device.run(about_a_mean.options(fast_math=True)[1], q, x, out, float(mean), 0.5)
    assert out[0] == (q.astype(float) - mean) @ x / 2
