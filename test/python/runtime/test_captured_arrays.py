"""A launch uses the current elements of an array that its trace read, however they were written.

The `check_` functions run in a child, on the fake driver.
"""

import ctypes
import types

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import guards

from support.fake_frameworks import CupyArray, Producer, current_streams
from support.fake_launches import frameworks  # noqa: F401
from support.gpu_torch import torch as gpu_torch  # noqa: F401

SIDE = 0x70


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@ti.kernel
def fill(x: ti.ViewMut, value: int):
    x.write((500,), value)


def storing(read):
    """A kernel that stores what `read` gives at compile time."""

    @ti.kernel
    def store(out: ti.ViewMut):
        out.write((0,), read())

    return store


def stored(kernel, out):
    kernel[1](out)
    return int(out[0])


READS = {
    "item": lambda table: lambda: table[500].item(),
    "tolist": lambda table: lambda: table.tolist()[500],
    "numpy": lambda table: lambda: int(table.numpy()[500]),
    "data": lambda table: lambda: int(table.data.max()),
    "a test": lambda table: (lambda tables: lambda: 3 if tables[0][500] > 2 else 2)([table]),
    "a keyword": lambda table: lambda: int(table.new_zeros(1000).add(other=table).max()),
}
WRITES = {
    "data": lambda table: table.data.add_(1),
    "numpy": lambda table: table.numpy().fill(3),
    "a launch on an alias": lambda table: fill[1](table.numpy(), 3),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_bumps_no_version(torch, read, write):
    table, out = torch.full((1000,), 2), torch.zeros(1)
    store = storing(READS[read](table))
    assert [stored(store, out), stored(store, out)] == [2, 2]
    WRITES[write](table)
    assert stored(store, out) == 3


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_a_strided_tensor_in_inference_mode(torch, dtype):
    with torch.inference_mode():
        table, out, traces = torch.full((40, 60), 2, dtype=getattr(torch, dtype)).T[::2], torch.zeros(1), []
        store = storing(lambda: traces.append(None) or int(table[-1, -1].abs()))
        assert [stored(store, out), stored(store, out), len(traces)] == [2, 2, 1]
        table[-1, -1] = 3
        assert stored(store, out) == 3


def test_a_tensor_without_strided_memory(torch):
    table, out = torch.full((1000,), 2).to_sparse(), torch.zeros(1)
    store = storing(lambda: int(table.sum()) // 1000)
    assert stored(store, out) == 2
    table._values().numpy().fill(3)
    assert stored(store, out) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda torch, dense: dense.to_sparse(),
        lambda torch, dense: dense.to_sparse_csr(),
        lambda torch, dense: dense.to("meta"),
        lambda torch, dense: torch.quantize_per_tensor(dense, 1, 0, torch.qint8),
        lambda torch, dense: torch.nested.nested_tensor(list(dense)),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_kind_of_tensor_is_traced_once(torch, make):
    table, out, traces = make(torch, torch.ones(2, 400)), torch.zeros(1), []
    store = storing(lambda: traces.append(None) or table.clone().dim())
    assert [stored(store, out), stored(store, out), len(traces)] == [2, 2, 1]


def test_a_views_function_in_a_replayed_op(torch):
    table, x = torch.full((1000,), 2.0), torch.arange(8)
    view = ti.view(x).map(lambda v: v * (2 if table[500] == 2 else 0.5))
    for factor in (2, 2, 0.5):
        table.data.fill_(factor)
        assert ti.ops.copy(view).tolist() == (x * factor).tolist()


def test_a_trace_inside_a_custom_op(torch):
    from torch.utils.flop_counter import FlopCounterMode

    table = torch.full((1000,), 2)
    store = storing(lambda: table[500].item())

    @ti.torch_op
    def op(like):
        store[1](out := torch.empty_like(like))
        return out

    for value in (2, 3):
        table.data.fill_(value)
        with FlopCounterMode(display=False):  # under which torch skips function modes
            assert op(torch.zeros(1)).item() == value


def test_a_tensor_whose_elements_no_trace_read_is_not_compared(torch, monkeypatch):
    model, out = types.SimpleNamespace(weight=torch.ones(1000), k=2.0), torch.zeros(1)

    def length(tensor):
        return 0 if tensor.is_meta or tensor.is_sparse or tensor.ndimension() > 1 else len(tensor)

    store = storing(lambda: int(vars(model)["k"]) + length(model.weight) + model.weight.shape[0])
    assert stored(store, out) == 2002
    monkeypatch.setattr(guards.elements, "fingerprint", lambda array: pytest.fail("it was read"))
    monkeypatch.setattr(store._program, "bind", lambda *call: pytest.fail("the launch is not warm"))
    model.weight.data += 1
    assert stored(store, out) == 2002


def test_a_gpu_tensor_also_in_a_graph(gpu_torch):  # noqa: F811
    torch = gpu_torch
    table, out = torch.full((4,), 2, device="cuda"), torch.zeros(1, device="cuda")
    store = storing(lambda: table[1].item())
    for value in (2, 2, 3):
        table.data.fill_(value)
        assert stored(store, out) == value
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        store[1](out)
    out.zero_()
    graph.replay()
    assert out.item() == 3


def test_on_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


def check_an_array_of_to_device(fake):
    table, out = ti.to_device(np.full(4, 2, np.int32)), np.zeros(1)
    store = storing(lambda: int(table.numpy()[3]))
    assert stored(store, out) == 2
    ctypes.c_int32.from_address(table.address + 12).value = 3
    assert stored(store, out) == 3


@pytest.mark.parametrize(
    ("kind", "captured", "stream"), [(Producer, 0, 0), (CupyArray, 0, SIDE), (CupyArray, SIDE, 0x50)]
)
def check_another_frameworks_array(fake, frameworks, kind, captured, stream):  # noqa: F811
    """It is read on its current stream, unless a graph would record that."""
    host, out, traces = np.full(8, 2, np.int32), np.zeros(1), []
    table, current_streams[0] = kind(host[::-2]), SIDE
    table.streams = types.SimpleNamespace(append=bool)
    store = storing(lambda: traces.append(None) or int([table][0].host[-1]))
    assert stored(store, out) == 2
    fake.events()
    fake.fake_capture(captured)
    try:
        assert (stored(store, out), len(traces)) == (2, 1)
    finally:
        fake.fake_capture(0)
    assert fake.events() == [{"downloaded": 28, "stream": stream}]
    host[1] = 3
    assert stored(store, out) == 3
