"""Python's state under run-time control flow is carried or refused, and a file's later edits never run."""

import abc
import collections
import contextlib
import contextvars
import ctypes
import datetime
import decimal
import enum
import functools
import hashlib
import importlib.util
import itertools
import linecache
import logging
import pathlib
import queue
import random
import re
import subprocess
import sys
import threading
import types
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import tileir as ti

COUNT = 0
TOTALS = [0]
SETTINGS = types.ModuleType("settings")
LOG = logging.getLogger(__name__)


class Slotted:
    __slots__ = ("__hidden", "at")

    def __init__(self):
        self.at = self.__hidden = 0

    def step(self):
        self.__hidden += 1
        return self.__hidden


def in_slots():
    s = Slotted()

    def step():
        s.at += 1

    return step, lambda: s.at


def in_private_slots():
    s = Slotted()
    return s.step, lambda: s.step() - 1


def in_a_deque():
    ring = collections.deque([0, 0], maxlen=2)
    return lambda: ring.append(ring[-1] + 1), lambda: ring[-1]


def in_a_class():
    class Counter:
        count = 0

        @classmethod
        def step(cls):
            cls.count += 1

    return Counter().step, lambda: Counter.count


def over_a_class_attribute():
    class Counter:
        count = 0

        def step(self):
            self.count += 1

    counter = Counter()
    return counter.step, lambda: counter.count + 100 * Counter.count


def count_globally():
    global COUNT
    COUNT += 1


def in_a_global():
    global COUNT
    COUNT = 0
    return lambda: count_globally(), lambda: COUNT


def in_a_global_list():
    TOTALS[0] = 0

    def step():
        LOG.debug("logging is no state")
        TOTALS[0] += 1

    return step, lambda: TOTALS[0]


def in_a_module():
    SETTINGS.count = 0

    def step():
        SETTINGS.count += 1

    return step, lambda: SETTINGS.count


def in_a_default():
    def step(by=1, total=[0]):  # noqa: B006
        total[0] += by
        return total[0]

    return step, lambda: step(0)


def in_an_attribute_of(find):
    find().count = 0

    def step():
        find().count += 1

    return step, lambda: find().count


def in_a_thread_local():
    local = threading.local()
    return in_an_attribute_of(lambda: local)


def in_an_enum():
    member = enum.Enum("Mode", "A").A
    return in_an_attribute_of(lambda: member)


def behind_a_weak_reference():
    return in_an_attribute_of(weakref.ref(in_a_module))


def behind_a_weak_proxy():
    proxy = weakref.proxy(in_a_default)
    return in_an_attribute_of(lambda: proxy)


def in_a_cache():
    return in_an_attribute_of(functools.cache(lambda: types.SimpleNamespace()))


def in_a_bounded_cache():
    return in_an_attribute_of(functools.lru_cache(lambda: types.SimpleNamespace()))


def in_what_is_first_made_by(find):
    def step():
        find().count += 1

    return step, lambda: find().count


def in_an_empty_cache():
    return in_what_is_first_made_by(functools.cache(lambda: types.SimpleNamespace(count=0)))


def in_an_empty_bounded_cache():
    lists = functools.lru_cache(lambda: [types.SimpleNamespace(count=0)])
    return in_what_is_first_made_by(lambda: lists()[0])


def in_a_cached_class():
    @functools.cache
    class Counter:
        def __init__(self):
            self.count = 0

    return in_what_is_first_made_by(Counter)


def in_a_cached_property():
    class Owner:
        @functools.cached_property
        def counter(self):
            return types.SimpleNamespace(count=0)

    owner = Owner()
    return in_what_is_first_made_by(lambda: owner.counter)


def over_a_cached_property():
    class Owner:
        count = functools.cached_property(lambda self: 0)

    owner = Owner()
    return in_what_is_first_made_by(lambda: owner)


def in_a_cache_of_a_builtin():
    return in_an_attribute_of(functools.cache(types.SimpleNamespace))


def in_a_context_variable():
    (variable := contextvars.ContextVar("counter")).set(types.SimpleNamespace())
    return in_an_attribute_of(variable.get)


def behind_a_native_object():
    error = ValueError(types.SimpleNamespace())
    return in_an_attribute_of(lambda: error.args[0])


def behind_a_mapping_proxy():
    proxy = types.MappingProxyType({"key": types.SimpleNamespace()})
    return in_an_attribute_of(lambda: proxy["key"])


def through_globals():
    def step(by=1):
        globals()["COUNT"] += by
        return globals()["COUNT"]

    globals()["COUNT"] = 0
    return step, lambda: step(0)


def far_down():
    nest = [0]
    for _ in range(20):
        nest = [nest]

    def step(by=1):
        inner = nest
        for _ in range(20):
            inner = inner[0]
        inner[0] += by
        return inner[0]

    return step, lambda: step(0)


@ti.kernel
def counts(out: ti.ViewMut, n: int, *, make):
    step, total = make()
    for i in range(n):
        if i != 2:
            step()
    out.write((0,), total())


@pytest.mark.parametrize(
    "make",
    [
        in_slots, in_private_slots, in_a_deque, in_a_class, over_a_class_attribute, in_a_global, in_a_global_list,
        in_a_module, in_a_default, far_down, in_a_thread_local, in_an_enum, behind_a_weak_reference,
        behind_a_weak_proxy, in_a_cache, in_a_bounded_cache, behind_a_mapping_proxy, through_globals,
        in_an_empty_cache, in_an_empty_bounded_cache, in_a_cached_class, in_a_cached_property, in_a_cache_of_a_builtin,
        over_a_cached_property, in_a_context_variable, behind_a_native_object,
    ],
)  # fmt: skip
def test_state_is_carried(device, make):
    out = np.zeros(1, np.int64)
    device.run(counts[1], out, 7, make=make)
    assert out[0] == 6


def naturals():
    for number in range(100):
        yield number * 0


def second_lap():
    laps = itertools.cycle([1, 2, 3])
    list(itertools.islice(laps, 4))
    return laps


def begun(iterator):
    next(iterator)
    return iterator


def torch():
    return pytest.importorskip("torch")


def inference_tensor():
    with torch().inference_mode():
        return torch().zeros(2)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: iter([1, 2, 3]), next),
        (lambda: zip(range(9), "abc"), next),
        (lambda: enumerate({1: 2}), next),
        (itertools.count, next),
        (second_lap, next),
        (naturals, next),
        (lambda: itertools.tee(range(9))[0], next),
        (lambda: contextvars.ContextVar("count"), lambda count: count.set(1)),
        (lambda: itertools.islice(itertools.repeat(1), 5), next),
        (queue.SimpleQueue, lambda waiting: waiting.put(1)),
        (ctypes.c_int, lambda count: setattr(count, "value", count.value + 1)),
        (collections.deque, lambda waiting: waiting.append(1)),
        (lambda: np.zeros(2), lambda table: table.fill(1)),
        (lambda: bytearray(2), lambda data: data.append(1)),
        (lambda: random.Random(0), random.Random.random),
        (lambda: np.random.default_rng(0), lambda rng: rng.random()),
        (lambda: functools.cache(lambda: []), lambda cached: cached().append(1)),
        (lambda: functools.cache(lambda: np.zeros(2)), lambda cached: cached().fill(1)),
        (lambda: functools.cache(list), lambda cached: cached().append(1)),
        (lambda: begun(itertools.product(range(3), range(3))), lambda pairs: sum(next(pairs))),
        (lambda: re.finditer("a", "aaa"), next),
        (lambda: np.arange(3).flat, next),
        (lambda: np.random.PCG64(0), lambda bits: bits.random_raw()),
        (hashlib.sha256, lambda digest: digest.update(b"a")),
        (decimal.Context, lambda context: setattr(context, "prec", context.prec + 1)),
        (ValueError, lambda error: setattr(error, "args", (*error.args, 1))),
        (lambda: torch().ones(2).to_sparse(), lambda table: table._values().add_(1)),
        (types.CellType, lambda cell: setattr(cell, "cell_contents", 1)),
        (lambda: ElementTree.Element("a"), lambda element: element.set("count", "1")),
        (lambda: torch().zeros(2), lambda table: table.data.add_(1)),
        (inference_tensor, lambda table: table.numpy().fill(1)),
        (lambda: torch().Generator(), lambda generator: sys.modules["torch"].rand(1, generator=generator)),
        (lambda: torch().randn, lambda draw: draw(1)),
        (lambda: np.random.rand, lambda draw: draw()),
        (types.SimpleNamespace, lambda s: setattr(s, "count", getattr(s, "count", 0) + 1)),
    ],
)
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_other_state_is_refused(make, change, in_a_loop):
    @ti.kernel
    def changes(n: int):
        thing = make()
        if in_a_loop:
            for _ in range(n):
                change(thing)
        elif n > 0:
            change(thing)

    with pytest.raises(ti.CompileError, match=r"`thing.*the run-time (loop|branch)") as refusal:
        changes.compile(3)
    assert refusal.value.where.file == __file__


@pytest.mark.parametrize("size", [None, 8])
def test_a_cache_may_fill_under_a_loop(device, size):
    square = functools.lru_cache(size)(lambda x: x * x)

    @ti.kernel
    def sums(out: ti.ViewMut, n: int):
        total = square(2)
        for _ in range(n):
            total += square(3)
        out.write((0,), total)

    device.run(sums[1], out := np.zeros(1, np.int64), 5)
    assert out[0] == 49


def test_a_cache_may_fill_with_a_table_that_is_only_read(device):
    table, name = functools.cache(lambda: {"steps": [np.arange(4)]}), re.compile("a+")
    lock, hashed, day = threading.Lock(), hashlib.sha256(), datetime.date(2000, 1, 2)

    @ti.kernel
    def sums(out: ti.ViewMut, n: int):
        total = 0
        for _ in range(n):
            with lock:
                total += int(table()["steps"][0][3]) + name.match("aa").end() + len(hashed.digest()) + len({day})
        out.write((0,), total)

    device.run(sums[1], out := np.zeros(1, np.int64), 5)
    assert out[0] == 5 * (3 + 2 + 32 + 1)


def raise_and_catch(error):
    with contextlib.suppress(ValueError):
        raise error
    return 2


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda: abc.ABCMeta("Base", (), {}), lambda base: 2 + isinstance(1.0, base)),
        (lambda: pathlib.Path("a", "b"), lambda path: len(str(path)) - 1),
        (lambda: functools.cache(lambda: pathlib.Path("a", "b")), lambda path: len(str(path())) - 1),
        (decimal.Context, lambda context: int(context.divide(7, 3))),
        (ValueError, raise_and_catch),
        (lambda: torch().quantize_per_tensor(torch().ones(4), 2, 0, torch().qint8), lambda table: int(table.q_scale())),
    ],
)
@pytest.mark.filterwarnings("ignore:.*quantize")
def test_what_an_object_notes_for_itself_is_no_change(device, make, read):
    held = make()

    @ti.kernel
    def sums(out: ti.ViewMut, n: int):
        total = 0
        for _ in range(n):
            total += read(held)
        out.write((0,), total)

    device.run(sums[1], out := np.zeros(1, np.int64), 5)
    assert out[0] == 10


@contextlib.contextmanager
def hooked(profiler, debugger):
    outer = sys.getprofile(), sys.gettrace()
    sys.setprofile(profiler)
    sys.settrace(debugger)
    try:
        yield
        assert (sys.getprofile(), sys.gettrace()) == (profiler, debugger)
    finally:
        sys.setprofile(outer[0])
        sys.settrace(outer[1])


@pytest.mark.parametrize("make", [in_an_empty_cache, in_a_cached_class, in_a_cached_property])
def test_a_cache_may_fill_under_a_profiler(make):
    with hooked(lambda *event: None, None):
        counts[1](out := np.zeros(1, np.int64), 7, make=lambda: make())
    counts[1](expected := np.zeros(1, np.int64), 7, make=in_slots)
    assert out[0] == expected[0]


def test_under_a_profiler_and_a_debugger_a_cache_must_be_filled_before_the_loop():
    hooks = hooked(lambda *event: None, lambda *event: None)
    with hooks, pytest.raises(ti.CompileError, match="Use it once before") as refusal:
        counts.compile(np.zeros(1, np.int64), 7, make=lambda: in_an_empty_cache())
    assert refusal.value.where.file == __file__


def test_an_iterator_may_steer_an_unrolled_loop_around_a_branch(device):
    @ti.kernel
    def weighs(out: ti.ViewMut, n: int):
        total, weights = 0, (2**k for k in range(4))
        for weight in weights:
            if n > weight:
                total += weight + next(iter([10]))
        out.write((0,), total)

    out = np.zeros(1, np.int64)
    device.run(weighs[1], out, 5)
    assert out[0] == 37


SOURCE = """\
import tileir as ti

@ti.kernel
def kernel(out: ti.ViewMut, n):
    total = 0
    for i in range(n):
        if i > 1 and n is not None:
            total += ti.maximum(-i, i)
        total += 100
    out.write((0,), total)
    assert out.ndim == 1
"""
EDITS = [
    ("        total += 100", "    total += 100"),
    ("if i", "if not i"),
    ("(0,)", "(1,)"),
    (" and ", " or "),
    ("is not", "is"),
    ("-i", "~i"),
    ("total = 0", "total = False"),
]


def load_and_edit(path, old, new):
    path.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(SOURCE.replace(old, new))
    linecache.checkcache(str(path))
    return module.kernel


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_an_edit_after_loading_is_refused(tmp_path, old, new):
    with pytest.raises(ti.CompileError, match="no longer holds the code that was loaded"):
        load_and_edit(tmp_path / "edited.py", old, new).compile(np.zeros(2, np.int64), 4)


@pytest.mark.parametrize("lines", range(1, 6))
def test_an_edit_that_moves_the_kernel_is_named(tmp_path, lines):
    kernel = load_and_edit(tmp_path / "edited.py", "import", "first = 1_000_000_000_000\n" * lines + "import")
    with pytest.raises(ti.CompileError, match="no longer holds the code that was loaded"):
        kernel.compile(np.zeros(2, np.int64), 4)


def test_a_new_comment_is_no_edit(device, tmp_path):
    out = np.zeros(2, np.int64)
    device.run(load_and_edit(tmp_path / "edited.py", "total = 0", "total  = 0  # so far")[1], out, 4)
    assert out.tolist() == [405, 0]


def test_an_edit_is_refused_where_pytest_rewrote_the_asserts(tmp_path):
    test = f"""
import pathlib, numpy, pytest
def test_edits():
    path, out = pathlib.Path(__file__), numpy.zeros(2, int)
    text = path.read_text()
    for old, new in {EDITS!r}:
        path.write_text(text.replace(old, new, 1))
        __import__("linecache").clearcache()
        with pytest.raises(ti.CompileError, match="no longer holds"):
            kernel.compile(out, 4)
    path.write_text(text)
    kernel[1](out, 4)
    assert out[0] == 405
"""
    (tmp_path / "test_edited.py").write_text(SOURCE + test)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_a_notebook_compiles_each_statement_alone(device, monkeypatch):
    import ast

    monkeypatch.setitem(linecache.cache, "<cell>", (len(SOURCE), None, SOURCE.splitlines(True), "<cell>"))
    namespace = {}
    for statement in ast.parse(SOURCE).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
    out = np.zeros(2, np.int64)
    device.run(namespace["kernel"][1], out, 4)
    assert out[0] == 405
