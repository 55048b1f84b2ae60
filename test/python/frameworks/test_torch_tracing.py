"""PyTorch's tracers see no launch, so one is refused unless it is inside a custom op."""

import pytest

import tileir as ti

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.trace", "ignore::torch.jit.TracerWarning")

TRACERS = {
    "jit": lambda fn, x: torch.jit.trace(fn, x, check_trace=False),
    "make_fx": lambda fn, x: make_fx(fn)(x),
    "pre_dispatch": lambda fn, x: make_fx(fn, pre_dispatch=True)(x),
    "fake": lambda fn, x: make_fx(fn, tracing_mode="fake", _allow_non_fake_inputs=True)(x),
}
KEPT = ti.view(torch.ones(8)), ti.view(torch.ones(8))


@ti.kernel
def double(x: ti.View, y: ti.ViewMut):
    y.write((0,), x.read((0,), (8,)) * 2)


def launched(x):
    double[1](x, y := torch.empty_like(x))
    return y


def on_kept_views(x):
    double[1](*KEPT)
    return x + 1


CALLS = {
    "launch": launched,
    "op": ti.ops.copy,
    "op on a view": lambda x: ti.ops.copy(ti.view(x)[::-1]),
    "launch on kept views": on_kept_views,
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("call", CALLS)
def test_a_trace_is_refused_even_when_warm(tracer, call):
    x = torch.arange(8.0)
    expected = CALLS[call](x)
    with pytest.raises(ti.LaunchError, match=r"cannot record a launch.*ti\.torch_op"):
        TRACERS[tracer](lambda x: CALLS[call](x), x)
    assert torch.equal(CALLS[call](x), expected)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_custom_op_is_traced(tracer):
    op = ti.torch_op(lambda x: ti.ops.copy(launched(x)), fake=torch.empty_like)
    graph = TRACERS[tracer](lambda x: op(x) + 1, torch.ones(8))
    assert graph(torch.arange(8.0)).tolist() == [1, 3, 5, 7, 9, 11, 13, 15]


def test_jit_replays_an_autograd_function():
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: ti.ops.copy(launched(x)))

    graph = TRACERS["jit"](lambda x: Doubled.apply(x) + 1, torch.ones(8))
    assert graph(torch.arange(8.0)).tolist() == [1, 3, 5, 7, 9, 11, 13, 15]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_trace_without_gradients_is_refused(mode):
    with mode(), pytest.raises(ti.LaunchError, match="cannot record a launch"):
        TRACERS["jit"](launched, torch.ones(8))


def test_a_traced_function_may_ask_for_the_device():
    graph = make_fx(lambda x: x + len(ti.device(x).name))(torch.ones(1))
    assert graph(torch.zeros(1)).item() == len("cpu")


def test_modes_that_record_no_graph_are_no_obstacle():
    from torch.utils.flop_counter import FlopCounterMode

    for mode in (torch.device("cpu"), FlopCounterMode(display=False)):
        with mode:
            assert [launched(torch.ones(8)).tolist() for _ in range(2)] == [[2] * 8] * 2
