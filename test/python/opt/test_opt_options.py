"""The options that tileir-opt shares with mlir-opt, and the manual's commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tileir as ti
from tileir import pipeline

from support.paths import ROOT
from support.tools import assert_refused

KERNEL = """func.func @kernel(%y: !tile.view<tensor<?xi64>, "mut">) {
  %i = "tile.block_id"() {axis = 0} : () -> i64
  "tile.write"(%y, %i, %i) : (!tile.view<tensor<?xi64>, "mut">, i64, i64) -> ()
  return
}
"""
PASSES = ["--tile-normalise", "--tile-fold-views", "--symbol-dce"]


def dumps(outcome):
    return re.findall(r"^// -----// IR Dump (.*) //----- //$", outcome.err, re.MULTILINE)


@pytest.mark.parametrize(
    "options, expected",
    [
        (
            "before=symbol-dce after=tile-normalise,symbol-dce",
            ["After tile-normalise", "Before symbol-dce", "After symbol-dce"],
        ),
        ("before-all", ["Before tile-normalise", "Before tile-fold-views", "Before symbol-dce"]),
        ("after-all after-change", ["After tile-fold-views"]),
        ("after-change", ["After tile-fold-views"]),
        ("after=tile-normalise after-change", []),
        ("after-failure", []),
    ],
)
def test_which_passes_are_dumped(opt, options, expected):
    outcome = opt(KERNEL, *PASSES, *(f"--mlir-print-ir-{option}" for option in options.split()))
    assert outcome.code == 0 and dumps(outcome) == expected


def test_a_dump_shows_the_ir_of_its_moment(opt):
    err = opt(KERNEL, *PASSES, "--mlir-print-ir-before=tile-fold-views", "--mlir-print-ir-after=tile-fold-views").err
    assert re.search(r"Before .*tile.write.* After .*tile.store", err, re.DOTALL)
    failed = opt(KERNEL, "--cse", "--convert-tile-to-gpu", "--mlir-print-ir-after-failure")
    assert failed.code == 1 and dumps(failed) == ["After convert-tile-to-gpu Failed"] and "tile.write" in failed.err


def test_timing_has_a_row_for_each_pass_and_they_add_up(opt):
    rows = re.findall(r"^ +([\d.]+) \( *[\d.]+%\)  (.*)", opt(KERNEL, *PASSES, "--mlir-timing").err, re.MULTILINE)
    seconds = {name: float(time) for time, name in rows}
    total = seconds.pop("Total")
    assert set(seconds) == {"Parser", "Verifier", "tile-normalise", "tile-fold-views", "symbol-dce", "Output", "Rest"}
    assert sum(seconds.values()) == pytest.approx(total, abs=1e-3)


def test_version(opt):
    assert opt("", "--version") == (0, f"tileir-opt {ti.__version__}\n", "")


def test_the_dumped_pipeline_runs_the_same_passes(opt):
    plugin = f"--load-pass-plugin={ROOT / 'examples/user_pass.py'}"
    flags = ["--use-fast-math=functions=sin,cos", "--canonicalize=max-iterations=3", "--tile-pipeline"]
    first = opt(KERNEL, plugin, *flags, "--dump-pass-pipeline")
    heading, text = first.err.splitlines()
    assert heading == f"Pass Manager with {len(pipeline.TILE_PASSES) + 2} passes:"
    assert text.startswith("builtin.module(use-fast-math{functions=sin,cos},canonicalize{max-iterations=3},tile-")
    assert opt(KERNEL, plugin, f"--pass-pipeline={text}", "--dump-pass-pipeline") == first


def test_bytecode_goes_out_and_comes_back(opt):
    assert opt(KERNEL, "--tile-fold-views", "--emit-bytecode", "-o", "out.mlirbc") == (0, "", "")
    bytecode = Path("out.mlirbc").read_bytes()
    assert bytecode.startswith(b"ML\xefR")
    assert opt(bytecode, "--mlir-print-debuginfo") == opt(KERNEL, "--tile-fold-views", "--mlir-print-debuginfo")
    for length in (4, 20, len(bytecode) // 2, len(bytecode) - 1):
        assert_refused(opt(bytecode[:length]), "in.mlir:1:1", "the bytecode is not valid")
    assert_refused(opt(bytecode.replace(b"in.mlir", b"in.ml\xffr")), "in.mlir:1:1", "UTF-8")
    assert_refused(opt(KERNEL, "--emit-bytecode", "--emit=ptx"), "<command line>:1:1", "writes one module")


def test_unregistered_dialects(opt):
    text = KERNEL.replace("return", '%0 = "mine.op"(%i) : (i64) -> !mine.type\n  return')
    assert opt(text).code == 1
    assert "!mine.type" in opt(text, "--allow-unregistered-dialect", "--cse").out
    assert_refused(opt(text, "--allow-unregistered-dialect", "--emit=ptx"), "in.mlir:4:8", "cannot use mine.op")


def test_target(opt):
    assert ".target sm_80" in opt(KERNEL, "--target", "sm_80", "--emit=ptx").out
    for passes in (["--tile-fold-views"], ["--tile-pipeline", "--convert-tile-to-gpu"]):
        lowered = opt(KERNEL, "--target=sm_80", *passes).out
        assert opt(lowered, "--target=sm_80") == (0, lowered, "")
        assert_refused(opt(lowered, "--target=sm_90a"), "in.mlir:2:3", "already lowered for sm_80")


TWICE = """func.func @kernel() {
  %0 = arith.constant 0 : i64 NOTE
  %0 = arith.constant 1 : i64 // expected-error {{redefinition}}
  return
}"""


def test_notes_are_printed_and_may_be_expected(opt):
    assert opt(TWICE.replace("NOTE", "")).err.endswith("\nin.mlir:2:3: note: previously defined here\n")
    for comment, code in (("", 0), ("// expected-note {{previously}}", 0), ("// expected-note {{never}}", 1)):
        assert opt(TWICE.replace("NOTE", comment), "--verify-diagnostics").code == code


def test_a_warning_fails_only_the_run_that_verifies_and_does_not_expect_it(opt):
    text = 'func.func @kernel(%x: f32) {\n  "tile.hypot"(%x, %x) : (f32, f32) -> f32\n  return\n}'
    flags = f"--load-pass-plugin={ROOT / 'examples/user_op.py'}", "--lower-hypot"
    code, out, err = opt(text, *flags)
    assert code == 0 and "math.sqrt" in out and err.startswith("in.mlir:2:3: warning: both operands")
    assert_refused(opt(text, *flags, "--verify-diagnostics"), "in.mlir:2:3", "unexpected warning: both operands")


def test_a_remark_of_one_of_mlirs_passes(opt):
    text = """module attributes {transform.with_named_sequence} { // expected-remark {{seen}}
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %root, "seen" : !transform.any_op
        transform.yield
      }
    }"""
    code, _, err = opt(text, "--transform-interpreter", "--verify-diagnostics")
    assert (code, err) == (0, "")


PAGE = (ROOT / "docs/tileir-opt.md").read_text(encoding="utf-8")


def test_the_manuals_commands_run(opt, compiled_dialect):
    assert opt(re.search(r"```mlir\n(.*?)```", PAGE, re.DOTALL)[1], "--verify-diagnostics") == (0, "", "")
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    script = re.sub(r"\btileir-opt\b", f"'{sys.executable}' -P -m tileir.opt", commands)
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ".entry tile_matmul" in done.stdout and "tile.approximate" in done.stdout


def test_the_manuals_lit_suite_passes_outside_the_tree_and_can_fail(tmp_path, compiled_dialect):
    (suite := tmp_path / "suite").mkdir()
    files = dict(re.findall(r"^`suite/([\w.]+)`.*\n\n```\w+\n((?s:.*?))```", PAGE, re.MULTILINE))
    assert set(files) == {"lit.cfg.py", "double.mlir"}
    files["wrong.test"] = "RUN: echo this | FileCheck %s\nCHECK: that\n"
    for name, text in files.items():
        (suite / name).write_text(text)
    command = [sys.executable, "-P", "-c", "from lit.main import main; main()", "-v", "-j1", "suite"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": os.defpath}, capture_output=True, text=True)
    assert "PASS: mine :: double.mlir" in done.stdout, done.stdout + done.stderr
    assert "FAIL: mine :: wrong.test" in done.stdout and "expected string not found" in done.stdout
