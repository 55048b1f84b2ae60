"""Rules of the public API, in combinations that the tests of each feature leave out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tileir as ti

from support.access_paths import pitched
from support.chips import HAS_TMA

IOTA = np.arange(16 * 32).reshape(16, 32)


@ti.kernel
def double_a_box(x: ti.ViewMut, seen: ti.ViewMut, *, layer, pos, box):
    view = layer(x).as_tensor_map()
    stage, ready = ti.shared(box, x.dtype), ti.barrier()
    view.tensor_map_load(ready, stage, pos)
    ready.wait()
    seen.write((0,) * len(box), stage.read())
    stage.write(stage.read() * 2)
    view.tensor_map_store(stage, pos).wait()


@pytest.mark.parametrize(
    ("layer", "pos", "cells", "expected", "by_tma"),
    [
        (lambda x: x[None], (0, 2, 8), np.s_[2:6, 8:16], lambda part: np.stack([part, 0 * part]), False),
        (lambda x: x[:, None], (2, 0, 8), np.s_[2:6, 8:16], lambda part: part[:, None], True),
        (lambda x: x.tiled((4, 8)), (1, 2, 0, 0), np.s_[4:8, 16:24], lambda part: part, True),
        (lambda x: x.tiled((4, 8)), (1, 2, 0, 0), np.s_[4:8, 16:], lambda part: np.stack(np.hsplit(part, 2)), False),
    ],
)
def test_a_tensor_map_serves_every_box(device, checker, layer, pos, cells, expected, by_tma):
    x, box = pitched(IOTA, np.int32), expected(IOTA[cells])
    seen, constants = np.full(box.shape, -1, np.int32), {"layer": layer, "pos": pos, "box": box.shape}
    device.run(double_a_box[1], x, seen, **constants)
    doubled = IOTA.copy()
    doubled[cells] *= 2
    assert_array_equal(seen, box)
    assert_array_equal(x, doubled)
    copies = [access for access in double_a_box.compile(x, seen, **constants).accesses if "tensor_map" in access.kind]
    assert [access.path == "tma" for access in copies] == [by_tma and HAS_TMA] * 2


@pytest.mark.parametrize("storing", [False, True])
@pytest.mark.parametrize(
    ("width", "layer", "rule"),
    [
        (33, lambda x: x, "TMA needs 16"),
        (32, lambda x: x[::2], "steps of 1"),
        (32, lambda x: x.T, "adjacent elements lie along its axis 1"),
        (32, lambda x: x.reshape(-1, 8), "reshaped view"),
    ],
)
def test_a_view_without_a_tensor_map_is_refused_whatever_the_buffer(width, layer, rule, storing):
    @ti.kernel
    def copy(x: ti.ViewMut):
        view, part = layer(x), ti.shared((2, 1, 8), x.dtype)[1]
        assert view.as_tensor_map() is None
        if storing:
            view.tensor_map_store(part, (0, 0))
        else:
            view.tensor_map_load(ti.barrier(), part, (0, 0))

    with pytest.raises(ti.CompileError, match=rf"test_design.py:\d+: tensor_map_\w+: .*{rule}"):
        copy.compile(np.zeros((16, width), np.int32))


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (lambda: ti.shared((1000, 1000), ti.i32), r"(?s)bytes of shared memory.*i32\[1000, 1000\]"),
        (lambda: ti.shared((8, 8), ti.i32).window((0, 0), (1000, 1000)), r"a box has at most 262144 elements"),
    ],
)
def test_a_huge_box_is_refused(buffer, message):
    @ti.kernel
    def store(x: ti.ViewMut):
        x.tensor_map_store(buffer(), (0, 0))

    with pytest.raises(ti.CompileError, match=message):
        store[1](pitched(IOTA, np.int32))


def test_a_corner_outside_on_a_zero_axis_and_a_plain_one_is_refused(device):
    @ti.kernel
    def border(x: ti.View, out: ti.ViewMut):
        out.write((0, 0), x.window((-1, -1), (2, 2), ("zero", None)).read_masked(fill=-1))

    out = np.zeros((2, 2), np.int32)
    device.run(border[1], np.full((1, 1), 7, np.int32), out)
    assert out.tolist() == [[-1, 0], [-1, 7]]


def test_errors_call_a_view_a_view():
    @ti.kernel
    def forgets_to_read(x: ti.View):
        ti.exp(x)

    with pytest.raises(ti.CompileError, match=r"not a view\. Read a tile"):
        forgets_to_read[1](IOTA)


def test_a_store_may_be_pending_when_a_persistent_block_ends(device, checker):
    @ti.kernel
    def product(a: ti.View, b: ti.View, c: ti.ViewMut):
        row, acc, stage = ti.block_id(0) * 64, ti.zeros((64, 32), ti.f32), ti.shared((64, 32), ti.f32)
        for k in range(0, a.shape[1], 16):
            acc = ti.dot(a.read_checked((row, k), (64, 16)), b.read_checked((k, 0), (16, 32)), acc)
        stage.write(acc)
        c.tensor_map_store(stage, (row, 0))

    blocks = 2 * ti.device(device.put(IOTA)).sm_count + 1  # some take several tiles
    a, b = np.random.default_rng(0).integers(-3, 4, (64 * blocks, 32)), IOTA.reshape(32, 16).repeat(2, axis=1) % 5
    c = pitched(np.zeros(a.shape), np.float32)
    device.run(product[blocks], pitched(a, np.float16), pitched(b, np.float16), c)
    assert_array_equal(c, a @ b)


def test_a_buffer_is_listed_under_its_own_variable():
    @ti.kernel
    def too_large(out: ti.ViewMut):
        row, stage = ti.block_id(0), ti.shared((512, 512), ti.i32)
        stage.write((row, 0), 1)
        out.write((0, 0), stage.read((0, 0)))

    with pytest.raises(ti.CompileError, match=r"stage i32\[512, 512\]"):
        too_large[1](IOTA.copy())
