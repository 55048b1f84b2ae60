"""Atomic maxima and minima of floats go by the atomics on integers, and keep NaN and the signs of zeros."""

import numpy as np
import pytest

import tileir as ti

pytestmark = pytest.mark.usefixtures("checker")


def hard_values(dtype):
    """In order, and then NaNs of both signs, quiet or not."""
    info, word = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, 1.5, info.max, np.inf], dtype)
    infinity, sign = int(sizes[-1].view(word)), 1 << (info.bits - 1)
    nans = [bits | top for bits in (infinity + 1, int(dtype(np.nan).view(word)), sign - 1) for top in (0, sign)]
    return np.concatenate([-sizes[::-1], sizes, np.array(nans, word).view(dtype)])


def assert_same(found, expected):
    np.testing.assert_array_equal(is_nan := np.isnan(found), np.isnan(expected))
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


@ti.kernel
def update(memory: ti.ViewMut, x: ti.View, olds: ti.ViewMut, *, kind: str, form: str):
    target, values = memory, x.read_checked((0,), (2048,))
    if form == "shared":
        target = ti.shared((2048,), x.dtype)
        target.write((0,), memory.read_checked((0,), (2048,)))
    old = getattr(target, f"atomic_{kind}")((0,), values, "acq_rel" if form == "ordered" else "relaxed")
    if form != "unused":
        olds.write_checked((0,), old)
    if form == "shared":
        memory.write_checked((0,), target.read((0,), (2048,)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["max", "min"])
@pytest.mark.parametrize("form", ["used", "unused", "shared", "ordered"])
def test_every_pair_of_hard_values(device, form, kind, dtype):
    values = hard_values(dtype)
    first, second = np.indices((len(values), len(values))).reshape(2, -1)
    memory, x, olds = values[first], values[second], np.zeros(len(first), dtype)
    device.run(update[1], memory, x, olds, kind=kind, form=form)
    winners = values[(np.maximum if kind == "max" else np.minimum)(first, second)]
    assert_same(memory, np.where(np.isnan(values[first]) | np.isnan(x), np.nan, winners))
    if form != "unused":
        assert_same(olds, values[first])
    ptx = update.compile(memory, x, olds, kind=kind, form=form, target="sm_90a").ptx
    assert (".cas." not in ptx) == (f".{kind}.s{8 * values.itemsize}" in ptx) == (form != "ordered")


@ti.kernel
def scatter(table: ti.ViewMut, ids: ti.View, x: ti.View, olds: ti.ViewMut, *, kinds: tuple, peeks: bool = False):
    at = (ti.block_id(0) * 256,)
    for kind in kinds:
        old = getattr(table, f"atomic_{kind}")((ids.read_checked(at, (256,)),), x.read_checked(at, (256,)))
    if peeks:
        olds.write_checked(at, old)


@pytest.mark.parametrize("kinds", [("max",), ("min",), ("max", "min"), ("min", "add", "max")])
def test_many_blocks_meet_on_few_elements(device, kinds):
    random = np.random.default_rng(0)
    ids, x = random.integers(0, 70, 8192), random.normal(size=8192).astype(np.float32)
    x[::500] = np.resize([np.nan, -np.nan], 17)
    table = np.resize(np.float32([-1, 1, np.nan, 0, -np.nan, -9, 9]), 64)
    expected, is_inside = table.copy(), ids < 64
    with np.errstate(invalid="ignore"):
        (np.maximum if kinds[0] == "max" else np.minimum).at(expected, ids[is_inside], x[is_inside])
    device.run(scatter[32], table, ids, x, x.copy(), kinds=kinds)
    if len(kinds) == 1:
        assert_same(table, expected)
    np.testing.assert_array_equal(np.isnan(table), np.isnan(expected))


@pytest.mark.parametrize(
    ("kinds", "peeks", "is_native"),
    [(("max", "max"), True, True), (("max", "min"), False, True), (("max", "min"), True, False)]
    + [(("max", "exchange"), False, False)],
)
def test_no_atomic_sees_a_nan_that_is_lost_for_a_moment(kinds, peeks, is_native):
    table, x, olds = (np.zeros(256, np.float32) for _ in range(3))
    ptx = scatter.compile(table, np.arange(256), x, olds, kinds=kinds, peeks=peeks, target="sm_90a").ptx
    assert (".cas." not in ptx) == (".max.s32" in ptx) == is_native


@ti.kernel
def two_orders(table: ti.ViewMut, x: ti.View, olds: ti.ViewMut, *, peeks: bool):
    table.atomic_min((0,), x.read((0,), (4,)), "acq_rel")
    old = table.atomic_min((0,), ti.zeros((4,)))
    if peeks:
        olds.write((0,), old)


@pytest.mark.parametrize("peeks", [False, True])
def test_nor_one_that_an_ordered_atomic_of_the_same_kind_brings(device, peeks):
    table, x, olds = np.float32([1, 1, 1, -3]), np.float32([np.nan, -2, 5, 0]), np.zeros(4, np.float32)
    device.run(two_orders[1], table, x, olds, peeks=peeks)
    assert_same(table, np.float32([np.nan, -2, 0, -3]))
    assert_same(olds, np.float32([np.nan, -2, 1, -3] if peeks else [0] * 4))
    assert (".min.s32" in two_orders.compile(table, x, olds, peeks=peeks, target="sm_90a").ptx) != peeks
