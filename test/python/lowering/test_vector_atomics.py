"""Atomics as `red`, in vectors and from the tensor cores' layout."""

import re

import ml_dtypes
import numpy as np
import pytest

import tileir as ti

from support.access_paths import aligned_copy, pitched
from support.assembler import assemble

FLOATS = (np.float32, np.float16, ml_dtypes.bfloat16)


def atomics_in(compiled):
    assemble(compiled.ptx)
    return {
        re.sub(r"\.(relaxed|gpu|global|noftz)", "", name) for name in re.findall(r"\b(?:red|atom)\.\S+", compiled.ptx)
    }


@ti.kernel
def scatter_rows(rows: ti.View, ids: ti.View, f32: ti.ViewMut, f16: ti.ViewMut, bf16: ti.ViewMut):
    first, column = ti.block_id(0) * 4, ti.block_id(1) * 128
    where, tile = ids.read_masked((first,), (4,), fill=-1), rows.read_checked((first, column), (4, 128))
    for table in (f32, f16, bf16):
        table.atomic_add((where, column), tile)


def scatter_arguments(width):
    rng = np.random.default_rng(0)
    rows, ids = pitched(rng.integers(-4, 5, (11, width)), np.float16), rng.integers(-1, 6, 11)
    return rows, ids, *(pitched(np.ones((5, width)), dtype) for dtype in FLOATS)


@pytest.mark.parametrize("width", [136, 131])
def test_rows_are_added_in_vectors_and_cut_at_the_edge(device, checker, width):
    rows, ids, *tables = scatter_arguments(width)
    device.run(scatter_rows[3, 2], rows, ids, *tables)
    expected, kept = np.ones((5, width)), (ids >= 0) & (ids < 5)
    np.add.at(expected, ids[kept], rows[kept])
    for table in tables:
        np.testing.assert_array_equal(table.astype(np.float64), expected)
        past_the_rows = np.lib.stride_tricks.as_strided(table, (5, width + 5))[:, width:]
        assert (past_the_rows.astype(np.float64) == 111).all()


@pytest.mark.parametrize(
    "target, expected",
    [
        ("sm_90a", {"red.add.v4.f32", "red.add.v2.f16x2", "red.add.v2.bf16x2"}),
        ("sm_80", {"red.add.f32", "red.add.f16", "atom.cas.b32"}),
    ],
)
def test_a_sum_whose_old_value_is_unused_is_a_red(target, expected):
    assert atomics_in(scatter_rows.options(target=target).compile(*scatter_arguments(136))) == expected


@ti.kernel
def add_and_keep(values: ti.View, total: ti.ViewMut, olds: ti.ViewMut):
    olds.write_checked((0,), total.atomic_add((0,), values.read_checked((0,), (1024,))))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_vector_gives_its_old_values_and_treats_subnormals_as_one_element_does(device, dtype):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    start, values = (
        aligned_copy(np.resize(cycle, 1000), dtype) for cycle in ([1, tiny, -3, 0, 2], [2, tiny, 1, tiny, 0.5])
    )
    total, olds = aligned_copy(start, dtype), aligned_copy(np.full(1024, 7), dtype)
    device.run(add_and_keep[1], values, total, olds)
    sums = [3, 0, -2, 0, 2.5] if dtype == np.float32 else [3, 2 * tiny, -2, tiny, 2.5]
    np.testing.assert_array_equal(total.astype(np.float64), np.resize(sums, 1000))
    np.testing.assert_array_equal(olds.astype(np.float64), [*start.astype(np.float64), *[0] * 24])
    (name,) = atomics_in(add_and_keep.options(target="sm_90a").compile(values, total, olds))
    assert name.startswith("atom.add.v")


@ti.kernel
def split_k(a: ti.View, b: ti.View, wide: ti.ViewMut, narrow: ti.ViewMut):
    k = ti.block_id(0) * 16
    acc = ti.dot(a.read_checked((0, k), (64, 16)), b.read_checked((k, 0), (16, 32)))
    wide.atomic_add((0, 0), acc)
    narrow.atomic_add((0, 0), acc)


def test_an_accumulator_is_added_by_tma_or_in_runs_of_four(device):
    rng = np.random.default_rng(0)
    a, b = (aligned_copy(rng.integers(-2, 3, shape), np.float16) for shape in ((60, 48), (48, 24)))
    outs = [aligned_copy(np.zeros((60, 24)), dtype) for dtype in (np.float32, np.float16)]
    device.run(split_k[3], a, b, *outs)
    for out in outs:
        np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))
    compiled = split_k.options(target="sm_90a").compile(a, b, *outs)
    assert atomics_in(compiled) == set() and compiled.ptx.count("cp.reduce.async.bulk.tensor") >= len(outs)
    by_threads = split_k.options(target="sm_90").compile(a, b, *outs)
    assert atomics_in(by_threads) == {"red.add.v4.f32", "red.add.v2.f16x2"}


def test_an_acquire_reads_even_if_its_old_value_is_unused():
    @ti.kernel
    def signal(flags: ti.ViewMut):
        flags.atomic_add((0,), 1, order="release")
        flags.atomic_max((1,), 1, order="acquire")

    assert atomics_in(signal.compile(np.zeros(2, np.int32))) == {"red.add.u32", "atom.max.s32"}


@pytest.mark.parametrize("reads_back", [False, True])
def test_sums_wait_for_each_other_only_if_something_reads_them(device, checker, reads_back):
    @ti.kernel
    def add_shifted(total: ti.ViewMut, last: ti.ViewMut, trips):
        for trip in range(trips):
            total.atomic_add((trip,), ti.full((128,), 1, ti.i32))
        if reads_back:
            last.write_checked((0,), total.read_checked((2,), (128,)))

    total, last, expected = np.zeros(130, np.int32), np.zeros(128, np.int32), np.convolve([1] * 3, [1] * 128)
    device.run(add_shifted.options(warps=4)[1], total, last, 3)
    np.testing.assert_array_equal(total, expected)
    np.testing.assert_array_equal(last, expected[2:] * reads_back)
    assert ("gpu.barrier" in add_shifted.options(warps=4).compile(total, last, 3).ir("gpu")) == reads_back
