"""A deployed program's view of saved kernels. test_export.py runs the `fake_` or the `gpu_` checks in a new process."""

import ctypes
import os
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import tileir as ti
from tileir.arrays import Array
from tileir.runtime import cuda

from support.fake_frameworks import Producer

VERSION_1 = Path(__file__).parent / "data" / "scale_v1.tileir"


def load(name):
    return ti.load(Path(os.environ["SAVED_KERNELS"], f"{name}.tileir"))


def zeros(shape, dtype=np.float32):
    return ti.to_device(np.zeros(shape, dtype))


@pytest.fixture(autouse=True)
def no_compiler():
    yield
    assert not [name for name in sys.modules if name.startswith(("mlir", "tileir.language", "tileir.pipeline"))]


@pytest.fixture
def events(fake):
    return fake.events


def fake_version_1_gets_its_slots(events):
    kernel, x, y = ti.load(VERSION_1), zeros((40, 128)), zeros((40, 132))
    for _ in range(2):  # the second is a warm launch
        kernel.options(stream=0x70)[8](x, y, None, 32, 1.5)
    first, second = events()
    assert first == second and (first["grid"], first["stream"]) == ([8, 1, 1], 0x70)
    one_and_a_half = 0x3FF8000000000000
    assert first["words"][:12] == [x.address, 40, 128, 512, 4, y.address, 40, 132, 528, 4, 32, one_and_a_half]
    assert first["words"][12:18] == [8, 1, 1, 0, 0, 0]
    with pytest.raises(ti.LaunchError, match="fact `divisor`"):
        kernel.options(stream=0x70)[8](x, y, None, 33, 1.5)

    status, tag = first["words"][18:20]
    ctypes.c_int64.from_address(status).value = tag
    with pytest.raises(ti.OutOfBoundsError, match=r"^scale\.py:\d+: "):
        ti.synchronize()


def fake_tensor_maps_follow_the_arguments(events):
    a, b, c = zeros((300, 72), np.float16), zeros((72, 200), np.float16), zeros((300, 200), np.float16)
    load("matmul")[3, 2](a, b, c)
    *maps, launch = events()
    assert [found["extents"] for found in maps] == [[72, 300], [200, 72], [200, 300]]
    assert launch["words"][:3] == [a.address, b.address, c.address]


def fake_a_single_row_does_not_vouch_for_padded_rows(events):
    kernel, row, padded = load("odd"), zeros((1, 131)), zeros((2, 132))
    padded.shape = (2, 131)  # it now has the same facts as `row`
    kernel[1](row, zeros((2, 131)), None, 0, 1.0)
    assert len(events()) == 1
    with pytest.raises(ti.LaunchError, match="fact `merges`"):
        kernel[1](padded, zeros((2, 131)), None, 0, 1.0)


@pytest.mark.parametrize(("chip", "remedy"), [("sm_80", "compile it for sm_80"), ("sm_75", "use a newer card")])
def fake_the_wrong_card(chip, remedy, monkeypatch):
    monkeypatch.setattr(cuda.gpu(0), "chip", chip)
    monkeypatch.setattr(cuda.gpu(0), "target", chip)
    with pytest.raises(ti.LaunchError, match=f"saved for sm_90a, and cuda:0 is an {chip} GPU: {remedy}"):
        ti.load(VERSION_1)[8](zeros((8, 128)), zeros((8, 128)), None, 0, 1.0)


def fake_a_streamless_array_is_ordered_and_kept(events):
    x = Producer(np.zeros((8, 128), np.float32))
    ti.load(VERSION_1).options(stream=0x70)[8](x, zeros((8, 128)), None, 0, 1.0)
    assert x.streams[-1] == events()[0]["stream"] == 0x70
    alive = weakref.ref(x)
    del x
    assert alive() is not None
    ti.synchronize()
    assert alive() is None


def gpu_version_1():
    x, y = np.arange(40 * 128, dtype=np.float32).reshape(40, 128), zeros((40, 128))
    if ti.device(y).target != "sm_90a":
        pytest.skip("the file is for Hopper")
    kernel = ti.load(VERSION_1)
    for factor in (1.5, 3.0):
        kernel[24](x_on_gpu := ti.to_device(x), y, None, 16, factor)
        np.testing.assert_array_equal(y.numpy(), x * factor * (np.arange(40) >= 16)[:, None])
    kernel[25](x_on_gpu, y, None, 16, 1.0)
    with pytest.raises(ti.OutOfBoundsError, match=r"^scale\.py:\d+: "):
        ti.synchronize()


def gpu_matmul_of_new_sizes():
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((300, 72), (72, 200)))
    operands = ti.to_device(a), ti.to_device(b), zeros((300, 200), np.float16)
    load("matmul")[3, 2](*operands)
    np.testing.assert_array_equal(operands[2].numpy(), a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("shape", [(8, 128), (1, 131), (5, 133)])
def gpu_stronger_facts(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    operands = ti.to_device(x), zeros(shape)
    load("odd")[shape[0]](*operands, None, 0, 2)
    np.testing.assert_array_equal(operands[1].numpy(), 2 * x * (np.arange(shape[1]) < 128))


def gpu_broken_facts_launch_nothing():
    x, y = zeros((9, 128)), ti.to_device(np.ones((8, 128), np.float32))
    with pytest.raises(ti.LaunchError, match="fact `align`"):
        ti.load(VERSION_1)[8](Array(x.address + 4, (8, 128), (512, 4), ti.f32, 0), y, None, 0, 1.0)
    assert y.numpy().all()
