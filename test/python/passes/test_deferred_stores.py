"""Stores stay under the next tile's dots where a tile reads its output, is skipped, or has its place looked up."""

import itertools
import re

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble
from support.matmuls import bf16, is_deferred, operands

# On either device, blocks go on from one tile to the next. Small cases are for the checker.
SIZES = {"cpu": (600, 520), "cuda": (2200, 2104)}


@ti.function
def product(a, b, i, j, acc):
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (acc.shape[0], 64)), b.read_checked((k, j), (64, acc.shape[1])), acc)
    return acc


def exact(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def integers(shape, dtype, seed=1):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def assert_fits(compiled):
    report = assemble(compiled.ptx)
    assert (report.spilled_bytes, report.serialised) == (0, False), report.text


@ti.kernel
def update(a: ti.View, b: ti.View, old: ti.View, c: ti.ViewMut, flag: bool, *, form: str, tile: tuple):
    at = i, j = ti.block_id(0) * tile[0], ti.block_id(1) * tile[1]
    early = c.read_checked(at, tile).astype(ti.f32)
    acc = product(a, b, i, j, early if form == "first value" else ti.zeros(tile))
    if form == "scaled" and flag:
        acc *= 2
    if form in ("in place", "scaled"):
        acc += c.read_checked(at, tile)
    elif form == "read first":
        acc += early
    elif form == "residual":
        acc += old.read_checked(at, tile)
    elif form == "gated":
        acc = acc * old.read_checked(at, tile) + c.read_checked(at, tile)
    elif form == "if asked" and flag:
        acc += c.read_checked(at, tile)
    c.write_checked(at, acc)


def run_update(device, form, tile, shape, depth, out, aliased=False):
    a, b, _ = operands(*shape, depth)
    c, old = integers(shape, out), integers(shape, out, seed=2)
    old, sums = c if aliased else old, exact(a, b)
    expected = {"scaled": 2 * sums + c, "residual": sums + old, "gated": sums * old + c}.get(form, sums + c)
    device.run(update[tuple(map(ti.cdiv, shape, tile))], a, b, old, c, True, form=form, tile=tile)
    np.testing.assert_array_equal(c, expected.astype(out))
    has_room = c.itemsize * tile[0] * tile[1] <= 2**16  # a larger C spills even with no result held
    assert is_deferred(update, a, b, old, c, True, form=form, tile=tile) == has_room


FORMS = ["in place", "scaled", "read first", "first value", "residual", "gated", "if asked"]


@pytest.mark.parametrize("form", FORMS)
def test_a_tile_that_is_added_to(device, checker, form):
    run_update(device, form, (128, 256), SIZES[device.name], 328, bf16)


def test_a_residual_that_is_the_output_too(device, checker):
    run_update(device, "residual", (128, 256), SIZES[device.name], 328, bf16, aliased=True)


@pytest.mark.parametrize("seed", range(6))
def test_updates_of_any_shape(device, seed):
    """With no checker, since a tile that is updated in place keeps its fence under it."""
    draw = np.random.default_rng(seed)
    tile = [(128, 256), (256, 128), (128, 128), (128, 208), (128, 160), (128, 72)][seed]
    shape = [extent + 8 * int(draw.integers(16)) for extent in SIZES[device.name]]
    depth, out = int(draw.choice([8, 200, 712])), [bf16, np.float16, np.float32][draw.integers(3)]
    run_update(device, FORMS[draw.integers(3)], tile, shape, depth, out)


@pytest.mark.parametrize("form", FORMS[:5])
@pytest.mark.parametrize("tile", [(128, 256), (256, 128)])
def test_an_update_neither_spills_nor_serialises(form, tile):
    a, b, c = operands(512, 512, 512, out=bf16)
    assert_fits(update.compile(a, b, c.copy(), c, True, form=form, tile=tile, target="sm_90a"))


@pytest.mark.parametrize(("form", "aliased"), [("scaled", False), ("residual", False), ("residual", True)])
def test_an_addend_is_loaded_a_part_in_each_gap_between_the_dots(form, aliased):
    a, b, c = operands(512, 512, 512, out=bf16)
    compiled = update.compile(a, b, c if aliased else c.copy(), c, True, form=form, tile=(128, 256), target="sm_90a")
    text = compiled.ir("gpu")
    steps = {"thread_wgmma": "dot", "tma.async.store": "store", "load_if": "load", "nvvm.barrier": "barrier"}
    found = (steps[name] for name in re.findall("|".join(steps), text[text.index("thread_wgmma") :]))
    assert [step for step, _ in itertools.groupby(found)][:13] == ["dot", "store", "load"] * 4 + ["dot"]
    plain = update.compile(a, b, c, c, True, form="plain", tile=(128, 256), target="sm_90a")
    assert compiled.ptx.count("shfl") == plain.ptx.count("shfl")  # which would wait for the load


@ti.kernel
def rearranged(a: ti.View, b: ti.View, c: ti.ViewMut, *, form: str):
    """Warps read and write elements that other warps store."""
    at = i, j = ti.block_id(0) * 128, ti.block_id(1) * 128
    acc = product(a, b, i, j, ti.zeros((128, 128)))
    if form == "transposed":
        acc += c.read(at, (128, 128)).T
    elif form == "first row":
        acc += c.read(at, (1, 128))
    elif form == "corner":
        acc += c.read(at)
    else:
        c.write((i + 64, j), ti.zeros((8, 128)) + 5)
        if form == "written and read":
            acc += c.read(at, (128, 128))
    c.write(at, acc)


@pytest.mark.parametrize("form", ["transposed", "first row", "corner", "written", "written and read"])
def test_a_deferred_store_follows_its_own_blocks_accesses(device, checker, form):
    rows, columns = (extent // 128 for extent in SIZES[device.name])
    a, b, _ = operands(rows * 128, columns * 128, 200)
    c = integers((rows * 128, columns * 128), np.float16)
    tiles = c.reshape(rows, 128, columns, 128).copy()
    if form.startswith("written"):
        tiles[:, 64:72] = 5
    added = {"transposed": tiles.swapaxes(1, 3), "first row": tiles[:, :1], "corner": tiles[:, :1, :, :1], "written": 0}
    device.run(rearranged[rows, columns], a, b, c, form=form)
    np.testing.assert_array_equal(c.reshape(tiles.shape), exact(a, b).reshape(tiles.shape) + added.get(form, tiles))
    assert is_deferred(rearranged, a, b, c, form=form)


@ti.kernel
def from_its_neighbour(a: ti.View, b: ti.View, c: ti.ViewMut):
    i = ti.block_id(0) * 128
    c.write((i, 0), product(a, b, i, 0, ti.zeros((128, 128))) + c.read_checked((i + 128, 0), (128, 128)))


def test_the_checker_still_finds_a_race_between_blocks(checker):
    a, b, c = operands(1024, 128, 64)
    with pytest.raises(ti.RaceError, match="Between blocks"):
        from_its_neighbour[8](a, b, c)
    assert is_deferred(from_its_neighbour, a, b, c)


@ti.function
def find_rows(ends, tile):
    start = 0
    for group in range(ends.shape[0]):
        end = ends.read((group,))
        if tile < ti.cdiv(end - start, 128):
            return start + tile * 128, end
        tile, start = tile - ti.cdiv(end - start, 128), end
    return 0, 0


@ti.kernel
def grouped(a: ti.View, b: ti.View, ends: ti.View, c: ti.ViewMut, *, bn: int, adds: bool):
    """The user's own loop runs the tiles, so that it does not matter whether ragged blocks persist."""
    across = ti.cdiv(c.shape[1], bn)
    for tile in range(ti.block_id(0), (c.shape[0] // 128 + ends.shape[0]) * across, ti.grid_size(0)):
        (first, end), j = find_rows(ends, tile // across), tile % across * bn
        if first < end and tile % 7 != 3:
            c[:end].write_checked((first, j), product(a, b, first, j, ti.zeros((128, bn))) + adds * end)


@pytest.mark.parametrize(("out", "adds"), [(bf16, False), (np.float32, True)])
def test_tiles_that_are_searched_for_skipped_and_cut_short(device, checker, out, adds):
    bn, ends = 256, np.int32([300, 300, 309, 700])
    a, b, c = operands(712, 512, 200, out=out)
    expected, sums = c.copy(), exact(a, b)
    rows = [(first, end) for start, end in itertools.pairwise([0, *ends]) for first in range(start, end, 128)]
    for tile, ((first, end), j) in enumerate(itertools.product(rows, range(0, 512, bn))):
        if tile % 7 != 3:
            part = slice(first, min(first + 128, end)), slice(j, j + bn)
            expected[part] = sums[part] + adds * end
    device.run(grouped[3], a, b, ends, c, bn=bn, adds=adds)
    np.testing.assert_array_equal(c.astype(np.float32), expected.astype(np.float32))
    assert is_deferred(grouped, a, b, ends, c, bn=bn, adds=adds)


def test_tiles_that_are_searched_for_neither_spill_nor_serialise():
    a, b, c = operands(512, 512, 512, out=bf16)
    assert_fits(grouped.compile(a, b, np.int32([9, 512]), c, bn=256, adds=False, target="sm_90a"))


@ti.kernel
def placed(a: ti.View, b: ti.View, places: ti.View, c: ti.ViewMut, limit: int, *, adds: bool, picky: bool):
    """Blocks persist, since only their ids decide whether they multiply."""
    if ti.block_id(0) % 5 == limit:
        return
    i, j, first = ti.block_id(0) * 128, ti.block_id(1) * 256, places.read((ti.block_id(0),))
    acc = product(a, b, i, j, ti.zeros((128, 256)))
    if adds:
        acc += c.read_checked((first, j), (128, 256))
    if not picky or ti.block_id(1) != limit:
        c.write_checked((first, j), acc)


@pytest.mark.parametrize(("adds", "picky"), [(False, True), (True, False), (True, True)])
def test_blocks_that_return_early_and_look_their_place_up(device, checker, adds, picky):
    rows, columns = SIZES[device.name][0] // 128 + 3, SIZES[device.name][1]
    a, b, _ = operands(rows * 128, columns, 328)
    places, c = np.random.default_rng(0).permutation(rows) * 128, integers((rows * 128, columns), bf16)
    expected, sums = c.copy(), exact(a, b)
    for row, first in enumerate(places):
        if row % 5 != 1:
            expected[first : first + 128] = sums[row * 128 : row * 128 + 128] + adds * c[first : first + 128]
    if picky:
        expected[:, 256:512] = c[:, 256:512]
    device.run(placed[rows, ti.cdiv(columns, 256)], a, b, places, c, 1, adds=adds, picky=picky)
    np.testing.assert_array_equal(c, expected)
    assert is_deferred(placed, a, b, places, c, 1, adds=adds, picky=picky)


@pytest.mark.parametrize("adds", [False, True])
def test_a_place_that_is_looked_up_neither_spills_nor_serialises(adds):
    a, b, c = operands(512, 512, 512, out=bf16)
    assert_fits(placed.compile(a, b, np.arange(4), c, 1, adds=adds, picky=False, target="sm_90a"))


@ti.kernel
def again_and_again(a: ti.View, b: ti.View, ends: ti.View, c: ti.ViewMut, *, adds: bool):
    """Every trip stores the same tile, so the order of the trips shows."""
    for trip in range(ends.shape[0]):
        acc = product(a, b, trip * 128, 0, ti.zeros((128, 128)))
        c[: ends.read((trip,))].write_checked((0, 0), acc + c.read((0, 0), (128, 128)) if adds else acc)


@pytest.mark.parametrize("adds", [False, True])
def test_the_users_own_loop_keeps_its_order(device, checker, adds):
    ends = np.int32([128, 128, 100, 128, 70, 30])
    a, b, _ = operands(len(ends) * 128, 128, 200)
    c = integers((128, 128), np.float32)
    expected = c.copy()
    for end, sums in zip(ends, exact(a, b).reshape(-1, 128, 128)):
        expected[:end] = (sums + adds * expected)[:end]
    device.run(again_and_again[1], a, b, ends, c, adds=adds)
    np.testing.assert_array_equal(c, expected)
    assert ("stores deferred" in again_and_again.compile(a, b, ends, c, adds=adds, target="sm_90a").explain()) != adds


@ti.kernel
def signalling(a: ti.View, b: ti.View, c: ti.ViewMut, seen: ti.ViewMut, done: ti.ViewMut):
    """The last block to finish reads every block's tile."""
    i = ti.block_id(0) * 128
    c.write((i, 0), product(a, b, i, 0, ti.zeros((128, 128))) + c.read((i, 0), (128, 128)))
    if done.atomic_add((0,), 1, order="acq_rel") == ti.grid_size(0) - 1:
        seen.write((0, 0), c[::128].read((0, 0), (8, 128)))


def test_blocks_that_order_themselves_store_before_they_release(device, checker):
    a, b, _ = operands(1024, 128, 200)
    c, seen = integers((1024, 128), np.float32), np.zeros((8, 128), np.float32)
    expected = exact(a, b) + c
    device.run(signalling[8], a, b, c, seen, np.zeros(1, np.int32))
    np.testing.assert_array_equal(c, expected)
    np.testing.assert_array_equal(seen, expected[::128])


@ti.kernel
def irregular(a: ti.View, b: ti.View, c: ti.ViewMut, takes: ti.View, *, form: str):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * 256, ti.zeros((128, 256))
    for outer in range(0, a.shape[1], 128 if form == "nested" else 64):
        if form == "nested":
            for k in range(outer, min(outer + 128, a.shape[1]), 64):
                acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 256)), acc)
        elif form == "loads always":
            x, y = a.read_checked((i, outer), (128, 64)), b.read_checked((outer, j), (64, 256))
            if takes.read((outer // 64,)):
                acc = ti.dot(x, y, acc)
        elif takes.read((outer // 64,)):
            acc = ti.dot(a.read_checked((i, outer), (128, 64)), b.read_checked((outer, j), (64, 256)), acc)
    c.write_checked((i, j), acc)


@pytest.mark.parametrize("form", ["nested", "loads always", "loads if taken"])
def test_steps_that_all_blocks_take_alike(device, checker, form):
    a, b, c = operands(*SIZES[device.name], 448, out=bf16)
    takes = np.array([1] * 7 if form == "nested" else [0, 1, 1, 0, 0, 1, 0], np.int32)
    device.run(irregular[tuple(map(ti.cdiv, c.shape, (128, 256)))], a, b, c, takes, form=form)
    np.testing.assert_array_equal(c, exact(a.astype(np.float32) * takes.repeat(64), b).astype(bf16))
    compiled = irregular.compile(a, b, c, takes, form=form, target="sm_90a")
    assert "persistent, clusters of 2, stores deferred" in compiled.explain()


def test_only_a_trip_that_skips_its_dot_waits_for_all():
    compiled = irregular.compile(*operands(512, 512, 448), np.ones(7, np.int32), form="loads always", target="sm_90a")
    lines = compiled.ir("gpu").splitlines()
    dot, wait = (next(line for line in lines if text in line) for text in ("wgmma.commit", "wait.group.sync.aligned 0"))
    assert wait.index("nvvm") == dot.index("nvvm")  # in the other branch, and not after both


@pytest.mark.parametrize("tile", [(128, 128), (64, 256), (192, 128)])
def test_a_residual_that_shares_the_stages_of_the_operands(checker, tile):
    @ti.kernel
    def linear(a: ti.View, b: ti.View, residual: ti.View, c: ti.ViewMut):
        across = ti.cdiv(c.shape[1], tile[1])
        for t in range(ti.block_id(0), ti.cdiv(c.shape[0], tile[0]) * across, ti.grid_size(0)):
            at = t // across * tile[0], t % across * tile[1]
            acc = product(a, b, *at, ti.zeros(tile)) + b.read_checked((0, at[1]), (1, tile[1]))
            c.write_checked(at, acc + residual.read_checked(at, tile))

    (a, b, c), residual = operands(256, 768, 512, out=bf16), integers((256, 768), bf16)
    linear[2](a, b, residual, c)
    np.testing.assert_array_equal(c, (exact(a, b) + b[0] + residual).astype(bf16))
