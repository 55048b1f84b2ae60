"""Misused views and arguments are refused at the user's line, with the layer and the value."""

from dataclasses import dataclass

import numpy as np
import pytest

import tileir as ti

X = np.zeros((6, 10), np.int32)


@dataclass(frozen=True)
class TooFew(ti.Layout):
    def shape(self):
        return (4,)

    def to_source(self, i):
        return (i,)


@ti.kernel
def use(x: ti.ViewMut, *, body):
    body(x)


BAD_VIEWS = [
    (lambda v: v[::0], "step on axis 0 must not be 0"),
    (lambda v: v[0, 0, 0], "3 indices are too many for rank 2"),
    (lambda v: v[6], "index 6 is outside axis 0"),
    (lambda v: v[0.5], "must be a 64-bit integer scalar, not 0.5"),
    (lambda v: v[..., ...], "at most one"),
    (lambda v: v.permute(0, 2), "permute: there is no axis 2"),
    (lambda v: v.reshape(7, 9), r"reshape: a view of shape \(6, 10\) cannot take the shape \(7, 9\)"),
    (lambda v: v.reshape(7, -1), r"cannot take the shape \(7, -1\)"),
    (lambda v: v.reshape(-1, -1), "at most one extent may be -1"),
    (lambda v: v.broadcast_to((6, 11)), r"\(6, 10\) does not broadcast to \(6, 11\)"),
    (lambda v: v.tiled((4, 0)), r"tiled: .* got \(4, 0\)"),
    (lambda v: v.tiled((2, 2)).tiled((1,) * 4).tiled((1,) * 8), "at most 12 axes"),
    (lambda v: v.window((0,), (2, 2)), "window: the origin needs one entry for each of the view's 2 axes"),
    (lambda v: v.window((0, 0), (2, -2)), r"window: the shape .* got \(2, -2\)"),
    (lambda v: v.window((0, 0), (2, 2), "mirror"), "got 'mirror'"),
    (lambda v: v.im2col(3), "NHWC view of rank 4"),
    (lambda v: v[None, None].im2col(3, stride=0), "`stride` .* got 0"),
    (lambda v: v.with_layout(3), "subclass of ti.Layout"),
    (lambda v: v[:, ::2].as_linear_slice(), "the stride of axis"),
    (lambda v: v.as_linear_slice((0, 0), (2, 4)), "the stride of axis 0 is 10 elements"),
    (lambda v: v.map(abs).as_linear_slice(), "made by map"),
    (lambda v: v.map(3), "map needs a function"),
    (lambda v: v.on_write(max, v[0, :3]), r"on_write: a view of shape \(3,\) does not broadcast"),
    (lambda v: ti.packed(v, "i3"), "got 'i3'"),
    (lambda v: ti.packed(v.map(lambda x: x / 2), "i4"), "8- or 32-bit integers, got f32"),
    (lambda v: ti.packed(v, "i4").flat(), r"flat: .* \.decoded"),
    (lambda v: ti.packed(v, "i4").read((0, 0)), r"read: .* \.decoded"),
    (lambda v: ti.packed(v, "i4").decoded(v), "need `block`"),
    (lambda v: ti.packed(v, "i4").decoded(v, (1, 32)), r"`scales` of shape \(6, 3\), got \(6, 10\)"),
    (lambda v: ti.packed(v, "u4").decoded(table=v[0]), r"`table` needs the shape \(16,\)"),
    (lambda v: ti.packed(v, "u4").decoded(global_scale=v), "must have one element"),
]


@pytest.mark.parametrize(("build", "message"), BAD_VIEWS)
def test_on_the_host_and_in_a_kernel(build, message):
    with pytest.raises(ti.LaunchError, match=message) as on_host:
        build(ti.view(X))
    with pytest.raises(ti.CompileError, match=message) as in_kernel:
        use.compile(X, body=lambda x: build(ti.shared((6, 10), ti.i32)))
    assert on_host.value.where == in_kernel.value.where == (__file__, build.__code__.co_firstlineno)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda v: v.read((0,)), "one entry for each of the view's 2 axes, got 1"),
        (lambda v: v.read((0, 0.5)), "on axis 1 it is 0.5"),
        (lambda v: v.read((0, 0), (2, 2, 2)), "the tile covers 3 axes"),
        (lambda v: v.read((ti.arange(4), 0), (4, 8)), "only 1 axes have a scalar"),
        (lambda v: v.read(), "needs a static shape"),
        (lambda v: v.read_masked((0, 0), fill=0.5), "i32 cannot hold 0.5"),
        (lambda v: v[ti.arange(2)], "To gather"),
        (lambda v: v.write((ti.arange(4), 0), ti.arange(3)), r"shape \(3,\) does not fit positions of shape \(4,\)"),
        (lambda v: v.write((0, 0), v), "Read a tile from it first"),
        (lambda v: v[0].broadcast_to((2, 10)).write((0, 0), 1), "broadcast_to is read-only"),
        (lambda v: v.map(abs).T.write((0, 0), 1), "made by map is read-only"),
        (lambda v: ti.packed(v, "i4").decoded().write((0, 0), 1), "made by decoded is read-only"),
        (lambda v: ti.computed((4,), ti.f32, abs).write((0,), 1), "made by computed is read-only"),
        (lambda v: ti.sink((4,), ti.f32, print).read((0,)), "cannot be read"),
        (lambda v: v.on_write(abs).atomic_add((0, 0), 1), "made by on_write"),
        (lambda v: v.atomic_add((0, 0), 1, order="strong"), "got 'strong'"),
        (lambda v: ti.shared((4,), ti.e4m3).atomic_add((0,), 1), "no atomics on e4m3"),
        (lambda v: v.with_layout(TooFew()).read((0,)), "TooFew.to_source returned 1 coordinates, and its source has 2"),
        (lambda v: v.map(lambda x: None).read((0, 0)), "map: the function's result .* not None"),
        (lambda v: v.map(lambda x: v.write((0, 0), x)).read((0, 0)), "may only read"),
        (lambda v: v.map(lambda x: x + ti.arange(4)).read((0, 0)), "works on each element alone"),
        (lambda v: ti.view(X), "Pass it as an argument"),
        (lambda v: v.free(), "free needs a shared buffer"),
        (lambda v: ti.shared((0,), ti.f32), "positive extents"),
        (lambda v: ti.barrier(0), "from 1 to"),
        (lambda v: v.tensor_map_store(ti.shared((8, 8), ti.f32), (0, 0)), "holds f32 and the view i32"),
        (lambda v: v.map(abs).tensor_map_load(ti.barrier(), ti.shared((8, 8), ti.i32), (0, 0)), "made by map"),
        (lambda v: ti.shared((2,), ti.i32).copy_from(v), "copy_from: the source's shape"),
    ],
)
def test_in_a_kernel(body, message):
    with pytest.raises(ti.CompileError, match=message) as refusal:
        use.compile(X, body=body)
    assert refusal.value.where == (__file__, body.__code__.co_firstlineno)


def test_a_size_that_only_the_launch_knows_fails_the_launch(device):
    def body(x):
        x.reshape(4, -1).write((0, 0), 1)

    with pytest.raises(ti.OutOfBoundsError, match=r"shape \(3, 5\) cannot take the shape \(4, -1\)") as refusal:
        device.run(use[1], np.zeros((3, 5), np.int32), body=body)
    assert refusal.value.where == (__file__, body.__code__.co_firstlineno + 1)
    x = np.zeros((4, 5), np.int32)
    device.run(use[1], x, body=body)
    assert x[0, 0] == 1


def test_only_view_mut_parameters_are_written():
    @ti.kernel
    def write_one(a: ti.View, b, c: "ti.ViewMut[ti.i32] | None", *, which: int):
        (a, b, c)[which].write((0, 0), 1)

    for which, name in enumerate("ab"):
        with pytest.raises(ti.CompileError, match=f"`{name}` is read-only. Annotate the parameter as ti.ViewMut"):
            write_one.compile(X, X, None, which=which)
    with pytest.raises(ti.TileError, match="read-only"):
        write_one[1](X, X, ti.view(X[0]).broadcast_to((6, 10)), which=2)
    with pytest.raises(ti.CompileError, match="made by map is read-only"):
        write_one[1](X, X, ti.view(X).map(abs), which=2)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X.astype(np.int8), 1), "`x` must hold i32, and it was given a view of i8"),
        ((3, 1), "`x` must be an array or a view"),
        ((X, 1.5), "`n` is annotated int, and it was given a float"),
        ((X, X), "`n` is annotated int, and it was given an array"),
        ((X, 2**64), "does not fit the 64 bits"),
        ((X, "one"), "argument 2 is a str"),
    ],
)
def test_arguments_must_suit_their_annotations(args, message):
    @ti.kernel
    def run(x: ti.View[ti.i32], n: int):
        pass

    with pytest.raises(ti.LaunchError, match=message):
        run[1](*args)
