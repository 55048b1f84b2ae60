"""Stored IR keeps its meaning. The files in `tile_ir_v1` are as release 0.1.0 printed them: never regenerate them."""

from dataclasses import dataclass

import numpy as np
import pytest

import tileir as ti
from tileir import pipeline
from tileir.dialect import new_context
from tileir.opt.driver import run
from tileir.passes import Pass, stages

from support.paths import SUPPORT

RELEASED = SUPPORT / "data" / "tile_ir_v1"


def released(name):
    return (RELEASED / f"{name}.mlir").read_text()


def small_integers(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def test_a_released_softmax_runs(device):
    x, y = small_integers(np.float32, (4, 100), (4, 100))
    text = released("softmax").replace("module {", "module attributes {tile.passes_done = 0} {", 1)
    device.run(ti.compile(text)[4], x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def test_a_released_branch_scan_and_atomic_run(device):
    x, y, total = *small_integers(np.int32, (4, 20), (4, 20)), np.zeros((1, 20), np.int32)
    device.run(ti.compile(released("running_sums"))[4], x, y, total, 3)
    expected = np.concatenate([x[:3].cumsum(axis=1), x[3:]])
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(total[0], expected.sum(axis=0))


def test_a_released_fused_matmul_runs(device):
    (a, b), (c, bias) = small_integers(np.float16, (100, 72), (72, 56)), small_integers(np.float32, (100, 56), (56,))
    device.run(ti.compile(released("fused_matmul"))[2, 1], a, b, c, bias)
    np.testing.assert_array_equal(c, np.maximum(a.astype(np.float32) @ b + bias, 0))


def test_a_released_hand_scheduled_matmul_runs():
    (a, b), c = small_integers(np.float16, (200, 136), (72, 136)), np.zeros((200, 72), np.float32)
    ti.compile(released("experimental_gemm")).options(target="sm_90a")[2, 1](a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.T)


@pytest.mark.parametrize(
    "old, new",
    [("", ""), ('"tile.load"', '"tile.long_gone"'), ("tile.passes_done = 1 : i64", 'tile.stage = "tile-long-gone"')],
    ids=["counted passes", "and an op that has gone", "a stage that has gone"],
)
def test_ir_that_other_passes_partly_lowered_is_sent_back(tmp_path, capsys, old, new):
    assert old in released("softmax_partly_lowered")
    (path := tmp_path / "old.mlir").write_text(released("softmax_partly_lowered").replace(old, new))
    assert run([str(path), "--emit=ptx"]) == 1
    assert "Start from its tile IR" in capsys.readouterr().err


def test_a_stage_keeps_its_meaning_when_passes_are_added():
    @dataclass(frozen=True)
    class Added(Pass):
        name = "added"

    order = pipeline.TILE_PASSES
    with new_context():
        module = pipeline.parse("func.func @kernel() { return }")
        for done, step in enumerate(order, start=1):
            stages.record(module.operation, step, order)
            assert stages.passes_done(module.operation, order) == done
            assert stages.passes_done(module.operation, (Added(), *order)) == done + 1
