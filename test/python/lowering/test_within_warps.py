"""Changes of layout by shuffles, and reductions that stay in a warp or share their barriers."""

import random

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import tileir as ti
from tileir import pipeline
from tileir.algebra.register_layout import RegisterLayout
from tileir.algebra.shuffles import ShufflePlan
from tileir.arrays import as_array
from tileir.dialect import new_context
from tileir.dialect.types import placed_type, tile_type
from tileir.lowering.to_gpu import ConvertTileToGpu
from tileir.runtime import _native, host
from tileir.runtime.binary import Binary

from support.access_paths import aligned_copy
from support.assembler import assemble


def random_layouts(rng, shape):
    """Two layouts for four warps. The second's warps need only what the first's hold."""
    bits = [(axis, bit) for axis, extent in enumerate(shape) for bit in range((extent - 1).bit_length())]
    first = rng.sample([*bits, None, None], 7)
    rest = [*(bit for bit in bits if bit not in first[5:]), None, None]
    rng.shuffle(rest)
    warps = [bit or rest.pop() for bit in first[5:]]
    return RegisterLayout.of_threads(shape, first), RegisterLayout.of_threads(shape, [*rest[:5], *warps])


def shuffling_kernel(shape, dtype, pairs):
    """Placed IR that reads a tile in the first layout of each pair, and writes a plane in the second."""
    with new_context(), ir.Location.unknown():
        element = tile_type(shape, dtype).element_type
        kinds = {
            layout: [str(placed_type(tile_type(shape, item), layout)) for item in (dtype, ti.i64)]
            for pair in pairs
            for layout in pair
        }
    free = f"tensor<{shape[0]}x{shape[1]}xi64>"
    x, out = (f'!tile.view<tensor<{axes}{element}>, "mut">' for axes in ("?x?x", "?x?x?x"))
    lines = [f'%iota{axis} = "tile.iota"() {{axis = {axis}}} : () -> {free}' for axis in range(2)]
    for n, pair in enumerate(pairs):
        (source, old), (target, new) = (kinds[layout] for layout in pair)
        lines += [
            f"%plane{n} = arith.constant dense<{n}> : {new}",
            *(f'%old{axis}_{n} = "tile.place"(%iota{axis}) : ({free}) -> {old}' for axis in range(2)),
            *(f'%new{axis}_{n} = "tile.place"(%iota{axis}) : ({free}) -> {new}' for axis in range(2)),
            f'%read{n} = "tile.load"(%x, %old0_{n}, %old1_{n}) {{operandSegmentSizes = array<i32: 1, 2, 0, 0, 0, 0>}}'
            f" : ({x}, {old}, {old}) -> {source}",
            f'%moved{n} = "tile.shuffle"(%read{n}) : ({source}) -> {target}',
            f'"tile.store"(%out, %moved{n}, %plane{n}, %new0_{n}, %new1_{n})'
            f" {{operandSegmentSizes = array<i32: 1, 1, 3, 0, 0>}} : ({out}, {target}, {new}, {new}, {new}) -> ()",
        ]
    facts = f"{{tile.facts = {{align = {dtype.itemsize}}}}}"
    head = f"func.func @shuffles(%x: {x} {facts}, %out: {out} {facts}) attributes {{tile.schedule = {{warps = 4}}}}"
    return "\n".join([head, "{", *lines, "return", "}"])


@pytest.mark.parametrize("dtype, shape", [(ti.i8, (16, 32)), (ti.i16, (12, 40)), (ti.f32, (5, 64)), (ti.i64, (8, 24))])
def test_shuffles_take_a_tile_between_any_layouts_of_a_warp(dtype, shape):

    rng = random.Random(dtype.bits)
    pairs = [pair for _ in range(14) if ShufflePlan.of(*(pair := random_layouts(rng, shape)), dtype.bits)]
    assert len(pairs) >= 10
    with new_context(), ir.Location.unknown():
        module = pipeline.parse(shuffling_kernel(shape, dtype, pairs))
        ConvertTileToGpu().run(module.operation)
        launcher = host.load(Binary(*pipeline.emit_host(module.operation)))
    x = np.random.default_rng(0).integers(-(2**62), 2**62, shape).astype(dtype.numpy_name)
    out = np.zeros((len(pairs), *shape), x.dtype)
    launcher.launch((1, 1, 1), _native.Arguments([as_array(x), as_array(out)], ()), 0)
    np.testing.assert_array_equal(out, np.broadcast_to(x, out.shape))


@ti.kernel
def take_rows_apart(x: ti.View, halves: ti.ViewMut, pairs: ti.ViewMut, scaled: ti.ViewMut):
    tile = x.read_checked((0, 0), (16, 128))
    halves.write_checked((0, 0), ti.concatenate((-tile[:, 64:], tile[:, :64]), axis=1))
    pairs.write_checked((0, 0), tile[:, ::2] - tile[:, 1::2])
    scaled.write_checked((0, 0), tile * x.read_checked((0, 0), (16, 4))[:, 2, None])


def test_halves_pairs_and_columns_of_rows_need_no_shared_memory(device):
    x = aligned_copy(np.random.default_rng(0).integers(-9, 9, (16, 128)), np.float32)
    outs = [aligned_copy(np.zeros((16, width)), np.float32) for width in (128, 64, 128)]
    device.run(take_rows_apart[1], x, *outs)
    for out, expected in zip(outs, (np.hstack([-x[:, 64:], x[:, :64]]), x[:, ::2] - x[:, 1::2], x * x[:, 2, None])):
        np.testing.assert_array_equal(out, expected)
    assert " 0 bytes of shared memory" in take_rows_apart.compile(x, *outs).explain()


@ti.kernel
def extremes(x: ti.View, values: ti.ViewMut, places: ti.ViewMut, *, rows: int, width: int):
    first = ti.block_id(0) * rows
    tile = x.read_checked((first, 0), (rows, width))
    for number, (value, place) in enumerate(((ti.max, ti.argmax), (ti.min, ti.argmin))):
        values.write_checked((number, first), value(tile, axis=1))
        places.write_checked((number, first), place(tile, axis=1))


def awkward_rows(dtype, width):
    rng = np.random.default_rng(0)
    if np.issubdtype(dtype, np.integer):
        return aligned_copy(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (16, width), dtype), dtype)
    x, tiny = rng.integers(-50, 50, (16, width)).astype(float), float(ml_dtypes.finfo(dtype).smallest_subnormal)
    x[0], x[1], x[2], x[3], x[4], x[5], x[6] = -np.inf, np.inf, 0.0, -tiny, tiny, -abs(x[5]) - 1, abs(x[6]) + 1
    x[2, ::3], x[3, 70], x[4, 71] = -0.0, -0.0, 0.0
    x[7, [5, 6, 90, 99]], x[8, [3, width - 1]] = (np.inf, -np.inf, np.nan, np.nan), (np.inf, -np.nan)
    return aligned_copy(x, dtype)


@pytest.mark.parametrize(
    "dtype, rows, width",
    [(np.float32, 16, 256), (np.float32, 4, 200), (ml_dtypes.bfloat16, 1, 512), (np.float64, 4, 128)]
    + [(np.int8, 4, 1024), (np.uint32, 4, 128)],
)
def test_extremes_and_their_first_places(device, dtype, rows, width):
    x, values, places = awkward_rows(dtype, width), np.zeros((2, 16), dtype), np.zeros((2, 16), np.int64)
    device.run(extremes.options(warps=min(rows, 4))[16 // rows], x, values, places, rows=rows, width=width)
    wide = x.astype(np.float64)
    np.testing.assert_array_equal(values.astype(np.float64), [wide.max(axis=1), wide.min(axis=1)])
    np.testing.assert_array_equal(places, [wide.argmax(axis=1), wide.argmin(axis=1)])


@pytest.mark.parametrize("rows, reduxes", [(4, 4), (16, 0)])
def test_rows_are_reduced_within_warps(rows, reduxes):
    arrays = awkward_rows(np.float32, 256), np.zeros((2, 16), np.float32), np.zeros((2, 16), np.int64)
    compiled = extremes.options(warps=4).compile(*arrays, rows=rows, width=256)
    assemble(compiled.ptx)
    assert compiled.ptx.count("redux.sync") == reduxes and " 0 bytes of shared memory" in compiled.explain()


@ti.kernel
def moments(x: ti.View, out: ti.ViewMut):
    tile = x.read_checked((0,), (1024,))
    mean, square, total = ti.sum(tile) / 1024, ti.sum(tile * tile) / 1024, ti.sum(tile, dtype=ti.i32)
    out.write_checked((0,), tile * mean + square + total)


def test_independent_reductions_share_one_barrier(device, checker):
    x = aligned_copy(np.random.default_rng(0).integers(-3, 9, 1024), np.float32)
    out = aligned_copy(np.zeros(1024), np.float32)
    device.run(moments.options(warps=4)[1], x, out)
    np.testing.assert_allclose(out, x * x.mean() + (x * x).mean() + x.sum(), rtol=1e-6)
    assert moments.options(warps=4).compile(x, out).ir("gpu").count("gpu.barrier") == 1
