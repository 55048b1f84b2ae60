"""Chips before Hopper: cp.async, ldmatrix and mma.sync. Their code runs on any newer card, and on the CPU."""

import importlib
import re

import ml_dtypes
import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir import targets
from tileir.frameworks import operands as op_operands

from support.assembler import assemble
from support.matmuls import multiply, operands, paths, tma_copy

bf16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
sm80_matmul = matmul.options(target="sm_80")


@pytest.fixture(autouse=True)
def checked():
    with ti.checking():
        yield


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def test_the_environment_sets_the_default_target(monkeypatch):
    monkeypatch.setenv("TILEIR_TARGET", "sm_87")
    x = integers(64, 64)
    assert ti.device(x).target == "sm_87"
    assert ".target sm_87" in tma_copy.compile(x, x.copy()).ptx
    assert ".target sm_80" in tma_copy.compile(x, x.copy(), target="sm_80").ptx
    monkeypatch.setenv("TILEIR_TARGET", "sm_75")
    with pytest.raises(ti.LaunchError, match="TILEIR_TARGET is 'sm_75', and must be one of: sm_80"):
        tma_copy.compile(x, x.copy())


@pytest.mark.parametrize(("orders", "chip", "stages"), [("CCC", "sm_80", 3), ("CFC", "sm_86", 2)])
def test_the_sample_matmul_fits_the_chip(orders, chip, stages):
    compiled = matmul.compile(*operands(512, 512, 512, orders=orders, out=bf16), target=chip)
    assert f" {stages * (48 * 1024 + 16)} bytes of shared memory" in compiled.explain()
    assert [access.path for access in compiled.accesses[:2]] == ["async", "async"]
    # A warp's 64 x 64 share of a step of 64 is 128 instructions, fed by 32 blocks of 16 x 16.
    assert compiled.ptx.count("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") == 128
    assert compiled.ptx.count("ldmatrix.sync.aligned.m8n8.x4") == 32
    assert compiled.ptx.count(".x4.trans") == (16 if orders == "CCC" else 0)
    report = assemble(compiled.ptx)
    assert (report.spilled_bytes, report.stack_bytes) == (0, 0), report.text


def test_stages_that_do_not_fit_are_refused():
    with pytest.raises(ti.CompileError, match="the limit is 101376"):
        matmul.options(stages=3).compile(*operands(512, 512, 512), target="sm_89")


def test_the_sample_matmul(device):
    multiply(device, *operands(136, 264, 264, out=bf16), kernel=sm80_matmul)


@pytest.mark.parametrize(
    ("dtype", "orders", "shape", "tile", "path"),
    [
        (np.float16, "FFF", (72, 88, 104), (48, 40, 32), "async"),
        (bf16, "CCC", (35, 37, 39), (3, 5, 7), "scalar"),
        (e4m3, "CFC", (48, 48, 80), (32, 32, 32), "vector"),
    ],
)
def test_other_operands(device, dtype, orders, shape, tile, path):
    a, b, c = operands(*shape, dtype, orders)
    constants = dict(zip(("bm", "bn", "bk"), tile))
    multiply(device, a, b, c, kernel=sm80_matmul, **constants)
    assert paths(sm80_matmul, a, b, c, **constants)[:2] == [path, path]


@ti.kernel
def product(a: ti.View, b: ti.View, c: ti.ViewMut):
    left, right = a.read_checked((0, 0), (32, 64)), b.read_checked((0, 0), (64, 24))
    c.write_checked((0, 0), ti.dot(left, right, tf32=a.dtype == ti.f32))


@pytest.mark.parametrize(
    ("dtype", "sums", "instruction"),
    [(np.int8, np.int32, "m16n8k32.row.col.s32.s8"), (np.uint8, np.int32, "s32.u8"), (np.float32, np.float32, "tf32")],
)
def test_bytes_and_tf32_use_the_tensor_cores(device, dtype, sums, instruction):
    a, b, c = integers(32, 64, dtype=dtype), integers(64, 24, dtype=dtype), np.zeros((32, 24), sums)
    kernel = product.options(target="sm_80")
    device.run(kernel[1], a, b, c)
    np.testing.assert_array_equal(c, a.astype(sums) @ b.astype(sums))
    ptx = kernel.compile(a, b, c).ptx
    assert instruction in ptx
    assemble(ptx)


@ti.kernel
def convert(x: ti.View, y: ti.ViewMut):
    y.write_checked((0,), x.read_checked((0,), (256,)).astype(ti.f32) * 1.25)


@pytest.mark.parametrize("dtype", [e4m3, e5m2])
def test_fp8_casts_need_no_instruction(device, dtype):
    x, y = np.arange(256, dtype=np.uint8).view(dtype), np.zeros(256, dtype)
    kernel, largest = convert.options(target="sm_80"), float(ml_dtypes.finfo(dtype).max)
    device.run(kernel[1], x, y)
    with np.errstate(invalid="ignore"):
        expected = np.clip(x.astype(np.float32) * 1.25, -largest, largest).astype(dtype)
    np.testing.assert_array_equal(y.astype(np.float32), expected.astype(np.float32))
    assemble(kernel.compile(x, y).ptx)


def test_tensor_map_calls_keep_their_meaning(device):
    kernel, source = tma_copy.options(target="sm_80"), integers(100, 128)
    destination = np.full_like(source, 101)
    device.run(kernel[2, 2], source[:90, :100], destination[:, :122])
    np.testing.assert_array_equal(destination[:, :122], np.pad(source[:90, :100], ((0, 10), (0, 22))))
    assert (destination[:, 122:] == 101).all()
    assemble(kernel.compile(source, destination).ptx)


@ti.kernel
def load_at(x: ti.View, column: int, *, waits: int):
    stage, ready = ti.shared((8, 64), x.dtype), ti.barrier()
    x.tensor_map_load(ready, stage, (0, column))
    for _ in ti.static_range(waits):
        ready.wait()


@pytest.mark.parametrize(
    ("width", "column", "waits", "error", "message"),
    [
        (63, 0, 1, ti.CompileError, "TMA needs 16"),
        (64, 3, 1, ti.OutOfBoundsError, "the box starts at (0, 3)"),
        (64, 0, 2, ti.DeadlockError, "has had 0 of its 1 arrivals"),
    ],
)
def test_tensor_map_calls_keep_their_errors(device, width, column, waits, error, message):
    with pytest.raises(error, match=re.escape(message)):
        device.run(load_at.options(target="sm_80")[1], integers(8, width), column, waits=waits)


@pytest.mark.parametrize(("dtype", "dim", "tolerance"), [(np.float16, 64, 3e-3), (np.float32, 256, 1e-5)])
def test_attention_fits_the_smallest_chip(device, monkeypatch, dtype, dim, tolerance):
    module = importlib.import_module("tileir.ops.attention")
    monkeypatch.setattr(op_operands.Call, "target", targets.TARGETS["sm_86"])
    monkeypatch.setattr(module, "attend", module.attend.options(target="sm_86"))
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, 70, dim)).astype(dtype)
    result = device.get(ti.ops.attention(*map(device.put, (q, k, v)), causal=True))
    weights = np.tril(np.exp(q.astype(np.float64) @ k.astype(np.float64).swapaxes(2, 3) / dim**0.5))
    np.testing.assert_allclose(result, weights / weights.sum(3, keepdims=True) @ v, atol=tolerance)
