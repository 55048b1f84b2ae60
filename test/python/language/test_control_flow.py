"""Run-time control flow. Each scalar program runs in a kernel, and as the plain Python that gives the answer."""

import dataclasses
import importlib.util
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import tileir as ti


@ti.function
def branches(n):
    if n < 0:
        kind = -1
    elif n % 2 and not n > 8:
        kind = n * 3
    else:
        kind: int = 7
    return kind + (100 if 2 < n <= 6 else 0) + (n and 1000) + (n % 3 or 10000)


@ti.function
def steps_of_either_sign(n):
    total = 0
    for i in range(n, -3, -2):
        total = total * 3 + i
    for i in range(-4, 9, n if n else 1):
        total += i * i
    for i in range(9, -4, n if n else 1):
        total -= i
    return total


@ti.function
def break_continue_and_else(n):
    total = 0
    for i in range(n):
        if i % 3 == 0:
            continue
        for j in range(i):
            if j * i > 20:
                break
            total += j
        else:
            total += 1000
        if total > 4500:
            break
    return total


@ti.function
def every_path_leaves_the_loop(n):
    for i in range(n):
        if i % 3:
            return i
        break
    return -n


@ti.function
def index_after_the_loop(n):
    for i in range(20):
        if i * i > n:
            break
    return i


@ti.function
def collatz(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@ti.function
def return_from_nested_loops(n):
    if n < 2:
        return -1
    for a in range(2, n):
        b = 2
        while b <= a:
            if a * b == n:
                return a * 100 + b
            b += 1
    return 0


@ti.function
def endless_while(n):
    while True:
        last = n
        n += 5
        if n > 11:
            return last


@ti.function
def assignment_in_the_test(n):
    total = 0
    while (n := n - 2) > 0:
        total += n
    return total * 100 + n


@ti.function
def unrolled_with_a_run_time_break(n):
    total = 0
    for weight in (1, 10, 100, 1000):
        if weight > n * 20:
            break
        total += weight
    return total


@ti.function
def assigned_only_where_it_goes_on(n):
    if n > 0:
        if n > 8:
            return 8
        value = n * 2
    else:
        value = -n
    return value + 1


@ti.function
def first_trip_differs(n):
    first, a, b = True, 0, 1
    for _ in range(n):
        if first:
            b = 2
        first = False
        a, b = b, a + b
    return a


class Pair(NamedTuple):
    low: int
    high: int


@dataclasses.dataclass
class Tally:
    count: int
    name: str = "tally"


@ti.function
def containers(n):
    pair, table, tally, items = Pair(0, 1), {"sum": 0, "fixed": 3}, Tally(0), [0, 0]
    for i in range(n):
        pair = Pair(pair.high, pair.low + pair.high)
        table = {**table, "sum": table["sum"] + i}
        if i % 2:
            tally.count += 1
            items[1] += i
    return pair.low + table["sum"] * 100 + tally.count * 10**4 + items[1] * 10**5 + len("abcd"[: table["fixed"]])


@ti.function
def closures(n):
    total = 0

    def add(amount):
        nonlocal total
        if amount > 2:
            total += amount

    for i in range(n):
        add(i)
    return total


@ti.function
def builtins(n):
    return min(n, 4) * 1000 + max([n, 2, -n]) * 10 + abs(n) + int(float(n) * 1.5) + bool(n) + divmod(n, 4)[1]


class Doubler:
    def count(self, n):
        return 2 * n


class Counter(Doubler):
    def __init__(self):
        self.__total = 0

    @ti.function
    def count(self, n):
        for i in range(n):
            self.__total += super().count(i)
        return self.__total


def methods(n):
    return Counter().count(n)


PROGRAMS = (
    branches, steps_of_either_sign, break_continue_and_else, index_after_the_loop, collatz, return_from_nested_loops,
    endless_while, assignment_in_the_test, unrolled_with_a_run_time_break, assigned_only_where_it_goes_on,
    first_trip_differs, containers, closures, builtins, every_path_leaves_the_loop, methods,
)  # fmt: skip


def test_programs_agree_with_python(device):
    @ti.kernel
    def run(inputs: ti.View, out: ti.ViewMut):
        block = ti.block_id(0)
        for row, program in enumerate(PROGRAMS):
            out.write((row, block), program(inputs.read((block,))))

    inputs = np.arange(-3, 14)
    out = np.zeros((len(PROGRAMS), len(inputs)), np.int64)
    device.run(run[len(inputs)], inputs, out)
    for program, row in zip(PROGRAMS, out):
        assert row.tolist() == [program(n) for n in inputs.tolist()], program.__name__


def test_tiles_are_carried_and_python_numbers_take_their_type(device):
    @ti.kernel
    def run(x: ti.View, out: ti.ViewMut, rows: int):
        total, peak, halves = 0, -ti.inf, [0.0, 0.0]
        for row in range(rows):
            tile = x.read((row, 0), (5,))
            total += tile
            peak = ti.maximum(peak, tile)
            if row % 2 == 0:
                halves[0] += tile
            else:
                halves[1] += tile
        assert (total.dtype, total.shape, peak.dtype) == (ti.f32, (5,), ti.f32)
        for place, result in enumerate((total, peak, *halves)):
            out.write((place, 0), result)

    x, out = np.arange(35, dtype=np.float32).reshape(7, 5) % 11, np.ones((4, 5), np.float32)
    device.run(run[1], x, out, 7)
    np.testing.assert_array_equal(out, [x.sum(0), x.max(0), x[::2].sum(0), x[1::2].sum(0)])
    device.run(run[1], x, out, 0)
    np.testing.assert_array_equal(out[:, 0], [0, -np.inf, 0, 0])


def test_what_python_skips_is_not_run(device):
    @ti.kernel
    def run(x: ti.View, out: ti.ViewMut, step: int):
        i = ti.block_id(0)
        if i >= 5:
            return
        out.write((i,), 1 if i < x.shape[0] and x.read((i,)) > 0 else 2)
        for _ in range(0, 10, step):
            out.write((i,), 99)

    out = np.zeros(5, np.int32)
    device.run(run[8], np.array([1, -1, 1]), out, 0)
    assert out.tolist() == [1, 2, 1, 2, 2]


def test_a_loop_without_a_run_time_jump_is_a_plain_for():
    @ti.kernel
    def run(x: ti.ViewMut, *, stop_early: bool):
        for i in range(4):
            if stop_early:
                break
            x.write_checked((i,), i)

    text = run.compile(np.zeros(4, np.int32), stop_early=False).ir("tile")
    assert "scf.for" in text and "scf.while" not in text


def changes_type(x, n):
    value = ti.zeros((4,), ti.i32)
    for _ in range(n):
        value = value * 0.5  # here
    x.write((0,), value)


def changes_shape(x, n):
    value = ti.zeros((4,), ti.f32)
    if n > 0:
        value = ti.zeros((2,), ti.f32)
    x.write((0,), value)  # here


def one_path_only(x, n):
    if n > 0:
        value = 1
    x.write((0,), value)  # here


def assigned_in_the_loop(x, n):
    for i in range(n):
        value = i
    x.write((0,), value)  # here


def found_or_not(x, n):
    for i in range(n):
        if i * i > n:
            found = i
            break
    else:
        found = -1
    x.write((0,), found)  # here


def two_views(x, n):
    part = x[1:]
    if n > 0:
        part = x.window((2,), (3,))
    part.write((0,), 1)  # here


def two_barriers(x, n):
    (ti.barrier() if n > 0 else ti.barrier(2)).wait()  # here


def grows_a_list(x, n):
    items = []
    for i in range(n):  # here
        items.append(i)


def escapes(x, n):
    holder = Tally(0)
    if n > 0:
        holder.extra = x.read((0,))
    x.write((0,), holder.extra)  # here


def tile_as_condition(x, n):
    if ti.arange(4) > n:  # here
        pass


def plain_helper(n):
    return 1 if n > 0 else 2  # here


def calls_a_plain_helper(x, n):
    plain_helper(n)


def run_time_list_index(x, n):
    for i in range(2):
        x.write((0,), [1, 2][i])  # here


def zero_step(x, n):
    for _ in range(0, n, 0):  # here
        pass


def never_ends(x, n):
    while True:  # here
        x.write((0,), 1)


def never_ends_and_emits_nothing(x, n):
    while True:  # here
        pass


def unrolls_too_far(x, n):
    for _ in ti.static_range(10**9):  # here
        pass


def recursion(x, n):
    def count(m):
        return 0 if m == 0 else 1 + count(m - 1)  # here

    count(n)


def python_fails(x, n):
    {}["missing"]  # here


def returns_a_value(x, n):  # here
    return n


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (changes_type, r"`value` is a tile of i32 .* before the run-time loop .* a tile of f32"),
        (changes_shape, r"`value` is .* shape \(2,\) on one path .* shape \(4,\) on the other"),
        (one_path_only, "`value` is assigned on only some paths"),
        (assigned_in_the_loop, "`value` is first assigned inside the run-time loop"),
        (found_or_not, "`found` is assigned on only some paths"),
        (two_views, "`part` is a view on one path .* another"),
        (two_barriers, "a Barrier or another"),
        (grows_a_list, "the list `items` gains or loses items"),
        (escapes, "made inside the run-time branch"),
        (tile_as_condition, "ti.where"),
        (calls_a_plain_helper, "@ti.function"),
        (run_time_list_index, "ti.static_range"),
        (zero_step, "step must not be 0"),
        (never_ends, "has not ended"),
        (never_ends_and_emits_nothing, "has not ended"),
        (unrolls_too_far, "at most 4096 trips"),
        (recursion, "recursion"),
        (python_fails, "KeyError"),
        (returns_a_value, "returns nothing"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_give_the_line(body, message):
    body.__annotations__["x"] = ti.ViewMut
    with pytest.raises(ti.CompileError, match=message) as refusal:
        ti.kernel(body).compile(np.zeros(8, np.float32), 3)
    file, line = refusal.value.where
    with open(file, encoding="utf-8") as source:
        assert file == __file__ and source.readlines()[line - 1].endswith("# here\n")


def test_a_python_exception_is_the_cause():
    with pytest.raises(ti.CompileError) as refusal:
        ti.kernel(python_fails).compile(np.zeros(1), 0)
    assert isinstance(refusal.value.__cause__, KeyError)


COUNTING = """\
import tileir as ti

@ti.kernel
def compté(out: ti.ViewMut, n):
    é = 0  # déjà
    for i in range(n):
        é += i
    out.write((0,), é)
"""


def load(path):
    spec = importlib.util.spec_from_file_location("counting", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.compté


def test_source_with_a_bom_crlf_and_accents(device, tmp_path):
    path = tmp_path / "un noyau é.py"
    path.write_bytes(COUNTING.replace("\n", "\r\n").encode("utf-8-sig"))
    out = np.zeros(1, np.int32)
    device.run(load(path)[1], out, 5)
    assert out[0] == 10


def test_source_edited_after_loading_is_not_compiled(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(COUNTING, encoding="utf-8")
    kernel = load(path)
    path.write_text(COUNTING.replace("+=", "-="), encoding="utf-8")
    with pytest.raises(ti.CompileError, match="no longer holds the code that was loaded"):
        kernel.compile(np.zeros(1, np.int32), 5)


def test_without_source_only_run_time_control_flow_is_refused():
    namespace = {}
    exec(COUNTING, namespace)
    with pytest.raises(ti.CompileError, match="needs the function's source"):
        namespace["compté"].compile(np.zeros(1, np.int32), 5)
    exec(COUNTING.replace("range(n)", "range(5)"), namespace)
    out = np.zeros(1, np.int32)
    namespace["compté"][1](out, 0)
    assert out[0] == 10


def test_the_trace_is_the_same_in_every_process(tmp_path):
    script = tmp_path / "trace.py"
    script.write_text(
        "import runpy, tileir as ti\n"
        "from tileir import facts, language\n"
        f"programs = runpy.run_path({__file__!r})['PROGRAMS']\n"
        "def run(n): [program(n) for program in programs]\n"
        "print(language.trace(run, language.flatten((1,))[0], [int], [None], {}, facts.Options()))\n"
    )
    texts = [
        subprocess.check_output([sys.executable, script], env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    ]
    assert b"scf.while" in texts[0] and texts[0] == texts[1]
