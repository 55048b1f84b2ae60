"""Broken kernels and their reports, each beside the mended kernel that draws none.

A report is expected at the lines that end in `# here` and `# there`.
"""

import inspect
import re
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mlir.dialects import llvm

import tileir as ti
from tileir import pipeline
from tileir.dialect.structure import before, ops_of
from tileir.dialect.thread_ops import StoreIfOp
from tileir.lowering.scalars import advance
from tileir.passes.base import Pass

from support.paths import ROOT


@pytest.fixture(autouse=True)
def no_outside_switch(monkeypatch):
    monkeypatch.delenv("TILEIR_CHECK", raising=False)


def marked(kernel, *marks):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    return {first + n for n, line in enumerate(lines) if line.rstrip().endswith(tuple(f"# {m}" for m in marks))}


def checked(launch, *args, **constants):
    with ti.checking():
        launch(*args, **constants)


def report(error, launch, *args, **constants):
    with pytest.raises(ti.TileError) as caught:
        checked(launch, *args, **constants)
    assert type(caught.value) is error, caught.value
    return str(caught.value)


def lines_in(text):
    return {int(line) for line in re.findall(r"test_checker\.py:(\d+)[:,]", text)}


def grid_of(rows, columns, dtype=np.float32):
    return np.arange(rows * columns).astype(dtype).reshape(rows, columns)


@ti.kernel
def tma_copy(src: ti.View, dst: ti.ViewMut, *, wait_for_load: bool = True, wait_for_store: bool = True):
    stage, ready = ti.shared((16, 32), src.dtype), ti.barrier()
    for row in range(0, src.shape[0], 16):
        src.tensor_map_load(ready, stage, (row, 0))  # here
        if wait_for_load:
            ready.wait()
        pending = dst.tensor_map_store(stage, (row, 0))  # there
        if wait_for_store:
            pending.wait()
        if not wait_for_load:
            ready.wait()


@pytest.mark.parametrize(
    ("mistake", "remedy"), [("wait_for_load", "Wait on the load's barrier"), ("wait_for_store", "Wait for the store")]
)
def test_a_buffer_under_a_pending_copy(mistake, remedy):
    src, dst = grid_of(48, 32), np.zeros((48, 32), np.float32)
    text = report(ti.RaceError, tma_copy[1], src, dst, **{mistake: False})
    assert lines_in(text) == marked(tma_copy, "here", "there")
    assert "race on stage[0, 0]" in text and "thread 0 of block (0, 0, 0)" in text and remedy in text
    checked(tma_copy[1], src, dst)
    np.testing.assert_array_equal(dst, src)


@ti.kernel
def early_read(src: ti.View, out: ti.ViewMut, row, column):
    stage, ready = ti.shared((16, 128), src.dtype), ti.barrier()
    src.tensor_map_load(ready, stage, (0, 0))  # here
    out.write((0,), stage.read((row, column)))  # there
    ready.wait()


@pytest.mark.parametrize("cell", [(5, 3), (11, 101)])
def test_a_position_in_a_swizzled_buffer(cell):
    text = report(ti.RaceError, early_read[1], grid_of(16, 128, np.float16), np.zeros(1, np.float16), *cell)
    assert f"race on stage[{cell[0]}, {cell[1]}]" in text and lines_in(text) == marked(early_read, "here", "there")


@ti.kernel
def forgotten_load(src: ti.View):
    src.tensor_map_load(ti.barrier(), ti.shared((16, 32), src.dtype), (0, 0))  # here


def test_a_block_exits_under_a_pending_load():
    text = report(ti.RaceError, forgotten_load[1], grid_of(16, 32))
    assert "may have exited" in text and lines_in(text) == marked(forgotten_load, "here")


@ti.kernel
def read_back(src: ti.View, dst: ti.ViewMut, out: ti.ViewMut, *, wait: bool):
    stage = ti.shared((16, 32), src.dtype)
    stage.write((0, 0), src.read((0, 0), (16, 32)))
    pending = dst.tensor_map_store(stage, (0, 0))  # here
    if wait:
        pending.wait()
    out.write((0,), dst.read((7, 9)))  # there


def test_global_memory_under_a_pending_store():
    src, dst, out = grid_of(16, 32), np.zeros((16, 32), np.float32), np.zeros(1, np.float32)
    text = report(ti.RaceError, read_back[1], src, dst, out, wait=False)
    assert "race on dst[7, 9]" in text and lines_in(text) == marked(read_back, "here", "there")
    checked(read_back[1], src, dst, out, wait=True)
    assert out[0] == src[7, 9]


@ti.kernel
def overlapping_rows(out: ti.ViewMut, step):
    out.write((2, ti.block_id(1) * step), ti.full((7,), 1, out.dtype))  # here


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, ::-2], lambda x: x.T])
def test_blocks_that_write_one_byte(view):
    out = view(np.zeros((32, 32), np.int8))
    text = report(ti.RaceError, overlapping_rows[1, 2], out, 6)
    assert "race on out[2, 6]" in text and lines_in(text) == marked(overlapping_rows, "here")
    assert "block (0, 0, 0)" in text and "block (0, 1, 0)" in text
    checked(overlapping_rows[1, 2], out, 7)
    assert out.sum() == 14


@ti.kernel
def fill_segments(starts: ti.View, out: ti.ViewMut):
    start, end = starts.read((ti.block_id(0),)), starts.read((ti.block_id(0) + 1,))
    assert ti.block_id(0) < ti.grid_size(0) - 1 or start < end, "the starts must rise"
    out.write((start,), 1)


def test_a_later_blocks_assertion_comes_before_the_race_that_it_explains():
    starts, out = np.zeros(101, np.int64), np.zeros(1, np.int32)
    assert "the starts must rise" in report(ti.KernelAssertionError, fill_segments[100], starts, out)


@ti.kernel
def wait_for_the_first_block(flag: ti.ViewMut, out: ti.ViewMut):
    if ti.block_id(0) == 0:
        out.write((ti.zeros((256,), ti.i64),), ti.arange(256))
        flag.atomic_exchange((0,), 1, order="release")
    while flag.atomic_add((0,), 0, order="acquire") == 0:
        pass


def test_blocks_that_wait_for_a_faulty_one_are_stopped():
    flag, out = np.zeros(1, np.int32), np.zeros(1, np.int64)
    assert "race on out[0]" in report(ti.RaceError, wait_for_the_first_block[8], flag, out)


@ti.kernel
def shift(x: ti.View, y: ti.ViewMut):
    at = ti.block_id(0) * 64
    value = x.read((at,), (64,))  # here
    y.write((at,), value)  # there


def test_arguments_that_overlap():
    memory = np.arange(132, dtype=np.float32)
    text = report(ti.RaceError, shift[2], memory[:128], memory[4:])
    assert re.search(r"race on y\[6[0-3]\]", text) and lines_in(text) == marked(shift, "here", "there")
    checked(shift[2], memory, memory)


@ti.kernel
def scatter(places: ti.View, out: ti.ViewMut):
    out.write((places.read((0,), (64,)),), ti.arange(64))


def test_threads_that_write_one_cell():
    places, out = np.arange(64), np.zeros(64, np.int64)
    checked(scatter[1], places, out)
    places[40] = 3
    assert re.search(r"race on out\[3\].*same cell", report(ti.RaceError, scatter[1], places, out))


@ti.kernel
def product_at(a: ti.View, b: ti.View, c: ti.ViewMut, last):
    acc = ti.zeros((64, 64), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((0, k), (64, 64)), b.read_checked((k, 0), (64, 64)), acc)
    c.write_checked((ti.block_id(0) % last * 64, 0), acc)


def test_tiles_that_one_persistent_block_runs_in_turn():
    """Tiles 0 and `last` fall to the same block of the hardware, which runs them in order."""
    a = np.ones((64, 64), np.float16)
    last = 2 * ti.device(a).sm_count
    c, kernel = np.zeros((64 * last, 64), np.float32), product_at.options(cluster=1)
    text = report(ti.RaceError, kernel[last + 1], a, a, c, last)
    assert "block (0, 0, 0)" in text and f"block ({last}, 0, 0)" in text
    checked(kernel[last], a, a, c, last)
    assert (c == 64).all()


@ti.kernel
def last_block_sums(parts: ti.ViewMut, count: ti.ViewMut, total: ti.ViewMut, *, order: str):
    parts.write((ti.block_id(0), 0), ti.full((1, 256), 1, ti.i32))  # here
    if count.atomic_add((0,), 1, order=order) == ti.grid_size(0) - 1:
        total.write((0,), ti.sum(parts.read_checked((0, 0), (16, 256))))  # there


@pytest.mark.parametrize("order", ["relaxed", "release", "acquire", "acq_rel"])
def test_atomics_order_blocks_only_by_release_and_acquire(order):
    parts, count, total = np.zeros((16, 256), np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    if order == "acq_rel":
        checked(last_block_sums[16], parts, count, total, order=order)
        assert total[0] == 16 * 256
    else:
        text = report(ti.RaceError, last_block_sums[16], parts, count, total, order=order)
        assert "race on parts[" in text and lines_in(text) == marked(last_block_sums, "here", "there")


@ti.kernel
def add_under_lock(lock: ti.ViewMut, sums: ti.ViewMut, *, unlock: str):
    while lock.atomic_cas((0,), 0, 1, order="acquire") != 0:
        pass
    sums.write((0,), sums.read((0,), (256,)) + 1)
    lock.atomic_exchange((0,), 0, order=unlock)


def test_a_lock():
    lock, sums = np.zeros(1, np.int32), np.zeros(256, np.int32)
    checked(add_under_lock[50], lock, sums, unlock="release")
    assert (sums == 50).all()
    assert "race on sums[" in report(ti.RaceError, add_under_lock[50], lock, sums, unlock="relaxed")


@ti.kernel
def count_up(total: ti.ViewMut, *, clear: bool):
    if clear and ti.block_id(0) == 0:
        total.write((0,), 0)  # here
    total.atomic_add((0,), 1)  # there


@pytest.mark.parametrize("dtype", [np.int32, np.float16])
def test_atomics_race_only_with_plain_accesses(dtype):
    total = np.zeros(1, dtype)
    checked(count_up[100], total, clear=False)
    assert total[0] == 100
    text = report(ti.RaceError, count_up[2], total, clear=True)
    assert "updated atomically" in text and lines_in(text) == marked(count_up, "here", "there")


@ti.kernel
def stray(x: ti.ViewMut, at, *, where: str, writes: bool):
    view = x[:8] if where == "slice" else ti.shared((8,), x.dtype)
    if writes:
        view.write_unchecked((at,), ti.zeros((4,), x.dtype))  # here
    else:
        view.write((0,), ti.zeros((8,), x.dtype))
        x.write((12,), view.read_unchecked((at,), (4,)))  # there


@pytest.mark.parametrize("where", ["slice", "shared"])
@pytest.mark.parametrize("writes", [False, True])
def test_an_unchecked_access_leaves_its_view(where, writes):
    x = np.ones(16, np.float32)
    checked(stray[1], x, 4, where=where, writes=writes)
    for at, first_outside in ((5, 8), (-1, -1), (2**40, r"\d{13}")):
        text = report(ti.OutOfBoundsError, stray[1], x, at, where=where, writes=writes)
        assert re.search(rf"_unchecked: position \({first_outside},\) .* shape \(8,\).*thread \d+ of block \(0,", text)
        assert lines_in(text) == marked(stray, "here" if writes else "there")
    assert (x[8:12] == 1).all()


@ti.kernel
def half_written(out: ti.ViewMut, rows):
    for _ in range(2):
        scratch = ti.shared((4, 8), ti.f32)
        scratch[:rows].write_checked((0, 0), ti.full((4, 8), 1, ti.f32))
        out.write((0,), ti.sum(scratch.read((0, 0), (4, 1))))  # here
        scratch.free()
        rows -= 1


def test_shared_memory_that_nothing_wrote():
    out = np.zeros(1, np.float32)
    checked(half_written[1], out, 5)
    for rows in (3, 4):  # with 4, the second buffer finds the first one's last row in its place
        text = report(ti.RaceError, half_written[1], out, rows)
        assert re.search(r"scratch\[3, 0\] is read .* nothing has written it", text)
        assert lines_in(text) == marked(half_written, "here")


@ti.kernel
def small_product(a: ti.View, b: ti.View, c: ti.ViewMut, rows):
    left = ti.shared((64, 16), a.dtype)
    left[:rows].write_checked((0, 0), a.read_checked((0, 0), (64, 16)))
    c.write((0, 0), ti.dot(left, b.read((0, 0), (16, 5))))
    c.write((0, 0), ti.dot(a.read((0, 0), (3, 16)), b.read((0, 0), (16, 5))))


def test_wgmma_may_read_padding_but_no_unwritten_row():
    a, b, c = np.ones((64, 16), np.float16), np.ones((16, 5), np.float16), np.zeros((64, 5), np.float32)
    checked(small_product[1], a, b, c, 64)
    assert (c == 16).all()
    assert re.search(r"left\[63, 0\] is read by a wgmma", report(ti.RaceError, small_product[1], a, b, c, 63))


@ti.kernel
def assumes(x: ti.View, y: ti.ViewMut, at):
    at = ti.assume(at, multiple_of=4)  # here
    y.write((0,), x.read_checked((at,), (128,)))


def test_a_false_assumption():
    x, y = np.arange(256, dtype=np.float32), np.zeros(128, np.float32)
    checked(assumes[1], x, y, 4)
    np.testing.assert_array_equal(y, x[4:132])
    text = report(ti.TileError, assumes[1], x, y, 6)
    assert "assume: 6 is not a multiple of 4" in text and lines_in(text) == marked(assumes, "here")


class MoveStores(Pass):
    """Stands for a bug in the lowering, which gets the address of every store wrong."""

    def __init__(self, distance):
        self.distance = distance

    def run(self, module):
        for op in ops_of(module, (llvm.StoreOp, StoreIfOp)):
            with before(op):
                op.operands[1] = advance(op.operands[1], self.distance)


@pytest.mark.parametrize(
    ("shared", "distance", "error", "message"),
    [
        (False, 2, ti.TileError, r"y\[\d+\] is written .* aligned to \d+ bytes"),
        (False, 2048, ti.OutOfBoundsError, r"byte \d+ from the start of y are written"),
        (True, 2, ti.TileError, r"scratch\[\d+\] is written .* aligned to \d+ bytes"),
        (True, 2048, ti.OutOfBoundsError, r"of shared memory is written .* there are 2048"),
    ],
)
def test_wrong_addresses(monkeypatch, tmp_path, shared, distance, error, message):
    @ti.kernel
    def fill(y: ti.ViewMut):
        scratch = ti.shared((512,), y.dtype)
        (scratch if shared else y).write_checked((0,), ti.full((512,), 1, y.dtype))

    *lowering, instrument = pipeline.TO_CHECKED_GPU
    monkeypatch.setenv("TILEIR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "TO_CHECKED_GPU", (*lowering, MoveStores(distance), instrument))
    memory = np.zeros(1024, np.float32)
    assert re.search(message, report(error, fill[1], memory[:512]))
    assert not memory.any()


@ti.kernel
def starved(src: ti.View):
    ready = ti.barrier(arrivals=2)
    src.tensor_map_load(ready, ti.shared((16, 32), src.dtype), (0, 0))
    ready.wait()  # here


def test_a_deadlock_says_what_is_owed():
    text = report(ti.DeadlockError, starved[1], grid_of(16, 32))
    assert "1 of its 2 arrivals" in text and lines_in(text) == marked(starved, "here")


def test_the_switches(monkeypatch):
    out = np.zeros((32, 32), np.int8)
    overlapping_rows[1, 2](out, 6)
    with ti.checking(), ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(overlapping_rows[1, 2], out, 6).result()
        with ti.checking(), pytest.raises(ti.RaceError):
            overlapping_rows[1, 2](out, 6)
        with pytest.raises(ti.RaceError):
            overlapping_rows[1, 2](out, 6)
    monkeypatch.setenv("TILEIR_CHECK", "0")
    overlapping_rows[1, 2](out, 6)
    monkeypatch.setenv("TILEIR_CHECK", "1")
    with pytest.raises(ti.RaceError):
        overlapping_rows[1, 2](out, 6)


def test_a_warm_launch_is_checked_too():
    torch = pytest.importorskip("torch")
    out = torch.zeros(32, 32, dtype=torch.int8)
    for _ in range(2):
        overlapping_rows[1, 2](out, 6)
    assert "race on out[2, 6]" in report(ti.RaceError, overlapping_rows[1, 2], out, 6)


def test_gpu_launches_are_not_checked(device):
    out = np.zeros((32, 32), np.int8)
    if device.name == "cpu":
        report(ti.RaceError, device.run, overlapping_rows[1, 2], out, 6)
    else:
        checked(device.run, overlapping_rows[1, 2], out, 6)
        assert out.sum() == 13


def test_the_manual_shows_the_real_report(tmp_path, capsys):
    text = (ROOT / "docs" / "checking.md").read_text(encoding="utf-8")
    script = tmp_path / "copy.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), encoding="utf-8")
    runpy.run_path(str(script))
    shown = re.search(r"```text\n(.*?)```", text, re.DOTALL)[1]
    assert capsys.readouterr().out.replace(f"{tmp_path}/", "").split() == shown.split()
