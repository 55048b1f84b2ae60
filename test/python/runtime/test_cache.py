"""When a kernel is compiled again, and when it is not."""

import dataclasses
import errno
import functools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import disk_cache
from tileir.runtime.constants import constants_key

SCALE = 2


def key(value):
    return constants_key({"value": value})


@dataclasses.dataclass
class Config:
    sizes: list


class Plain:
    def __init__(self, value):
        self.value = value


def adder(amount):
    return lambda x: x + amount


def recursive():
    def walk(n):
        return walk(n - 1)

    return walk


def distinct_constants():
    cycle = [1]
    cycle.append(cycle)
    return [
        *(0, 1, True, 1.0, 0.0, -0.0, float("nan"), np.float32(1), np.float64(1), "1", b"1", None, 2**70),
        *((1,), (1.0,), [1], [True], {1}, {"a": 1}, {"a": 1.0}, cycle, slice(1), range(1), int, float, np.exp),
        *(Config([1]), Config([1.0]), Plain(0.0), Plain(-0.0), np.arange(3), np.arange(3.0), np.arange(1, 4)),
        *(adder(1), adder(1.0), adder(adder(1)), recursive(), lambda x: x * 1, lambda x: x * 1.0),
        *(functools.partial(adder, 1), functools.partial(adder, 2)),
    ]


def test_constants_are_keyed_by_type_and_value():
    first, second = ([key(value) for value in distinct_constants()] for _ in range(2))
    assert first == second
    assert len(set(first + second)) == len(first)


def test_keys_are_snapshots(monkeypatch):
    config, scaled = Config([1]), lambda x: x * SCALE
    before = key(config), key(scaled)
    config.sizes.append(2)
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert key(config) != before[0] and key(scaled) != before[1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEIR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


A, B, C = (disk_cache.make_key(name) for name in "abc")


def test_entries_round_trip(folder):
    assert disk_cache.load(A) is None
    disk_cache.store(A, b"\0payload")
    assert (disk_cache.load(A), disk_cache.load(B)) == (b"\0payload", None)
    assert disk_cache.make_key("ab", "c") != disk_cache.make_key("a", "bc")


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_damaged_entries_are_misses(folder, damage):
    disk_cache.store(A, b"payload")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert disk_cache.load(A) is None
    disk_cache.store(A, b"payload")
    assert disk_cache.load(A) == b"payload"


def test_an_entry_under_another_key_is_a_miss(folder):
    disk_cache.store(A, b"payload")
    (folder / f"{A}.entry").rename(folder / f"{B}.entry")
    assert disk_cache.load(B) is None


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    disk_cache.store(A, b"payload")
    assert disk_cache.load(A) is None


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    disk_cache.store(A, b"payload")
    assert list(folder.iterdir()) == []


def test_the_least_recently_used_entry_goes(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2500)
    for age, name in enumerate((A, B)):
        disk_cache.store(name, bytes(1000))
        os.utime(folder / f"{name}.entry", (age, age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    disk_cache.load(A)
    disk_cache.store(C, bytes(1000))
    assert {path.name for path in folder.iterdir()} == {f"{A}.entry", f"{C}.entry", "notes.txt"}


def test_a_new_size_traces_nothing_unless_a_fact_changes(device):
    traces = []

    @ti.kernel
    def fill(out: ti.ViewMut, *, value):
        traces.append(value)
        out.write_checked((0,), ti.full((64,), value, ti.f32))

    for size, step, value, expected_traces in [(8, 1, 0.0, 1), (48, 1, 0.0, 1), (48, 2, 0.0, 2), (8, 1, -0.0, 3)]:
        out = np.ones(size, np.float32)[::step]
        device.run(fill[1], out, value=value)
        assert out.tobytes() == np.full(len(out), value, np.float32).tobytes()
        assert len(traces) == expected_traces


SCRIPT = """
import sys
import numpy as np
import tileir as ti
from tileir.runtime import binary

VALUE = int(sys.argv[1])
compiles, original = [], binary._compile
binary._compile = lambda *args: compiles.append(1) or original(*args)

@ti.kernel
def store(out: ti.ViewMut):
    out.write((0,), VALUE)

out = np.zeros(1, np.int32)
out = ti.to_device(out) if sys.argv[2] == "cuda" else out
store[1](out)
print((out.numpy() if sys.argv[2] == "cuda" else out)[0], len(compiles))
"""


@pytest.fixture
def start(folder, tmp_path):
    """Starts a process that stores a global, and prints the stored value and how often it compiled."""
    script = tmp_path / "store.py"
    script.write_text(SCRIPT)
    return lambda *args: subprocess.Popen([sys.executable, script, *args], stdout=subprocess.PIPE, text=True)


def test_a_changed_global_in_a_new_process(device, start):
    assert [start(value, device.name).communicate()[0] for value in "556"] == ["5 1\n", "5 0\n", "6 1\n"]


@pytest.mark.parametrize(
    "damage",
    [lambda entry, other: entry[: len(entry) // 2], lambda entry, other: other, lambda entry, other: PICKLE],
    ids=["truncated", "another kernel's", "a pickle"],
)
def test_a_bad_entry_is_compiled_again_and_mended(folder, damage):
    def store(out: ti.ViewMut, *, value):
        out.write((0,), value)

    def launch_afresh(value):
        out = np.zeros(1, np.int32)
        ti.kernel(store)[1](out, value=value)
        assert out[0] == value

    launch_afresh(1)
    (path,) = folder.iterdir()
    launch_afresh(2)
    (other,) = set(folder.iterdir()) - {path}
    entry = path.read_bytes()
    path.write_bytes(damage(entry, other.read_bytes()))
    launch_afresh(1)
    assert path.read_bytes() == entry


PICKLE = b"cbuiltins\nexit\n(I3\ntR."
"""Loading it would exit."""

HARDSHIPS = """
import multiprocessing, os, resource, signal, sys
import numpy as np
import tileir as ti

@ti.kernel
def store(out: ti.ViewMut, *, value):
    out.write((0,), value)

def launch(value):
    out = np.zeros(1, np.int32)
    store[1](out, value=value)
    assert out[0] == value

def limit_files(on_excess):
    signal.signal(signal.SIGXFSZ, on_excess)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

def lose_write_access():
    os.chmod(".", 0o555)
    if os.geteuid() == 0:  # root ignores the mode
        os.seteuid(65534)

forks = multiprocessing.get_context("fork")
hardships = {
    "none": lambda: None,
    "together": forks.Barrier(8).wait,
    "killed": lambda: limit_files(signal.SIG_DFL),
    "full": lambda: limit_files(signal.SIG_IGN),
    "read-only": lose_write_access,
}
launch(1)  # so that the children share the imports
os.chdir(sys.argv[1])
os.environ["TILEIR_CACHE_DIR"] = "."
for name in sys.argv[2:]:
    count = 8 if name == "together" else 1
    children = [forks.Process(target=lambda: (hardships[name](), launch(7))) for _ in range(count)]
    for action in (forks.Process.start, forks.Process.join):
        list(map(action, children))
    print(*(child.exitcode for child in children), *sorted(file.rpartition(".")[2] for file in os.listdir()))
"""


@pytest.mark.parametrize(
    ("hardships", "outcomes"),
    [
        (["together", "none"], ["0 0 0 0 0 0 0 0 entry", "0 entry"]),
        (["full", "killed", "none"], ["0", f"{-signal.SIGXFSZ} partial", "0 entry partial"]),
        (["read-only"], ["0"]),
    ],
)
def test_launches_survive_the_cache(tmp_path, hardships, outcomes):
    """Each hardship befalls new processes that launch one kernel. An outcome is their exit codes and the files left."""
    (script := tmp_path / "hardships.py").write_text(HARDSHIPS)
    (cache := tmp_path / "cache").mkdir()
    printed = subprocess.check_output([sys.executable, script, cache, *hardships], text=True, timeout=300)
    assert printed.splitlines() == outcomes
