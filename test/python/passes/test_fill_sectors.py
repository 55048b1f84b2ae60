"""Transposes onto unaligned rows, in which a block also writes the end of the tile before its own."""

import numpy as np
import pytest

import tileir as ti

GUARD = 111


@ti.kernel
def transpose(x: ti.View, out: ti.ViewMut, first: int, *, tile, adds=None, mask=None):
    i, j = ti.block_id(1) * tile[0], first + ti.block_id(0) * tile[1]
    value = x.read_checked((j, i), tile[::-1]).T
    columns = ti.arange(tile[1])
    out.write_checked((i, j), value + adds(columns) if adds else value, mask=mask(j, columns) if mask else None)


def is_moved(x, *args, tile, **constants):
    """Whether shared memory holds a sector more of each row than the tile has."""
    explanation = transpose.compile(x, *args, tile=tile, target="sm_90a", **constants).explain()
    return f" {tile[0] * (tile[1] * x.itemsize + 32)} bytes of shared memory" in str(explanation)


def operands(rows, columns, dtype, offset=3):
    x = np.random.default_rng(0).integers(0, 60, (columns, rows)).astype(dtype)
    return x, np.full(offset + rows * columns + 40, GUARD, dtype)[offset:-40].reshape(rows, columns)


@pytest.mark.parametrize("dtype, tile", [(np.int8, (64, 64)), (np.int16, (64, 128)), (np.float32, (32, 96))])
def test_each_grid_writes_its_own_elements_and_no_others(device, checker, dtype, tile):
    for columns, first, blocks in (301, 0, 5), (301, 0, 2), (301, -7, 1), (257, 21, 3), (5, 0, 1):
        x, out = operands(71, columns, dtype)
        device.run(transpose[blocks, ti.cdiv(71, tile[0])], x, out, first, tile=tile)
        covered = (first <= np.arange(columns)) & (np.arange(columns) < first + blocks * tile[1])
        np.testing.assert_array_equal(out, np.where(covered, x.T, GUARD))
        assert (out.base[:3] == GUARD).all() and (out.base[-40:] == GUARD).all()
    assert is_moved(x, out, 0, tile=tile)


def test_a_value_may_depend_on_its_block_and_its_place_in_the_tile(device):
    def adds(columns):
        return (columns + 100 * ti.block_id(0)).astype(ti.i32)

    x, out = operands(40, 201, np.int32)
    device.run(transpose[4, 1], x, out, 0, tile=(64, 64), adds=adds)
    np.testing.assert_array_equal(out, x.T + np.arange(201) % 64 + 100 * (np.arange(201) // 64))
    assert is_moved(x, out, 0, tile=(64, 64), adds=adds)


@pytest.mark.parametrize(
    "mask, accepted, moves",
    [
        (lambda j, columns: j + columns < 150, lambda column: column < 150, True),
        (lambda j, columns: columns < 60, lambda column: column % 64 < 60, False),
        (lambda j, columns: (columns >= 0) & (j != 64), lambda column: column // 64 != 1, False),
    ],
)
def test_masks_keep_their_meaning(device, mask, accepted, moves):
    x, out = operands(40, 201, np.int32)
    device.run(transpose[4, 1], x, out, 0, tile=(64, 64), mask=mask)
    np.testing.assert_array_equal(out, np.where(accepted(np.arange(201)), x.T, GUARD))
    assert is_moved(x, out, 0, tile=(64, 64), mask=mask) == moves


def test_a_block_does_not_read_what_another_may_write():
    x = np.zeros((201, 201), np.int32)
    assert not is_moved(x, x, 0, tile=(64, 64))


def test_a_tile_that_leaves_no_room_for_more_still_compiles():
    x, out = operands(71, 301, np.int8)
    assert "65536 bytes of shared" in transpose.compile(x, out, 0, tile=(2048, 32), target="sm_86").explain()
