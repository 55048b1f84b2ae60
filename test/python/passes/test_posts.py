"""A loop of dots keeps its producer after a scalar that threads work out, a write to its operands, or an acquire."""

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16, operands

SIZES = {"cpu": (5, 3), "cuda": (600, 132)}
"""Tiles, and the blocks that share them out."""


@ti.function
def product(a, b, i, depth=None):
    acc = ti.zeros((128, 128))
    for k in range(0, a.shape[1] if depth is None else depth, 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, 0), (64, 128)), acc)
    return acc


def exact(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def assert_staged(kernel, *args, path="tma", **constants):
    compiled = kernel.compile(*args, target="sm_90a", **constants)
    text, report = compiled.explain(), assemble(compiled.ptx)
    assert "not fetched ahead" not in text and "cannot be read ahead" not in text, text
    assert " of bf16[128, 64] and bf16[64, 128]" in text and path in [access.path for access in compiled.accesses]
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


@ti.kernel
def from_a_queue(a: ti.View, b: ti.View, c: ti.ViewMut, taken: ti.ViewMut):
    t = taken.atomic_add((0,), 1)
    while t * 128 < c.shape[0]:
        c.write_checked((t * 128, 0), product(a, b, t * 128))
        t = taken.atomic_add((0,), 1)


@pytest.mark.parametrize("depth, path", [(448, "tma"), (450, "async")])
def test_tiles_from_a_queue(device, checker, depth, path):
    tiles, blocks = SIZES[device.name]
    (a, b, c), taken = operands(128 * tiles, 128, depth), np.zeros(1, np.int32)
    device.run(from_a_queue[blocks], a, b, c, taken)
    np.testing.assert_array_equal(c, exact(a, b))
    assert taken[0] == tiles + blocks
    assert_staged(from_a_queue, a, b, c, taken, path=path)
    assert "stores deferred" in from_a_queue.compile(a, b, c, taken, target="sm_90a").explain()


@ti.kernel
def by_expert(a: ti.View, w: ti.View, ends: ti.View, c: ti.ViewMut, *, search: str):
    t, expert = ti.block_id(0), 0
    if search == "sum":
        expert = ti.sum((ends.read((0,), (4,)) <= t).astype(ti.i32))
    elif search == "argmax":
        expert = ti.argmax((ends.read((0,), (4,)) > t).astype(ti.i32))
    else:
        for first in range(0, 4, 2):
            expert += ti.sum((ends.read((first,), (2,)) <= t).astype(ti.i64))
    c.write_checked((t * 128, 0), product(a, w[expert], t * 128))


@pytest.mark.parametrize("search", ["sum", "argmax", "loop"])
def test_weights_that_a_reduction_picks(device, checker, search):
    """Neighbouring blocks pick different ones, so they must share no load."""
    tiles = SIZES[device.name][0] + 3
    (a, b, c), ends = operands(128 * tiles, 128 * 4, 320), np.int32([1, 1, 5, tiles])
    w = np.ascontiguousarray(b.reshape(320, 4, 128).swapaxes(0, 1))
    device.run(by_expert[tiles], a, w, ends, c := c[:, :128], search=search)
    experts = np.searchsorted(ends, np.arange(tiles), side="right")
    np.testing.assert_array_equal(c, exact(a.reshape(tiles, 128, -1), w[experts]).reshape(-1, 128))
    assert_staged(by_expert, a, w, ends, c, search=search)


@ti.kernel
def as_far_as_the_longest(a: ti.View, b: ti.View, lengths: ti.View, c: ti.ViewMut):
    i = ti.block_id(0) * 128
    longest = ti.max(lengths.read((i,), (128,)))
    if longest > 0:
        c.write((i, 0), product(a, b, i, longest.astype(ti.i64) * 64))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, bf16, np.float32, np.float64])
def test_a_trip_count_of_any_type(device, checker, dtype):
    tiles = SIZES[device.name][0]
    a, b, c = operands(128 * tiles, 128, 256)
    lengths, c[:] = np.full((tiles, 128), -3, dtype), 0
    lengths[:, 77] = np.arange(tiles) % 6 - 1
    device.run(as_far_as_the_longest[tiles], a, b, lengths.ravel(), c)
    kept = np.arange(256) < 64 * lengths[:, 77].astype(int).repeat(128)[:, None]
    np.testing.assert_array_equal(c, exact(a.astype(np.float32) * kept, b))
    assert_staged(as_far_as_the_longest, a, b, lengths.ravel(), c)


@ti.kernel
def powers(x: ti.ViewMut, b: ti.View, steps: int):
    """Each step multiplies what the one before has written."""
    i = ti.block_id(0) * 128
    for _ in range(steps):
        x.write_checked((i, 0), product(x, b, i))


def signed_permutation(size):
    draw = np.random.default_rng(0)
    return (np.eye(size)[draw.permutation(size)] * draw.choice([-1, 1], size)).astype(bf16)


@pytest.mark.parametrize("pitch, path", [(128, "tma"), (130, "async")])
def test_operands_that_the_trip_before_has_written(device, checker, pitch, path):
    tiles = SIZES[device.name][0]
    x, b = operands(128 * tiles, 128, pitch)[0][:, :128], signed_permutation(128)
    expected = exact(x, np.linalg.matrix_power(b.astype(np.float32), 5))
    device.run(powers[tiles], x, b, 5)
    np.testing.assert_array_equal(x.astype(np.float32), expected)
    assert_staged(powers, x, b, 5, path=path)


@ti.kernel
def two_layers(a: ti.View, b: ti.View, hidden: ti.ViewMut, second: ti.View, c: ti.ViewMut, *, first: str):
    i = ti.block_id(0) * 128
    if first == "dot":
        hidden.write((i, 0), ti.maximum(product(a, b, i), 0))
    else:
        for j in range(0, 128, 32):
            hidden.write((i, j), a.read((i, j), (128, 32)) + 1)
    c.write((i, 0), product(hidden, second, i))


@pytest.mark.parametrize("first", ["dot", "copy"])
def test_operands_that_an_earlier_phase_has_written(device, checker, first):
    tiles = SIZES[device.name][0]
    (a, b, c), second = operands(128 * tiles, 128, 128), signed_permutation(128)
    hidden = np.full(c.shape, 99, bf16)
    device.run(two_layers[tiles], a, b, hidden, second, c, first=first)
    expected = np.maximum(exact(a, b), 0) if first == "dot" else a.astype(np.float32) + 1
    np.testing.assert_array_equal(c, exact(expected.astype(bf16), second))
    assert_staged(two_layers, a, b, hidden, second, c, first=first)


@ti.kernel
def chained(x: ti.ViewMut, b: ti.View, done: ti.ViewMut):
    """A block multiplies the rows that the block before has written."""
    t = done.atomic_add((0,), 1)
    while done.atomic_add((1,), 0, order="acquire") < t:
        pass
    x.write((t * 128 + 128, 0), product(x, b, t * 128))
    done.atomic_add((1,), 1, order="release")


def test_operands_that_another_block_has_released(device, checker):
    x, b = operands(128 * 7, 128, 128)[0], signed_permutation(128)
    expected = [exact(x[:128], np.linalg.matrix_power(b.astype(np.float32), n)) for n in range(7)]
    device.run(chained[6], x, b, done := np.zeros(2, np.int32))
    np.testing.assert_array_equal(x.astype(np.float32), np.concatenate(expected))
    assert_staged(chained, x, b, done)


@ti.kernel
def counts_down(a: ti.View, b: ti.View, steps: ti.ViewMut, c: ti.ViewMut, *, each_trip: bool):
    """A block with no step waits for no stage, and so could overwrite `steps` before its producer has read it."""
    t, acc = ti.block_id(0), ti.zeros((128, 128))
    if each_trip:
        for k in range(0, a.shape[1], 64):
            if k < steps.read((t,)) * 64:
                acc = ti.dot(a.read((t * 128, k), (128, 64)), b.read((k, 0), (64, 128)), acc)
    else:
        acc = product(a, b, t * 128, steps.read((t,)) * 64)
    steps.write((t,), 4)
    c.write((t * 128, 0), acc)


@pytest.mark.parametrize("each_trip", [False, True])
def test_a_trip_count_that_the_block_overwrites(device, checker, each_trip):
    tiles = SIZES[device.name][0]
    (a, b, c), steps = operands(128 * tiles, 128, 256), np.arange(tiles, dtype=np.int32) % 3
    expected = exact(a.astype(np.float32) * (np.arange(256) < 64 * steps.repeat(128)[:, None]), b)
    device.run(counts_down[tiles], a, b, steps, c, each_trip=each_trip)
    np.testing.assert_array_equal(c, expected)
    assert (steps == 4).all()


@ti.kernel
def with_a_bias_first(a: ti.View, b: ti.View, bias: ti.View, order: ti.View, c: ti.ViewMut):
    """Two small tiles of one trip lie on either side of a post."""
    for t in range(ti.block_id(0), c.shape[0] // 128, ti.grid_size(0)):
        own = bias.read((t, 0), (1, 128))
        row = ti.max(order.read((t, 0), (1, 2)))
        c.write((t * 128, 0), product(a, b, row * 128) + own + bias.read((row, 0), (1, 128)))


def test_no_stage_spans_a_post(device, checker):
    (tiles, blocks), draw = SIZES[device.name], np.random.default_rng(0)
    a, b, c = operands(128 * tiles, 128, 192)
    bias, order = draw.integers(-9, 9, (tiles, 128)).astype(np.float32), draw.integers(0, tiles, (tiles, 2))
    device.run(with_a_bias_first[blocks], a, b, bias, order, c)
    rows = order.max(1)
    expected = exact(a, b).reshape(tiles, 128, 128)[rows] + (bias + bias[rows])[:, None]
    np.testing.assert_array_equal(c, expected.reshape(c.shape))
    assert_staged(with_a_bias_first, a, b, bias, order, c)


@ti.kernel
def decides_every_trip(a: ti.View, b: ti.View, c: ti.ViewMut):
    acc, k = ti.zeros((128, 128)), 0
    for _ in range(4):
        acc = ti.dot(a.read_checked((0, k), (128, 64)), b.read_checked((k, 0), (64, 128)), acc)
        k += ti.where(ti.max(acc) > 0, 64, 0)
    c.write((0, 0), acc)


def test_a_post_in_every_trip_would_gain_nothing():
    text = decides_every_trip.compile(*operands(128, 128, 256), target="sm_90a").explain()
    assert "256 threads" in text and "known before the loop" in text
