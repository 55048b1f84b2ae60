"""Long expressions, chains of branches and stacks of views are no recursion."""

import runpy
import sys

import numpy as np
import pytest

import tileir as ti


def loaded(tmp_path, body):
    path = tmp_path / "long.py"
    path.write_text(
        f"import tileir as ti\n@ti.function\ndef pick(n, out):\n{body}\n"
        "@ti.kernel\ndef kernel(out: ti.ViewMut):\n    n = ti.block_id(0)\n    out.write((n,), pick(n, out))\n"
    )
    return runpy.run_path(str(path))["kernel"]


def guards(count):
    return "".join(f"    if n == {k}:\n        return {k * k}\n" for k in range(count)) + "    return -1"


WRITING_GUARDS = "".join(
    f"    if n == {k}:\n        out.write((n + 100,), 1)\n        return {k * k}\n" for k in range(80)
)
ELIFS = "".join(f"    {'el' * bool(k)}if n == {k}:\n        r = {k * k}\n" for k in range(80))


@pytest.mark.parametrize(
    "body",
    [guards(80), WRITING_GUARDS + "    return -1", f"    r = -1\n{ELIFS}    return r"],
    ids=["guards", "guards that write", "elifs"],
)
def test_eighty_branches_in_a_row(device, tmp_path, body):
    out, limit = np.zeros(200, np.int64), sys.getrecursionlimit()
    device.run(loaded(tmp_path, body)[82], out)
    assert out[:82].tolist() == [k * k for k in range(80)] + [-1, -1]
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("terms", [300, 1000])
def test_a_long_sum(device, tmp_path, terms):
    out = np.zeros(3, np.int64)
    device.run(loaded(tmp_path, "    return " + " + ".join(f"(n ^ {k})" for k in range(terms)))[3], out)
    assert out.tolist() == [sum(n ^ k for k in range(terms)) for n in range(3)]


def rounds(view):
    for _ in range(30):
        view = view.window((-1,), (view.shape[0] + 1,), "clamp")[::-1]
    return view


@pytest.mark.parametrize("on_the_host", [False, True])
def test_thirty_clamped_windows(device, on_the_host):
    @ti.kernel
    def reads(x: ti.View, out: ti.ViewMut):
        out.write((0,), (x if on_the_host else rounds(x)).read_checked((0,), (64,)))

    x, out = np.arange(1, 35, dtype=np.int32), np.zeros(64, np.int32)
    device.run(reads[1], rounds(ti.view(device.put(x))) if on_the_host else x, out)
    for _ in range(30):
        x = np.pad(x, (1, 0), "edge")[::-1]
    assert out.tolist() == x.tolist()


def test_a_recursion_without_an_end_is_refused():
    @ti.function
    def forever(n):
        return forever(n)

    with pytest.raises(ti.CompileError, match="recursion does not end"):
        ti.kernel(lambda n: forever(n)).compile(1)


def test_a_host_view_of_thousands_of_layers_is_refused():
    view = ti.view(np.zeros(4))
    for _ in range(2000):
        view = view.window((-1,), (5,), "zero")
    with pytest.raises(ti.LaunchError, match="too many layers"):
        ti.kernel(lambda x: None)[1](view)
