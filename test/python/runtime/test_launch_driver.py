"""What the launcher asks of the CUDA driver, checked against fake_driver.cpp.

A process can load only one driver, so the first test runs the others in a child that loads the fake.
"""

import ctypes
import dataclasses

import numpy as np
import pytest

from tileir.arrays import as_array
from tileir.errors import CompileError, LaunchError, OutOfBoundsError
from tileir.facts import Options
from tileir.launch_plan import LaunchPlan, Site, TensorMapPlan
from tileir.runtime import Kernel, _native, cuda, device, has_gpu, synchronize, to_device, variant
from tileir.runtime.arguments import Call
from tileir.runtime.binary import Binary

PLAN = LaunchPlan("k", 256, 70000, False, 1, (), (), (Site("k.py", 3, "OutOfBoundsError", "{} is not below {}"),), ())


def test_against_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


class OneArray:
    """A program of one 2-D array, which counts the calls that Python had to bind."""

    name, can_repeat, bound = "k", True, 0

    def bind(self, args, keywords):
        self.bound += 1
        leaves = [as_array(arg) for arg in args]
        return Call(None, leaves, _native.Arguments(leaves, ()), keywords, tuple(keywords.items()), str)

    def written_leaves(self, call):
        return {0}

    def tile_ir(self, call, facts, options):
        return ""


@pytest.fixture
def make_kernel(monkeypatch):
    def make(program=None, ptx=None, **fields):
        plan = dataclasses.replace(PLAN, **fields)
        monkeypatch.setattr(variant, "build", lambda *_: Binary(ptx or b"%d 13" % len(plan.tensor_maps), plan))
        return Kernel(program or OneArray(), Options())

    return make


@pytest.fixture
def x():
    return to_device(np.zeros((100, 72), np.float16))


def check_device_arrays(fake):
    host = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    assert has_gpu()
    for array in (host, host.T, host[::-1, :, ::2], host[:0], host[0, 0, 0, ...]):
        np.testing.assert_array_equal(to_device(array).numpy(), array, strict=True)
    assert to_device(host.T).strides == (2, 8, 24)
    assert dataclasses.astuple(device(to_device(host))) == ("cuda:0", 132, "sm_90a")


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def check_the_device_fixture(fake, device):
    memory = np.zeros(40, np.int8)

    def launch(a, b, number):
        assert (a.device, a.strides, a.address - b.address) == (0, (-2,), 30)
        assert a.address != memory[33:].ctypes.data and a.address % 256 == memory[33:].ctypes.data % 256
        ctypes.memset(a.address + 1, number, 1)
        raise LaunchError("even so")

    with pytest.raises(LaunchError):
        device.run(launch, memory[33::-2], memory[3:], 7)
    assert memory.tolist() == [0] * 34 + [7] + [0] * 5
    np.testing.assert_array_equal(device.get(device.put(memory[30:])), memory[30:])


def check_parameters_and_the_warm_path(fake, make_kernel, x):
    program = OneArray()
    kernel = make_kernel(program, tensor_maps=(TensorMapPlan(2, 0, (2, 1), (3,), (64, 8), 128),))
    kernel[3, 2](x, n=1)
    encoded, first = fake.events()
    assert encoded == {"extents": [72, 100], "strides": [144], "box": [64, 8]}
    assert first["words"][:12] == [x.address, x.address, 100, 72, 144, 2, 3, 2, 1, 0, 0, 0]
    assert [first[key] for key in ("grid", "block", "shared", "stream")] == [[3, 2, 1], [256, 1, 1], 70000, 0]
    kernel[3, 2](x, n=1)
    assert fake.events() == [first] and program.bound == 1

    other = to_device(np.zeros((8, 80), np.float16))
    kernel[1](other, n=1)
    encoded, launch = fake.events()
    assert encoded["extents"] == [80, 8] and launch["words"][0] == other.address and program.bound == 1
    kernel[1](x, n=True)
    assert program.bound == 2


def check_maps_that_hash_alike_are_all_kept(fake, make_kernel, x):
    plans = [TensorMapPlan(2, 0, (2, 1), (stride,), (64, 8), 128) for stride in (3, 5)]
    kernel = make_kernel(tensor_maps=tuple(plans))
    kernel[16](x)
    *encoded, first = fake.events()
    assert [each["strides"] for each in encoded] == [[144], [16]]
    kernel[16](x)
    assert fake.events() == [first]


def check_hundreds_of_parameters(fake, make_kernel, x):
    kernel = make_kernel(ptx=b"0 208")
    for _ in range(2):
        kernel[1](*[x] * 40)
        assert fake.events()[0]["words"][:203] == [x.address, 100, 72, 144, 2] * 40 + [1, 1, 1]


def check_im2col_maps(fake, make_kernel, x, monkeypatch):
    def launch(array, **changes):
        plan = TensorMapPlan(2, 0, (2, 1, 1, 1), (3, 3, 3), (64, 96, 1, 1), 128, (2, 3), (-1, -4), (0, -5))
        kernel = make_kernel(tensor_maps=(plan, dataclasses.replace(plan, **changes)))
        kernel[1](array)
        return fake.events()

    # Equal maps are encoded once, and the cache tells apart those that differ in a corner alone.
    encoded, _ = launch(x)
    assert encoded == {
        "extents": [72, 100, 100, 100],
        "strides": [144, 144, 144],
        "box": [64, 96],
        "steps": [1, 2, 3, 1],
        "lower": [-1, -4],
        "upper": [0, -5],
    }
    assert launch(x, upper=(1, -5))[:-1] == [encoded, encoded | {"upper": [1, -5]}]

    large = to_device(np.zeros((400, 72), np.float16))
    for version, array, word in (("13010", x, ~(1 << 21)), ("13010", large, -1), ("13020", x, -1)):
        monkeypatch.setenv("FAKE_DRIVER_VERSION", version)
        assert launch(array)[-1]["words"][0] == word
    with pytest.raises(LaunchError, match="`lower` must be two numbers from -128 to 127"):
        launch(x, lower=(0, -129))
    with pytest.raises(LaunchError, match="no place for its filter on axis 2"):
        launch(x, upper=(0, -104))


def check_streams(fake, make_kernel, x):
    kernel = make_kernel()
    for _ in range(2):
        kernel.options(stream=0x70)[1](x)
    assert [event["stream"] for event in fake.events()] == [0x70, 0x70]


def check_oversize_grids_go_in_pieces(fake, make_kernel, x):
    make_kernel(cluster=2)[2**31 + 2, 1](x)
    make_kernel(cluster=2)[3, 65536](x)
    assert [(event["grid"], event["cluster"], event["words"][8:11]) for event in fake.events()] == [
        ([2**31 - 2, 1, 1], 2, [0, 0, 0]),
        ([4, 1, 1], 2, [2**31 - 2, 0, 0]),
        ([3, 65535, 1], 0, [0, 0, 0]),
        ([3, 1, 1], 0, [0, 65535, 0]),
    ]


def check_persistent_grids(fake, make_kernel, x):
    kernel = make_kernel(persistent=True, cluster=2)
    for grid in [(32, 100), (33, 100), (2, 3), (2, 65)]:
        kernel[grid](x)
    launches = [(event["grid"], event["cluster"]) for event in fake.events()]
    assert launches == [([128, 1, 1], 2), ([4 * 132, 1, 1], 0), ([6, 1, 1], 2), ([130, 1, 1], 0)]


def check_pairs_take_an_odd_grid_if_that_adds_no_wave(fake, make_kernel, x):
    """The fake card holds 128 blocks in pairs, and 528 alone."""
    kernel = make_kernel(persistent=True, cluster=2, pairs_any_grid=True)
    for grid in [(3, 5), (127,), (129,), (1, 8), (33, 100)]:
        kernel[grid](x)
    launches = [(event["grid"][0], event["cluster"]) for event in fake.events()]
    assert launches == [(16, 2), (128, 2), (129, 0), (8, 0), (528, 0)]


def check_clusters_must_divide_their_own_axis(fake, make_kernel, x):
    kernel = make_kernel(persistent=True, cluster=2, cluster_axis=1)
    for grid in [(3, 4), (4, 3)]:
        kernel[grid](x)
    assert [(event["grid"][0], event["cluster"]) for event in fake.events()] == [(12, 2), (12, 0)]


@pytest.mark.parametrize("by_launch", [False, True])
def check_failures_are_raised_once(fake, make_kernel, x, by_launch):
    kernel = make_kernel()
    kernel[1](x)
    *_, status, tag = fake.events()[0]["words"]
    (ctypes.c_int64 * 3).from_address(status)[:] = tag, 9, 8
    with pytest.raises(OutOfBoundsError, match=r"k.py:3: 9 is not below 8"):
        kernel[1](x) if by_launch else synchronize()
    kernel[1](x)
    synchronize()
    assert len(fake.events()) == 1


def check_the_target_follows_the_card(fake, make_kernel, x, monkeypatch):
    from matmul import matmul

    from support.matmuls import operands

    for name in ("chip", "target"):
        monkeypatch.setattr(cuda.gpu(0), name, "sm_86")
    arrays = [to_device(array) for array in operands(256, 256, 256)]
    assert ".target sm_86" in matmul.compile(*arrays).ptx
    with pytest.raises(LaunchError, match="cannot run code for sm_90a: leave the target unset, or make it sm_86"):
        matmul.options(target="sm_90a")[2, 1](*arrays)
    with pytest.raises(LaunchError, match="of shared memory, and cuda:0 has 101376: compile it for sm_86"):
        matmul.options(target="sm_80")[2, 1](*arrays)


def check_refusals(fake, make_kernel, x, monkeypatch):
    with pytest.raises(CompileError, match="line 1: syntax error"):
        make_kernel(ptx=b"nonsense")[1](x)
    with pytest.raises(LaunchError, match="there is no cuda:2: the driver shows 2 GPUs"):
        to_device(np.zeros(1), 2)
    for name in ("chip", "target"):
        monkeypatch.setattr(cuda.gpu(0), name, "sm_75")
    with pytest.raises(LaunchError, match="cuda:0 is an sm_75 GPU, and tileir needs sm_80 or newer"):
        make_kernel()[1](x)
    assert not has_gpu()
