"""A call that looks like an earlier one skips the op's planning, and still gives the result of its own arguments."""

import sys
import weakref

import pytest

import tileir as ti
from tileir.frameworks import operands, replay

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture
def random(device):
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape).to(device.name)


@pytest.fixture
def planned(monkeypatch):
    """The names of the ops that have run their own Python."""
    names, start = [], operands.Call.__init__

    def noted(call, name):
        names.append(name)
        start(call, name)

    monkeypatch.setattr(operands.Call, "__init__", noted)
    return names


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def plus(value, other):
    return value + other


def with_epilogue(a, b, bias):
    ti.ops.matmul(a, b, out=ti.view(out := a.new_empty(len(a), len(bias))).on_write(plus, bias))
    return out


def convolved(x, w):
    windows = x.unfold(1, w.shape[1], 1).unfold(2, w.shape[2], 1)
    return torch.einsum("npqcrs,krsc->npqk", windows, w)


CASES = {
    "copy": (lambda x: ti.ops.copy(x.permute(2, 0, 1)), lambda x: x.permute(2, 0, 1), [(3, 4, 5)]),
    "attention": (ti.ops.attention, F.scaled_dot_product_attention, [(1, 2, 5, 8)] * 3),
    "matmul": (ti.ops.matmul, torch.matmul, [(2, 3, 8), (8, 5)]),
    "matmul in parts": (ti.ops.matmul, torch.matmul, [(3, 1024), (1024, 5)]),
    "epilogue": (with_epilogue, lambda a, b, bias: a @ b + bias, [(3, 8), (8, 5), (5,)]),
    "conv2d": (ti.ops.conv2d, convolved, [(1, 3, 3, 8), (5, 1, 1, 8)]),
    "conv2d by im2col": (ti.ops.conv2d, convolved, [(1, 3, 3, 8), (5, 2, 2, 8)]),
    "layer_norm": (ti.ops.layer_norm, lambda x, w, b: F.layer_norm(x, (9,), w, b), [(3, 9), (9,), (9,)]),
    "softmax in parts": (ti.ops.softmax, lambda x: x.softmax(-1), [(1, 40_000)]),
    "sum in parts": (lambda x: ti.ops.sum(x, axis=(1,)), lambda x: x.sum(1), [(1, 40_000)]),
    "topk": (lambda x: ti.ops.topk(x, 2)[1], lambda x: x.topk(2)[1], [(3, 7)]),
    "argmax": (lambda x: ti.ops.argmax(x, axis=0), lambda x: x.argmax(0), [(7, 3)]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_call_has_its_own_result(random, case):
    op, reference, shapes = CASES[case]
    calls = [[random(*shape) for shape in shapes] for _ in range(3)]
    for result, args in zip([op(*args) for args in calls], calls):
        assert_close(result, reference(*args))


@pytest.mark.parametrize("case", CASES)
def test_a_repeated_call_is_not_planned(random, planned, case):
    op, reference, shapes = CASES[case]
    op(*(random(*shape) for shape in shapes))
    planned.clear()
    args = [random(*shape) for shape in shapes]
    assert_close(op(*args), reference(*args))
    assert planned == []


def test_overlaps_are_tested_on_every_call(random):
    size = 10_000
    for start, to in [(0, size), (0, size - 1), (0, 1), (0, size), (size - 1, 0), (4, 4), (0, 4), (0, 4), (0, size)]:
        x = random(2 * size)
        expected = x.clone()
        expected[to : to + size] = x[start : start + size]
        assert ti.ops.copy(x[start : start + size], out := x[to : to + size]) is out
        assert torch.equal(x, expected)


def test_an_overlap_is_refused_after_a_good_call(random):
    q = random(1, 1, 4, 8)
    memory = random(36)
    ti.ops.attention(q, q, q, out=memory[:32].view(q.shape), lse=memory[32:].view(1, 1, 4))
    with pytest.raises(ti.LaunchError, match="`lse` overlaps `out`"):
        ti.ops.attention(q, q, q, out=memory[:32].view(q.shape), lse=memory[28:32].view(1, 1, 4))


def test_an_argument_that_is_passed_twice(random):
    q, k, v = (random(1, 1, 6, 8) for _ in range(3))
    for args in [(q, q, q), (k, k, k), (q, k, v), (v, v, v)]:
        assert_close(ti.ops.attention(*args), F.scaled_dot_product_attention(*args))
    x = random(11)
    assert ti.ops.copy(x, x) is x
    assert ti.ops.copy(x, same := x[:]) is same


def test_what_differs_between_calls_is_seen(random):
    x = random(1, 1, 8, 8)
    for q in (x, x.transpose(2, 3)):
        for settings in ({"scale": 0.5}, {"scale": 2.0}, {"scale": 2}, {}):
            for causal in (False, True):
                expected = F.scaled_dot_product_attention(q, x, x, is_causal=causal, **settings)
                assert_close(ti.ops.attention(q, x, x, causal=causal, **settings), expected)
    for dtype in (torch.float32, torch.int32):
        assert torch.equal(ti.ops.copy(x.to(dtype)), x.to(dtype))
        assert ti.ops.copy(x.to(dtype)).dtype == dtype


def test_views_are_replayed_with_their_own_parts(random, planned):
    def times(factor):
        return lambda value, other: value * factor + other

    for factor, shift in [(2, 1.0), (2, 1.0), (3, 1.0), (3, 5.0)]:
        x, out = random(13), random(13)
        assert ti.ops.copy(x, view := ti.view(out).on_write(times(factor), shift)) is view
        assert_close(out, x * factor + shift)
    assert len(planned) <= 3


def test_a_tensor_is_refused_after_a_good_call(random):
    x = random(14)
    ti.ops.copy(x)
    with pytest.raises(ti.LaunchError, match="lazily negated"):
        ti.ops.copy(torch._neg_view(x))
    with pytest.raises(ti.LaunchError, match="no strided memory"):
        ti.ops.copy(x.to_sparse())


def test_plans_keep_no_arrays_alive(random):
    x = random(3, 15)
    alive = [weakref.ref(x), weakref.ref(ti.ops.copy(x))]
    del x
    assert [ref() for ref in alive] == [None, None]


def test_old_plans_are_dropped(random, planned, monkeypatch):
    monkeypatch.setattr(replay, "_MAX_PLANS", 1)
    for size in (16, 17, 16, 16):
        x = random(size)
        assert torch.equal(ti.ops.copy(x), x)
    assert len(planned) == 3


def test_every_kernel_of_the_library_is_recorded():
    """A replay would leave out the launches of any other."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tileir.ops.")]
    kinds = {type(value) for module in modules for value in vars(module).values() if isinstance(value, ti.Kernel)}
    assert kinds == {replay._Kernel}


def test_a_replay_returns_the_view_it_was_given_and_sees_its_function_change(random, planned):
    a, b, out, factor = random(16, 16), random(16, 16), random(16, 16), [2.0]
    view = ti.view(out).on_write(lambda value, shift: value * factor[0] + shift, 3)
    for factor[0] in (2.0, 2.0, 5.0):
        assert ti.ops.matmul(a, b, out=view) is view
        assert_close(out, a @ b * factor[0] + 3)
    assert planned == ["matmul"] * 2
