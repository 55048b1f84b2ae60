"""Reads and writes one tile of a view by a chosen path, so that a test can ask the same of every path."""

from dataclasses import dataclass

import numpy as np

import tileir as ti

from support.chips import took


def identity(size, dtype):
    return (ti.arange(size)[:, None] == ti.arange(size)[None, :]).astype(dtype)


@ti.kernel
def read_plainly(view: ti.View, out: ti.ViewMut, row, column, *, shape, fill):
    out.write_checked((0, 0), view.read_masked((row, column), shape, fill=fill))


@ti.kernel
def read_as_operand(view: ti.View, out: ti.ViewMut, row, column, *, shape, fill):
    for k in range(0, out.shape[0], shape[0]):
        tile = view.read_masked((row + k, column), shape, fill=fill)
        out.write_checked((k, 0), ti.dot(tile, identity(shape[1], view.dtype)))


@ti.kernel
def read_by_tensor_map(view: ti.View, out: ti.ViewMut, row, column, *, shape, fill):
    assert fill == 0
    stage, ready = ti.shared(shape, view.dtype), ti.barrier()
    view.tensor_map_load(ready, stage, (row, column))
    ready.wait()
    out.write_checked((0, 0), stage.read_checked())


@ti.kernel
def write_plainly(view: ti.ViewMut, values: ti.View, row, column, *, shape):
    view.write_checked((row, column), values.read_checked((0, 0), shape))


@ti.kernel
def write_as_product(view: ti.ViewMut, values: ti.View, row, column, *, shape):
    tile = values.read_checked((0, 0), shape).astype(ti.f16)
    view.write_checked((row, column), ti.dot(tile, identity(shape[1], ti.f16)))


@ti.kernel
def write_by_tensor_map(view: ti.ViewMut, values: ti.View, row, column, *, shape):
    stage = ti.shared(shape, view.dtype)
    stage.write_checked((0, 0), values.read_checked((0, 0), shape))
    view.tensor_map_store(stage, (row, column)).wait()


def aligned_empty(size, dtype=np.uint8, skew=0):
    """`size` elements that start `skew` bytes past a multiple of 128."""
    length = size * np.dtype(dtype).itemsize
    memory = np.empty(length + 256, np.uint8)
    start = -memory.ctypes.data % 128 + skew
    return memory[start : start + length].view(dtype)


def aligned_copy(values, dtype):
    array = aligned_empty(np.size(values), dtype).reshape(np.shape(values))
    array[...] = values
    return array


def pitched(values, dtype, skew=0, guard=111):
    """A copy of `values` whose rows start `skew` bytes past a multiple of 16, with `guard` between them."""
    *outer, columns = np.shape(values)
    pitch = columns // 16 * 16 + 16
    rows = aligned_empty(int(np.prod(outer)) * pitch, dtype, skew).reshape(*outer, pitch)
    rows[...] = guard
    rows[..., :columns] = values
    return rows[..., :columns]


def beside(view, device, array):
    """`array` where `view` is, since a compile takes arguments of one device as a launch does."""
    return array if isinstance(view, np.ndarray) else device.put(array)


def read_tile(device, kernel, view, pos, shape, fill=0):
    """The tile, and the path that read it."""
    out = np.full(shape, np.nan)
    device.run(kernel[1], view, out, *pos, shape=shape, fill=fill)
    return out, kernel.compile(view, beside(view, device, out), *pos, shape=shape, fill=fill).accesses[0].path


def write_tile(device, kernel, view, pos, values):
    """Gives the path that wrote it."""
    device.run(kernel[1], view, values, *pos, shape=values.shape)
    return kernel.compile(view, beside(view, device, values), *pos, shape=values.shape).accesses[-1].path


@dataclass(frozen=True)
class Route:
    """A kernel, and an element and alignment under which it takes `path`."""

    name: str
    kernel: ti.Kernel
    path: str
    dtype: type
    skew: int

    def store(self, values):
        return pitched(values, self.dtype, self.skew)

    def read(self, device, view, pos, shape, fill=0, path=None):
        tile, taken = read_tile(device, self.kernel, view, pos, shape, fill)
        assert took(taken, path or self.path), f"it went by the {taken} path"
        return tile


SCALAR = Route("scalar", read_plainly, "scalar", np.float16, 2)
VECTOR = Route("vector", read_plainly, "vector", np.float16, 0)
OPERAND_TMA = Route("operand_tma", read_as_operand, "tma", np.float16, 0)
OPERAND_ASYNC = Route("operand_async", read_as_operand, "async", np.float32, 4)
OPERAND_REGISTERS = Route("operand_registers", read_as_operand, "scalar", np.float16, 2)
TENSOR_MAP = Route("tensor_map", read_by_tensor_map, "tma", np.float16, 0)
ROUTES = (SCALAR, VECTOR, OPERAND_TMA, OPERAND_ASYNC, OPERAND_REGISTERS, TENSOR_MAP)
