"""Views are read natively at each launch, kept or fresh, and every check that Python makes of them still holds."""

import dataclasses
import functools
import gc
import weakref

import numpy as np
import pytest

import tileir as ti
from tileir import arrays
from tileir.frameworks import operands
from tileir.runtime import _native

torch = pytest.importorskip("torch")

SHIFT = 1.0
SIDE = None


@ti.kernel
def move(source: ti.View, target: ti.ViewMut):
    target.write_checked((0, 0), source.read_checked((0, 0), (4, 16)))


@pytest.fixture
def random(device):
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch cannot be read natively")
    torch.manual_seed(0)
    return lambda *shape: torch.randint(1, 9, shape).float().to(device.name)


@pytest.fixture
def bound(monkeypatch):
    """One entry for each launch of `move` that ran Python."""
    calls, bind = [], move._program.bind
    monkeypatch.setattr(move._program, "bind", lambda *call: calls.append(None) or bind(*call))
    return calls


def plus(value, other):
    return value + other + SHIFT


def int4(words, scales, global_scale):
    return ti.packed(words, "u4").decoded(scales, 8, global_scale)


def decoded(words, scales, global_scale):
    codes = torch.stack([words & 15, words >> 4], dim=2).reshape(len(words), -1)
    return codes * scales.repeat_interleave(8, 1) * global_scale


@dataclasses.dataclass
class Rows(ti.Layout):
    table: ti.View
    count: int

    def shape(self):
        return 4, 16

    def to_source(self, row, column):
        return self.table.read_checked((row,)) % self.count, column


def test_fresh_views_pass_their_own_arrays_and_numbers(random, bound):
    for turn, factor in enumerate((2.0, 3.0, 0.5)):
        words, scales, bias, out = (random(4, 8) * 29).to(torch.uint8), random(4, 2), random(16), random(4, 16)
        bound.clear()
        move[1](int4(words, scales, factor), ti.view(out).on_write(plus, bias))
        assert torch.equal(out, decoded(words, scales, factor) + bias + 1)
        assert not (turn and bound)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_kept_view_bumps_versions_and_sees_globals_and_storage(random, bound, monkeypatch):
    x, bias, out = random(4, 16), random(16), random(4, 16)
    source, view = ti.view(x), ti.view(out).on_write(plus, bias)
    move[1](source, view)
    bound.clear()
    before = [tensor._version for tensor in (x, bias, out)]
    move[1](source, view)
    assert [tensor._version - old for tensor, old in zip((x, bias, out), before)] == [0, 0, 1]
    assert not bound

    with pytest.raises(ti.LaunchError, match="cannot record a launch"):
        torch.jit.trace(lambda y: move[1](source, view) or y, x)
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    move[1](source, view)
    assert torch.equal(out, x + bias + 5)
    bias.untyped_storage().resize_(0)
    with pytest.raises(ti.LaunchError, match="freed or moved"):
        move[1](source, view)


def test_a_kept_view_sees_its_layout_and_a_global_view_change(random, bound, monkeypatch):
    x, out = random(8, 16), random(4, 16)
    layout = Rows(None, 3)
    source = ti.view(x).with_layout(layout)
    target = ti.view(out).on_write(lambda value: value * SIDE.read_checked((0,)))
    for turn, count in enumerate((3, 5, 7)):
        table, factor = random(4).int(), random(4)
        layout.table, layout.count = ti.view(table), count
        monkeypatch.setitem(globals(), "SIDE", ti.view(factor))
        bound.clear()
        move[1](source, target)
        assert torch.equal(out, x[table.long() % count] * factor[0])
        assert not (turn and bound)


class Holder:
    def __init__(self, factor):
        self.factor = factor

    def scaled(self, value):
        return value * self.factor


def closure(held):
    return lambda value: value * held


def with_default(held):
    return lambda value, factor=held: value * factor


def with_keyword(held):
    return lambda value, *, factor=held: value * factor


def test_whatever_python_tells_apart_has_another_native_key():
    x = torch.zeros(4, 16)
    held = [1, 1.0, True, 0.0, -0.0, None, "1", (1,), [1], (1, 2), ((1,), 2), {"a": 1}, {"b": 1}, ti.f16, ti.bf16, np]
    held += [np.float32(1), np.int32(1), np.ones(2), np.ones((2, 1)), np.zeros(2), Holder(1), Holder(2), x, Rows]
    functions = [make(value) for make in (closure, with_default, with_keyword) for value in held]
    functions += [Holder(1).scaled, Holder(2).scaled, functools.partial(plus, 1), functools.partial(plus, other=1)]
    views = [layer(fn) for fn in functions for layer in (ti.view(x).on_write, ti.view(x).map)]
    views += [ti.view(x).window((-1, 0), (4, 16), rule) for rule in ("zero", "clamp")]
    views += [ti.packed(x.int(), format, axis).decoded() for format in ("u4", "i4") for axis in (0, 1)]
    keys = [_native.op_signature([view], None)[0] for view in views]
    assert len(set(keys)) == len(views)
    again = ti.view(x.clone()).on_write(closure(1))
    assert _native.op_signature([again], None)[0] == keys[0]


def test_what_only_python_can_read_is_left_to_it():
    def cycle(value):
        return cycle(value)

    x = torch.zeros(4, 16)
    for fn in (cycle, closure(frozenset((1,))), closure(2**70)):
        assert _native.op_signature([ti.view(x).on_write(fn)], None) is None


def test_a_warm_launch_keeps_no_array_alive(random):
    x, bias, out = random(4, 16), random(16), random(4, 16)
    for _ in range(2):
        move[1](x, ti.view(out).on_write(plus, bias))
    alive = [weakref.ref(tensor) for tensor in (x, bias, out)]
    del x, bias, out
    gc.collect()
    assert [ref() for ref in alive] == [None] * 3


def test_ops_replay_the_arrays_and_views_that_they_make_of_a_view(random, monkeypatch):
    planned, start = [], operands.Call.__init__
    monkeypatch.setattr(operands.Call, "__init__", lambda call, name: planned.append(name) or start(call, name))
    for _ in range(3):
        words, scales, x = (random(4, 8) * 29).to(torch.uint8), random(4, 2), random(16)
        weights = decoded(words, scales, 2.0)
        assert torch.equal(ti.ops.matmul(int4(words, scales, 2.0), ti.view(x)), weights @ x)
    assert len(planned) <= 1


def test_a_tensor_is_held_natively_as_python_holds_it(random):
    x = random(6, 8)
    for tensor in (x, x.T[1::2, 2:], x[:1], x[2, 3], x[:0], x.expand(2, 6, 8), x > 4, torch.nn.Parameter(x.bfloat16())):
        ours, theirs = _native.hold_tensor(tensor), arrays.held(tensor)
        assert ours.owner is tensor
        for name in set(arrays.Array.__slots__) - {"owner"}:
            assert getattr(ours, name) == getattr(theirs, name), name
    for other in (torch._neg_view(x), x.to_sparse(), x.to("meta"), x.to(torch.complex64), np.zeros(3), None):
        assert _native.hold_tensor(other) is None
