"""Tile IR from builders and from text: it launches, and every stage of it survives being printed."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import arith, func

import tileir as ti
from tileir import dialect as tile
from tileir import pipeline
from tileir.dialect.folded_ops import SyncOp
from tileir.dialect.verifier import walk
from tileir.opt.driver import run

from support.paths import ROOT

ROW_SUMS = """
!in = !tile.view<tensor<?x?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

func.func @row_sums(%x: !in, %y: !out, %fill: f32) {
  %c0 = arith.constant 0 : i64
  %row = "tile.block_id"() {axis = 0} : () -> i64
  %0 = "tile.read_masked"(%x, %fill, %row, %c0) : (!in, f32, i64, i64) -> tensor<40xf32>
  %1 = "tile.reduce"(%0) {axis = 0, kind = "add"} : (tensor<40xf32>) -> tensor<1xf32>
  "tile.write"(%y, %1, %row) : (!out, tensor<1xf32>, i64) -> ()
  return
}
"""


@pytest.fixture
def module():
    """An empty module, with its context and its insertion point current."""
    with tile.new_context(), ir.Location.file("by_hand.py", 1, 1):
        made = ir.Module.create()
        with ir.InsertionPoint(made.body):
            yield made


def index(value):
    return arith.constant(tile.scalar_type(ti.i64), value)


def test_builders_follow_upstreams_manner(module):
    @func.FuncOp.from_py_func(tile.view_type([None, 8], ti.u8, "mut"))
    def kernel(x):
        corner, kind = [tile.BlockIdOp(axis=0), index(0)], tile.tile_type([2, 8], ti.u8)
        read = tile.ReadOp(kind, x, corner, mode="unchecked", loc=ir.Location.file("here.py", 7, 1))
        assert (read.view, read.pos, read.mode) == (x, [corner[0].result, corner[1]], "unchecked")
        assert read.location.start_line == 7 and str(read.result.type) == "tensor<2x8xi8>"
        assert isinstance(tile.dim(x, 1), ir.Value)
        assert isinstance(tile.write(x, read.result, corner), tile.WriteOp)
        with pytest.raises(TypeError, match="needs `pos`"):
            tile.read(kind, x)
        with pytest.raises(TypeError, match=r"takes \(view, axis\)"):
            tile.dim(x, dimension=1)

    tile.verify(module)
    parsed = ir.Module.parse(str(module))
    assert [op.mode for op in walk(parsed.operation) if isinstance(op, (tile.ReadOp, tile.WriteOp))] == [
        "unchecked",
        "checked",
    ]


def test_the_dialect_joins_a_users_context():
    with ir.Context() as context:
        tile.register_dialect(context)
        tile.register_dialect()
        parsed = ir.Module.parse(ROW_SUMS)
        assert isinstance(parsed.body.operations[0].entry_block.operations[1], tile.BlockIdOp)


def test_a_built_module_launches(device, module):
    source, padded = tile.view_type([None], ti.i32), tile.view_type([None], ti.i32, "mut")

    @func.FuncOp.from_py_func(source, padded)
    def pad(x, y):
        window = tile.window(source, x, [index(-3)], [tile.dim(y, 0)], ["reflect"])
        at = arith.muli(tile.block_id(0), index(48))
        tile.write(y, tile.read(tile.tile_type([48], ti.i32), window, [at]), [at])

    x, y = np.arange(100, dtype=np.int32), np.full(106, -1, np.int32)
    device.run(ti.compile(module)[3], x, y)
    np.testing.assert_array_equal(y, np.pad(x, 3, "reflect"))


def test_parsed_text_launches(device):
    x, y = np.arange(5 * 37, dtype=np.float32).reshape(5, 37), np.zeros(5, np.float32)
    device.run(ti.compile(ROW_SUMS)[5], x, y, 0.5)
    np.testing.assert_array_equal(y, x.sum(axis=1) + 3 * 0.5)


def test_a_built_op_that_breaks_a_rule_is_reported_at_its_location(module):
    @func.FuncOp.from_py_func(tile.view_type([None], ti.f32))
    def kernel(x):
        tile.dim(x, 2, loc=ir.Location.file("here.py", 7, 1))

    with pytest.raises(ti.CompileError, match=r"^here\.py:7: tile\.dim: axis 2 is outside a view of rank 1$"):
        ti.compile(module)


def test_a_built_select_of_scalars_by_a_tile_is_refused(module):
    @func.FuncOp.from_py_func()
    def kernel():
        arith.select(
            tile.convert(tile.tile_type([8], ti.bool), tile.iota(tile.tile_type([8], ti.i64))), *[index(0)] * 2
        )

    with pytest.raises(ti.CompileError, match="chooses between tiles, got i64"):
        ti.compile(module)


def test_a_built_module_with_a_later_op_is_refused(module):
    @func.FuncOp.from_py_func()
    def kernel():
        SyncOp()

    with pytest.raises(ti.CompileError, match=r"tile\.sync is made by the passes"):
        ti.compile(module)


BAD_TEXT = {
    "syntax": (ROW_SUMS.replace("return", "return )"), "expected operation name"),
    "wide integer": (ROW_SUMS.replace("{axis = 0}", "{axis = 99999999999999999999 : i128}"), "must be an integer"),
    "later op": (ROW_SUMS.replace("return", '"tile.sync"() : () -> ()\nreturn'), "made by the passes"),
    "later attribute": (ROW_SUMS.replace("f32) {", "f32) attributes {tile.schedule = {}} {"), "made by the passes"),
    "stray op": (ROW_SUMS + "%0 = arith.constant 0 : i64", "holds only func.func"),
    "no kernel": ("", "one public function"),
    "surrogate": ("// \udc80", "Unicode"),
}


@pytest.mark.parametrize("text, message", BAD_TEXT.values(), ids=BAD_TEXT)
def test_bad_text_is_a_compile_error(text, message):
    with pytest.raises(ti.CompileError, match=message):
        ti.compile(text)


def test_text_that_crashes_mlirs_parser_is_a_compile_error():
    script = """if True:
        import pytest, tileir as ti
        select = "func.func @f(%c: tensor<8xi1>, %x: f32) { arith.select %c, %x, %x : tensor<8xi1>, f32 return }"
        for text in (select, "#a = array<index: 1>", "#a = " + "[" * 100_000):
            with pytest.raises(ti.CompileError, match="parser crashes|brackets nest"):
                ti.compile(text)
    """
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(params=["matmul", "softmax"])
def sample(request, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    kernel = runpy.run_path(str(ROOT / "examples" / f"{request.param}.py"))[request.param]
    a, b, c = (np.zeros((256, 256), dtype) for dtype in (np.float16, np.float16, np.float32))
    return kernel.compile(a, b, c, bm=64, bn=64) if request.param == "matmul" else kernel.compile(a, c, width=256)


def test_every_stage_prints_parses_and_runs_on_to_the_same_ptx(sample, tmp_path, capsys):
    def opt(text, *arguments):
        (path := tmp_path / "stage.mlir").write_text(text)
        code, (out, err) = run([str(path), *arguments]), capsys.readouterr()
        assert code == 0, err
        return out, err

    ptx, dumps = opt(sample.ir("tile"), "--emit=ptx", "--mlir-print-ir-after-all")
    stages = re.split(r"// -----// IR Dump After .*\n", dumps)[1:]
    assert ptx == sample.ptx and len(stages) == len(pipeline.STAGES["nvvm"])
    for number, text in enumerate([*stages, sample.ir("gpu"), sample.ir("nvvm")]):
        assert opt(text, "--emit=ptx")[0] == ptx, f"stage {number}"


@pytest.mark.parametrize("tool", ["op_definitions.py", "op_reference.py"])
def test_what_is_generated_from_the_declarations_is_current(tool, compiled_dialect):
    done = subprocess.run([sys.executable, ROOT / "tools" / tool, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_op_references_builders_take_what_it_says():
    page = (ROOT / "docs/dialect.md").read_text()
    builders = dict(re.findall(r"^Builder: `tile\.(\w+)\((.*)\)`", page, re.MULTILINE))
    assert set(builders) == {name for name in tile.__all__ if hasattr(getattr(tile, name), "__wrapped__")}
    for name, parameters in builders.items():
        names = ", ".join(re.findall(r"(?:^| )([a-z]\w*)", parameters))
        with pytest.raises(TypeError, match=re.escape(f"takes ({names})")):
            getattr(tile, name)(no_such_field=0)
    assert re.search(r"### `tile\.iota`[^#]*```mlir\n%\w+ = tile\.iota [^#]*\| result \| a tile of i64 \|", page)
