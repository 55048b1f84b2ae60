"""ti.ops.grouped_matmul against NumPy in f64."""

import itertools

import numpy as np
import pytest

import tileir as ti

from support.ops_support import assert_close, bf16, f16, random, refused, run, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


def assert_multiplied(device, a, b, ends):
    expected = np.zeros((len(a), b.shape[2]))
    for (start, end), weights in zip(itertools.pairwise([0, *ends]), b):
        expected[start:end] = wide(a[start:end]) @ wide(weights)
    out = np.full(expected.shape, np.nan, a.dtype)
    assert_close(run(device, ti.ops.grouped_matmul, a, b, ends, out=out), expected)


def test_large_groups(device):
    """One is empty, one is whole tiles, one starts off a tile, and some rows lie past the last."""
    a, b = random((500, 80), bf16), random((5, 264, 80), bf16).swapaxes(1, 2)
    assert_multiplied(device, a, b, np.array([0, 256, 257, 257, 430], np.int32))


def test_small_groups_and_bad_ends(device):
    a, b = random((40, 72), f16), random((6, 72, 24), f16)
    for ends in [3, 3, 24, 25, 39, 40], [0, 0, 0, 0, 0, 40], [0] * 6:
        assert_multiplied(device, a, b, np.array(ends))
    for ends, message in [
        ([3, 3, 24, 25, 39, 41], "ends[5] is 41, and must be from 39, where its rows start, to 40"),
        ([3, 2, 24, 25, 39, 40], "ends[1] is 2, and must be from 3"),
        ([-(2**62), 3, 24, 25, 39, 40], f"ends[0] is {-(2**62)}, and must be from 0"),
    ]:
        memory = np.full((60, 24), 7, f16)
        guarded = device.put(memory)
        with pytest.raises(ti.KernelAssertionError) as caught:
            run(device, ti.ops.grouped_matmul, a, b, np.array(ends), out=memory[8:48])
            ti.synchronize()
        assert caught.value.message.startswith(f"grouped_matmul: {message}")
        assert (np.delete(device.get(guarded), slice(8, 48), 0) == 7).all()


def test_refusals():
    a, b = np.ones((4, 8), f16), np.ones((2, 8, 3), f16)
    with refused((4, 8), (2, 8, 3), (3,), "(groups, K, N)"):
        ti.ops.grouped_matmul(a, b, np.array([1, 2, 3]))
    with refused("`ends`", "integers", "f64"):
        ti.ops.grouped_matmul(a, b, np.array([1.0, 4.0]))
