"""The choice between two cards, on fake_driver.cpp: cuda:0 is an sm_90 with 132 SMs, and cuda:1 an sm_86 with 72.

The first test runs the others in a child that loads the fake.
"""

import ctypes
import dataclasses
import weakref

import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir.runtime import cuda

from support.fake_frameworks import CupyArray, Producer, Tensor, current_streams, zeros
from support.fake_launches import frameworks as frameworks
from support.fake_launches import launches
from support.matmuls import operands


def test_on_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


@pytest.fixture
def copy():
    """A kernel with empty caches."""

    @ti.kernel
    def copy(x: ti.View, y: ti.ViewMut):
        y.write((0,), x.read((0,), (64,)))

    return copy


def check_each_card_describes_itself(fake):
    found = [dataclasses.astuple(ti.device(zeros(None, card))) for card in (0, 1)]
    assert found == [("cuda:0", 132, "sm_90a"), ("cuda:1", 72, "sm_86")]


def check_the_arrays_choose_the_card_and_the_target(fake):
    on_card = [[ti.to_device(array, card) for array in operands(256, 256, 64, out=np.float16)] for card in (0, 1)]
    for card in (1, 0, 1, 0):  # the second on each card is a warm launch
        matmul[2, 1](*on_card[card])
    assert launches(fake, "card", "target") == [(1, 86), (0, 90)] * 2
    assert ".target sm_86" in matmul.compile(*on_card[1]).ptx


def check_another_card_may_be_current(fake, copy):
    x, y = zeros(None, 1), zeros(None, 1)
    with cuda.gpu(0).current():
        before = int(cuda._call("cuCtxGetCurrent"))
        for _ in range(2):
            copy[1](x, y)
            assert int(cuda._call("cuCtxGetCurrent")) == before
    assert launches(fake, "card") == [(1,), (1,)]


@pytest.mark.parametrize(("kind", "through_python"), [(Tensor, 2), (CupyArray, 4)])
def check_the_stream_is_that_of_the_arrays_card(fake, frameworks, copy, monkeypatch, kind, through_python):
    bound, bind = [], copy._program.bind
    monkeypatch.setattr(copy._program, "bind", lambda *call: bound.append(call) or bind(*call))
    on_card = [(zeros(kind, card), zeros(kind, card)) for card in (0, 1)]
    for streams in ({0: 0x70, 1: 0x71}, {0: 0x80, 1: 0x81}):
        current_streams.update(streams)
        for card in (1, 0):
            copy[1](*on_card[card])
    assert launches(fake, "card", "stream") == [(1, 0x71), (0, 0x70), (1, 0x81), (0, 0x80)]
    assert len(bound) == through_python  # tensors repeat natively, and ask for their stream there


def check_a_stream_of_the_other_card_is_refused(fake, copy):
    with pytest.raises(ti.LaunchError, match="could not launch the kernel"):
        copy.options(stream=0x70)[1](zeros(None, 1), zeros(None, 1))
    assert not fake.events()


@pytest.mark.parametrize("kind", [None, Tensor, CupyArray, Producer])
def check_arrays_on_two_cards_are_refused(fake, frameworks, copy, kind):
    current_streams.update({0: 0, 1: 0})
    (x0, y0), (x1, y1) = ((zeros(kind, card), zeros(kind, card)) for card in (0, 1))
    copy[1](x0, y0)
    copy[1](x1, y1)  # neither warm launch may serve the mixed call
    assert launches(fake, "card") == [(0,), (1,)]
    with pytest.raises(ti.LaunchError, match=r"x is on cuda:0 and y is on cuda:1\. Move all arrays"):
        copy[1](x0, y1)
    with pytest.raises(ti.LaunchError, match="x is on cuda:1 and y is on cuda:0"):
        copy[1](ti.view(x1)[::-1], y0)
    assert not fake.events()


def check_ops_answer_on_the_arrays_card(fake):
    a, b = ([ti.to_device(np.zeros((256, 256), np.float16), card) for card in (0, 1)] for _ in range(2))
    for card, target in ((0, 90), (1, 86)):
        assert ti.ops.matmul(a[card], b[card]).device == card
        assert set(launches(fake, "card", "target")) == {(card, target)}
    with pytest.raises(ti.LaunchError, match=r"cuda:0.*cuda:1"):
        ti.ops.matmul(a[0], b[1])
    assert not fake.events()


def check_a_saved_kernel_runs_on_each_card_that_can(fake, copy, tmp_path):
    on_card = [(zeros(None, card), zeros(None, card)) for card in (0, 1)]
    for card in (0, 1):
        copy.compile(*on_card[card]).save(tmp_path / str(card))
    for_hopper, for_both = ti.load(tmp_path / "0"), ti.load(tmp_path / "1")
    for card in (1, 0, 1, 0):
        for_both[1](*on_card[card])
    for_hopper[1](*on_card[0])
    assert launches(fake, "card", "target") == [(1, 86), (0, 86)] * 2 + [(0, 90)]
    with pytest.raises(ti.LaunchError, match="saved for sm_90a, and cuda:1 is an sm_86 GPU: compile it for sm_86"):
        for_hopper[1](*on_card[1])
    with pytest.raises(ti.LaunchError, match="x is on cuda:0 and y is on cuda:1"):
        for_both[1](on_card[0][0], on_card[1][1])


def check_a_failure_stays_with_its_card(fake, copy):
    on_card = [(zeros(None, card), zeros(None, card)) for card in (0, 1)]
    copy[1](*on_card[1])
    status, tag = fake.events()[0]["words"][12:14]  # after two arrays of three slots, the grid and its origin
    ctypes.c_int64.from_address(status).value = tag
    copy[1](*on_card[0])
    assert launches(fake, "card") == [(0,)]
    with pytest.raises(ti.OutOfBoundsError, match=r"test_two_cards\.py"):
        ti.synchronize()


def check_a_streamless_array_is_kept_until_its_own_card_is_done(fake, copy):
    copy.options(stream=0x71)[1](x := zeros(Producer, 1), zeros(None, 1))
    assert launches(fake, "card", "stream") == [(1, x.streams[-1])] == [(1, 0x71)]
    alive = weakref.ref(x)
    del x
    copy[1](zeros(Producer, 0), zeros(None, 0))  # the upload waits for cuda:0, and the launch lets go of what is done
    assert alive() is not None
    ti.synchronize()
    assert alive() is None


def check_a_saved_kernel_bumps_the_versions_of_what_it_writes(fake, frameworks, copy, tmp_path):
    x, y = zeros(Tensor, 0), zeros(Tensor, 0)
    current_streams.update({0: 0})
    copy.compile(x, y).save(tmp_path / "copy.tileir")
    saved = ti.load(tmp_path / "copy.tileir")
    for count in (1, 2, 3):  # the later ones are warm
        saved[1](x, y)
        assert (x._version, y._version) == (0, count)
