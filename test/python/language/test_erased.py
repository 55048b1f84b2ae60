"""Erased values come back only under their own element type."""

import numpy as np
import pytest

import tileir as ti

KINDS = {
    "view": lambda x: x[1:],
    "shared buffer": lambda x: ti.shared((8,), ti.f16),
    "tile": lambda x: x.read((0,), (8,)),
    "tensor map": lambda x: x.as_tensor_map(),
    "call": lambda x: ti.computed((8,), ti.f16, lambda i: i),
}


def aligned_iota():
    memory = np.zeros(40, np.float16)
    x = memory[-memory.ctypes.data % 16 // 2 :][:32]
    x[:] = np.arange(32)
    return x


@pytest.mark.parametrize("kind", KINDS)
def test_another_element_is_refused(kind):
    @ti.kernel
    def run(x: ti.View):
        KINDS[kind](x).erased().named(ti.f32)

    with pytest.raises(ti.CompileError, match="holds f16, not f32"):
        run.compile(aligned_iota())


def test_each_kind_comes_back(device):
    @ti.kernel
    def run(x: ti.View, from_host, out: ti.ViewMut):
        held = [make(x).erased() for make in KINDS.values()]
        for _ in range(3):
            held[2] = (held[2].named(ti.f16) * 2).erased()
        view, buffer, tile, tensor_map, call = (raw.named(ti.f16) for raw in held)
        ready = ti.barrier()
        tensor_map.tensor_map_load(ready, buffer, (16,))
        ready.wait()
        out.write((0, 0), tile)
        for row, source in enumerate((view, buffer, call, from_host.named(ti.f16)), 1):
            out.write((row, 0), source.read((0,), (8,)))
        held[1].free()

    x, out = aligned_iota(), np.zeros((5, 8), np.float32)
    device.run(run[1], x, ti.view(device.put(x))[::-1].erased(), out)
    np.testing.assert_array_equal(out, [x[:8] * 8, x[1:9], x[16:24], x[:8], x[:-9:-1]])


def test_a_buffer_is_freed_through_an_erased_window():
    @ti.kernel
    def run(out: ti.ViewMut):
        buffer = ti.shared((8,), ti.f16)
        buffer.window((2,), (4,)).erased().free()
        out.write((0,), buffer.read())

    with pytest.raises(ti.CompileError, match="free"):
        run[1](np.zeros(8, np.float16))


@pytest.mark.parametrize("kind", ["view", "tile", "call"])
def test_only_buffers_are_freed(kind):
    @ti.kernel
    def run(x: ti.View):
        KINDS[kind](x).erased().free()

    with pytest.raises(ti.CompileError, match="shared buffer"):
        run.compile(aligned_iota())
