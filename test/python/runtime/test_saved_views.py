"""Saved kernels take views of the structure that they were compiled with, in a process that has no MLIR."""

import functools
import os
import subprocess
import sys
import types

import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir import language
from tileir.arrays import Array
from tileir.runtime import structures

from support.deployed_views import Gathered, leaky, operands
from support.paths import SUPPORT

ACCEPTED = "holds only GPU code"  # host arrays are refused last, once they have passed every other check


def save_layer(folder, target):
    matmul.compile(*operands(33, 64)[0], bm=64, bn=64, target=target).save(folder / "layer.tileir")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_layer(tmp_path_factory.mktemp("saved"), "sm_80")  # the fake driver knows few tensor maps


def serve(checks, folder, **environment):
    options = ["-q", "-o", f"python_functions={checks}", str(SUPPORT / "deployed_views.py")]
    program = f"import sys, pytest; sys.modules['mlir'] = None; sys.exit(pytest.main({options}))"
    environment = os.environ | environment | {"SAVED_KERNELS": str(folder)}
    child = subprocess.run([sys.executable, "-P", "-c", program], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


def test_launches_through_the_fake_driver(fake_driver, folder):
    serve("fake_*", folder, **fake_driver)


def test_launches_on_a_gpu(tmp_path):
    if not ti.has_gpu():
        pytest.skip("no usable GPU")
    serve("gpu_*", save_layer(tmp_path, ti.device(ti.to_device(np.zeros(1))).target))


def test_the_layer_is_right_from_its_source():
    views, arrays, expected = operands(33, 64)
    matmul[1, 1](*views, bm=64, bn=64)
    np.testing.assert_array_equal(arrays[4], expected)


class Reversed(Gathered):
    def to_source(self, row, column):
        return super().to_source(row, self.width - 1 - column)


def test_what_differs_is_named(folder):
    kernel = ti.load(folder / "layer.tileir")
    views, (x, table, words, scales, out, bias), _ = operands(21, 96)

    def weights(words=words, format="u4", scales=scales, block=128, **more):
        return ti.packed(words, format).decoded(scales, block, **{"dtype": ti.f16} | more).T

    def rows(kind=Gathered, count=21, width=256):
        return ti.view(x).with_layout(kind(ti.view(table), count, width))

    read_only = out.copy()
    read_only.flags.writeable = False
    for place, view, message in [
        (0, rows(count=16), ACCEPTED),
        (0, rows(width=128), "a.layout.width is 128, and was 256"),
        (0, rows(Reversed), r"a.layout.__class__.* and was"),
        (0, rows(count=2**40), "a.layout.rows has the value .* fact `small`"),
        (1, weights(format="i4"), "b has another structure than the saved matmul takes: b.source.format is 'i4', and"),
        (1, weights(scales=scales[:, :1], block=256), r"b.source.block is \(1, 256\), and was \(1, 128\) when saved"),
        (1, weights(dtype=ti.bf16), "b.source.element is bf16, and was f16"),
        (1, weights(zeros=scales), "b.source.zeros is an array, and was None"),
        (1, weights().T, "b.source is a layer Strided, and was a layer Decoded"),
        (1, weights(scales=scales.astype(np.float32)), r"b.source.scales is f32\[96, 2\], and must be f16"),
        (1, weights(words=np.asfortranarray(words)), "b.source.source has .* fact `unit_axis`"),
        (1, x, "b is an array, and was a layer Strided"),
        (1, None, "b is NoneType, and must be a view"),
        (2, ti.view(out).on_write(lambda value, bias: value + bias, bias), "c.fn is a function with the code"),
        (2, ti.view(out).on_write(leaky, 1.0), r"c.others\[0\] is a number, and was an array"),
        (2, ti.view(out).on_write(leaky, out[0]), r"c.source and c.others\[0\] overlap"),
        (2, ti.view(read_only).on_write(leaky, bias), "c.source is a read-only array"),
    ]:
        with pytest.raises(ti.LaunchError, match=message):
            kernel[1, 2](*views[:place], view, *views[place + 1 :])


def test_an_array_parameter_takes_a_view_that_strides_express():
    kernel = ti.load(SUPPORT / "data" / "scale_v1.tileir")
    x, y = (ti.view(Array(address, (16, 128), (512, 4), ti.f32)) for address in (2**30, 2**40))
    with pytest.raises(ti.LaunchError, match=ACCEPTED):
        kernel[8](x[8:], y, None, 0, 1.0)
    with pytest.raises(ti.LaunchError, match="x is a layer Window, and was an array"):
        kernel[8](x.window((-1, 0), (8, 128)), y, None, 0, 1.0)


def described(view):
    return structures.describe("v", language.flatten((view,))[0][0])[0]


def test_the_description_is_part_of_the_format():
    """A change here makes saved kernels refuse their views: raise the format's version, and translate the old ones."""
    x = np.zeros((4, 64), np.uint8)
    assert described(ti.packed(x, "i4").decoded(x[:, :1], 128, 2.0).T.window((0, 0), (8, 8), "clamp")) == {
        "v": "a layer Window", "v.source": "a layer Strided", "v.source.source": "a layer Decoded",
        "v.source.source.source": "an array", "v.source.source.format": "'i4'", "v.source.source.axis": "1",
        "v.source.source.element": "f32", "v.source.source.block": "(1, 128)", "v.source.source.scales": "an array",
        "v.source.source.zeros": "None", "v.source.source.table": "None", "v.source.source.global_scale": "a number",
        "v.source.origin": "(None, None)", "v.source.extents": "(None, None)", "v.source.steps": "(None, None)",
        "v.source.axes": "(1, 0)", "v.source.is_broadcast": "False", "v.origin": "a tuple", "v.origin[0]": "a number",
        "v.origin[1]": "a number", "v.extents": "a tuple", "v.extents[0]": "a number", "v.extents[1]": "a number",
        "v.boundary": "('clamp', 'clamp')",
    }  # fmt: skip


SOURCE = """
import math
import tileir as ti

@ti.function
def helper(value, power=2):
    return value**power * TABLE[0]

class Scale:
    factor = 3
    def apply(self, value):
        return value * self.factor

def make(shift):
    return lambda value: ti.exp(helper(value, power=3)) * config.scale + Scale().apply(shift) + math.pi
"""


def mapped(source=SOURCE, shift=1, table=1.0, **config):
    scope = {"__name__": "layers", "ti": ti, "TABLE": np.array([table])}
    scope["config"] = types.SimpleNamespace(**{"scale": 2} | config)
    exec(compile(source, "layers.py", "exec"), scope)
    return described(ti.view(np.zeros(4)).map(scope["make"](shift)))


def test_a_function_counts_by_its_code_and_what_that_reads():
    saved = mapped()
    assert None not in saved.values()
    moved = "\n\n# a comment" + SOURCE.replace("import tileir as ti\n", "").replace("2):", '2):\n    "Its text."')
    assert mapped(moved, unread=object()) == saved
    changes = ("ti.exp", "ti.log"), ("value**", "value*"), ("power=2", "power=4"), ("= 3", "= 4"), ("* self", "+ self")
    others = [mapped(SOURCE.replace(*change)) for change in changes]
    for other in (*others, mapped(shift=2), mapped(shift=1.0), mapped(table=2.0), mapped(scale=3)):
        assert structures.difference(saved, other)


def test_what_no_other_process_could_recognise_is_not_saved(tmp_path):
    @ti.kernel
    def first(x: ti.View, y: ti.ViewMut):
        y.write((0,), x.read((0,)))

    x, counter = np.zeros(4, np.float32), iter(range(9))
    compiled = first.compile(ti.view(x).map(functools.partial(lambda ids, value: value + next(ids), counter)), x.copy())
    with pytest.raises(ti.CompileError, match=r"x\.fn\[1\]\[0\] cannot be saved"):
        compiled.save(tmp_path / "first.tileir")
