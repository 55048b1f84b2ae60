"""`mask=`, `cache=` and the bitwise atomics, against NumPy."""

import re

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble

pytestmark = pytest.mark.usefixtures("checker")


@ti.kernel
def masked(x: ti.View, keep: ti.View, limit: int, out: ti.ViewMut, *, shape):
    flags, columns = keep.read((0, 0), shape), ti.arange(shape[1])
    inside = (ti.arange(shape[0])[:, None] < x.shape[0]) & (columns < x.shape[1])
    out[0].write((0, 0), x.read((0, 0), shape, mask=inside & (flags > 0)))
    out[1].write((0, 0), x.read_masked((0, 0), shape, fill=9, mask=flags[:, :1] > 0))
    out[2].write((0, 0), x.read_unchecked((0, 0), shape, mask=inside & (columns < limit)))
    out[3].write((0, 0), x.map(lambda value: value + 1).read_masked((0, 0), shape, fill=9, mask=columns % 3 == 0))
    out[4].write((0, 0), x.read_checked((0, 0), shape), mask=flags > 0)
    out[5].write((0, 0), x.read_checked((0, 0), shape, mask=limit > 0), mask=limit > 1)
    out[6].write((-5, 0), x.read((-1, -1), shape, mask=False), mask=limit < 0)


@pytest.mark.parametrize(("dtype", "shape"), [(np.float16, (5, 128)), (np.int64, (7, 3)), (np.uint8, (3, 80))])
def test_masked_reads_and_writes(device, dtype, shape):
    rng = np.random.default_rng(shape[1])
    for limit in (1, int(rng.integers(2, shape[1]))):
        x, keep = rng.integers(1, 99, (shape[0] - 1, shape[1] - 1)).astype(dtype), rng.integers(-1, 2, shape)
        out = np.full((7, *shape), 5, dtype)
        device.run(masked[1], x, keep, limit, out, shape=shape)
        zeros, nines, columns = np.pad(x, (0, 1)), np.pad(x, (0, 1), constant_values=9), np.arange(shape[1])
        expected = [
            np.where(keep > 0, zeros, 0),
            np.where(keep[:, :1] > 0, nines, 9),
            np.where(columns < limit, zeros, 0),
            np.where(columns % 3 == 0, np.pad(x + 1, (0, 1), constant_values=9), 9),
            np.where(keep > 0, zeros, 5),
            zeros if limit > 1 else np.full(shape, 5),
            np.full(shape, 5),
        ]
        np.testing.assert_array_equal(out, expected)


def test_masked_elements_are_not_touched(device):
    """Or the checker would see the two blocks race, in the array and in the function's own read."""

    @ti.kernel
    def take_turns(x: ti.ViewMut):
        mine = ti.arange(64) % 2 == ti.block_id(0)
        doubled = x.map(lambda value, again: value + again, x).read_checked((0,), (64,), mask=mine)
        x.write((0,), doubled, mask=mine)
        x.atomic_add((0,), ti.full((64,), 1, ti.i32), mask=mine)

    x = np.arange(64, dtype=np.int32)
    device.run(take_turns[2], x)
    np.testing.assert_array_equal(x, 2 * np.arange(64) + 1)


@pytest.mark.parametrize(("start", "count", "refused"), [(0, 9, None), (900, 100, None), (900, 101, 1000), (-1, 5, -1)])
def test_a_masked_read_at_an_edge_reports_only_what_it_keeps(device, start, count, refused):
    @ti.kernel
    def head(x: ti.View, start: int, count: int, out: ti.ViewMut):
        out.write((0,), x.read((start,), (512,), mask=ti.arange(512) < count))

    x, out = np.arange(1000), np.ones(512, int)
    if refused is None:
        device.run(head[1], x, start, count, out)
        np.testing.assert_array_equal(out, np.pad(x[start : start + count], (0, 512 - count)))
    else:
        with pytest.raises(ti.OutOfBoundsError, match=rf"position \({refused},"):
            device.run(head[1], x, start, count, out)


def test_a_masked_gather_reports_only_what_it_keeps(device):
    @ti.kernel
    def gather(x: ti.View, rows: ti.View, out: ti.ViewMut):
        at = rows.read((0,), (3,))
        out.write((0, 0), x.read((at, 0), (4,), mask=at[:, None] >= 0))

    x, out = np.arange(8).reshape(2, 4), np.ones((3, 4), int)
    device.run(gather[1], x, np.array([1, -1, 0]), out)
    np.testing.assert_array_equal(out, [x[1], [0] * 4, x[0]])
    with pytest.raises(ti.OutOfBoundsError, match=r"position \(2, "):
        device.run(gather[1], x, np.array([2, -1, 0]), out)


def test_masks_around_a_dot(device):
    @ti.kernel
    def matmul(a: ti.View, b: ti.View, keep: ti.View, depth: int, c: ti.ViewMut):
        acc, rows = ti.zeros((64, 64)), keep.read((0,), (64,))
        for k in range(0, a.shape[1], 64):
            lhs = a.read_checked((0, k), (64, 64), mask=rows[:, None])
            acc = ti.dot(lhs, b.read_checked((k, 0), (64, 64), mask=k + ti.arange(64)[:, None] < depth), acc)
        c[0].write_checked((0, 0), acc, mask=acc > 0)
        c[1].write_checked((0, 0), acc, mask=rows)

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((64, 128), (128, 64)))
    keep, c = rng.random(64) < 0.5, np.full((2, 64, 64), 999, np.float16)
    device.run(matmul[1], a, b, keep, 100, c)
    acc = (a * keep[:, None])[:, :100].astype(np.float32) @ b[:100]
    np.testing.assert_array_equal(c, [np.where(acc > 0, acc, 999), np.where(keep, acc, 999)])


@ti.kernel
def bitwise(x: ti.ViewMut, at: ti.View, values: ti.View, olds: ti.ViewMut):
    places, tile = at.read((ti.block_id(0), 0), (21,)), values.read((ti.block_id(0), 0), (21,))
    for row, atomic in enumerate([x.atomic_and, x.atomic_or, x.atomic_xor]):
        atomic((row, places), tile, mask=places % 5 != 0)
    mine = ti.arange(21) % 3 == ti.block_id(0)
    olds.write((0,), x.atomic_cas((3, 0), 0, tile, mask=mine) + x.atomic_or((4, 0), tile, mask=mine), mask=mine)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint64])
def test_bitwise_atomics(device, dtype):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    x, values = (rng.integers(limits.min, limits.max, (rows, 21), dtype) for rows in (5, 3))
    x[3] = 0
    at, olds, expected, first = rng.integers(0, 21, (3, 21)), np.zeros(21, dtype), x.copy(), x[4].copy()
    for row, ufunc in enumerate([np.bitwise_and, np.bitwise_or, np.bitwise_xor]):
        ufunc.at(expected[row], at[at % 5 != 0], values[at % 5 != 0])
    expected[3:] |= values[np.arange(21) % 3, np.arange(21)]
    device.run(bitwise[3], x, at, values, olds)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(olds, first)


HINTS = {"streaming": ".cs", "l2": ".cg", "evict_first": ".L1::evict_first", "evict_last": ".L1::evict_last"}


@ti.kernel
def hinted(x: ti.View, y: ti.ViewMut):
    for row, hint in enumerate(HINTS):
        y.write_checked((row, 0), x.read_masked((row, 0), (512,), 3, cache=hint), cache=hint)
    y.atomic_xor((4, 0), 1)


def test_cache_hints_change_no_value(device):
    x, y = np.arange(4 * 500, dtype=np.int32).reshape(4, 500), np.zeros((5, 512), np.int32)
    device.run(hinted[1], x, y)
    np.testing.assert_array_equal(y[:4], np.pad(x, ((0, 0), (0, 12)), constant_values=3))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_cache_hints_reach_the_ptx(target):
    ptx = hinted.compile(np.zeros((4, 512), np.int32), np.zeros((5, 512), np.int32), target=target).ptx
    found = set(re.findall(r"\b(ld|st)\.global(\S*)\.v4\.b32", ptx))
    assert found == {(access, qualifier) for access in ("ld", "st") for qualifier in HINTS.values()}
    assemble(ptx)


@ti.kernel
def times_streamed(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, acc = ti.block_id(0) * 64, ti.zeros((64, 64), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (64, 64)), b.read_checked((k, 0), (64, 64), cache="streaming"), acc)
    c.write_checked((i, 0), acc)


@pytest.mark.parametrize("cluster", [1, 2])
def test_a_streamed_operand_changes_no_value(device, cluster):
    draw = np.random.default_rng(0)
    a, b = (draw.integers(-3, 4, shape).astype(np.float16) for shape in ((120, 200), (200, 56)))
    c = np.zeros((120, 56), np.float32)
    device.run(times_streamed.options(cluster=cluster)[2], a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.parametrize("target", ["sm_90a", "sm_120"])
def test_tma_takes_the_hint_of_a_streamed_operand_alone(target):
    a = np.zeros((64, 64), np.float16)
    ptx = times_streamed.compile(a, a, np.zeros((64, 64), np.float32), target=target).ptx
    loads = re.findall(r"cp\.async\.bulk\.tensor\S*complete_tx\S*", ptx)
    assert sorted("L2::cache_hint" in load for load in loads) == [False, True]
    assemble(ptx)


@ti.kernel
def use(x: ti.ViewMut, *, body):
    body(x, x.read((0,), (8,)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, t: x.read((0,), (4,), mask=t > 0), "shape (8,) does not broadcast to the accessed shape, (4,)"),
        (lambda x, t: x.write((0,), 1.0, mask=t > 0), "write: a mask of shape (8,) does not broadcast"),
        (lambda x, t: x.atomic_add((0,), t, mask=t), "must hold bools, and it is a tile of f32 with shape (8,)"),
        (lambda x, t: x.write((0,), t, mask=1), "must hold bools, and it is 1."),
        (lambda x, t: x.write((0,), t, mask=x), "not a view. Read a tile"),
        (lambda x, t: x.read((0,), (8,), cache=".cg"), "'evict_last'), got '.cg'"),
        (lambda x, t: x.atomic_or((0,), t), "atomic_or works on integers, and this view holds f32"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(ti.CompileError, match=re.escape(message)) as caught:
        use[1](np.zeros(8, np.float32), body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno)
