"""Run-time values where Python wants compile-time ones: in text, in `range` and in `assert`."""

import inspect

import numpy as np
import pytest

import tileir as ti

X = np.array([-4, 5], np.int8)


@ti.kernel
def use(x: ti.View, n: int, *, body):
    body(x, n)


def refusal(body, marked=True):
    """The message for `body`, whose error must name the line that `# here` marks, or else its only line."""
    with pytest.raises(ti.CompileError) as caught:
        use[1](X, 3, body=ti.function(body) if marked else body)
    lines, first = inspect.getsourcelines(body)
    assert caught.value.where == (__file__, first + max(i * ("# here" in line) for i, line in enumerate(lines)))
    return caught.value.message


def test_f_strings_print_values(device, capfd):
    @ti.function
    def helper(n):
        ti.print(f"{n=} {n + 1!s} {n if n > 0 else -n}")

    @ti.kernel
    def run(x: ti.View, n: int, *, width: int, name: str):
        ti.print(f"n is {n}, of {x.shape}", n, f"{n}{n}", sep="|")
        ti.print(f"{width:0{width}d} {name!r:>6} {{n}} 100%d {n}")
        ti.print(f"cell {x.read((0,), (2,))}.")
        helper(n)
        ti.print("<a run-time i64> {n} %s", f"{'<a run-time i64>'}")

    device.run(run[1], X, 7, width=3, name="é")
    assert capfd.readouterr().out.splitlines() == [
        "n is 7, of (2,)|7|77",
        "003    'é' {n} 100%d 7",
        "[0] cell -4.",
        "[1] cell 5.",
        "n=7 8 7",
        "<a run-time i64> {n} %s <a run-time i64>",
    ]


def test_other_functions_named_print_get_text(capfd):
    seen = []

    @ti.kernel
    def run(n: int):
        pprint = seen.append
        pprint(f"{1.5:.2f} {'a'!r} {n}")
        print(f"{n:4d} and {n}")
        ti.print(f"{n}")

    run[1](7)
    assert seen == ["1.50 'a' <a run-time i64>"]
    assert sorted(capfd.readouterr().out.splitlines()) == ["7", "<a run-time i64> and <a run-time i64>"]


def made_earlier(x, n):
    text = f"{n:d}"
    ti.print(text)  # here


def with_percent_d(x, n):
    ti.print("%d" % n)  # noqa: UP031  # here


def plain_f_string(x, n):
    ti.print(f"{n}")  # here


@pytest.mark.parametrize(
    "body",
    [
        lambda x, n: ti.print(str(n)),
        lambda x, n: ti.print(repr(x.shape)),
        lambda x, n: ti.print("%s" % n),  # noqa: UP031
        lambda x, n: ti.print("%d of %d" % (1, n)),  # noqa: UP031
        lambda x, n: ti.print("%.2f" % (n / 2)),
        lambda x, n: ti.print("{:5}".format(n)),  # noqa: UP032
        lambda x, n: ti.print("n is " + f"{n}"),
        lambda x, n: ti.print(f"n is {str(n)}"),  # noqa: RUF010
        lambda x, n: ti.print({"n": n}),
        lambda x, n: ti.print(1, 2, sep=f"{n}"),
        made_earlier,
        with_percent_d,
    ],
)
def test_text_that_lacks_its_value_is_refused(body):
    assert 'pass it by itself: `ti.print("n is", n)`' in refusal(body)


def test_an_f_string_in_a_plain_helper_is_refused():
    assert "@ti.function" in refusal(plain_f_string, marked=False)


def test_a_format_spec_is_refused():
    def body(x, n):
        ti.print(f"{n / 2:.3f}")  # here

    assert refusal(body) == "ti.print cannot apply the format `:.3f` to a run-time value. Leave it out."


def test_assertions():
    def compile_time(x, n):
        assert x.ndim == 2, f"rank {x.ndim}, n {n:d}"  # here

    assert refusal(compile_time).startswith("AssertionError: rank 1, n <a run-time i64>")


def chosen(x, n):
    for i in range(n) if n > 2 else range(2):  # here
        ti.print(i)


def named(x, n):
    steps = range(  # here
        0,
        n,
    )
    for i in steps:
        ti.print(i)


def plain_loop(x, n):
    for i in range(n):  # here
        ti.print(i)


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        (chosen, True),
        (named, True),
        (plain_loop, False),
        (lambda x, n: reversed(range(n)), True),
        (lambda x, n: enumerate(range(1, n)), True),
        (lambda x, n: ["é" * i for i in range(0, 8, n)], True),
        (lambda x, n: ("é", 2 in range(x.shape[0])), True),
    ],
)
def test_a_run_time_range_outside_a_for_is_refused(body, marked):
    message = refusal(body, marked)
    assert "only written out as `for i in range(...):`" in message
    assert "`range(n if c else m)`" in message


@pytest.mark.parametrize(
    "body",
    [
        lambda x, n: [1, 2][n],
        lambda x, n: range([1, 2][n]),
    ],
)
def test_other_integers_keep_their_remedy(body):
    assert refusal(body).endswith("Make it a keyword-only parameter, or the index of a ti.static_range loop.")


def test_a_run_time_choice_of_ranges_is_refused():
    def body(x, n):
        for i in range(3) if n > 2 else range(2):  # here
            ti.print(i)

    assert "`for i in range(n if c else m)`" in refusal(body)


def test_the_remedies_for_range_work(device):
    @ti.kernel
    def run(out: ti.ViewMut, n: int, m: int):
        total = 0
        for i in range(n if n > m else m):
            total += i
        for i in range(n - 1, -1, -1):
            total = 10 * total + i
        out.write((0,), total)

    out = np.zeros(1, np.int64)
    device.run(run[1], out, 3, 5)
    assert out[0] == 10210
