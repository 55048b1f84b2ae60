"""`assert` on run-time conditions."""

import linecache

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble


@ti.function
def require_small(n):
    assert 0 <= n < 100 or n == -7


@ti.kernel
def guarded(x: ti.View, n: int, out: ti.ViewMut):
    values = x.read((0, 0), (3, 50))
    require_small(n)
    assert values < 8, f"{{x}} 100% é: {values} in row {ti.arange(3)[:, None]} of {x.shape}, {x.ndim:02d}"
    for i in range(n):
        if i == 90:
            assert n % 2, f"{ti.full((), 2**64 - 1, ti.u64)} {-n}"
    out.write((0,), n)


@pytest.mark.parametrize(
    ("n", "element", "message", "source"),
    [
        (100, 0, "assert 0 <= n < 100 or n == -7 failed", "assert 0 <= n"),
        (5, 8.25, "{x} 100% é: 8.25 in row 2 of (3, 50), 02", "assert values < 8"),
        (5, np.nan, "{x} 100% é: nan in row 2", "assert values < 8"),
        (92, 0, "18446744073709551615 -92", "assert n % 2"),
    ],
)
def test_a_failure_has_its_message_and_line(device, checker, n, element, message, source):
    x, out = np.zeros((3, 50), np.float32), np.zeros(1, int)
    x[2, 41] = element
    with pytest.raises(ti.KernelAssertionError) as caught:
        device.run(guarded[1], x, n, out)
    assert caught.value.message.startswith(message) and source in linecache.getline(*caught.value.where)
    assert isinstance(caught.value, AssertionError) and out[0] == n


def test_conditions_that_hold(device, checker):
    x, out = np.zeros((3, 50), np.float32), np.zeros(1, int)
    for n in (-7, 90, 91):
        device.run(guarded[1], x, n, out)
        assert out[0] == n


def test_the_ir_compiles_again_and_assembles():
    arguments = np.zeros((3, 50), np.float32), 5, np.zeros(1, int)
    again = ti.compile(guarded.compile(*arguments).ir())
    ptx = again.compile(*arguments).ptx
    assert "trap" not in ptx
    assemble(ptx)


def with_a_format(x, n):
    assert n > 0, f"{n:4d}"


def with_text_made_first(x, n):
    assert n > 0, "n is " + str(n)


def with_another_shape(x, n):
    assert ti.arange(4) < n, f"{ti.arange(3)}"


def in_a_function(x, n):
    assert n > 0


@ti.kernel
def use(x: ti.View, n: int, *, body):
    if body is in_a_function:
        x.map(ti.function(body), n).read((0,))
    ti.function(body)(x, n)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (with_a_format, "the format `:4d`"),
        (with_text_made_first, "lacks the value"),
        (with_another_shape, r"the shapes \(4,\) and \(3,\)"),
        (in_a_function, "cannot be used in the function of `map`"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(ti.CompileError, match=message) as caught:
        use[1](np.zeros(8), 1, body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno + 1)
