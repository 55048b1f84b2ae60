"""Positions that are computed in i32 wrap as NumPy's do, and keep their vectors where no run can be cut."""

import operator
import random

import numpy as np
import pytest

import tileir as ti
from tileir.analysis import reach

from support.access_paths import aligned_copy, aligned_empty

EDGES = [0, 1, -1, 3, 2**24 - 1, 2**24, 2**25, 2**25 + 2, -(2**24), -(2**25) + 1, 2**31 - 1, -(2**31), 2**31 - 5, 9]


def taken(array, places):
    return np.where((places >= 0) & (places < len(array)), array[places.astype(np.int64).clip(0, len(array) - 1)], 0)


@ti.kernel
def gathering(x: ti.View, ids: ti.View, out: ti.ViewMut, width: int, *, place, lanes):
    rows = ids.read_checked((0,), (16,))[:, None]
    places = place(rows, ti.arange(128, dtype=lanes)[None, :], width)
    out.write_checked((0, 0), x.read_checked((places,), mask=ti.arange(128, dtype=lanes)[None, :] < 120))


def gathered(device, place, lanes, width):
    x, ids = aligned_copy(np.arange(1, 4097), np.float32), np.array([*EDGES, 17, 31], np.int32)
    out = aligned_empty(16 * 128, np.float32).reshape(16, 128)
    constants = {"place": place, "lanes": ti.i32 if lanes == np.int32 else ti.i64}
    device.run(gathering[1], x, ids, out, width, **constants)
    expected = taken(x, place(ids[:, None], np.arange(128, dtype=lanes)[None, :], width))
    np.testing.assert_array_equal(out, np.where(np.arange(128) < 120, expected, 0))
    return gathering.compile(x, ids, out, width, **constants)


@pytest.mark.parametrize("lanes", [np.int32, np.int64])
@pytest.mark.parametrize(
    "place",
    [
        lambda rows, columns, width: rows * 128 + columns,
        lambda rows, columns, width: rows * width + columns,
        lambda rows, columns, width: (rows << 4) + 32 + columns,
        lambda rows, columns, width: (rows & -8) - width + columns,
        lambda rows, columns, width: rows * 256 + columns // 32 * 64 + columns % 32,
    ],
)
def test_loaded_ids_times_a_width_load_vectors(device, place, lanes):
    assert gathered(device, place, lanes, 48).accesses[1].path == "vector"


def test_a_run_that_may_wrap_is_explained(device):
    compiled = gathered(device, lambda rows, columns, width: rows + columns, np.int32, 1)
    assert compiled.accesses[1].path == "scalar" and "computed in i32" in compiled.explain()


@ti.kernel
def copying(x: ti.View, y: ti.ViewMut, count: ti.View, shift: int):
    places = (ti.block_id(0) * 1024 + shift * 1024) + ti.arange(1024, dtype=ti.i32)
    y.write_checked((places,), x.read_checked((places,), mask=places < count.read((0,)) * 4))


@pytest.mark.parametrize("shift", [1, -1, 2**22 + 1, 2**21 - 1])
def test_offsets_in_i32_wrap_and_are_vectors(device, shift):
    x, y = aligned_copy(np.arange(1, 4097), np.float32), aligned_copy(np.full(4096, -1), np.float32)
    count = np.array([2**30 + 500], np.int32)
    device.run(copying[2], x, y, count, shift)
    places = (shift * 1024 + np.arange(2048)).astype(np.int32)
    expected = np.where(np.isin(np.arange(4096), places), np.where(np.arange(4096) < 2000, x, 0), -1)
    np.testing.assert_array_equal(y, expected)
    assert [access.path for access in copying.compile(x, y, count, shift).accesses][1:] == ["vector", "vector"]


@ti.kernel
def product(a: ti.View, b: ti.View, c: ti.ViewMut):
    lanes, total = ti.arange(64, dtype=ti.i32), ti.zeros((64, 64))
    rows, columns = ti.block_id(0) * 64 + lanes, ti.block_id(1) * 64 + lanes
    for k in range(0, a.shape[1], 64):
        inner = k + lanes
        total += ti.dot(a.read_checked((rows[:, None], inner[None, :])), b.read_checked((inner[:, None], columns)))
    c.write_checked((rows[:, None], columns), total)


def test_a_product_with_i32_index_tiles_goes_by_tma(device):
    rng = np.random.default_rng(0)
    a, b = (aligned_copy(rng.integers(-3, 4, shape), np.float16) for shape in ((100, 200), (200, 64)))
    c = aligned_empty(6400, np.float32).reshape(100, 64)
    device.run(product[2, 1], a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert [access.path for access in product.compile(a, b, c, target="sm_90a").accesses][:2] == ["tma", "tma"]


@ti.kernel
def hashing(out: ti.ViewMut):
    out.write_unchecked((0,), (ti.arange(64, dtype=ti.i32) * 2**30).astype(ti.i64))


def test_a_value_that_is_only_stored(device):
    out = np.zeros(64, np.int64)
    device.run(hashing[1], out)
    np.testing.assert_array_equal(out, np.arange(64, dtype=np.int32) * 2**30)


@ti.kernel
def stepping(x: ti.View, out: ti.ViewMut, *, steps: int):
    state = ti.arange(32, dtype=ti.i32) + 1
    for _ in ti.static_range(steps):
        state = (state.astype(ti.i64) * 48271 % (2**31 - 1)).astype(ti.i32)
    out.write((0,), x.read((state % 64,)))


def test_a_chain_of_conversions_is_searched_in_linear_time(monkeypatch):
    visited, users, steps = [], reach.users, 100
    monkeypatch.setattr(reach, "users", lambda value: visited.append(None) or users(value))
    out = np.zeros(32, np.float32)
    stepping[1](np.arange(64, dtype=np.float32), out, steps=steps)
    assert out.tolist() == [seed * pow(48271, steps) % (2**31 - 1) % 64 for seed in range(1, 33)]
    assert 0 < len(visited) < 50 * steps


TYPES = {np.int8: ti.i8, np.uint8: ti.u8, np.int16: ti.i16, np.int32: ti.i32, np.uint32: ti.u32, np.int64: ti.i64}
BINARY = [operator.add] * 4 + [operator.sub, operator.mul, operator.floordiv, operator.mod, operator.xor]
BY_CONSTANT = [operator.mul] * 3 + [operator.add, operator.floordiv, operator.mod, operator.and_]


def converted(value, dtype):
    return value.astype(dtype if isinstance(value, np.ndarray) else TYPES[dtype])


def random_value(rng, leaves, dtype, depth):
    """The same seed gives the same formula, of tiles or of arrays."""
    kind = rng.random()
    if not depth:
        return converted(rng.choice(leaves), dtype)
    if kind < 0.15:
        return converted(random_value(rng, leaves, rng.choice(list(TYPES)), depth - 1), dtype)
    value = random_value(rng, leaves, dtype, depth - 1)
    if kind < 0.4:
        return rng.choice(BY_CONSTANT)(value, rng.choice([0, 3, 4, 15, 16, 64, 127, int(np.iinfo(dtype).max)]))
    if kind < 0.5:
        return rng.choice([operator.lshift, operator.rshift])(value, rng.choice([1, 4, 7]))
    other, library = random_value(rng, leaves, dtype, rng.randrange(depth)), np if type(value) is np.ndarray else ti
    return rng.choice([*BINARY, library.minimum, library.maximum])(value, other)


def random_access(seed, leaves):
    rng = random.Random(seed)
    dtype = rng.choice([np.int32, np.int32, np.int32, np.uint32, np.int16, np.int8, np.uint8])
    place, left, right = (random_value(rng, leaves, dtype, depth) for depth in (3, 2, 1))
    place = converted(place + converted(leaves[0], dtype), np.int64) + leaves[0] * 0 + leaves[1] * 0
    return place, rng.choice([operator.lt, operator.le, operator.gt, operator.ge])(left, right)


@ti.kernel
def randomly(x: ti.View, ids: ti.View, places: ti.ViewMut, out: ti.ViewMut, a: int, b: int, *, seed: int):
    columns, rows = ti.arange(32)[None, :], ti.arange(16)[:, None]
    scalars = [ti.full((1, 1), number, ti.i64) for number in (a, b)]
    place, mask = random_access(seed, [columns, rows, columns, ids.read((0,), (16,))[:, None], *scalars])
    places.write((0, 0), place)
    out.write((0, 0), x.read_checked((place % 4096,), mask=mask))


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_give_numpys_values(device, seed):
    x, ids = aligned_copy(np.arange(1, 4097), np.float32), np.array([*EDGES, 17, 31], np.int32)
    columns, rows = np.arange(32)[None, :], np.arange(16)[:, None]
    for a, b in [(2**31 - 16, 2**31 - 7), (-(2**31), -1), (0, 5), (-48, 121)]:
        places, out = np.zeros((16, 32), np.int64), np.zeros((16, 32), np.float32)
        device.run(randomly[1], x, ids, places, out, a, b, seed=seed)
        with np.errstate(all="ignore"):
            place, mask = random_access(seed, [columns, rows, columns, ids[:, None], np.array([[a]]), np.array([[b]])])
        np.testing.assert_array_equal(places, place)
        np.testing.assert_array_equal(out, np.where(mask, x[place % 4096], 0))
