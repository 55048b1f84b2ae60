"""Parameters that take a list of arrays."""

import linecache
import re

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import variant

from support.assembler import assemble


@ti.kernel
def add_each(xs: list[ti.View], ys: list[ti.ViewMut], shift: int):
    i = ti.block_id(0) + shift
    x, y = xs[i], ys[ti.block_id(0)]
    for at in range(0, x.shape[0], 512):
        y.write_checked((at,), x.read_checked((at,), (512,)) + i + len(xs))


def ramps(*sizes, dtype=np.float32):
    return [np.arange(size, dtype=dtype) for size in sizes]


@pytest.fixture
def builds(monkeypatch):
    made, build = [], variant.build
    monkeypatch.setattr(variant, "build", lambda *args: made.append(args) or build(*args))
    return made


def test_any_number_of_arrays_with_one_compile(device, checker, builds):
    rng = np.random.default_rng(0)
    for count in (1000, 1, 7):
        sizes = [1301, *rng.integers(0, 40, count - 1)]
        xs, ys = [rng.integers(0, 99, n).astype(np.float32) for n in sizes], [np.zeros(n, np.float32) for n in sizes]
        device.run(add_each.options(warps=1)[count], xs, ys, 0)
        for i, (x, y) in enumerate(zip(xs, ys)):
            np.testing.assert_array_equal(y, x + i + count)
    assert len(builds) == 1


@pytest.mark.parametrize("shift", [3, -1, 2**40])
def test_an_index_out_of_range(device, checker, shift):
    ys = ramps(5)
    with pytest.raises(ti.OutOfBoundsError, match=f"the index {shift} is outside `xs`, whose length is 3") as caught:
        device.run(add_each.options(warps=1)[1], ramps(5, 6, 7), ys, shift)
    assert "xs[i]" in linecache.getline(*caught.value.where) and (ys[0] == np.arange(5)).all()


@ti.kernel
def corners(xs: list[ti.View], weights: list[ti.ViewMut], extra: list[ti.View], out: ti.ViewMut, last: int):
    total = ti.zeros((6, 9), ti.i64)
    for x in xs:
        total += x.T.map(lambda value, weight: value * weight, weights[-1]).read_masked((0, 0), (6, 9), fill=1)
    out.write((0, 0), total + xs[0].read_checked((0, 0), (6, 9)) + (extra[0].read((0,)) if extra else len(extra)))
    weights[last].atomic_add((), 1)


def padded(x, fill):
    whole = np.full((6, 9), fill, np.int64)
    whole[: x.shape[0], : x.shape[1]] = x[:6, :9]
    return whole


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_members_of_any_strides_and_rank(device, checker, dtype):
    rng = np.random.default_rng(np.dtype(dtype).itemsize)
    layouts = [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1::2], lambda x: x[:, :1], lambda x: x[:0]]
    for _ in range(3):
        xs = [layout(rng.integers(-9, 9, rng.integers(3, 12, 2)).astype(dtype)) for layout in layouts]
        weights, out = [np.array(2, dtype), np.array(3, dtype)], np.zeros((6, 9), np.int64)
        device.run(corners[1], xs, weights, [], out, 0)
        np.testing.assert_array_equal(out, sum(padded(3 * x.T, 1) for x in xs) + padded(xs[0], 0))
        assert weights == [3, 3]
    with pytest.raises(ti.OutOfBoundsError, match="the index 2 is outside `weights`"):
        device.run(corners[1], xs, weights, [], out, 2)


def test_picking_an_adapter_for_a_dot(device, checker):
    @ti.kernel
    def adapt(x: ti.View, adapters: list[ti.View[ti.f16]], picks: ti.View, y: ti.ViewMut):
        w, acc, row = adapters[picks.read((ti.block_id(0),))], ti.zeros((64, 64)), ti.block_id(0) * 64
        for k in range(0, w.shape[0], 64):
            acc = ti.dot(x.read_checked((row, k), (64, 64)), w.read_checked((k, 0), (64, 64)), acc)
        y.write_checked((row, 0), acc)

    rng = np.random.default_rng(0)
    x, *adapters = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(192, 200), (200, 64), (24, 64)])
    arguments = x, adapters, np.array([1, 0, 1]), np.zeros((192, 64), np.float32)
    device.run(adapt[3], *arguments)
    products = [x[:, : len(w)].astype(np.float32) @ w for w in adapters]
    np.testing.assert_array_equal(arguments[3], np.vstack([products[1][:64], products[0][64:128], products[1][128:]]))
    compiled = adapt.compile(*arguments)
    assert compiled.accesses[2].path == "async" and not assemble(compiled.ptx).serialised


def facts(kernel, *args):
    """The text of each argument's facts."""
    return re.findall(r"tile\.facts = \{(.*?)\}", kernel._variant(kernel._program.bind(args, {}))._tile_ir)


def test_vectors_when_every_member_is_aligned():
    xs, ys = ramps(1000, 0, 1, 77), ramps(1000, 0, 1, 77)
    compiled = add_each.compile(xs, ys, 0)
    assert [access.path for access in compiled.accesses] == ["vector", "vector"]
    assert re.search(r"ld\.global\.v[24]", compiled.ptx) and not assemble(compiled.ptx).stack_bytes
    assert "align = 16" in facts(add_each, xs, ys, 0)[0]
    assert "align = 4 " in facts(add_each, [*xs, xs[0][1:]], ys, 0)[0]


def test_aliasing_is_found_member_by_member():
    rng, memory = np.random.default_rng(0), np.zeros(400, np.float32)
    answers = []
    for _ in range(40):
        xs, ys = ([memory[at : at + 4 * rng.integers(0, 5)] for at in 4 * rng.integers(0, 96, 5)] for _ in range(2))
        answers.append(any(np.shares_memory(x, y) for x in xs for y in ys))
        assert ("alias_group = 1" not in facts(add_each, xs, ys, 0)[1]) == answers[-1]
    assert 5 < sum(answers) < 35


@ti.kernel
def reverse_into(xs: list[ti.View], ys: list[ti.ViewMut]):
    ys[0].write((0,), xs[ti.block_id(0)][::-1].read((0,), (256,)))


def test_lists_that_share_an_array_keep_program_order(device, checker):
    x, other = ramps(256, 256)
    device.run(reverse_into[1], [x, other], [x])
    np.testing.assert_array_equal(x, other[::-1])


def test_the_checker_names_a_member(checker):
    x, other = ramps(256, 256)
    with pytest.raises(ti.RaceError, match=r"ys\[0\]\[\d+\]"):
        reverse_into[2]([x, other], [x])


def test_torch_tensors_are_read_natively_and_their_versions_bumped(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delenv("TILEIR_CHECK", raising=False)
    kernel = add_each.options(warps=1)
    for count in (2, 5):
        xs, ys = ([torch.full((n,), 2.0) for n in range(1, count + 1)] for _ in range(2))
        kernel[count](xs, tuple(ys), 0)
        assert [y.tolist() for y in ys] == [[2.0 + i + count] * (i + 1) for i in range(count)]
        assert {x._version for x in xs} == {0} and {y._version for y in ys} == {1}
    assert kernel._launch_warm(5, (xs, ys, 0), {})
    with pytest.raises(ti.LaunchError, match=r"xs\[5\] is f64"):
        kernel[5]([*xs, xs[0].double()], ys, 0)


def test_tile_ir_with_a_list_compiles_again():
    xs, ys = ramps(3, 4), ramps(3, 4)
    again = ti.compile(add_each.compile(xs, ys, 0).ir())
    again[2](xs, ys, 0)
    assert ys[1].tolist() == [3, 4, 5, 6]
    with pytest.raises(ti.LaunchError, match="argument 0 is empty"):
        again[2]([], ys, 0)
    with pytest.raises(ti.LaunchError, match="argument 0 has an array, which breaks the fact `align`"):
        ti.compile(add_each.compile(xs, ys, 0).ir("gpu"))[2]([xs[0], xs[1][1:]], ys, 0)


def test_a_list_cannot_be_saved(tmp_path):
    with pytest.raises(ti.CompileError, match="xs is a list of arrays, and a saved kernel takes only"):
        add_each.compile(ramps(3, 4), ramps(3, 4), 0).save(tmp_path / "kernel")


@ti.kernel
def use(xs: list[ti.View[ti.f32]], ys: "list[ti.ViewMut] | None" = None, z: ti.View = None, *, body=lambda xs: None):
    body(xs)


X = np.zeros(4, np.float32)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([X, X.astype(np.float16)],), "xs[1] is f16 and xs[0] is f32: a list's arrays have one element"),
        (([X, X, X.reshape(2, 2)],), "xs[2] is of shape (2, 2) and xs[0] is of shape (4,)"),
        (([X, None],), "xs[1] is None"),
        (([ti.view(X).window((-1,), (9,))],), "xs[0] is a view with layers"),
        (([X], [X, np.broadcast_to(X, (4,))]), "ys[1] is a read-only array"),
        (([X.astype(int)],), "`xs` must hold f32, and it was given a list of i64"),
        ((X,), "`xs` must be a list of arrays"),
        (([X], None, [X]), "`z` was given a list. To take one of arrays, annotate it as list[ti.View]"),
        (([1, 2],), "make the parameter keyword-only"),
    ],
)
def test_bad_arguments(args, message):
    with pytest.raises(ti.LaunchError, match=re.escape(message)) as caught:
        use[1](*args)
    assert "use[1](*args)" in linecache.getline(*caught.value.where)


@pytest.mark.parametrize(
    ("xs", "body", "message"),
    [
        ([X], lambda xs: xs[0].write((0,), 1.0), "Annotate the parameter as list[ti.ViewMut]"),
        ([X], lambda xs: xs[ti.arange(2)], "the index of `xs` must be a 64-bit integer scalar, not a tile"),
        ([X], lambda xs: xs[0.5], "not 0.5"),
        ([X], lambda xs: list(zip(xs, xs)), "index it in `for i in range(len(...))`"),
        ([X], lambda xs: len(xs), "@ti.function"),
        ([X], lambda xs: ti.computed((4,), ti.f32, lambda i: xs[i].read((0,))).read(), "works on each element alone"),
        ([X], lambda xs: xs[0].tensor_map_load(ti.barrier(), ti.shared(4, ti.f32), (0,)), "the array is one of a list"),
        ([], lambda xs: xs[0], "`xs` is empty"),
    ],
)
def test_bad_uses(xs, body, message):
    with pytest.raises(ti.CompileError, match=re.escape(message)) as caught:
        use[1](xs, body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno)


def test_accesses_to_a_lists_arrays_keep_their_order(device, checker):
    @ti.kernel
    def turn(xs: list[ti.ViewMut], counts: list[ti.ViewMut]):
        for x in xs:
            x.write((0,), x.read((0,), (9,)) + 1)  # several threads read each element, and one writes it
            x[::-1].write((0,), x.read((0,), (300,)))
        counts[0].write((0,), ti.full((300,), 5))
        counts[0][::-1].atomic_add((0,), ti.arange(300))

    xs, counts = ramps(300, 300), ramps(300)
    device.run(turn[1], xs, counts)
    np.testing.assert_array_equal(xs, [(np.arange(300) + (np.arange(300) < 9))[::-1]] * 2)
    np.testing.assert_array_equal(counts[0], 5 + np.arange(300)[::-1])
