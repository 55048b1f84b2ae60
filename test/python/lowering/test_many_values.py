"""Kernels with more parameters, or more printed values, than the GPU's ordinary limits."""

import ctypes
import re
import runpy

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble


def sum_of_corners(folder, count, read):
    """A kernel of `count` arrays and an output. It reads the last `read` of them."""
    names = [f"x{number}" for number in range(count)]
    (path := folder / "many.py").write_text(
        f"import tileir as ti\n@ti.kernel\ndef many({', '.join(names)}, out: ti.ViewMut):\n"
        f"    out.write((0,), sum(x.read_checked((1,) * x.ndim) for x in [{', '.join(names[-read:])}]))\n"
    )
    return runpy.run_path(str(path))["many"]


def test_64_arrays_of_rank_4(device, tmp_path):
    kernel, out = sum_of_corners(tmp_path, 64, read=64), np.zeros(1, np.int32)
    arrays = [np.arange(16, dtype=np.int32).reshape(2, 2, 2, 2) * number for number in range(64)]
    device.run(kernel[1], *arrays, out)
    assert out[0] == 15 * sum(range(64))


@pytest.mark.parametrize(
    ("target", "count", "version"), [("sm_90a", 55, "8.0"), ("sm_80", 64, "8.1"), ("sm_90a", 453, "8.1")]
)
def test_only_large_parameters_ask_for_a_newer_driver(tmp_path, target, count, version):
    arrays = [np.zeros((2, 2, 2, 2), np.int32)] * count
    ptx = sum_of_corners(tmp_path, count, read=1).compile(*arrays, np.zeros(1, np.int32), target=target).ptx
    assert f".version {version}" in ptx
    assemble(ptx)


def test_parameters_past_the_limit_are_refused(device, tmp_path):
    arrays = [np.zeros((2, 2, 2, 2), np.int32)] * 454
    with pytest.raises(ti.CompileError, match=r"(?s)many\.py:\d.*take 32776 bytes, and the limit is 32764"):
        device.run(sum_of_corners(tmp_path, 454, read=1)[1], *arrays, np.zeros(1, np.int32))


@ti.kernel
def print_many(x: ti.View, *, count: int):
    first = x.read((0,))
    values = [first + number for number in range(count)]
    ti.print(*[value / 2 if number % 3 else value for number, value in enumerate(values)], sep="%d é ")


@pytest.mark.parametrize("count", [40, 65])
def test_print_of_many_values(device, capfd, count):
    device.run(print_many[1], np.zeros(1, np.int32), count=count)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "%d é ".join(f"{n / 2 if n % 3 else n:g}" for n in range(count)) + "\n"


@pytest.mark.parametrize(("count", "sizes"), [(32, [32]), (40, [32, 8]), (65, [32, 32, 1])])
def test_no_printf_on_the_gpu_takes_over_32_values(count, sizes):
    ptx = print_many.compile(np.zeros(1, np.int32), count=count).ptx
    arrays = re.findall(r"printfFormat_(\d+)\[\d+\] = \{(.*?)\}", ptx)
    formats = [bytes(map(int, codes.split(","))).decode().rstrip("\0") for _, codes in sorted(arrays)]
    assert [len(re.findall("%lld|%g", text)) for text in formats] == sizes
    assert "".join(formats) == "%%d é ".join("%g" if n % 3 else "%lld" for n in range(count)) + "\n"
    assemble(ptx)
