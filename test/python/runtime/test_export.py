"""Saved kernels: the file, the facts, and launches in a process that never imports MLIR."""

import copy
import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir.arrays import Array

from support.paths import SUPPORT

VERSION_1 = SUPPORT / "data" / "scale_v1.tileir"
"""`scale` below, for `sm_90a`, as the first release saved it. Never make it again: later releases must load it."""

ACCEPTED = "holds only GPU code"  # host arrays are refused last, once they have passed every fact


@ti.kernel
def scale(x: ti.View, y: ti.ViewMut, bias: ti.View, row: int, factor: float, *, width: int = 128):
    at = (row + ti.block_id(0), 0)
    cells = x.read_checked(at, (1, width)) * factor
    y.write(at, cells if bias is None else cells + bias.read_checked((0,), (width,)))


def f32(shape=(8, 128), strides=(512, 4), address=2**50):
    """An array that only the checks look at."""
    return Array(address, shape, strides, ti.f32)


OUT = f32(address=2**30)


def saved(folder, x, y=OUT, row=0):
    scale.compile(x, y, None, row, 1.0).save(path := folder / "scale.tileir")
    return ti.load(path)


@pytest.mark.parametrize(
    ("x", "row", "message"),
    [
        (f32((1000, 64), (256, 4)), 4096, ACCEPTED),
        (f32(address=2**50 + 8), 0, "x has .* fact `align` .* multiples of 16 bytes"),
        (f32(strides=(4, 32)), 0, "fact `unit_axis`"),
        (f32((8, 127)), 0, "fact `whole_vectors`"),
        (f32((8, 64)), 0, "fact `merges`"),
        (f32(strides=(-512, 4)), 0, "fact `forward`"),
        (f32((0, 128)), 0, "fact `nonempty`"),
        (f32((2**31, 128)), 0, "x has .* fact `small`"),
        (f32(address=2**30 + 512), 0, "x and y overlap, .* fact `alias_group`"),
        (f32(), 3, "row has the value 3, .* fact `divisor`"),
        (f32(), 2**32, "row has .* fact `small`"),
        (f32(), 0.0, "row is float, and must be a scalar of i64"),
        (f32((8,), (4,)), 0, r"x is f32\[8\], and must be f32\[\?, \?\]"),
        (np.zeros((8, 128)), 0, r"x is f64\[8, 128\], and must be f32"),
        (None, 0, "x is NoneType, and must be an array"),
    ],
)
def test_broken_facts_are_named(x, row, message):
    with pytest.raises(ti.LaunchError, match=message):
        ti.load(VERSION_1)[8](x, OUT, None, row, 2)


def test_stronger_facts_are_accepted(tmp_path):
    weakest = f32((2**31, 3), (-100, 8), 2**50 + 4)
    kernel = saved(tmp_path, weakest, weakest, 2**40 + 1)
    for x in (f32(), OUT, f32(strides=(4, 32)), f32((1, 5)), weakest):
        with pytest.raises(ti.LaunchError, match=ACCEPTED):
            kernel[8](x, OUT, None, 16, 2.0)


def test_a_unit_axis_is_no_stronger_than_aligned_strides(tmp_path):
    with pytest.raises(ti.LaunchError, match="fact `align`"):
        saved(tmp_path, f32(strides=(4096, 16)))[8](f32(), OUT, None, 0, 2.0)


def test_other_refusals(tmp_path):
    kernel, read_only = ti.load(VERSION_1), Array(2**30, (8, 128), (512, 4), ti.f32, writable=False)
    for call, message in [
        (lambda: kernel[8](f32(), OUT), r"takes 5 run-time arguments \(x, y, bias, row, factor\), and got 2"),
        (lambda: kernel[8](f32(), OUT, f32(), 0, 1.0), "bias is Array, and must be None"),
        (lambda: kernel[8](f32(), read_only, None, 0, 1.0), "y is a read-only array"),
        (lambda: kernel[8](f32(), OUT, None, 0, 1.0, width=64), "constants compiled in, and got width"),
        (lambda: kernel.options(warps=2), "set warps before saving"),
        (lambda: kernel(f32()), "needs a grid"),
        (lambda: ti.load(tmp_path / "absent"), "cannot be read"),
        (lambda: ti.load(3), "takes a path"),
    ]:
        with pytest.raises(ti.LaunchError, match=message):
            call()
    kernel[0](f32((0, 128)), OUT, None, 0, 1.0)  # an empty grid runs no code, so it can break no fact
    with pytest.raises(ti.CompileError, match="cannot be written"):
        saved(tmp_path / "absent", f32())
    with pytest.raises(ti.CompileError, match="save takes a path, not NoneType"):
        scale.compile(f32(), OUT, None, 0, 1.0).save(None)
    assert not list(tmp_path.iterdir())


def test_what_holds_a_kernel_can_be_copied():
    kernels = [scale, scale.options(warps=2), scale.compile(f32(), OUT, None, 0, 1.0), ti.load(VERSION_1)]
    assert copy.deepcopy(kernels) == kernels


def test_hand_written_ir_keeps_its_static_extents(tmp_path):
    text = "func.func @nothing(%n: i8) { return }"
    ti.compile(text).compile(3).save(tmp_path / "ir.tileir")
    with pytest.raises(ti.LaunchError, match="argument 0 is 301, which i8 cannot hold"):
        ti.load(tmp_path / "ir.tileir")[1](301)


def checksummed(body):
    return f"tileir kernel 1 {len(body)} {hashlib.sha256(body).hexdigest()}\n".encode() + body


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"tileir kernel 5 whatever follows", "format 5, from a newer release.*: upgrade tileir"),
        (lambda data: data[:-100], "truncated, with .* bytes: copy it again"),
        (lambda data: data[:40], "truncated .*: copy it again"),
        (lambda data: b"", "truncated .*: copy it again"),
        (lambda data: data.replace(b"mul", b"add"), "fails its checksum: copy it again"),
        (lambda data: data + b" ", "fails its checksum"),
        (lambda data: b"\x80\x04\x95 a pickle", "is not a saved kernel: make one with"),
        (lambda data: checksummed(b"[]"), "fields that this release does not know: upgrade"),
    ],
)
def test_bad_files_get_one_sentence(change, message, tmp_path):
    (path := tmp_path / "bad").write_bytes(change(VERSION_1.read_bytes()))
    with pytest.raises(ti.LaunchError, match=message) as caught:
        ti.load(path)
    assert ". " not in caught.value.message and "\n" not in caught.value.message


def run_deployed(checks, folder, target, **environment):
    """Saves kernels to `folder`, and runs those `checks` of deployed.py on them."""
    half = np.zeros((256, 256), np.float16)
    matmul.compile(half, half, half.copy(), bn=128, target=target).save(folder / "matmul.tileir")
    odd = np.zeros((8, 131), np.float32)
    scale.compile(odd, odd.copy(), None, 1, 1.0, target=target).save(folder / "odd.tileir")
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-o", f"python_functions={checks}", SUPPORT / "deployed.py"]
    environment = os.environ | environment | {"SAVED_KERNELS": str(folder)}
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


def test_launches_through_the_fake_driver(fake_driver, tmp_path):
    run_deployed("fake_*", tmp_path, "sm_90a", **fake_driver)


def test_launches_on_a_gpu(tmp_path):
    if not ti.has_gpu():
        pytest.skip("no usable GPU")
    run_deployed("gpu_*", tmp_path, ti.device(ti.to_device(np.zeros(1))).target)


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("import os; os.environ['FAKE_DRIVER_VERSION'] = '11080'", "is for CUDA 11. Update it"),
        ("import ctypes; load = ctypes.CDLL; ctypes.CDLL = lambda _: load('absent.so')", "no NVIDIA driver. Install"),
    ],
    ids=["old", "absent"],
)
def test_a_driver_that_will_not_do(fake_driver, prelude, message):
    program = f"import numpy, tileir as ti; assert ti.load; {prelude}; ti.to_device(numpy.zeros(1))"
    command = [sys.executable, "-P", "-c", program]
    child = subprocess.run(command, env=os.environ | fake_driver, capture_output=True, text=True)
    assert "LaunchError" in (last := child.stderr.splitlines()[-1]) and message in last
