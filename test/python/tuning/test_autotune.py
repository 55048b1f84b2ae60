"""ti.autotune: what it chooses, what it leaves alone, and what it remembers."""

import io
import json
import os
import sys

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import _native, binary, disk_cache
from tileir.tuning import compile_pool, records, trials

from support.tunable import accumulate, grid

SLOW, FAST = {"detour": 20000}, {"block": 128, "warps": 2}
ALIKE = [{"block": 64}, FAST]


def arrays(size=200):
    return np.arange(size, dtype=np.float32), np.ones(size, np.float32)


@pytest.fixture(autouse=True)
def own_records(monkeypatch, request):
    """Tests share compiled code, and no results. They start no processes unless they ask."""
    monkeypatch.setattr(compile_pool, "_MAX_WORKERS", 1)
    card_name = records.card_name
    monkeypatch.setattr(records, "card_name", lambda device: card_name(device) + request.node.name)


@pytest.fixture
def two_workers(own_records, monkeypatch):
    monkeypatch.setattr(compile_pool, "_MAX_WORKERS", 2)
    monkeypatch.setattr(_native, "host_threads", lambda: 2)


@pytest.fixture
def tunings(monkeypatch):
    """The number of configurations that each tuning timed."""
    counts, time_trials = [], trials.time_trials

    def counted(contenders, *rest):
        counts.append(len(contenders))
        return time_trials(contenders, *rest)

    monkeypatch.setattr(trials, "time_trials", counted)
    return counts


def test_the_fastest_runs_once(device, tunings):
    tuned, (x, total) = ti.autotune([SLOW, FAST])(accumulate), arrays()
    for launches in (1, 2):
        device.run(tuned[grid(200)], x, total, factor=2.0)
        np.testing.assert_array_equal(total, 1 + 2 * launches * x)
    chosen = []
    device.run(lambda *args: chosen.append(tuned.best(grid(200), *args, factor=2.0)), x, total)
    assert (chosen, tunings) == ([FAST], [2])


def test_every_trial_starts_from_the_same_outputs(device):
    @ti.autotune({"warps": [1, 2]})
    @ti.kernel
    def once(count: ti.ViewMut):
        count.write((count.read((0,)),), 1)  # out of bounds on a second run

    memory = np.array([0, 7], np.int32)
    device.run(once[1], memory[:1])
    np.testing.assert_array_equal(memory, [1, 7])


def test_a_failing_trial_leaves_the_outputs_alone(device):
    @ti.autotune({"at": [0, 9]})
    @ti.kernel
    def stray(out: ti.ViewMut, *, at: int):
        out.write((1,), 5)
        out.write((at,), 5)

    out = np.zeros(2, np.int32)
    with pytest.raises(ti.OutOfBoundsError):
        device.run(stray[1], out)
    np.testing.assert_array_equal(out, [0, 0])


@ti.kernel
def staged(x: ti.View, y: ti.ViewMut, *, rows: int):
    buffer = ti.shared((rows, 256), ti.f32)
    buffer.write_checked((0, 0), x.read_checked((0,), (256,)))
    y.write_checked((0,), buffer.read_checked((0, 0), (256,)))


def test_what_does_not_compile_is_skipped(device, tunings):
    """Tracing refuses the first configuration, and a pass the second."""
    tuned, (x, y) = ti.autotune({"rows": [-1, 1000, 1]})(staged), arrays()
    device.run(tuned[1], x, y)
    np.testing.assert_array_equal(y, x)
    assert tunings == [1]


def test_nothing_compiles(two_workers):
    with pytest.raises(ti.CompileError, match=r"none of the 2 .* \{'rows': 1000\}.*shared memory") as caught:
        ti.autotune({"rows": [1000, 999]})(staged)[1](*arrays())
    assert caught.value.where.file == __file__


def test_which_launches_share_a_result(tunings, monkeypatch):
    def tune(size, **settings):
        ti.autotune(ALIKE, **settings)(accumulate).best(grid(size), *arrays(size))
        return len(tunings)

    assert [tune(200), tune(200), tune(256), tune(260)] == [1, 1, 1, 2]
    assert [tune(size, key=lambda x, total: len(x) > 220) for size in (200, 100, 240)] == [3, 3, 4]
    monkeypatch.setattr(records, "card_name", lambda device: "another card")
    assert tune(200) == 5


@pytest.mark.parametrize(
    "record", [None, b"[1", b"[]", {"version": 2, "best": 0}, {"version": 1, "best": 2}, {"version": 1, "best": [0]}]
)
def test_a_bad_record_is_measured_again(record, tunings, monkeypatch):
    keys, store = [], records.store
    monkeypatch.setattr(records, "store", lambda key, *rest: (keys.append(key), store(key, *rest)))
    ti.autotune(ALIKE)(accumulate).best(grid(200), *arrays())
    if record is None:
        path = disk_cache.folder() / f"{keys[0]}.entry"
        path.write_bytes(path.read_bytes().replace(b'"card"', b'"cart"'))
    else:
        disk_cache.store(keys[0], record if isinstance(record, bytes) else json.dumps(record).encode())
    measured, remembered = (ti.autotune(ALIKE)(accumulate).best(grid(200), *arrays()) for _ in range(2))
    assert (remembered, tunings) == (measured, [2, 2])


def test_other_processes_compile(two_workers, monkeypatch):
    x, total = arrays()
    ti.ops.copy(x, total)  # the kernel that restores outputs
    monkeypatch.setattr(binary, "_compile", lambda *_: pytest.fail("this process compiled"))
    ti.autotune({"block": [48, 80]})(accumulate)[grid(200)](x, total)
    np.testing.assert_array_equal(total, 2 * x)


def test_dead_workers_and_an_unwritable_cache_cost_only_time(two_workers, monkeypatch):
    monkeypatch.setattr(compile_pool, "_WORKER", "raise SystemExit(1)")
    monkeypatch.setenv("TILEIR_CACHE_DIR", os.path.join(os.devnull, "cache"))
    x, total = arrays()
    ti.autotune({"block": [24, 40]})(accumulate)[grid(200)](x, total)
    np.testing.assert_array_equal(total, 1 + x)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_alone(is_terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})())
    ti.autotune([FAST])(accumulate).best(grid(200), *arrays())
    shown = sys.stderr.getvalue()
    if is_terminal:
        assert "Compiling accumulate [" in shown and "#] 6/6" in shown and shown.endswith("\r\x1b[K")
    else:
        assert shown == ""


def test_an_empty_grid_tunes_nothing(tunings):
    ti.autotune([SLOW, FAST])(accumulate)[grid(0)](*arrays(0))
    assert tunings == []


def test_misuse():
    for configs in ([], {"block": []}, {"block": 64}, accumulate):
        with pytest.raises(ti.CompileError, match="list of dicts"):
            ti.autotune(configs)
    with pytest.raises(ti.CompileError, match="no constant blok"):
        ti.autotune([{"blok": 1}])(accumulate)
    with pytest.raises(ti.CompileError, match=r"above @ti\.kernel"):
        ti.autotune([FAST])(lambda: None)
    tuned, (x, total) = ti.autotune([FAST])(accumulate), arrays()
    with pytest.raises(ti.LaunchError, match="block is tuned"):
        tuned[1](x, total, block=4)
    total.flags.writeable = False
    with pytest.raises(ti.LaunchError, match="read-only"):
        tuned[2](x, total)
