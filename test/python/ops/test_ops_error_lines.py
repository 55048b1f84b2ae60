"""A bad value that only the device sees is reported at the line that called the op.

The `check_` functions run in a child, on the fake driver.
"""

import ctypes

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import cuda

from support.fake_frameworks import zeros
from support.fake_launches import launches

CARD = 1  # the fake encodes no tensor maps of f32, and its second card needs none


def first_caller(a, b, ends):
    return ti.ops.grouped_matmul(a, b, ends)


def second_caller(a, b, ends):
    return ti.ops.grouped_matmul(a, b, ends)


def line_of(caller):
    return __file__, caller.__code__.co_firstlineno + 1


def test_each_caller_is_named(device):
    torch = pytest.importorskip("torch")
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    a, b, ends = (x.to(device.name) for x in (torch.ones(8, 16), torch.ones(2, 16, 16), torch.tensor([4, 8])))
    first_caller(a, b, ends)
    ends[1] = 9
    for caller in (second_caller, first_caller):  # both are replays
        with pytest.raises(ti.KernelAssertionError, match=r"ends\[1\] is 9.*segments.py:\d+") as caught:
            caller(a, b, ends)
            ti.synchronize()
        assert caught.value.where == line_of(caller)


def test_on_the_fake_driver(run_checks):
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


def check_a_late_failure_names_the_call_that_failed(fake):
    a, b = zeros(None, CARD, (8, 16)), zeros(None, CARD, (2, 16, 16))
    ends, callers = ti.to_device(np.array([4, 9]), CARD), [first_caller, first_caller, second_caller] * 2
    for caller in callers:
        caller(a, b, ends)
    status = ctypes.addressof(cuda.gpu(CARD)._status)
    tags = [words[words.index(status) + 1] for (words,) in launches(fake, "words")]
    assert tags[:3] == tags[3:]
    for caller, tag in zip(callers, tags, strict=True):
        sites, _ = cuda.gpu(CARD)._tagged[tag >> 32]
        site = next(index for index, site in enumerate(sites) if site.error == "KernelAssertionError")
        ctypes.c_int64.from_address(status).value = tag + site
        with pytest.raises(ti.KernelAssertionError, match=r"segments.py:\d+") as caught:
            ti.synchronize()
        assert caught.value.where == line_of(caller)
