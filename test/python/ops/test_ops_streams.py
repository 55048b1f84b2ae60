"""All the launches of an op's call go on one stream. The `check_` functions run in a child, on the fake driver."""

from types import SimpleNamespace

import numpy as np
import pytest

import tileir as ti
from tileir.frameworks import jax_op
from tileir.frameworks.operands import Call

from support.fake_frameworks import CupyArray, Producer, Tensor, current_streams, zeros
from support.fake_launches import frameworks, launches  # noqa: F401
from support.gpu_torch import DELAY_CYCLES, torch  # noqa: F401

CARD, SIDE = 1, 0x71  # the fake encodes no tensor maps of f32, and its second card needs none


def test_on_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


def plain(*shape):
    return zeros(None, CARD, shape)


def overlapping_norm(last):
    x = ti.view(plain(3, 64))
    ti.ops.rms_norm(x[:2], last(64), out=x[1:])


def overlapping_attention(last):
    q = plain(1, 1, 16, 16)
    ti.ops.attention(q, plain(1, 1, 16, 16), last(1, 1, 16, 16), out=q)


CALLS = {
    "matmul": lambda last: ti.ops.matmul(plain(8, 4096), plain(4096, 8), out=last(8, 8)),
    "sum": lambda last: ti.ops.sum(plain(1, 2**17), axis=1, out=last(1)),
    "softmax": lambda last: ti.ops.softmax(plain(1, 2**17), out=last(1, 2**17)),
    "rms_norm": overlapping_norm,
    "attention": overlapping_attention,
}


@pytest.mark.usefixtures("frameworks")
@pytest.mark.parametrize("kind", [Tensor, CupyArray])
@pytest.mark.parametrize("op", CALLS)
def check_the_last_array_may_choose_the_stream(fake, op, kind):
    for stream in (SIDE, 0x81, 0):
        current_streams[CARD] = stream
        CALLS[op](lambda *shape: zeros(kind, CARD, shape))
        found = launches(fake, "stream")
        assert len(found) > 1 and set(found) == {(stream,)}


@pytest.mark.usefixtures("frameworks")
def check_the_first_of_two_frameworks_chooses(fake, monkeypatch):
    import cupy

    current_streams[CARD] = SIDE
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda card: type("Stream", (), {"ptr": 0x91}))
    x = ti.view(zeros(Tensor, CARD, (3, 64)))
    ti.ops.layer_norm(plain(2, 64), zeros(CupyArray, CARD), x[1], out=x[1:])
    assert launches(fake, "stream") == [(0x91,)] * 2  # the first copies the bias, and takes no CuPy argument


@pytest.mark.usefixtures("frameworks")
def check_a_replay_follows_the_current_stream(fake):
    a, b = zeros(Tensor, CARD, (8, 4096)), zeros(Tensor, CARD, (4096, 8))
    for stream in (SIDE, 0x81):
        current_streams[CARD] = stream
        ti.ops.matmul(a, b)
        assert launches(fake, "stream") == [(stream,)] * 2


@pytest.mark.usefixtures("frameworks")
@pytest.mark.parametrize("first", [None, Producer])
def check_scratch_is_of_the_streams_framework_and_the_result_of_the_first(fake, first):
    current_streams[CARD] = SIDE
    call = Call("op")
    call.input("a", zeros(first, CARD)), call.input("b", zeros(Tensor, CARD))
    assert type(call.output(None, (4,), ti.f32).value) is type(plain(1))
    assert type(call.scratch((4,), ti.f32).value) is Tensor


def check_buffers_that_xla_lends_keep_its_stream(fake):
    def lent(stream, *shape):
        return jax_op._lent(SimpleNamespace(stream=stream), zeros(Producer, CARD, shape))

    for stream in (SIDE, 0x81):  # the second time, the launches are warm
        ti.ops.sum(lent(stream, 1, 2**17), axis=1)
        found = launches(fake, "stream")
        assert len(found) > 1 and set(found) == {(stream,)}  # one of them takes only scratch and a new result
        ti.ops.copy(ti.view(lent(stream, 64)).window((1,), (64,)), ti.view(lent(stream, 64)))
        assert launches(fake, "stream") == [(stream,)]


@pytest.mark.parametrize("busy", ["side", "default"])
def test_a_split_product_of_device_arrays_into_a_tensor(torch, busy):  # noqa: F811
    random, side = np.random.default_rng(0), torch.cuda.Stream()
    for _ in range(5):
        a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((64, 65536), (65536, 64)))
        operands, out = (ti.to_device(a), ti.to_device(b)), torch.zeros(64, 64, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side if busy == "side" else torch.cuda.default_stream()):
            torch.cuda._sleep(DELAY_CYCLES)
        with torch.cuda.stream(side):
            found = ti.ops.matmul(*operands, out=out).cpu().numpy()
        np.testing.assert_array_equal(found, a.astype(np.float32) @ b.astype(np.float32))
