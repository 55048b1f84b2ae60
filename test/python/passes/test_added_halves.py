"""TMA adds a dot's result to an array of f16 or bf16, and rounds as any atomic does."""

import numpy as np
import pytest

import tileir as ti

from support.matmuls import bf16, operands

pytestmark = [pytest.mark.usefixtures("checker"), pytest.mark.parametrize("dtype", [np.float16, bf16])]


@ti.kernel
def split_k(a: ti.View, b: ti.View, c: ti.ViewMut, shift: int, *, columns: int):
    i, j = ti.block_id(0) * 128, ti.block_id(1) * columns
    acc = ti.zeros((128, columns))
    for k in range(ti.block_id(2) * 64, a.shape[1], 128):
        acc += ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, columns)))
    c.atomic_add((i + shift, j + shift), acc)


@pytest.mark.parametrize(("columns", "order"), [(128, "C"), (72, "C"), (128, "F")])
def test_sums_at_any_position(device, dtype, columns, order):
    a, b, _ = operands(150, 136, 200)
    a, b = np.sign(a), np.sign(b)  # so that bf16 holds every sum
    product = a.astype(np.float32) @ b.astype(np.float32)
    for shift in (0, 8, 3, -8):
        memory = np.ones((160, 144), dtype, order)
        device.run(split_k[2, 2, 2], a, b, memory[:144, :136], shift, columns=columns)
        moved = np.roll(np.pad(product, (0, 16)), (shift, shift), (0, 1))[:144, :136]
        np.testing.assert_array_equal(memory.astype(np.float32), 1 + np.pad(moved, ((0, 16), (0, 8))))
    assert split_k.compile(a, b, memory[:144, :136], 0, columns=columns, target="sm_90a").accesses[2].path == "tma"


@ti.kernel
def add_terms(zeros: ti.View, terms: ti.View, c: ti.ViewMut):
    at, square = (ti.block_id(0) * 64, 0), zeros.read((0, 0), (64, 64))
    c.atomic_add(at, ti.where(ti.dot(square, square) == 0, terms.read(at, (64, 64)), 0))


def test_every_value_is_rounded_to_nearest_and_subnormals_stay(device, dtype):
    codes, random = np.arange(2**16, dtype=np.uint16).reshape(-1, 64), np.random.default_rng(0)
    nearby = (codes + random.integers(0, 2**11, codes.shape) + 2**15 * random.integers(0, 2, codes.shape)).astype("u2")
    zeros = np.zeros((64, 64), dtype)
    for terms in (nearby.view(dtype), random.permuted(codes, axis=0).view(dtype), (codes ^ 2**15).view(dtype)):
        c = codes.copy().view(dtype)
        with np.errstate(all="ignore"):
            expected = (c.astype(np.float32) + terms.astype(np.float32)).astype(dtype)
            device.run(add_terms[len(c) // 64], zeros, terms, c)
            np.testing.assert_array_equal(is_nan := np.isnan(c), np.isnan(expected))
        assert c[~is_nan].tobytes() == expected[~is_nan].tobytes()
    assert add_terms.compile(zeros, terms, c, target="sm_90a").accesses[-1].path == "tma"
