"""Launching: grids, arguments, options and what is refused."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tileir as ti
from tileir.arrays import Array
from tileir.runtime.programs import PythonProgram


@ti.kernel
def scale(x: ti.View, y: ti.ViewMut, factor, offset=None, *, block: int = 64):
    at = ti.block_id(0) * block
    value = x.read_checked((at,), (block,)) * factor
    y.write_checked((at,), value if offset is None else value + offset)


@ti.kernel
def number_blocks(out: ti.ViewMut):
    x, y, z = ti.block_id(0), ti.block_id(1), ti.block_id(2)
    out.write((x, y, z), (x * ti.grid_size(1) + y) * ti.grid_size(2) + z)


@ti.kernel
def fetch(x: ti.View, out: ti.ViewMut, at):
    out.write((0,), x.read((at,)))


@pytest.fixture
def xy():
    return np.arange(100, dtype=np.float32), np.zeros(100, np.float32)


def test_scalars_defaults_and_keywords(device, xy):
    x, y = xy
    device.run(scale[2], x, y, 3)
    np.testing.assert_array_equal(y, 3 * x)
    device.run(scale[4], x, y, 0.5, offset=7, block=32)
    np.testing.assert_array_equal(y, x / 2 + 7)


@pytest.mark.parametrize("grid", [(5, 1, 1), (2, 3, 4), (1, 70000, 1), (1, 2, 65537)])
def test_grids(device, grid):
    out = np.full(grid, -1, np.int64)
    device.run(number_blocks[grid], out)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


def test_an_empty_grid_does_nothing(device, xy):
    x, y = xy
    device.run(scale[0], x, y, 1)
    device.run(scale[np.int32(1)], x[:0], y[:0], 1)
    device.run(scale[3, 0], x, y, 1)
    assert not y.any()


@pytest.mark.parametrize("warps", [1, 8])
def test_options_change_no_result(device, xy, warps):
    x, y = xy
    assert scale.options(warps=warps) is scale.options(warps=warps)
    device.run(scale.options(warps=warps)[2], x, y, 2)
    np.testing.assert_array_equal(y, 2 * x)


def test_a_failure_is_raised_once_at_its_line(device, xy):
    x, y = xy
    with pytest.raises(ti.OutOfBoundsError) as caught:
        device.run(fetch[1], x, y, 100)
    assert caught.value.where == (__file__, fetch.__wrapped__.__code__.co_firstlineno + 2)
    device.run(fetch[1], x, y, 99)
    assert y[0] == 99


@ti.kernel
def misbehave(x: ti.View, y: ti.ViewMut, column, arrivals):
    stage, ready = ti.shared((4, 4), x.dtype), ti.barrier(arrivals=2)
    x.tensor_map_load(ready, stage, (0, column))
    for _ in range(arrivals):
        ready.arrive()
    ready.wait()
    y.write((0, column), stage.read((0, 0), (4, 4)))


@pytest.mark.parametrize(
    ("error", "message", "column", "arrivals"),
    [
        (ti.OutOfBoundsError, "write: position", 8, 1),
        (ti.OutOfBoundsError, "TMA needs a multiple", 1, 1),
        (ti.DeadlockError, "1 of its 2 arrivals", 0, 0),
        (ti.DeadlockError, "already has its 2 arrivals", 0, 2),
        (ti.LaunchError, "64 bits", 2**64, 1),
        (ti.CompileError, "pos", 0.5, 1),
    ],
)
def test_the_launch_after_an_error_works(device, error, message, column, arrivals):
    x, y = np.arange(32, dtype=np.float32).reshape(4, 8), np.zeros((4, 8), np.float32)
    with pytest.raises(error, match=message):
        device.run(misbehave[1], x, y, column, arrivals)
    y[...] = 0
    device.run(misbehave[1], x, y, 4, 1)
    np.testing.assert_array_equal(y, np.where(np.arange(8) < 4, 0, x))


ENDLESS = """
import contextlib, os, signal, threading
import numpy as np
import tileir as ti

@ti.kernel
def by_while(out: ti.ViewMut, trips: ti.View):
    state = trips.read((0,))
    while state != 1:  # an even number stays even
        state *= state
    out.write_checked((ti.block_id(0),), state)

@ti.kernel
def by_for(out: ti.ViewMut, trips: ti.View):
    state = 1
    for trip in range(trips.read((0,))):
        state = state * state + trip
    out.write_checked((ti.block_id(0),), state)

signal.signal(signal.SIGINT, signal.default_int_handler)
out, once = np.zeros(1, np.int64), np.array([1])
for mode in (contextlib.nullcontext, ti.checking):
    for kernel, blocks, trips in ((by_while, 4, 2**62), (by_for, 4, 2**62), (by_for, 2**31, 1)):
        with mode():
            kernel[1](out, once)  # compiles, so that the signal comes during the launch
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                kernel[blocks](out, np.array([trips]))
            except KeyboardInterrupt:
                out[0] = 0
                kernel[1](out, once)
                print(out[0])
"""


def test_ctrl_c_stops_a_long_cpu_launch(tmp_path):
    (script := tmp_path / "endless.py").write_text(ENDLESS)
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120).split() == ["1"] * 6


def test_launches_and_errors_in_several_threads(device):
    def work(factor):
        x, y = np.arange(1000, dtype=np.float32), np.zeros(1000, np.float32)
        for block in (32, 64, 128) * 5:
            y[...] = 0
            device.run(scale[ti.cdiv(1000, block)], x, y, factor, block=block)
            np.testing.assert_array_equal(y, factor * x)
            if device.name == "cpu":  # a GPU's error goes to whichever thread next uses it
                with pytest.raises(ti.OutOfBoundsError, match=f"position .{1000 + factor},"):
                    fetch[1](x, y, 1000 + factor)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))


def test_compile_needs_no_gpu(xy):
    x, y = xy
    compiled = scale.compile(x, y, 2, target="sm_90a", block=128)
    assert ".target sm_90a" in compiled.ptx
    assert "tile." in compiled.ir("tile") and "gpu." in compiled.ir("gpu") and "nvvm." in compiled.ir("nvvm")
    first = scale.__wrapped__.__code__.co_firstlineno
    assert [access.line for access in compiled.accesses] == [first + 3, first + 4]
    assert f"test_launch.py:{first + 3}" in compiled.explain()
    compiled[1](x, y, 2)
    np.testing.assert_array_equal(y, 2 * x)
    with pytest.raises(ti.CompileError, match="no stage 'sass'"):
        compiled.ir("sass")


def test_threads_share_one_trace():
    traces = []

    @ti.kernel
    def store(out: ti.ViewMut, value):
        traces.append(1)
        out.write((0,), value)

    out = np.zeros((8, 4), np.float32)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: store[1](out[row], float(row)), range(8)))
    assert out[:, 0].tolist() == list(range(8)) and len(traces) == 1


def test_warm_torch_launches_skip_python(device, monkeypatch):
    torch = pytest.importorskip("torch")
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no CUDA")
    x, y = (torch.arange(128.0, device=device.name) for _ in range(2))
    scale[2](x, y, 2.0, block=64)
    with monkeypatch.context() as patch:
        if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            patch.setattr(PythonProgram, "bind", None)
        scale[1](x[64:], y[:64], 3.0, block=64)
    assert y.tolist() == [3.0 * i for i in range(64, 128)] + [2.0 * i for i in range(64, 128)]
    scale[2](x[1::2], y[1:65], 1.0, block=64)
    assert y[1:65].tolist() == list(range(1, 128, 2))


def test_launches_follow_torchs_stream():
    torch = pytest.importorskip("torch")
    if not (torch.cuda.is_available() and ti.has_gpu()):
        pytest.skip("no usable GPU")
    x, y = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    scale[1](x, y, 1.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # a launch on any other stream would be left out of the graph
        scale[1](x, y, 2.0)
        scale[1](x=x[:32], y=y[:32], factor=3.0)
    y.zero_()
    graph.replay()
    assert y.tolist() == [3] * 32 + [2] * 32


def on_gpu(x):
    return Array(4096, x.shape, x.strides, ti.f32, device=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: scale(x, y, 1), "needs a grid"),
        (lambda x, y: scale[1](x, y), "missing a required argument: 'factor'"),
        (lambda x, y: scale[1](x, y, 1, 2, 64), r"takes 4 run-time arguments .* got 5.*by keyword: block"),
        (lambda x, y: scale[1](x, y, 1, blocks=2), "unexpected keyword argument 'blocks'"),
        (lambda x, y: scale[1](x, y, 2**64), "does not fit the 64 bits"),
        (lambda x, y: scale[1](x.astype(complex), y, 1), "complex128"),
        (lambda x, y: scale[1](x, np.broadcast_to(y, y.shape), 1), "y is a read-only array"),
        (lambda x, y: scale[1](x, on_gpu(y), 1), "x is on cpu and y is on cuda:0"),
        (lambda x, y: scale[-1](x, y, 1), "is -1"),
        (lambda x, y: scale[1.0](x, y, 1), "must be an int, not float: count the blocks with ti.cdiv"),
        (lambda x, y: scale[lambda meta: 1](x, y, 1), "only a kernel under ti.autotune takes"),
        (lambda x, y: scale[1](x, y, 1, num_warps=4), r"Set it as an option: scale.options\(warps="),
        (lambda x, y: scale[1](x, y, 1, stream=0), r"scale.options\(stream="),
        (lambda x, y: scale.compile(x, y, 1)(x, y, 1), "needs a grid"),
        (lambda x, y: scale[None](x, y, 1), "must be an int, not NoneType"),
        (lambda x, y: scale[1, 1, 1, 1](x, y, 1), "4 axes"),
        (lambda x, y: scale[2**30, 2**30](x, y, 1), "blocks in all"),
        (lambda x, y: scale.options(warps=3), "power of two"),
        (lambda x, y: scale.options(warps=64), "up to 32"),
        (lambda x, y: scale.options(stages=0), "stages is 0"),
        (lambda x, y: scale.options(cluster=3), "cluster is 3"),
        (lambda x, y: scale.options(target="gfx942"), "sm_90a"),
        (lambda x, y: scale.options(stream="main"), "stream is 'main'"),
        (lambda x, y: scale.options(num_warps=4), "no option num_warps"),
    ],
)
def test_bad_launches_name_the_users_line(xy, call, message):
    with pytest.raises(ti.LaunchError, match=message) as caught:
        call(*xy)
    assert caught.value.where == (__file__, call.__code__.co_firstlineno)


@pytest.mark.skipif(ti.has_gpu(), reason="there is a GPU")
def test_without_a_gpu(xy):
    with pytest.raises(ti.LaunchError, match=r"(?i)pass host arrays"):
        scale[1](*map(on_gpu, xy), 1)
    assert ti.device(xy[0]).name == "cpu"


def test_the_runtime_imports_no_mlir(tmp_path):
    code = "import sys, tileir.runtime; print('mlir' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


def test_defining_a_kernel_loads_the_dialect():
    code = "import sys, tileir as ti; ti.kernel(lambda: None); print('tileir.dialect' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True).stdout == "True\n"
