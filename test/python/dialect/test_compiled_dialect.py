"""The ops' own syntax on whole kernels, plugins' ops, and installs that lack the compiled dialect."""

import re
from collections.abc import Sequence

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import irdl

import tileir as ti
from tileir import dialect as tile
from tileir import pipeline
from tileir.dialect import library
from tileir.dialect.context import definition
from tileir.dialect.declaration import INT, Op, attribute, operand, operands, result
from tileir.dialect.types import INDEX, TILE

from support.paths import SUPPORT

pytestmark = pytest.mark.usefixtures("compiled_dialect")
STORED = ["softmax", "running_sums", "fused_matmul", "experimental_gemm"]


def stored(name):
    return (SUPPORT / "data" / "tile_ir_v1" / f"{name}.mlir").read_text()


def generic_tile_ops(module):
    return re.findall(r'.*"tile\.\w+"\(.*', module.operation.get_asm(print_generic_op_form=True))


@pytest.mark.parametrize("name", STORED)
def test_the_syntax_loses_nothing_after_any_pass(name):
    with tile.new_context(), ir.Location.unknown():
        module = pipeline.parse(stored(name))
        for step in pipeline.TO_GPU:
            step.run(module.operation)
            assert not re.search(r'"tile\.\w+"\(', text := str(module))
            assert generic_tile_ops(ir.Module.parse(text)) == generic_tile_ops(module) != []


@pytest.mark.parametrize("name", STORED)
def test_an_install_without_it_gives_the_same_ptx(name, monkeypatch):
    compiled = pipeline.compile_gpu(stored(name))
    monkeypatch.setattr(library, "is_built", lambda: False)
    assert '"tile.write"(' in pipeline.lower(stored(name), "tile")
    assert pipeline.compile_gpu(stored(name)) == compiled


def test_an_install_without_it_says_why_text_does_not_parse(monkeypatch):
    monkeypatch.setattr(library, "is_built", lambda: False)
    with pytest.raises(ti.CompileError, match="only in the generic form") as refusal:
        ti.compile("func.func @kernel() {\n  %0 = tile.block_id axis 0\n  return\n}")
    assert refusal.value.where.line == 2


def test_arguments_are_named_after_the_kernels_parameters():
    @ti.kernel
    def scale(source: ti.View, größe: ti.ViewMut, factor: float):
        größe.write((0,), source.read((0,)) * factor)

    x = np.ones(4, np.float32)
    text = scale.compile(ti.view(x).window((-1,), (8,), "clamp"), x.copy(), 2.0).ir("tile")
    names = re.findall(r"%([\w.]+): ", text)
    assert names[:2] == ["source", "source.1"] and names[-1] == "factor"
    assert re.findall(r"%([\w.]+): ", pipeline.lower(pipeline.to_text(text), "tile")) == names


@pytest.fixture
def plugin(forget_plugins):
    class PickOp(Op, mnemonic="pick"):
        result_type: ir.Type = result(INDEX, init=False)
        value: ir.Value = operand(TILE)
        at: Sequence[ir.Value] = operands(INDEX)
        axis: int = attribute(INT)

    class ClockOp(Op, mnemonic="clock"):
        result_type: ir.Type = result(INDEX, init=False)

    class SpanOp(Op, mnemonic="span"):
        starts: Sequence[ir.Value] = operands(INDEX)
        ends: Sequence[ir.Value] = operands(INDEX)

    def parse(*lines):
        text = "\n".join(["func.func private @f(%t: tensor<8xf32>, %i: i64, %narrow: i32) {", *lines, "return }"])
        with tile.new_context(), ir.Location.unknown():
            return str(pipeline.parse(text))

    return parse


def test_a_plugins_op_has_a_syntax(plugin):
    text = plugin("%0 = tile.clock() : i64", "%1 = tile.pick %t, %0 {axis = 0} : i64")
    assert "%0 = tile.clock() : i64\n" in text and "%1 = tile.pick %arg0, %0 {axis = 0 : i64} : i64\n" in text


@pytest.mark.parametrize(
    "line, message",
    [
        ("%0 = tile.pick() {axis = 0} : i64", r"expected \(value, at\), got 0 operands"),
        ("%0 = tile.clock %i : i64", r"expected \(\), got 1 operands"),
        ("%0 = tile.pick %t : i64", "`axis` is missing"),
        ("tile.pick %t {axis = 0}", "the number of results to be 1, got 0"),
        ("%0 = tile.pick %t, %narrow {axis = 0} : i64", "`at` must be i64, got i32"),
        ("tile.span %i, %i", "a count for each operand field"),
        ("tile.span %i {operandSegmentSizes = array<i32: 2, -1>}", r"expected \(starts, ends\), got 1 operands"),
        ('%0 = "tile.clock"() ({}) : () -> i64', "takes no region"),
    ],
)
def test_a_plugins_op_is_checked(plugin, line, message):
    with pytest.raises(ti.CompileError, match=message):
        plugin(line)


def test_registering_again_adds_a_later_plugins_ops(forget_plugins):
    with ir.Context() as context:
        tile.register_dialect()

        class LateOp(Op, mnemonic="late"):
            pass

        assert not context.is_registered_operation("tile.late")
        tile.register_dialect()
        assert "tile.late()" in str(ir.Module.parse("tile.late()"))


def test_stock_mlir_reads_the_generic_form_by_the_definition():
    with ir.Context():
        irdl.load_dialects(ir.Module.parse(definition()))
        assert '"tile.reduce"' in str(ir.Module.parse(stored("softmax")))
