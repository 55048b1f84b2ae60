"""Operands that must be shifted, converted or transposed arrive asynchronously, and are finished on the chip."""

import ml_dtypes
import numpy as np
import pytest
from matmul import matmul

import tileir as ti

from support.access_paths import aligned_empty, identity
from support.assembler import assemble
from support.chips import HAS_TMA, took
from support.matmuls import bf16, multiply, operands, paths


def test_a_matmul_of_odd_rows(checker, device):
    multiply(device, *operands(67, 133, 261, orders="FFC"), bm=64, bn=64)


@pytest.mark.parametrize(("bm", "bn"), [(128, 256), (256, 128)])
def test_either_of_two_large_operands_may_be_finished_last(checker, device, bm, bn):
    multiply(device, *operands(131, 133, 197, orders="CFC"), bm=bm, bn=bn)


def test_odd_rows_keep_the_tensor_cores_asynchronous():
    compiled = matmul.compile(*operands(131, 261, 197, orders="CFC", out=bf16))
    assert [access.path for access in compiled.accesses[:2]] == ["async", "async"]
    assert not assemble(compiled.ptx).serialised


@ti.kernel
def read_rows(source: ti.View, out: ti.ViewMut, corners: ti.View, length: int):
    for trip in range(corners.shape[0]):
        corner = corners.read((trip, 0)), corners.read((trip, 1))
        plain, cut = source.read_checked(corner, (64, 64)), source[:, :length].read_masked(corner, (64, 64), fill=9)
        out[trip, 0].write_checked((0, 0), ti.dot(plain, identity(64, source.dtype)))
        out[trip, 1].write_checked((0, 0), ti.dot(cut, identity(64, source.dtype)))


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_nothing_outside_a_row_is_read(checker, device, dtype):
    """The array starts and ends inside a vector, and so does the memory that the checker allows."""
    corners = np.array([(0, 0), (-3, -1), (1, 7), (6, 17), (9, 85), (2, -63), (0, 148), (0, -64), (70, 3), (0, 2**62)])
    for columns in (149, 3):
        source = aligned_empty(70 * columns, dtype, skew=6).reshape(70, columns)
        source[...] = np.random.default_rng(0).integers(10, 100, source.shape)
        out = np.zeros((len(corners), 2, 64, 64), np.int32)
        device.run(read_rows[1], source, out, corners, 101)
        for (row, column), tiles in zip(corners, out):
            for tile, part, fill in zip(tiles, (source, source[:, :101]), (0, 9)):
                padded = np.pad(part, 256, constant_values=fill)
                np.testing.assert_array_equal(tile, padded[256 + row :, 256 + min(column, 150) :][:64, :64])
    assert paths(read_rows, source, out, corners, 101).count("async") == 2


@ti.kernel
def converting_matmul(a: ti.View, b: ti.View, c: ti.ViewMut, *, dtype):
    acc = ti.zeros((64, 64), c.dtype)
    for k in range(0, a.shape[1], 64):
        x, y = a.read_checked((0, k), (64, 64)), b.read_checked((k, 0), (64, 64))
        acc = ti.dot(x.astype(dtype), y.astype(dtype), acc)
    c.write_checked((0, 0), acc)


@pytest.mark.parametrize(
    ("stored", "dtype", "out"), [(ml_dtypes.float8_e4m3fn, ti.bf16, np.float32), (np.int8, ti.i8, np.int32)]
)
def test_converted_and_transposed_operands_arrive_by_tma(checker, device, stored, dtype, out):
    a, b, _ = operands(60, 48, 464, stored)
    c = np.zeros((60, 48), out)
    device.run(converting_matmul[1], a, b, c, dtype=dtype)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    assert all(took(path, "tma") for path in paths(converting_matmul, a, b, c, dtype=dtype)[:2])
    ptx = converting_matmul.compile(a, b, c, dtype=dtype).ptx
    assert not HAS_TMA or ("ld.shared.b8" not in ptx and "st.shared.b8" not in ptx)


def test_odd_rows_are_transposed_too(checker, device):
    (a, b, _), c = operands(35, 61, 131, np.int8), np.zeros((35, 61), np.int32)
    device.run(converting_matmul[1], a, b, c, dtype=ti.i8)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
    assert paths(converting_matmul, a, b, c, dtype=ti.i8)[:2] == ["async", "async"]
