"""Random stacks of views, read and written by every path, against the NumPy model of view_model.py.

`TILEIR_TEST_STACKS=1000` runs that many seeds.
"""

import os
from random import Random
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tileir as ti

from support import view_model
from support.access_paths import aligned_empty, identity
from support.random_stacks import ARGUMENTS, BOUNDARIES, GUARD, BoxStack, PageStack, Stack, Storage, random_storage

COMMITTED_SEEDS = range(46)
SEEDS = range(int(os.environ.get("TILEIR_TEST_STACKS", len(COMMITTED_SEEDS))))
PLACES, GATHERED, FILL = 8, 24, 1
DOT_ELEMENTS = ["i1", "f2", ml_dtypes.bfloat16, "f4", "i4", "f8", ml_dtypes.float8_e4m3fn]
ELEMENTS = [*DOT_ELEMENTS, "?", "u1", "i2", "u4", "i8"]
BOX_LAYERS = ("slice", "window", "window", "permute", "index")
ALL_LAYERS = (
    *BOX_LAYERS,
    "window",
    "new_axis",
    "broadcast_to",
    "reshape",
    "flat",
    "tiled",
    "sheared",
    "paged",
    "im2col",
    "im2col",
    "im2col",
)
FLAVOURS = (
    # How the stack is accessed, whether the array suits the wide paths, and the layers to choose from.
    ("plain", False, ALL_LAYERS),
    ("operand", True, (*BOX_LAYERS, "new_axis")),
    ("plain", True, ALL_LAYERS),
    ("operand", True, ALL_LAYERS),
    ("plain", False, ALL_LAYERS),
    ("tensor_map", True, BOX_LAYERS),
    ("operand", False, ALL_LAYERS),
)


class Plan(NamedTuple):
    """What a kernel is compiled for."""

    mode: str
    layers: tuple
    shape: tuple
    steps: int
    row_steps: int = 1


def stacked(view, plan, numbers, table, arguments):
    def number_in(slot):
        return arguments[slot] if slot < ARGUMENTS else numbers.read_checked((slot,))

    for layer in plan.layers:
        view = layer.over(view, number_in, table)
    return view


def corner(corners, place, rank, plan):
    *outer, last = (corners.read_checked((place, axis)) for axis in range(rank))
    return *outer[:-1], *(row * plan.row_steps for row in outer[-1:]), last * plan.steps


def points_of(points, place, rank):
    return [points.read_checked((place, axis, 0), (GATHERED,)) for axis in range(rank)]


@ti.kernel
def read_plainly(
    view, numbers, table, corners, points, tiles: ti.ViewMut, picks: ti.ViewMut, a, b, c, d, e, f, *, plan
):
    view, place = stacked(view, plan, numbers, table, (a, b, c, d, e, f)), ti.block_id(0)
    pos, coords = corner(corners, place, view.ndim, plan), points_of(points, place, view.ndim)
    tiles[0].write_checked((place, *[0] * len(plan.shape)), view.read_checked(pos, plan.shape))
    tiles[1].write_checked((place, *[0] * len(plan.shape)), view.read_masked(pos, plan.shape, fill=FILL))
    picks.write_checked((0, place, 0), view.read_masked(coords, fill=FILL))
    picks.write_checked((1, place, 0), view.is_in_bounds(coords))
    picks.write_checked((2, place, 0), view.read_checked(pos))
    picks.write_checked((3, place, 0), view.read_checked((*(x[:3] for x in coords[:-1]), pos[-1]), (8,)).reshape(-1))


@ti.kernel
def read_staged(view, numbers, table, corners, tiles: ti.ViewMut, a, b, c, d, e, f, *, plan, fill):
    view = stacked(view, plan, numbers, table, (a, b, c, d, e, f))
    by_hand = plan.mode == "tensor_map" and view.as_tensor_map() is not None
    if by_hand:
        stage, ready = ti.shared(plan.shape, view.dtype), ti.barrier()
    for place in range(corners.shape[0]):
        pos = corner(corners, place, view.ndim, plan)
        if by_hand:
            view.tensor_map_load(ready, stage, pos)
            ready.wait()
            tile = stage.read_checked()
        else:
            tile = view.read_masked(pos, plan.shape, fill=fill).reshape(-1, plan.shape[-1])
            tile = ti.dot(tile, identity(plan.shape[-1], view.dtype)).reshape(plan.shape)
        tiles.write_checked((place, *[0] * len(plan.shape)), tile)


@ti.kernel
def write(view: ti.ViewMut, numbers, table, corners, points, tiles, picks, a, b, c, d, e, f, *, plan):
    view, place = stacked(view, plan, numbers, table, (a, b, c, d, e, f)), ti.block_id(0)
    pos, tile = corner(corners, place, view.ndim, plan), tiles.read_checked((place, *[0] * len(plan.shape)), plan.shape)
    if plan.mode == "tensor_map" and view.as_tensor_map() is not None:
        stage = ti.shared(plan.shape, view.dtype)
        stage.write_checked(tile)
        view.tensor_map_store(stage, pos).wait()
    elif plan.mode == "operand" and len(plan.shape) == 2:
        view.write_checked(pos, ti.dot(tile.astype(ti.f16), identity(plan.shape[-1], ti.f16)))
    else:
        view.write_checked(pos, tile)
        view.write_checked(points_of(points, place, view.ndim), picks.read_checked((place, 0), (GATHERED,)))


class Trial:
    """One seed's array, stack, and positions. `run(kernel, grid, *args, **constants)` launches for it."""

    def __init__(self, seed):
        self.random, self.values = Random(seed), np.random.default_rng(seed)
        random, (self.mode, regular, layers) = self.random, FLAVOURS[seed % len(FLAVOURS)]
        self.dtype = np.dtype(random.choice(ELEMENTS if self.mode == "plain" else DOT_ELEMENTS))
        is_box = layers is not ALL_LAYERS
        steps = 16 // self.dtype.itemsize if regular else 1
        self.storage = random_storage(random, self.dtype.itemsize, regular)
        kind = BoxStack if is_box else Stack
        self.stack = kind(random, self.storage, layers, 1 if is_box and random.random() < 0.2 else steps)
        self.model = self.stack.model
        self.plan = Plan(self.mode, tuple(self.stack.in_kernel), self._tile_shape(regular), steps)
        self.memory = aligned_empty(self.storage.size, self.dtype, self.storage.skew)
        self.memory[...] = self._random_values(self.storage.size)

    def __repr__(self):
        stack = self.stack
        return f"{self.dtype} {self.storage}\nhost: {stack.on_host}\n{self.plan}\nnumbers: {stack.numbers}"

    def _tile_shape(self, regular):
        random, rank = self.random, self.model.ndim
        if self.mode != "plain":
            return (random.choice([8, 16] if self.mode == "tensor_map" else [16, 64]), 32)[-min(rank, 2) :]
        if regular:
            return (8, 32) if rank > 1 else (128,)
        return (
            *(random.choice([1, 2, 3, 5]) for _ in range(random.randrange(min(rank, 3)))),
            random.choice([3, 8, 12]),
        )

    def _random_values(self, size):
        if self.dtype.kind in "iu":
            return self.values.integers(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max, size, self.dtype)
        return self.values.random(size) < 0.7 if self.dtype.kind == "b" else self.values.uniform(4, 400, size)

    def _points(self, count):
        """Mostly cells of the view; the others are a little outside it on one axis."""
        points = self.values.integers(0, np.maximum(self.model.shape, 1), (count, self.model.ndim))
        for point in points[: count // 3]:
            axis = self.random.randrange(self.model.ndim)
            point[axis] = self.random.choice([-1, -2, self.model.shape[axis], self.model.shape[axis] + 1])
        return self.values.permutation(points)

    def positions(self, lowest):
        """Tiles' corners, the same as the kernel is given them, and points to gather."""
        corners, covered = self._points(PLACES), len(self.plan.shape)
        corners[::2, -covered:] -= self.values.integers(0, self.plan.shape, (PLACES // 2, covered))
        corners[0] = 0
        steps = [*[1] * self.model.ndim, self.plan.row_steps, self.plan.steps][-self.model.ndim :]
        given = np.maximum(corners, lowest) // steps
        return given * steps, given, self._points(PLACES * GATHERED).reshape(PLACES, GATHERED, -1).transpose(0, 2, 1)

    def arguments(self, put):
        """Those that every kernel takes first, and last."""
        storage, stack = self.storage, self.stack
        strides = [stride * self.dtype.itemsize for stride in storage.strides]
        view = ti.view(put(as_strided(self.memory[storage.offset :], storage.shape, strides)))
        table = ti.view(put(stack.table))
        for layer in stack.on_host:
            view = layer.over(view, None, table)
        numbers = stack.numbers + [0] * ARGUMENTS
        return (view, np.array(numbers), table), numbers[:ARGUMENTS]

    def guarded(self, *shape):
        """An output, and a test that nothing around it was written."""
        memory = aligned_empty(int(np.prod(shape)) + 2 * GUARD, self.dtype)
        memory[...] = 1
        return memory[GUARD:-GUARD].reshape(shape), lambda: (memory[:GUARD] == 1).all() and (memory[-GUARD:] == 1).all()

    def check_reads(self, put, run):
        (first, last), (corners, given, points) = self.arguments(put), self.positions(-100)
        cells = np.array([self.model.tile(pos, self.plan.shape) for pos in corners])
        before, (tiles, is_intact) = self.memory.tobytes(), self.guarded(2, *cells.shape)
        if self.mode == "plain":
            picks = np.zeros((4, PLACES, GATHERED), self.dtype)
            run(read_plainly, PLACES, *first, given, points, tiles, picks, *last, plan=self.plan)
            self.assert_read(tiles[0], cells)
            self.assert_read(tiles[1], cells, FILL)
            self.check_picks(picks, corners, points)
        else:
            fill = FILL if self.mode == "operand" and self.random.random() < 0.25 else 0
            run(read_staged, 1, *first, given, tiles[0], *last, plan=self.plan, fill=fill)
            self.assert_read(tiles[0], cells, fill)
        assert is_intact() and self.memory.tobytes() == before

    def check_picks(self, picks, corners, points):
        coords = points.transpose(1, 0, 2)
        self.assert_read(picks[0], self.model.at(coords), FILL)
        assert_array_equal(picks[1] != 0, self.model.at(coords) != view_model.REFUSED, repr(self))
        self.assert_read(picks[2, :, 0], self.model.at(corners.T))
        rows = self.model.at([*coords[:-1, :, :3, None], corners[:, -1, None, None] + np.arange(8)]).reshape(PLACES, -1)
        self.assert_read(picks[3, :, : rows.shape[1]], rows)

    def assert_read(self, found, cells, fill=0):
        bits = f"u{self.dtype.itemsize}"
        assert_array_equal(found.view(bits), view_model.read(cells, self.memory, fill).view(bits), repr(self))

    def check_writes(self, put, run):
        if any(layer.kind == "broadcast_to" for layer in self.stack.layers):
            return
        # Lanes may meet at one cell, so what each writes depends only on where it should land.
        size, expected = self.storage.size + 1, aligned_empty(self.storage.size, self.dtype)
        fresh = (self.values.integers(1, 100, size) if self.mode == "operand" else self._random_values(size)).astype(
            self.dtype
        )
        (first, last), (corners, given, points) = (
            self.arguments(put),
            self.positions(-100 * (self.mode != "tensor_map")),
        )
        cells = np.array([self.model.tile(pos, self.plan.shape) for pos in corners])
        picked = self.model.at(points.transpose(1, 0, 2))
        if self.mode != "plain":  # they would hide what the wide path missed
            points, picked = np.full_like(points, -1), np.full_like(picked, view_model.REFUSED)
        expected[...], values = self.memory, []
        for places in (cells, picked):
            is_written = view_model.is_written(places)
            values.append(fresh[np.where(is_written, places, -1)])
            expected[places[is_written]] = fresh[places[is_written]]
        run(write, PLACES, *first, given, points, *values, *last, plan=self.plan)
        assert_array_equal(self.memory.view(np.uint8), expected.view(np.uint8), repr(self))


class MatrixTrial(Trial):
    """On a matrix of several tiles, whose rows start off 16 bytes, or which lies under pages and boundaries."""

    def __init__(self, seed):
        self.random, self.values = Random(seed), np.random.default_rng(seed)
        random, is_odd = self.random, seed % 3 == 0
        self.mode, self.dtype = ("operand", "operand", "tensor_map")[seed % 3], np.dtype(random.choice(["i1", "f2"]))
        shape = random.randint(70, 90), random.randint(70, 90) if is_odd else 96
        skew, pitch = (random.randrange(8) * 2, shape[1] | 1) if is_odd else (0, 112)
        self.storage = Storage(shape[0] * pitch + 2 * GUARD, GUARD, shape, (pitch, 1), skew)
        if is_odd:
            self.stack = BoxStack(random, self.storage, ("window", "permute"), 1, most_layers=3)
            self.plan = Plan(self.mode, tuple(self.stack.in_kernel), (64, 32), 1)
        else:
            self.stack = PageStack(random, self.storage, ("paged", "paged", "window"), 16, most_layers=2)
            self.plan = Plan(self.mode, tuple(self.stack.in_kernel), (16, 32), 16, row_steps=16)
        self.model = self.stack.model
        self.memory = aligned_empty(self.storage.size, self.dtype, skew)
        self.memory[...] = self._random_values(self.storage.size)


@pytest.mark.parametrize(
    ("kind", "seed"), [*((Trial, seed) for seed in SEEDS), *((MatrixTrial, seed) for seed in SEEDS[: len(SEEDS) // 7])]
)
def test_random_stack(device, kind, seed, monkeypatch):
    def run(kernel, grid, *args, **constants):
        device.run(kernel[grid], *args, **constants)

    trial = kind(seed)
    trial.check_reads(device.put, run)
    # Tiles, points and strides overlap on purpose, and write equal values. The checker rightly calls that a race.
    monkeypatch.delenv("TILEIR_CHECK", raising=False)
    trial.check_writes(device.put, run)


def test_seeds_reach_every_layer_and_kind_of_array():
    trials = [Trial(seed) for seed in COMMITTED_SEEDS]
    for side in ("on_host", "in_kernel"):
        layers = [layer for trial in trials for layer in getattr(trial.stack, side)]
        assert {layer.kind for layer in layers} == set(ALL_LAYERS)
        assert {rule for layer in layers if layer.kind == "window" for rule in layer.args[2]} == set(BOUNDARIES)
    assert {trial.dtype.itemsize for trial in trials} == {1, 2, 4, 8}
    assert {len(trial.stack.layers) for trial in trials} == {1, 2, 3, 4, 5, 6}
    assert {len(trial.storage.shape) for trial in trials} == {1, 2, 3, 4, 5}
    assert {np.sign(stride) for trial in trials for stride in trial.storage.strides} == {-1, 0, 1}
    assert any(0 in trial.storage.shape for trial in trials)
    assert any(trial.storage.skew % trial.dtype.itemsize for trial in trials)


def paths_taken(trial):
    """By the stack's first read, and by its first write."""
    found = set()

    def run(kernel, grid, *args, **constants):
        kernel[grid](*args, **constants)
        accesses = kernel.compile(*args, **constants).accesses
        kinds = ("tensor_map_store", "write_checked") if kernel is write else ("tensor_map_load", "read_masked")
        for kind in kinds:
            if main := next((access for access in accesses if access.kind == kind), None):
                found.add((kernel.__name__, kind, main.path))
                break

    trial.check_reads(np.asarray, run)
    trial.check_writes(np.asarray, run)
    return found


def test_matrices_take_the_asynchronous_paths():
    wanted = [("read_masked", "async"), ("read_masked", "tma"), ("tensor_map_load", "tma")]
    found = []

    def run(kernel, grid, *args, **constants):
        kernel[grid](*args, **constants)
        found.append({(access.kind, access.path) for access in kernel.compile(*args, **constants).accesses})

    for seed, path in enumerate(wanted, start=3):
        MatrixTrial(seed).check_reads(np.asarray, run)
        assert path in found[-1]


def test_seeds_reach_every_path():
    missing = {
        *(("read_plainly", "read_masked", path) for path in ("scalar", "vector")),
        *(("read_staged", "read_masked", path) for path in ("scalar", "async", "tma")),
        *(("write", "write_checked", path) for path in ("scalar", "vector", "tma")),
        ("read_staged", "tensor_map_load", "tma"),
        ("write", "tensor_map_store", "tma"),
    }
    for seed in COMMITTED_SEEDS:
        if missing:
            missing -= paths_taken(Trial(seed))
    assert not missing
