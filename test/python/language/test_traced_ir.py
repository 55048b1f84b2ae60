"""The IR that tracing gives compiles back."""

import numpy as np
import pytest

import tileir as ti


@ti.kernel
def reshapes(x: ti.View, bias: ti.View, out: ti.ViewMut):
    rows = x.reshape(2, 4)
    out.write((0, 0), rows.read((0, 0), (2, 4)) + bias.broadcast_to((2, 4)).read((0, 0), (2, 4)))


def test_rules_on_run_time_sizes_compile_back(device):
    x, bias, out = np.arange(8, dtype=np.int32), np.arange(4, dtype=np.int32), np.zeros((2, 4), np.int32)
    again = ti.compile(reshapes.compile(x, bias, out).ir("tile"))
    device.run(again[1], x, bias, out)
    assert (out == x.reshape(2, 4) + bias).all()
    with pytest.raises(ti.OutOfBoundsError, match="cannot take the shape"):
        device.run(again[1], np.arange(12, dtype=np.int32), bias, out)


def test_a_report_with_another_format_is_refused():
    text = reshapes.compile(*(np.zeros(shape, np.int32) for shape in (8, 4, (2, 4)))).ir("tile")
    with pytest.raises(ti.CompileError, match=r"tile\.report is made by the passes"):
        ti.compile(text.replace("reshape: ", "{name} "))
