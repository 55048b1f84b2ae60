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


@ti.kernel
def chooses(xs: list[ti.View], out: ti.ViewMut, n: int):
    t = xs[n % 2].read((0,), (5,), mask=ti.arange(5) < 4, cache="l2")
    assert ti.any(t > 0), f"nothing in {t} is positive"
    doubled = ti.inline_ptx("add.s32 $0, $1, $1;", t, dtype=ti.i32, twin=lambda x: x + x)
    for row, tile in enumerate([ti.sort(t), ti.take_along_axis(doubled, ti.argsort(t)), ti.bincount(t, 5)]):
        out.write((row, 0), tile)
    out.atomic_or((3, 0), t[n >> 63] + ti.clz(n).astype(ti.i32))


def test_sorts_gathers_lists_and_unsigned_arguments_compile_back(device):
    xs, out = [np.zeros(4, np.int32), np.array([3, 9, 1, 3], np.int32)], np.zeros((4, 5), np.int32)
    again = ti.compile(chooses.compile(xs, out, 2**64 - 1).ir("tile"))
    device.run(again[1], xs, out, 2**64 - 1)
    assert out.tolist() == [[0, 1, 3, 3, 9], [0, 2, 6, 6, 18], [1, 1, 0, 2, 0], [9, 0, 0, 0, 0]]
    with pytest.raises(ti.KernelAssertionError, match="nothing in 0 is positive"):
        device.run(again[1], xs, out, 2)
    with pytest.raises(ti.LaunchError, match="is -1, which u64 cannot hold"):
        device.run(again[1], xs, out, -1)


@pytest.mark.parametrize(
    ("scalar", "op", "message"),
    [
        ("i64", '"tile.sort"(%t) {axis = 0, segment = 4}', "a sort's `segment` is made by the passes"),
        ("i64", '"tile.compare_exchange"(%t) {axis = 0, bits = [0]}', "tile.compare_exchange is made by the passes"),
        ("f32 {tile.unsigned}", '"tile.sort"(%t) {axis = 0}', "argument 0 is f32, and only an i64 can be"),
    ],
)
def test_what_tracing_never_makes_is_refused(scalar, op, message):
    with pytest.raises(ti.CompileError, match=message):
        ti.compile(f"""
            func.func @kernel(%n: {scalar}) {{
              %c = arith.constant 1 : i32
              %t = "tile.broadcast"(%c) : (i32) -> tensor<8xi32>
              %0 = {op} : (tensor<8xi32>) -> tensor<8xi32>
              return
            }}""")
