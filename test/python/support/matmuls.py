"""The sample matmul, and exact operands for it."""

import ml_dtypes
import numpy as np
from matmul import grid, matmul

import tileir as ti

bf16 = ml_dtypes.bfloat16


def operands(m, n, k, dtype=bf16, orders="CCC", out=np.float32):
    """Small integers, whose products sum exactly."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(dtype, order=o) for shape, o in zip(((m, k), (k, n)), orders))
    return a, b, np.full((m, n), np.nan, out, order=orders[2])


def multiply(device, a, b, c, kernel=matmul, **tile):
    device.run(kernel[grid(*c.shape, tile.get("bm", 128), tile.get("bn", 256))], a, b, c, **tile)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_array_equal(c.astype(np.float64), exact.astype(c.dtype).astype(np.float64))


def is_deferred(kernel, *args, **constants):
    """Whether a TMA store lies between the dots and the wait for their end."""
    text = kernel.compile(*args, target="sm_90a", **constants).ir("gpu")
    return "tma.async.store" in text[text.index("thread_wgmma") : text.index("wgmma.wait.group.sync.aligned 0")]


def paths(kernel, *args, **constants):
    return [access.path for access in kernel.compile(*args, **constants).accesses]


@ti.kernel
def tma_copy(src: ti.View, dst: ti.ViewMut):
    pos = (ti.block_id(0) * 64, ti.block_id(1) * 64)
    stage, ready = ti.shared((64, 64), src.dtype), ti.barrier()
    src.tensor_map_load(ready, stage, pos)
    ready.wait()
    pending = dst.tensor_map_store(stage, pos)
    pending.wait()
    stage.free()
