"""Philox and its distributions, and the 64-bit integers that seed them."""

import operator

import numpy as np
import pytest

import tileir as ti

COUNT = 16384


def philox(seed, offsets):
    offsets, low = offsets.astype(np.uint64), 2**32 - 1
    counter, key = [offsets & low, offsets >> 32, 0 * offsets, 0 * offsets], [seed & low, seed >> 32 & low]
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [second >> 32 ^ counter[1] ^ key[0], second & low, first >> 32 ^ counter[3] ^ key[1], first & low]
        key = [key[0] + 0x9E3779B9 & low, key[1] + 0xBB67AE85 & low]
    return np.array(counter, np.uint32)


@ti.kernel
def draw(bits: ti.ViewMut, uniform: ti.ViewMut, normal: ti.ViewMut, seed: int, start: int):
    at = ti.block_id(0) * 100
    offsets = start + at + ti.arange(100)
    kinds = (bits, ti.random_bits, ti.random_bits4x), (uniform, ti.rand, ti.rand4x), (normal, ti.randn, ti.randn4x)
    for out, one, four in kinds:
        for row, tile in enumerate([*four(seed, offsets), one(seed, offsets)]):
            out.write_checked((row, at), tile)


def drawn(device, seed, start, count):
    arrays = [np.zeros((5, count), dtype) for dtype in (np.uint32, np.float32, np.float32)]
    device.run(draw[ti.cdiv(count, 100)], *arrays, seed, start)
    for array in arrays:
        np.testing.assert_array_equal(array[4], array[0])
    return [array[:4] for array in arrays]


def test_the_words_are_philoxs(device):
    assert philox(0, np.zeros(1))[:, 0].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's
    start = 2**32 - 7
    for seed in (2**63 - 1, 2**64 - 1, 2**63, -(2**40) - 1):  # a signed and an unsigned variant take turns
        bits, _, _ = drawn(device, seed, start, COUNT)
        np.testing.assert_array_equal(bits, philox(seed % 2**64, start + np.arange(COUNT)))


def test_the_distributions(device):
    bits, uniform, normal = drawn(device, 2**63 + 12345, 2**32 - 7, COUNT)
    folded = np.where(bits >= 2**31, ~bits, bits).astype(np.float32)
    np.testing.assert_array_equal(uniform, folded * np.float32(4.6566127342e-10))
    assert np.float32(2**31 - 1) * np.float32(4.6566127342e-10) < 1
    radius, angle = np.sqrt(-2 * np.log(uniform[::2].astype(float))), 2 * np.pi * uniform[1::2].astype(float)
    np.testing.assert_allclose(normal[::2], radius * np.cos(angle), atol=5e-6)
    np.testing.assert_allclose(normal[1::2], radius * np.sin(angle), atol=5e-6)
    error = 5 / np.sqrt(COUNT)
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=error / 4)
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.8413]), [-1, 0, 1], atol=error)
    np.testing.assert_allclose(np.cov(normal), np.eye(4), atol=error * 1.5)


COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@ti.kernel
def compare(unsigned: ti.View, signed: ti.View, out: ti.ViewMut, large: int, negative: int):
    u, s = unsigned.read((0,), (5,))[:, None], signed.read((0,), (5,))
    pairs = (u, s), (s, u), (u, s.astype(ti.i8)), (large, s), (u, negative), (negative, int(large))
    for row, function in enumerate(COMPARISONS):
        for column, pair in enumerate(pairs):
            out.write((row, column, 0, 0), function(*pair).broadcast_to((5, 5)))


def test_u64_compares_exactly_with_signed_integers(device):
    u, s = np.array([0, 1, 2**63 - 1, 2**63, 2**64 - 1], np.uint64), np.array([-(2**63), -1, 0, 1, 2**63 - 1])
    device.run(compare[1], u, s, out := np.zeros((6, 6, 5, 5), bool), 2**64 - 1, -1)
    u, narrow, s = u.astype(object)[:, None], s.astype(np.int8).astype(object), s.astype(object)
    pairs = (u, s), (s, u), (u, narrow), (2**64 - 1, s), (u, -1), (-1, 2**64 - 1)
    expected = [[np.broadcast_to(function(*pair), (5, 5)) for pair in pairs] for function in COMPARISONS]
    np.testing.assert_array_equal(out, expected)


def test_a_literal_compares_exactly_with_a_type_that_cannot_hold_it(device):
    def pairs(s, u, narrow, n):
        return (s, 2**64 - 1), (2**63, s), (u, -1), (narrow, -1), (256, narrow), (narrow, 2**63), (n, 2**64 - 1)

    @ti.kernel
    def run(x: ti.View, out: ti.ViewMut, n: int):
        s = x.read((0,), (4,))
        for column, pair in enumerate(pairs(s, s.astype(ti.u64), s.astype(ti.u8), n)):
            for row, function in enumerate(COMPARISONS):
                out.write((row, column, 0), function(*pair).broadcast_to((4,)))

    s = np.array([-(2**63), -1, 0, 2**63 - 1])
    device.run(run[1], s, out := np.zeros((6, 7, 4), bool), -1)
    exact = pairs(*(s.astype(dtype).astype(object) for dtype in (np.int64, np.uint64, np.uint8)), -1)
    expected = [[np.broadcast_to(function(*pair), 4) for pair in exact] for function in COMPARISONS]
    np.testing.assert_array_equal(out, expected)


def test_min_and_max_of_arguments_are_pythons(device):
    @ti.kernel
    def run(least: ti.ViewMut, greatest: ti.ViewMut, large: int, n: int):
        for at, pair in enumerate([(large, n), (n, large), (n, 2**64 - 1), (-3, large)]):
            least.write((at,), min(*pair))
            greatest.write((at,), max(*pair))

    for n in (-1, 2**63 - 1):
        device.run(run[1], least := np.zeros(4, np.int64), greatest := np.zeros(4, np.uint64), 2**63, n)
        assert least.tolist() == [n, n, n, -3] and greatest.tolist() == [2**63, 2**63, 2**64 - 1, 2**63]


@ti.kernel
def keep(out: ti.ViewMut, wide: ti.ViewMut, n: int, x: float):
    out.write((0,), n // 3)
    wide.write((0,), x)


def test_an_argument_reaches_the_greatest_u64(device):
    out, wide = np.zeros(1, np.uint64), np.zeros(1)
    for n in (2**64 - 1, 2**63 - 1, np.uint64(2**63), 2**64 - 2):
        device.run(keep[1], out, wide, n, n)
        assert (out[0], wide[0]) == (int(n) // 3, float(n))
    for n in (2**64, -(2**63) - 1):
        with pytest.raises(ti.LaunchError, match="does not fit the 64 bits"):
            device.run(keep[1], out, wide, n, 0)


def test_a_saved_kernel_keeps_the_sign_of_its_argument(tmp_path):
    out, wide = np.zeros(1, np.uint64), np.zeros(1)
    for saved_with, given, dtype in ((2**63, -1, "u64"), (2**40 + 1, 2**63, "i64")):
        keep.compile(out, wide, saved_with, 0.0).save(tmp_path / "keep.tileir")
        with pytest.raises(ti.LaunchError, match=f"n is {given}, which {dtype} cannot hold"):
            ti.load(tmp_path / "keep.tileir")[1](out, wide, given, 0.0)
