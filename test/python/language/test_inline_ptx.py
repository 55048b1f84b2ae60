"""`ti.inline_ptx`: the GPU runs the text, and the CPU its twin."""

import re

import numpy as np
import pytest

import tileir as ti
from tileir import user_ptx

from support.assembler import assemble, find_ptxas

SPLIT = "\ufeff{ .reg .b32 low; // la moitié basse, pas $9 }\r\n  mov.b64 {low, $1}, $2; cvt.rn.f32.u32 $0, low; }\r\n"


@ti.kernel
def mixed(x: ti.View, small: ti.View, out: ti.ViewMut, n: int):
    words, codes = x.read((0, 0), (3, 37)), small.read((0,), (37,))
    majority = ti.inline_ptx(
        "lop3.b32 $0, $1, $2, $3, 0xE8;",
        *(words, words >> 3, ti.full((), 0xF0F0F0F0, ti.u32)),
        dtype=ti.u32,
        twin=lambda a, b, c: a & b | b & c | a & c,
    )
    low, high = ti.inline_ptx(
        SPLIT, n * ti.arange(37), dtype=(ti.f32, ti.i32), twin=lambda wide: (wide.astype(ti.u32), wide >> 32)
    )
    # It writes a result before it reads an operand, and then changes that operand.
    is_negative, chosen = ti.inline_ptx(
        "mov.b16 $1, 7; setp.lt.s16 $0, $2, 0; neg.s16 $2, $2; @$3 mov.b16 $1, $2;",
        *(codes, words % 2 == 0),
        dtype=(ti.bool, ti.i8),
        twin=lambda code, is_even: (code < 0, ti.where(is_even, -code, 7)),
    )
    half = ti.inline_ptx("cvt.rn.f16.f32 $0, $1;", 0.1, dtype=ti.f16, twin=lambda value: value)
    for row, tile in enumerate((majority, low, high, is_negative, chosen, half)):
        out.write((row, 0, 0), tile.broadcast_to((3, 37)))


def mixed_arguments():
    rng = np.random.default_rng(0)
    x, small = rng.integers(0, 2**32, (3, 37), np.uint32), rng.integers(-127, 128, 37, np.int8)
    return x, small, np.zeros((6, 3, 37)), -(3**25)


def test_the_text_and_its_twin_agree_with_numpy(device):
    x, small, out, n = mixed_arguments()
    device.run(mixed[1], x, small, out, n)
    wide, votes = n * np.arange(37), x & x >> 3 | (x | x >> 3) & 0xF0F0F0F0
    expected = votes, np.float32(wide % 2**32), wide >> 32, small < 0, np.where(x % 2, 7, -small), np.float16(0.1)
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_the_gpu_gets_the_text_once_and_not_the_twin():
    @ti.kernel
    def run(x: ti.ViewMut):
        text, value = "sin.approx.f32 $0, $2; cos.approx.f32 $1, $2;", x.read((0,))
        sine, cosine = ti.inline_ptx(text, value, dtype=[ti.f32] * 2, twin=lambda a: (ti.sin(a), ti.cos(a)))
        x.write((0,), sine * cosine)

    ptx = run.compile(np.zeros(1, np.float32)).ptx
    assert ptx.count("sin.approx") == 1 and "fma" not in ptx
    assert not assemble(mixed.compile(*mixed_arguments()).ptx).spilled_bytes


@ti.kernel
def apply(x: ti.ViewMut, *, body):
    x.write((0,), body(x.read((0,), (4,))))


def refusal(body):
    with pytest.raises(ti.CompileError) as caught:
        apply.compile(np.zeros(4, np.float32), body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno)
    return caught.value.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("abs.f32 $0, $1;\nfrobnicate.f32 $0, $1;\nneg.f32 $0, $0;", "`frobnicate.f32 $0, $1;` does not assemble: "),
        ("abs.f64 $0, $1;", "does not assemble: Arguments mismatch"),
        ("abs.f32 $0, $1", "does not assemble"),
    ],
)
def test_ptx_that_does_not_assemble_names_its_line(text, message):
    find_ptxas()
    assert message in refusal(lambda t: ti.inline_ptx(text, t, dtype=ti.f32, twin=abs))


def test_the_drivers_complaint_finds_the_line_too():
    where = ("/home/zoë/a\nb: }.py", 12)
    ptx = "first;\n" + user_ptx.enclosed("bad $0;", (32,), 1, ti.errors.SourceLine(*where)) + "last;\n"
    assert ptx.isascii()
    line = ptx[: ptx.index("bad")].count("\n") + 1
    log = "ptxas application ptx input, line {}; error   : Not a name of any known instruction: 'bad'"
    assert user_ptx.blamed(ptx, log.format(line)).where == where
    assert user_ptx.blamed(ptx, log.format(1)) is user_ptx.blamed(ptx, log.format(ptx.count("\n"))) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("abs.f32 $0, $2;", "has `$2`, and its registers are $0 to $1"),
        ("abs.f32 ${0:x}, $1;", "has `$`"),
        ("abs.f32 $1, $1;", "never writes the result $0"),
        ("abs.f32 $0, $1; } .entry other() {", "braces"),
        ("abs.f32 $0, $1; /* open", "has '/*'"),
        ("abs.f32\u00a0$0, $1;", r"has '\xa0'"),
        ("abs.f32 $0, $1;\0", r"has '\x00'"),
        (b"abs.f32 $0, $1;", "as a string"),
    ],
)
def test_the_text_stays_text(text, message):
    assert message in refusal(lambda t: ti.inline_ptx(text, t, dtype=ti.f32, twin=abs))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda t: ti.inline_ptx("mov.b32 $0, $1;", t, dtype=ti.f32, twin=None), "`twin` must be a function"),
        (lambda t: ti.inline_ptx("mov.b32 $0, $1;", t, dtype=float, twin=abs), "such as ti.f32"),
        (lambda t: ti.inline_ptx("mov.b32 $0, $1;", t, dtype=ti.f32, twin=lambda a: (a, a)), "the twin gives 2"),
        (lambda t: ti.inline_ptx("mov.b32 $0, $1;", t, dtype=ti.f32, twin=lambda a: a + ti.zeros(4)), "each element"),
        (lambda t: ti.inline_ptx("mov.b32 $0, $1;", t, dtype=ti.f32, twin=lambda a: t[0]), "from outside"),
        (lambda t: ti.inline_ptx("add.f32 $0, $1, $2;", t, t[:3], dtype=ti.f32, twin=max), "do not broadcast"),
    ],
)
def test_refusals(body, message):
    assert re.search(message, refusal(body))


def test_a_twin_may_branch_but_not_loop(device):
    @ti.function
    def relu(a):
        return a if a > 0 else a * 0

    @ti.function
    def halved(a):
        while a > 1:
            a /= 2
        return a

    def with_twin(twin):
        return lambda t: ti.inline_ptx("max.f32 $0, $1, 0.0;", t, dtype=ti.f32, twin=twin)

    device.run(apply[1], x := np.float32([-1, 2, -3, 4]), body=with_twin(relu))
    assert x.tolist() == [0, 2, 0, 4]
    with pytest.raises(ti.CompileError, match="a run-time loop cannot be used in the function of `inline_ptx`"):
        device.run(apply[1], x, body=with_twin(halved))
