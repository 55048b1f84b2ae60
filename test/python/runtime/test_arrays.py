"""Reading arrays of each framework, and the facts that they give."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tileir import dtypes, targets
from tileir.arrays import Array, as_array, is_array
from tileir.errors import LaunchError
from tileir.facts import ArrayFacts, IntFacts
from tileir.runtime import _native
from tileir.runtime.arguments import facts_of

from support.producers import OldProducer, Producer


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_numpy_elements(dtype):
    x = np.zeros((3, 5), getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name))[::-1, 1::2]
    array = as_array(x)
    assert (array.address, array.shape, array.strides, array.dtype) == (x.ctypes.data, x.shape, x.strides, dtype)
    assert array.device is None and array.writable and array.owner is x


@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_dlpack(producer):
    x = np.zeros((4, 6), np.int16)[::-1, 2:].T
    array = as_array(producer(x))
    assert (array.address, array.shape, array.strides, array.dtype) == (x.ctypes.data, x.shape, x.strides, dtypes.i16)


@pytest.mark.parametrize("wrap", [np.asarray, Producer])
def test_read_only(wrap):
    assert not as_array(wrap(np.frombuffer(b"abcd", np.uint8))).writable


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_torch(dtype):
    torch = pytest.importorskip("torch")
    x = torch.empty((4, 6), dtype=getattr(torch, dtype.numpy_name), requires_grad=dtype.is_float)[1:, ::2]
    for array in (as_array(x), as_array(Producer(x.detach()))):
        strides = (6 * dtype.itemsize, 2 * dtype.itemsize)
        assert (array.address, array.shape, array.strides, array.dtype) == (x.data_ptr(), (3, 3), strides, dtype)


def test_torch_tensors_without_plain_memory():
    torch = pytest.importorskip("torch")
    negated = torch.ones(2, dtype=torch.complex64).conj().imag
    for tensor in (torch.ones(2, device="meta"), torch.ones(2).to_sparse(), negated):
        with pytest.raises(LaunchError):
            as_array(tensor)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, np.complex64), "complex64"),
        (np.zeros(2, object), "object"),
        (np.zeros(2, np.dtype("f4").newbyteorder()), "byte order"),
        (Producer(np.zeros(2, np.complex64)), "type code 5"),
        (Producer(np.zeros(2), device_type=10), "device type 10"),
        ([1, 2], "not list"),
    ],
)
def test_refusals_name_the_users_line(value, message):
    assert is_array(value) == (not isinstance(value, list))
    with pytest.raises(LaunchError, match=message) as caught:
        as_array(value)
    assert caught.value.where.file == __file__


def facts(*leaves, fine=(), written=()):
    return facts_of(leaves, _native.Arguments(leaves, fine), written)


def f32(shape, strides, address=4096):
    return Array(address, shape, strides, dtypes.f32)


@pytest.mark.parametrize(
    ("array", "align", "unit_axis", "whole_vectors", "merges", "forward"),
    [
        (f32((64, 128), (512, 4)), 16, 1, True, (0,), True),
        (f32((64, 128), (520, 4)), 8, 1, True, (), True),
        (f32((64, 128), (512, 4), 4100), 4, 1, True, (0,), True),
        (f32((128, 63), (4, 512)), 16, 0, True, (), True),
        (f32((63,), (4,)), 16, 0, False, (), True),
        (f32((8,), (-4,)), 4, -1, False, (), False),
        (f32((9, 4), (4, 4)), 4, 1, True, (), True),
        (f32((9, 4), (0, 4)), 16, 1, True, (), False),
        (f32((2, 4), (2**40, 4)), 16, 1, True, (), False),
        (f32((1, 128), (-3, 4)), 16, 1, True, (0,), True),
        (f32((1, 101), (404, 4)), 16, 1, False, (), True),
        (f32((100, 1), (4, 4)), 16, 0, True, (), True),
        (f32((100, 1), (512, 0)), 16, 1, False, (), True),
        (f32((), ()), 16, -1, False, (), True),
    ],
)
def test_array_facts(array, align, unit_axis, whole_vectors, merges, forward):
    assert facts(array) == (ArrayFacts(align, unit_axis, whole_vectors, merges, forward, True, True, 0),)


def test_sizes():
    assert not facts(f32((4, 0, 3), (0, 0, 0)))[0].nonempty
    assert facts(f32((targets.TMA_MAX_EXTENT,), (4,)))[0].small
    assert not facts(f32((2**16, 2**15), (0, 0)))[0].small
    assert not facts(f32((2**48,) * 4, (0,) * 4))[0].small


AXES = st.tuples(st.sampled_from([0, 1, 1, 2, 3, 4, 8]), st.sampled_from([-16, 0, 1, 4, 4, 8, 12, 16, 32, 2**41]))


@settings(derandomize=True, max_examples=500, database=None, deadline=None)
@given(st.lists(AXES, max_size=4), st.integers(4096, 4112))
def test_facts_hold_of_the_packed_slots(axes, address):
    array = f32([extent for extent, _ in axes], [stride for _, stride in axes], address)
    (found,), slots = facts(array), _native.Arguments([array], ()).slots
    shape, strides = slots[1 : 1 + len(axes)], slots[1 + len(axes) :]
    assert (slots[0], tuple(shape)) == (address, array.shape) and address % found.align == 0
    for axis, (extent, stride) in enumerate(axes):
        assert strides[axis] == stride or extent == 1 or 0 in shape
        assert strides[axis] == 4 if axis == found.unit_axis else strides[axis] % found.align == 0
    assert found.merges == tuple(i for i in range(len(axes) - 1) if strides[i] == shape[i + 1] * strides[i + 1])
    assert found.forward == (0 in shape or all(0 < stride < 2**40 for extent, stride in axes if extent > 1))


def test_scalar_facts():
    assert facts(48, 8, 8, -(2**31), 2**31 + 1, 0, 1.5, True, fine={2}) == (
        *(IntFacts(16, True), IntFacts(1, True), IntFacts(8, True), IntFacts(16, True)),
        *(IntFacts(1, False), IntFacts(16, True), None, None),
    )


@pytest.mark.parametrize(("written", "groups"), [((), [0, 1, 2, 3]), ({0}, [0, 1, 0, 3]), ({2}, [0, 0, 0, 3])])
def test_alias_groups(written, groups):
    x = np.zeros(40)
    leaves = [as_array(part) for part in (x[:10], x[19:9:-1], x[9:11], x[20:])]
    assert [found.alias_group for found in facts(*leaves, written=written)] == groups


@pytest.mark.parametrize(
    ("leaf", "message"),
    [(2**64, "64 bits"), (f32((2**48 + 1,), (0,)), "extent"), (f32((1,) * 13, (4,) * 13), "rank 13")],
)
def test_limits(leaf, message):
    with pytest.raises(LaunchError, match=message):
        facts(leaf)
