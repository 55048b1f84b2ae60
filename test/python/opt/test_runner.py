"""tileir-run."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tileir.opt.runner.launching import run

from support.tools import Outcome, assert_refused

SCALE = """!in = !tile.view<tensor<?xbf16>, "const">
!out = !tile.view<tensor<?xbf16>, "mut">
func.func @scale(%x: !in, %y: !out, %factor: bf16, %count: i8) {
  %i = "tile.block_id"() {axis = 0} : () -> i64
  %0 = "tile.read"(%x, %i) {mode = "unchecked"} : (!in, i64) -> bf16
  %1 = arith.mulf %0, %factor : bf16
  "tile.write"(%y, %1, %i) : (!out, bf16, i64) -> ()
  return
}
func.func @other() { return }
"""


@pytest.fixture
def scale(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(SCALE)
    np.save("é.npy", np.array([1, 2, 3], ml_dtypes.bfloat16))
    np.save("single.npy", np.zeros(3, np.float32))
    Path("short.npy").write_bytes(Path("é.npy").read_bytes()[:-2])
    return lambda line: Outcome(run(["in.mlir", "--kernel=scale", *line.split()]), *capsys.readouterr())


def test_arrays_are_printed_or_saved(scale, device):
    line = f"é.npy zeros:4 -5e-1 -1 --grid=3 --device={device.name}"
    assert scale(line) == (0, "argument 1:\n[-0.5, -1, -1.5, 0]\n", "")
    assert scale(f"{line} -o out") == (0, "", "")
    assert np.load("out1.npy").view(ml_dtypes.bfloat16).tolist() == [-0.5, -1, -1.5, 0]


@pytest.mark.parametrize(
    "line, place, message",
    [
        ("é.npy", "<command line>:1:1", "takes 4 arguments, and got 1"),
        ("absent.npy zeros:4 1 1", "absent.npy:1:1", "cannot read the array: No such file"),
        ("short.npy zeros:4 1 1", "short.npy:1:1", "cannot read the array"),
        ("single.npy zeros:4 1 1", "in.mlir:3:1", "argument 0 is f32[3], and must be bf16[?]"),
        ("[1,[2]] zeros:4 1 1", "<command line>:1:1", "must be an array of bf16"),
        ("é.npy zeros:4 1 1.5", "<command line>:1:1", "argument 3 is '1.5', and must be a scalar of i8"),
        ("é.npy zeros:4 1 1 --grid=a", "<command line>:1:1", "invalid grid value"),
        ("--kernel=absent", "in.mlir:3:1", "no kernel named 'absent'. It has: scale, other."),
        ("arange:3 zeros:4 1 1 --grid=4 --check", "in.mlir:5:8", "position (3,) is out of bounds"),
    ],
)
def test_what_is_refused(scale, line, place, message):
    assert_refused(scale(line), place, message)
