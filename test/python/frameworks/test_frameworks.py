"""Arrays of NumPy, PyTorch, JAX and CuPy: no copies, the caller's stream and device, and CUDA graphs."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir.arrays import as_array

from support.gpu_torch import DELAY_CYCLES, on_gpu
from support.gpu_torch import torch as torch

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the card from the other tests

SIZE, TILE = 1000, 256
GRID = -(-SIZE // TILE)
VALUES = np.arange(SIZE, dtype=np.float32)


@ti.kernel
def double(x: ti.View, y: ti.ViewMut):
    at = (ti.block_id(0) * TILE,)
    y.write_checked(at, x.read_checked(at, (TILE,)) * 2)


def jax_on(platform):
    """JAX, and its first device of that kind."""
    jax = on_gpu("jax") if platform == "cuda" else pytest.importorskip("jax")
    try:
        return jax, jax.devices(platform)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {platform} backend")


def test_no_framework_is_imported_unless_used():
    program = """
import sys, numpy as np, tileir as ti
ti.torch_op, ti.load, ti.draw
assert ti.ops.copy(np.arange(3)).tolist() == [0, 1, 2]
assert not {"torch", "jax", "cupy", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)


def test_torch(device, request):
    torch = request.getfixturevalue("torch") if device.name == "cuda" else pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.tensor(VALUES, device=device.name))
    for source in (x, x, x * 1, x * 1):  # the second of each is a warm launch
        memory = torch.zeros(2 * SIZE, device=device.name)
        double[GRID](source, memory[1::2])
        assert as_array(source).address == source.data_ptr()
        np.testing.assert_array_equal(memory.cpu().numpy().reshape(SIZE, 2).T, [0 * VALUES, 2 * VALUES])
    result = ti.ops.copy(x)
    assert isinstance(result, torch.Tensor) and result.device == x.device and torch.equal(result, x)


def test_a_tensor_whose_storage_was_freed_is_refused(device, request):
    """As FSDP leaves a sharded parameter."""
    torch = request.getfixturevalue("torch") if device.name == "cuda" else pytest.importorskip("torch")
    memory, y = torch.ones(SIZE + 16, device=device.name), torch.zeros(SIZE, device=device.name)
    parts = memory[:SIZE], memory[16:]
    double[GRID](parts[0], y)  # so that the launches below are warm
    ti.synchronize()
    memory.untyped_storage().resize_(0)
    for x in parts:
        with pytest.raises(ti.LaunchError, match="the Tensor has no memory of its own"):
            double[GRID](x, y)


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_tensors_that_only_stand_for_values_are_refused():
    torch = pytest.importorskip("torch")

    class Wrapper(torch.Tensor):  # as DTensor is
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    fake = torch._subclasses.FakeTensorMode().from_tensor(torch.ones(SIZE))
    for x in (fake, torch.Tensor._make_wrapper_subclass(Wrapper, (SIZE,))):
        with pytest.raises(ti.LaunchError, match=f"the {type(x).__name__} has no memory of its own"):
            double[GRID](x, torch.zeros(SIZE))


def test_a_jax_tracer_is_refused():
    jax = pytest.importorskip("jax")
    for transform in (jax.jit, jax.vmap, jax.grad):
        with pytest.raises(ti.LaunchError, match=r"a JAX tracer, which has no memory: launch outside jax\.jit"):
            transform(ti.ops.sum)(jax.numpy.ones((2, 3)))


def test_jax(device):
    jax, place = jax_on(device.name)
    x, y = jax.device_put(VALUES, place), device.put(np.zeros_like(VALUES))
    assert as_array(x).address == x.unsafe_buffer_pointer()
    double[GRID](x, y)
    np.testing.assert_array_equal(device.get(y), 2 * VALUES)
    result = ti.ops.copy(x)
    assert isinstance(result, jax.Array) and result.devices() == {place}
    np.testing.assert_array_equal(result, VALUES)


def test_jax_arrays_are_never_written(device):
    jax, place = jax_on(device.name)
    x, y = jax.device_put(VALUES, place), jax.device_put(np.zeros_like(VALUES), place)
    for output in (y, ti.view(y)[::-1], ti.view(y).window((-1,), (SIZE,))):
        with pytest.raises(ti.LaunchError, match="y is a read-only array"):
            double[GRID](x, output)
    with pytest.raises(ti.LaunchError, match="out"):
        ti.ops.copy(x, out=y)
    assert not np.any(np.asarray(y))


def test_cupy():
    cupy = on_gpu("cupy")
    x, y = cupy.asarray(VALUES), cupy.asarray(np.zeros_like(VALUES))
    assert as_array(x).address == x.data.ptr
    double[GRID](x[::-1], y)
    np.testing.assert_array_equal(y.get(), 2 * VALUES[::-1])
    result = ti.ops.copy(x)
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), VALUES)


def assert_keeps_order(torch, stream, x, y, launch):
    """`launch` must see a write that is queued late on `stream`, and be seen by a read that is queued next."""
    for value in (1.0, 2.0, 3.0):  # the first round compiles and loads, which would hide a wrong order
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
        launch()
        with torch.cuda.stream(stream):
            assert y.tolist() == [2 * value] * SIZE


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: ti.view(x)[::-1]], ids=["tensors", "views"])
def test_torchs_current_stream(torch, wrap):
    stream, x, y = torch.cuda.Stream(), torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")

    def launch():
        with torch.cuda.stream(stream):
            double[GRID](wrap(x), wrap(y))

    assert_keeps_order(torch, stream, x, y, launch)


def test_a_chosen_stream(torch):
    stream, x, y = torch.cuda.Stream(), torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
    assert_keeps_order(torch, stream, x, y, lambda: double.options(stream=stream)[GRID](x, y))


def test_cupys_current_stream(torch):
    cupy = on_gpu("cupy")
    stream, x, y = cupy.cuda.Stream(non_blocking=True), torch.zeros(SIZE).cuda(), torch.zeros(SIZE).cuda()
    shared = cupy.from_dlpack(x), cupy.from_dlpack(y)

    def launch():
        with stream:
            double[GRID](*shared)

    assert_keeps_order(torch, torch.cuda.ExternalStream(stream.ptr), x, y, launch)


def test_a_dropped_jax_array_outlives_its_launch(torch):
    jax, place = jax_on("cuda")
    stream, y = torch.cuda.Stream(), torch.zeros(SIZE, device="cuda")
    x = jax.device_put(VALUES, place)
    for offset in (1.0, 2.0):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(DELAY_CYCLES)
            double[GRID](x + offset, y)
        jax.block_until_ready([x + 100.0 for _ in range(8)])  # these would take its memory
        ti.synchronize()
        np.testing.assert_array_equal(y.cpu().numpy(), 2 * (VALUES + offset))


def test_the_arrays_choose_the_device(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    x = torch.tensor(VALUES, device="cuda:1")
    double[GRID](x, y := torch.empty_like(x))
    assert torch.cuda.current_device() == 0 and torch.equal(y, 2 * x)


def test_arrays_on_two_devices_are_refused(torch):
    with pytest.raises(ti.LaunchError, match="x is on cpu and y is on cuda:0"):
        double[GRID](VALUES, torch.zeros(SIZE, device="cuda"))


def test_cuda_graphs(torch):
    """A warm launch, one through Python, one with tensor maps and one that allocates all replay on new data."""
    x, y, z = (torch.zeros(SIZE, device="cuda") for _ in range(3))
    a, b = (torch.zeros(256, 256, device="cuda", dtype=torch.float16) for _ in range(2))
    c = torch.zeros(256, 256, device="cuda")

    def step():
        double[GRID](x, y)
        double[GRID](ti.view(y)[::-1], z)
        matmul[2, 2](a, b, c, bn=128)
        return ti.ops.copy(c.T)

    step()
    gc.collect()  # freeing another test's device memory would end the capture
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        transposed = step()
    for _ in range(2):
        for tensor in (x, a, b):
            tensor.copy_(torch.randint(-4, 5, tensor.shape))  # small integers, whose sums are exact
        graph.replay()
        assert torch.equal(z, 4 * x.flip(0))
        assert torch.equal(transposed.cpu(), (a.cpu().float() @ b.cpu().float()).T)
    ti.synchronize()


def test_tuning_on_host_tensors_asks_for_no_stream():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor(VALUES), torch.zeros(SIZE)
    ti.autotune({"warps": [1, 2]})(double)[GRID](x, y)
    assert torch.equal(y, 2 * x)
