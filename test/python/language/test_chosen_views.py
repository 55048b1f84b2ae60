"""Run-time control flow that chooses between views, and swaps them."""

import re

import numpy as np
import pytest

import tileir as ti

from support.assembler import assemble

pytestmark = pytest.mark.usefixtures("checker")


@ti.kernel
def smooth(a: ti.ViewMut, b: ti.ViewMut, out: ti.ViewMut, steps: int, *, in_shared: bool):
    if in_shared:
        first, (a, b) = a, (ti.shared(200, ti.i32), ti.shared(200, ti.i32))
        a.write(first.read((0,), (200,)))
    for _ in range(steps):
        b.write((0,), a.read_checked((-1,), (200,)) + a.read_masked((1,), (200,), fill=1))
        a, b = b, a
    out.write((0,), a.read((0,), (200,)))


@pytest.mark.parametrize("in_shared", [False, True])
def test_swapping_in_a_loop(device, in_shared):
    for steps in (1, 2, 5):
        a = np.random.default_rng(steps).integers(0, 9, 200, np.int32)
        expected, out = a.copy(), np.zeros_like(a)
        for _ in range(steps):
            expected = np.r_[0, expected[:-1]] + np.r_[expected[1:], 1]
        device.run(smooth[1], a, np.zeros_like(a), out, steps, in_shared=in_shared)
        np.testing.assert_array_equal(out, expected)


def test_chosen_arrays_keep_their_vectors():
    compiled = smooth.compile(*(np.zeros(200, np.int32) for _ in range(3)), 3, in_shared=False)
    assert [access.path for access in compiled.accesses if access.kind != "read_masked"][1:] == ["vector"] * 3
    assemble(compiled.ptx)


@ti.function
def first_with_rows(xs, fallback, rows):
    for x in xs:
        if x.shape[0] >= rows:
            return x
    return fallback


@ti.kernel
def pick(a: ti.ViewMut, b: ti.ViewMut, xs: list[ti.ViewMut], n: int, out: ti.ViewMut):
    found = first_with_rows(xs, b, n)
    part = a[n:, ::2] if n % 2 else found[:2, 1:]
    window = a.window((0, 0), (2, 2), "wrap")
    for i in range(n):
        window = (b if i % 3 == 0 else a).window((i, -i), (i + 1, 4), "wrap")
    either = ti.computed((5, 7), ti.i32, lambda i, j: (a if (i + j) % 2 else b).read_checked((i, j)))
    for place, view in enumerate([found, part, window, either, found.flat().reshape(1, -1)]):
        out[place].write((0, 0), view.read_masked((0, 0), (5, 7), fill=-1))
    out[5].write((0, 0), part.is_in_bounds((ti.arange(5)[:, None], ti.arange(7))))
    out[6].write((0, 0), part.atomic_add((0, 0), ti.full((5, 7), 100, ti.i32)))


def corner(x, fill=-1):
    whole = np.full((5, 7), fill, np.int32)
    whole[: x.shape[0], : x.shape[1]] = x[:5, :7]
    return whole


def test_choosing_arrays_members_origins_and_extents(device):
    rng = np.random.default_rng(0)
    for n in range(1, 8):
        a, b, *xs = (rng.integers(1, 99, shape, np.int32) for shape in [(6, 9), (3, 5), (2, 3), (5, 2), (4, 11)])
        found = next((x for x in xs if len(x) >= n), b)
        part, i = a[n:, ::2] if n % 2 else found[:2, 1:], n - 1
        window = (
            (b if i % 3 == 0 else a).take(range(i, 2 * i + 1), 0, mode="wrap").take(range(-i, 4 - i), 1, mode="wrap")
        )
        either = np.where(np.indices((5, 7)).sum(0) % 2, corner(a, 0), corner(b, 0))
        reads = map(corner, [found, part, window, either, found.reshape(1, -1)])
        expected, before = [*reads, corner(part) > 0, corner(part, 0)], part.copy()
        total, out = sum(x.sum() for x in (a, b, *xs)), np.zeros((7, 5, 7), np.int32)
        device.run(pick[1], a, b, xs, n, out)
        np.testing.assert_array_equal(out, expected)
        np.testing.assert_array_equal(part, before + 100)
        assert sum(x.sum() for x in (a, b, *xs)) == total + 100 * part.size


def test_a_read_reports_the_bounds_of_the_chosen_view(device):
    @ti.kernel
    def fifth(a: ti.View, b: ti.View, first: bool, out: ti.ViewMut):
        out.write((0,), (a if first else b).read((4,)))

    a, b, out = np.arange(5), np.arange(3), np.zeros(1, int)
    device.run(fifth[1], a, b, True, out)
    assert out[0] == 4
    with pytest.raises(ti.OutOfBoundsError, match=re.escape("position (4,) is out of bounds of a view of shape (3,)")):
        device.run(fifth[1], a, b, False, out)


def other_layers(x, y, c):
    return x if c else x[1:]


def other_elements(x, y, c):
    return x if c else y


def other_constants(x, y, c):
    return x.tiled(2) if c else x.tiled(4)


def other_functions(x, y, c):
    return x.map(lambda value: value) if c else x.map(lambda value: -value)


def made_in_the_paths(x, y, c):
    (ti.shared(4, ti.f32) if c > 1 else ti.shared(8, ti.f32)).write((0,), 1.0)


def freed(x, y, c):
    (lambda a, b: a if c else b)(ti.shared(4, ti.f32), ti.shared(4, ti.f32)).free()


@ti.kernel
def use(x: ti.ViewMut, y: ti.View, c: int, *, body):
    ti.function(body)(x, y, c)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (other_layers, "One is an array of f32 with 1 axes, and the other strided view over an array of f32"),
        (other_elements, "the other an array of i64"),
        (other_constants, "the same layers, functions, constants"),
        (other_functions, "the same layers, functions, constants"),
        (made_in_the_paths, "memory that both paths have"),
        (freed, "chosen at run time"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(ti.CompileError, match=message) as caught:
        use[1](np.zeros(8, np.float32), np.zeros(8, int), 1, body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno + 1)


def test_a_choice_is_writable_only_if_both_views_are():
    @ti.kernel
    def write_either(x: ti.ViewMut, y: ti.View, c: int):
        (x if c else y).write((0,), 1)

    with pytest.raises(ti.CompileError, match="`y` is read-only"):
        write_either[1](np.zeros(8), np.zeros(8), 1)
