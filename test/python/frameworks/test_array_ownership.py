"""Whose memory a view reads and writes: after its tensor changes, in a copy, and behind DLPack."""

import copy
import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tileir as ti
from tileir import dtypes
from tileir.arrays import as_array

from support.producers import OldProducer, Producer

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)
copiers = pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)


@ti.kernel
def move(x: ti.View, y: ti.ViewMut):
    y.write_checked((0, 0), x.read_checked((0, 0), (8, 8)))


@pytest.fixture
def torch(device):
    module = pytest.importorskip("torch")
    if device.name == "cuda" and not module.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return module


@pytest.fixture
def layer(torch, device):
    made = torch.nn.Linear(6, 4, bias=False, device=device.name)
    made.weight.data.copy_(torch.from_numpy(VALUES))
    return made


def cells(view):
    return ti.ops.copy(view).cpu().numpy()


def test_a_view_keeps_the_storage_that_its_tensor_drops(torch, layer):
    view = ti.view(layer.weight)[1:]
    storage = torch.multiprocessing.reductions.StorageWeakRef(layer.weight.untyped_storage())
    layer.double().cpu()
    gc.collect()
    assert not storage.expired()
    assert_array_equal(cells(view), VALUES[1:], strict=True)
    del view
    gc.collect()
    assert storage.expired()


@pytest.mark.parametrize("size", [0, 2**16])
def test_a_view_of_a_resized_storage_is_refused(torch, layer, size):
    view, out = ti.view(layer.weight)[::-1], torch.empty_like(layer.weight)
    uses = [lambda: move[1](view, out), lambda: ti.ops.copy(view, out), lambda: copy.deepcopy(view)]
    for use in uses:
        use()
    ti.synchronize()
    layer.weight.untyped_storage().resize_(size)
    for use in uses:
        with pytest.raises(ti.LaunchError, match=r"freed or moved after ti\.view"):
            use()


@copiers
def test_the_view_in_a_copied_model_follows_that_models_weight(layer, copied):
    layer.flipped = ti.view(layer.weight)[::-1, 1:]
    twin = copied(layer)
    layer.weight.data.zero_()
    twin.weight.data.add_(1)
    assert_array_equal(cells(twin.flipped), VALUES[::-1, 1:] + 1)
    assert not cells(layer.flipped).any()


@copiers
def test_a_copied_view_of_any_tensor_owns_its_cells(torch, layer, copied):
    weight = layer.weight.data
    gapped, inner = torch.nn.Parameter(weight[1:, ::2]), layer.weight * 1
    views = [ti.view(tensor) for tensor in (gapped, inner, weight.T, weight[:0], layer.weight)]
    layer.double()
    twins = copied(views)
    weight.zero_(), inner.data.zero_()
    for twin, expected in zip(twins, (VALUES[1:, ::2], VALUES, VALUES.T, VALUES[:0], VALUES)):
        assert_array_equal(cells(twin), expected, strict=True)


@copiers
@pytest.mark.parametrize("wrap", [np.asarray, Producer])
@pytest.mark.parametrize(
    "part", [lambda x: x, np.transpose, lambda x: x[::-1, 1::2], lambda x: np.broadcast_to(x[1], (3, 6))]
)
def test_a_copied_view_of_a_host_array_owns_its_cells(copied, wrap, part):
    x = VALUES.copy()
    view = ti.view(wrap(part(x)))[1:].window((0, 0), (4, 4), "clamp")
    twin = copied(view)
    x[...] = -1
    assert_array_equal(ti.ops.copy(twin), np.pad(part(VALUES)[1:], (0, 4), "edge")[:4, :4])
    assert isinstance(twin, ti.ViewMut) == isinstance(view, ti.ViewMut)


@copiers
def test_copied_views_of_one_array_still_share_it(copied):
    x = np.zeros((4, 6), ml_dtypes.bfloat16)
    twin, view = copied((x, ti.view(x)[::-1]))
    ti.ops.copy(VALUES, view)
    assert_array_equal(twin.astype(np.float32), VALUES[::-1])
    assert not x.any()


@copiers
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_a_copied_element_type_is_the_same(copied, dtype):
    assert copied(dtype) is dtype


def test_a_shallow_copy_shares_memory():
    array = as_array(VALUES[::2])
    assert copy.copy(array).address == array.address


def test_on_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


@copiers
def check_a_copied_device_array_has_its_own_memory(fake, copied):
    host = VALUES.reshape(2, 3, 4).transpose(1, 0, 2)
    array = ti.to_device(host, 1)
    twin, view = copied((array, ti.view(array)[1:]))
    assert twin.address != array.address == copy.copy(array).address
    assert (twin.device, twin.strides, view.array.address) == (1, array.strides, twin.address + 16)
    assert_array_equal(twin.numpy(), host, strict=True)


class FlagsItsCopy(Producer):
    """Every export is of one copy, so only the flag tells."""

    def __dlpack__(self, **keywords):
        self.capsule = getattr(self, "capsule", None) or self.array.__dlpack__(copy=True, **keywords)
        return self.capsule


class CopiesSilently(Producer):
    def __dlpack__(self, **keywords):
        return self.array.copy().__dlpack__(**keywords)


class OldAndCopies(Producer):
    def __dlpack__(self, stream=None):
        return self.array.copy().__dlpack__()


@pytest.mark.parametrize("producer", [FlagsItsCopy, CopiesSilently, OldAndCopies])
def test_an_exported_copy_is_read_and_never_written(producer):
    y = np.zeros_like(VALUES)
    move[1](producer(VALUES.copy()), y)
    assert_array_equal(y, VALUES)
    for out in (producer(y), ti.view(producer(y))[::-1], ti.view(producer(y)).window((0, 0), (4, 6))):
        for write in (move[1], ti.ops.copy):
            with pytest.raises(ti.LaunchError, match=f"the {producer.__name__} exports a copy through DLPack"):
                write(VALUES, out)


@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_a_producer_that_shares_its_memory_is_written(producer):
    move[1](VALUES, producer(y := np.zeros_like(VALUES)))
    assert_array_equal(y, VALUES)
