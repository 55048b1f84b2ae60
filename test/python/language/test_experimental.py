"""ti.experimental. Sound kernels run on each device, checked on the CPU. Kernels that could hang run only there."""

import importlib
import inspect
import re

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir import experimental as tx

from support.assembler import assemble
from support.chips import needs_hopper
from support.paths import ROOT

pytestmark = needs_hopper("ti.experimental")


@pytest.fixture(autouse=True)
def checked():
    with ti.checking():
        yield


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("experimental_gemm")


def integers(*shape, dtype=np.float16):
    """Small whole numbers, whose products are exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def unwritten(*shape):
    return np.full(shape, np.nan, np.float32)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (found,) = (number for number, line in enumerate(lines, first) if text in line)
    return found


@pytest.mark.parametrize(
    ("m", "n", "k", "blocks"),
    [(300, 264, 328, None), (100, 40, 72, (1, 1)), (130, 40, 67, None)],
    ids=["clusters", "a grid that clusters do not divide", "rows that TMA cannot read"],
)
def test_gemm(device, example, m, n, k, blocks):
    a, b, c = integers(m, k), integers(n, k), unwritten(m, n)
    device.run(example.gemm[blocks or example.grid(m, n)], a, b, c)
    np.testing.assert_array_equal(c, product(a, b.T))


def test_gemm_is_compiled_as_written(example):
    a, b, c = (np.zeros((512, 512), ml_dtypes.bfloat16) for _ in range(3))
    compiled = example.gemm.compile(a, b, c)
    assert [access.path for access in compiled.accesses] == ["tma"] * 3
    assert "384 threads" in compiled.explain() and "persistent, clusters of 2" in compiled.explain()
    assert re.findall(r"setmaxnreg\.(\w+)\S*\s+(\d+)", compiled.ptx) in (
        [("dec", "40"), ("inc", "232")],
        [("inc", "232"), ("dec", "40")],
    )
    assert "multicast::cluster" in compiled.ptx and re.search(r"wgmma\.wait_group\S*\s+1;", compiled.ptx)
    report = assemble(compiled.ptx)
    assert (report.registers, report.spilled_bytes, report.serialised) == (168, 0, False), report.text


@ti.kernel
def small_gemm(a: ti.View, b: ti.View, c: ti.ViewMut, *, roles: tuple = (), mistake: str = ""):
    i, j = ti.block_id(0) * 64, ti.block_id(1) * 32
    ring = tx.ring(tx.buffer((64, 32), a.dtype), tx.buffer((32, 32), b.dtype, multicast=True), stages=2)

    def producer():
        for k in range(0, a.shape[1] + 32 * ((mistake == "extra fill") - (mistake == "missing fill")), 32):
            ring.fill(a.read_checked((i, k), (64, 32)), b.read_checked((k, j), (32, 32)))

    def consumer():
        acc = tx.accumulator(ti.zeros((64, 32), ti.f32))
        for _ in range(0, a.shape[1], 32):
            tx.dot_async(*ring.receive(), acc)
            if mistake != "early release":
                tx.wait_for_dots()
            if mistake != "late release":
                ring.release()
        tx.wait_for_dots()
        ring.release()
        c.write_checked((i, j), acc.read())

    tx.split_roles(producer, consumer, **dict(roles))


@pytest.mark.parametrize(
    "roles",
    [
        {"warpgroups": 1, "cluster": 4},
        {"warpgroups": 1, "cluster": 2, "persistent": True, "band": 6},
        {"warpgroups": 4, "registers": (32, 112), "persistent": True, "band": 3},
    ],
    ids=str,
)
def test_schedules_agree(device, roles):
    a, b, c = integers(500, 96), integers(96, 56), unwritten(500, 56)
    device.run(small_gemm[8, 2], a, b, c, roles=tuple(roles.items()))
    np.testing.assert_array_equal(c, product(a, b))
    compiled = small_gemm.compile(a, b, c, roles=tuple(roles.items()))
    assert ("persistent" in compiled.explain()) == roles.get("persistent", False)
    assert ("multicast::cluster" in compiled.ptx) == ("cluster" in roles)
    if "registers" in roles:  # with fewer at launch, the consumers would wait for ever for their budget
        assert assemble(compiled.ptx).registers == 96


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ("missing fill", ti.DeadlockError, "waits for ever"),
        ("late release", ti.DeadlockError, "waits for ever"),
        ("extra fill", ti.RaceError, "may have exited"),
        ("early release", ti.RaceError, "wgmma"),
    ],
)
def test_the_cpu_finds_mistakes_that_depend_on_the_run(mistake, error, message):
    with pytest.raises(error, match=message) as raised:
        small_gemm[1](
            integers(64, 128), integers(128, 32), unwritten(64, 32), roles=(("warpgroups", 1),), mistake=mistake
        )
    assert "test_experimental.py:" in str(raised.value)


@pytest.mark.parametrize("persistent", [False, True])
def test_the_checker_counts_the_fills_that_threads_copy(persistent):
    a, b = integers(64, 256)[:, ::2], integers(128, 64)[:, ::2]
    roles = (("warpgroups", 1), ("persistent", persistent))
    with pytest.raises(ti.RaceError, match="fills 5 stages of a ring, and its block receives 4") as raised:
        small_gemm[1](a, b, unwritten(64, 32), roles=roles, mistake="extra fill")
    assert raised.value.where.line == line_of(small_gemm.__wrapped__, "ring.fill")


def test_fills_by_different_paths_share_a_ring(device):
    """One ring is filled by TMA here and by threads there, beside a ring that only TMA fills."""

    @ti.kernel
    def sums(x: ti.View, odd: ti.View, counts: ti.View, out: ti.ViewMut):
        count = counts.read((ti.block_id(0),))
        mixed, plain = (tx.ring(tx.buffer((16, 32), ti.f32), stages=stages) for stages in (3, 1))

        def producer():
            for step in range(count):
                plain.fill(x.read_checked((step, 0), (16, 32)))
                if step % 3 == 0:
                    mixed.fill(x.read_checked((0, 0), (16, 32)))
                elif step % 3 == 1:
                    mixed.fill(odd.read_checked((0, 0), (16, 32)))
                else:
                    mixed.fill(x.read_checked((0, 0), (16, 32)) * 2 + step)

        def consumer():
            total = ti.zeros((32, 16), ti.f32)
            for _ in range(count):
                for ring in (plain, mixed):
                    total += ring.receive()[0].T.read()
                    ring.release()
            out.write((ti.block_id(0), 0, 0), total)

        tx.split_roles(producer, consumer, warpgroups=1, persistent=True)

    x, odd = integers(24, 32, dtype=np.float32), integers(16, 33, dtype=np.float32)
    counts, out = np.array([7, 0, 2, 5, 1], np.int32), unwritten(5, 32, 16)
    device.run(sums[5], x, odd, counts, out)
    terms = [x[step : step + 16] + (x[:16], odd[:, :32], x[:16] * 2 + step)[step % 3] for step in range(7)]
    np.testing.assert_array_equal(out, [sum(terms[:count], np.zeros((16, 32))).T for count in counts])
    paths = [access.path for access in sums.compile(x, odd, counts, out).accesses]
    assert paths[1:4] == ["tma", "tma", "async"]


def test_a_chain_of_products(device):
    """A first operand in registers, a stage held throughout, and ti.dot on a part of a stage and on a whole one."""

    @ti.kernel
    def chain(q: ti.View, k: ti.View, out: ti.ViewMut, gram: ti.ViewMut):
        queries, keys = tx.ring(tx.buffer((128, 32), ti.f16), stages=1), tx.ring(tx.buffer((16, 32), ti.f16), stages=2)

        def producer():
            queries.fill(q.read_checked((0, 0), (128, 32)))
            for start in range(0, k.shape[0], 16):
                keys.fill(k.read_checked((start, 0), (16, 32)))

        def consumer():
            (query,) = queries.receive()
            acc, square = tx.accumulator(ti.full((128, 32), 1, ti.f32)), ti.zeros((16, 8), ti.f32)
            for _ in range(0, k.shape[0], 16):
                (key,) = keys.receive()
                square = ti.dot(key, key[:8].T, square)
                scores = tx.dot_async(query, key.T)
                tx.wait_for_dots()
                tx.dot_async(ti.maximum(scores.read(), 0).astype(ti.f16), key, acc)
                tx.wait_for_dots()
                keys.release()
            queries.release()
            out.write((0, 0), acc.read())
            gram.write((0, 0), square)

        tx.split_roles(producer, consumer)

    q, k, out, gram = integers(128, 32), integers(48, 32), unwritten(128, 32), unwritten(16, 8)
    device.run(chain[1], q, k, out, gram)
    np.testing.assert_array_equal(out, 1 + product(np.maximum(product(q, k.T), 0), k))
    np.testing.assert_array_equal(gram, sum(product(part, part[:8].T) for part in np.split(k, 3)))


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.float8_e4m3fn, np.float32], ids=lambda dtype: dtype.__name__)
def test_double_buffering_without_roles(device, dtype):
    @ti.kernel
    def gram(x: ti.View, out: ti.ViewMut):
        halves = [ti.shared((128, 32), x.dtype) for _ in range(2)]
        acc = tx.accumulator(ti.zeros((128, 128), out.dtype))
        for k in range(0, x.shape[1], 64):
            for number, half in enumerate(halves):
                tx.wait_for_dots(pending=1)
                half.write((0, 0), x.read_checked((0, k + 32 * number), (128, 32)))
                tx.dot_async(half, half.T, acc, tf32=True)
        tx.wait_for_dots()
        out.write((0, 0), acc.read())

    x = np.abs(integers(128, 128)).astype(dtype)
    out = np.zeros((128, 128), np.int32 if dtype == np.uint8 else np.float32)
    device.run(gram[1], x, out)
    np.testing.assert_array_equal(out, product(x, x.T))


def test_a_multicast_tile_may_depend_on_the_cluster(device):
    @ti.kernel
    def pairs(x: ti.View, out: ti.ViewMut):
        block = ti.block_id(0)
        ring = tx.ring(tx.buffer((16, 32), ti.f32, multicast=True), stages=1)

        def consumer():
            out.write((block, 0, 0), ring.receive()[0].read() + block)
            ring.release()

        tx.split_roles(lambda: ring.fill(x.read_checked((block // 2 * 16, 0), (16, 32))), consumer, cluster=2)

    x, out = integers(48, 32, dtype=np.float32), unwritten(6, 16, 32)
    device.run(pairs[6], x, out)
    np.testing.assert_array_equal(out, x.reshape(3, 16, 32).repeat(2, axis=0) + np.arange(6)[:, None, None])
    assert "clusters of 2" in pairs.compile(x, out).explain()


def test_the_tile_ir_compiles_again():
    a, b, c = integers(64, 64), integers(64, 32), unwritten(64, 32)
    ti.compile(small_gemm.compile(a, b, c).ir("tile"))[1](a, b, c)
    np.testing.assert_array_equal(c, product(a, b))


def misuse(x: ti.View, out: ti.ViewMut, *, case: str):
    """Each case is refused at the line that ends in its name."""
    ring = tx.ring(tx.buffer((64, 64), ti.f16, multicast=True), stages=2)  # never released
    block, tile = ti.block_id(0), x.read_checked((0, 0), (64, 64))

    def producer():
        ring.fill(tile)
        if case == "receive in the producer":
            ring.receive()  # receive in the producer
        if case == "write in the producer":
            out.write_checked((0, 0), 1)  # write in the producer
        if case == "differing tile":
            ring.fill(x.read_checked((block * 64, 0), (64, 64)))  # differing tile
        if case == "differing count":
            for _ in range(block):
                ring.fill(tile)  # differing count
        if case == "written source":
            ring.fill(out.read_checked((0, 0), (64, 64)))  # written source
        if case == "reduced source":
            ring.fill(tile - ti.max(tile))  # reduced source
        if case == "wrong shape":
            ring.fill(tile[:32])  # wrong shape

    def consumer():
        (stage,) = ring.receive()
        acc = tx.dot_async(stage, stage)
        if case == "fill in the consumer":
            ring.fill(tile)  # fill in the consumer
        if case == "no wait":
            out.write_checked((0, 0), acc.read())  # no wait
        if case == "short wait":
            tx.wait_for_dots(pending=1)
            out.write_checked((0, 0), acc.read())  # short wait
        if case == "wait on one path":
            if block > 0:
                tx.wait_for_dots()
            out.write_checked((0, 0), acc.read())  # wait on one path
        if case == "registers in use":
            for _ in range(block):
                tx.dot_async(tile + 1, stage, acc)  # registers in use
        if case == "write to a stage":
            stage.write((0, 0), tile)  # write to a stage
        if case == "part of a stage":
            tx.dot_async(stage[:, :32], stage[:32])  # part of a stage
        if case == "keeps all":
            ring.release(keep=2)  # keeps all
        tx.wait_for_dots()
        out.write_checked((0, 0), acc.read())
        if case != "never released":
            ring.release()
        if case == "left running":
            tx.dot_async(stage, stage, acc)  # left running

    if case == "too many registers":
        tx.split_roles(producer, consumer, registers=(40, 240))  # too many registers
    if case == "odd budget":
        tx.split_roles(producer, consumer, registers=(42, 200))  # odd budget
    if case == "band splits a cluster":
        tx.split_roles(producer, consumer, cluster=2, band=3)  # band splits a cluster
    if case == "conditional split" and block > 0:
        tx.split_roles(producer, consumer)  # conditional split
    tx.split_roles(producer, consumer, cluster=2)


MISUSES = {
    "never released": "its stages are never released",
    "receive in the producer": "receive cannot be used in the producer",
    "write in the producer": "the producer only reads and fills rings",
    "differing tile": r"a multicast tile depends on ti.block_id\(0\)",
    "differing count": r"how often this runs depends on ti.block_id\(0\)",
    "written source": "memory that the kernel may write",
    "reduced source": "the producer cannot do tile.reduce",
    "wrong shape": r"takes a tile of shape \(64, 64\)",
    "fill in the consumer": "only the producer fills a ring",
    "no wait": r"the accumulator is read while the dot_async on line \d+ may still be running",
    "short wait": "the accumulator is read while",
    "wait on one path": "the accumulator is read while",
    "registers in use": "the next trip overwrites the registers of `a`",
    "write to a stage": "written only by the producer",
    "part of a stage": "must be a whole matrix",
    "keeps all": "`keep` must be from 0 to 1",
    "left running": "the block may end while this runs",
    "too many registers": "40 . 2 × 240 is 520, and 3 warpgroups share 504",
    "odd budget": "two multiples of 8",
    "band splits a cluster": "a multiple of the cluster's 2",
    "conditional split": "not under a run-time condition",
}


@pytest.mark.parametrize("case", MISUSES)
def test_misuse_is_refused_at_its_line(case):
    with pytest.raises(ti.CompileError, match=MISUSES[case]) as raised:
        ti.kernel(misuse)[2](integers(128, 64), unwritten(64, 64), case=case)
    assert f"test_experimental.py:{line_of(misuse, f'# {case}')}:" in str(raised.value)


def test_the_module_says_that_it_may_change():
    assert ti.experimental is tx and "may still change" in tx.__doc__
