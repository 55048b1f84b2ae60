"""What another front end may hand to `ti.compile`: its habits, its locations, files, and IR from any stage."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import tileir as ti
from tileir import dialect as tile
from tileir import pipeline
from tileir.passes import Pass

from support.paths import ROOT


def compiled(text, **options):
    """By way of a module, since text is first tried in another process."""
    with tile.new_context():
        return ti.compile(ir.Module.parse(text), **options)


HABITS = """
!out = !tile.view<tensor<?xf32>, "mut">
!ramp = !tile.view<tensor<?xf32>, "const">

func.func private @as_float(%i: index) -> f32 {
  %0 = arith.index_cast %i : index to i32
  %1 = arith.sitofp %0 : i32 to f32
  return %1 : f32
}
func.func private @position(%at: i64) -> f32 {
  %0 = arith.index_cast %at : i64 to index
  %1 = call @as_float(%0) : (index) -> f32
  return %1 : f32
}
func.func private @plus(%sum: tensor<4xf32>, %i: index) -> tensor<4xf32> {
  %0 = call @as_float(%i) : (index) -> f32
  %1 = tensor.splat %0 : tensor<4xf32>
  %2 = arith.addf %sum, %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}
func.func @sums(%y: !out, %end: index, %step: i8) {
  %c0 = arith.constant 0 : index
  %first = arith.constant 0 : i64
  %c4 = arith.constant 4 : i64
  %positive = arith.cmpi sgt, %end, %c0 : index
  cf.assert %positive, "{end} is 0, or {} worse" loc("check"("my.dsl":3:1))
  %ramp = "tile.computed"(%c4) {function = @position, operandSegmentSizes = array<i32: 1, 0>} : (i64) -> !ramp
  %start = "tile.read"(%ramp, %first) : (!ramp, i64) -> tensor<4xf32>
  %wide = arith.index_castui %step : i8 to index
  %sum = scf.for %i = %c0 to %end step %wide iter_args(%so_far = %start) -> tensor<4xf32> {
    %0 = func.call @plus(%so_far, %i) : (tensor<4xf32>, index) -> tensor<4xf32>
    scf.yield %0 : tensor<4xf32>
  }
  %listed = arith.constant dense<[2, 0, 3, 1]> : tensor<4xindex>
  %two = arith.constant dense<2> : tensor<4xindex>
  %spread = arith.muli %listed, %two : tensor<4xindex>
  %at = arith.index_cast %spread : tensor<4xindex> to tensor<4xi64>
  "tile.write"(%y, %sum, %at) : (!out, tensor<4xf32>, tensor<4xi64>) -> () loc(fused["w", "my.dsl":9:2, "my.dsl":1:1])
  return
}
"""


def test_index_loops_calls_splats_and_asserts(device):
    kernel, y, expected = compiled(HABITS), np.zeros(8, np.float32), np.zeros(8, np.float32)
    device.run(kernel[1], y, 1001, -56)
    expected[[4, 0, 6, 2]] = np.arange(4) + sum(range(0, 1001, 200))
    np.testing.assert_array_equal(y, expected)
    assert "my.dsl:9" in kernel.compile(y, 1001, -56).explain()
    with pytest.raises(ti.KernelAssertionError, match=r"^my\.dsl:3: .*\{end\} is 0, or \{\} worse"):
        device.run(kernel[1], y, -1, -56)


def test_dense_constants(device):
    random = np.random.default_rng(0)
    constants = {
        "f32": np.array([[0.1, -0.0, np.inf], [np.nan, 1e-42, 0]], np.float32),
        "bf16": random.standard_normal((3, 35)).astype(ml_dtypes.bfloat16),  # MLIR prints over 100 elements as bytes
        "f8E4M3FN": np.array([[0.5, -448, 3]] * 2, ml_dtypes.float8_e4m3fn),
        "i8": (np.arange(3)[:, None] * -50 + np.arange(5) * 7).astype(np.int8),
        "i64": np.array([[2**62, -5, 0, 7]], np.int64),
        "i32": np.add.outer(np.arange(64), np.arange(32) * 100).astype(np.int32),
        "i1": np.tri(11, dtype=bool),
    }
    arguments, body = [], ["%c0 = arith.constant 0 : i64"]
    for name, values in constants.items():
        view, kind = f'!tile.view<tensor<?x?x{name}>, "mut">', "tensor<{}x{}x{}>".format(*values.shape, name)
        literal = str(values.tolist()).lower() if name == "i1" else f'"0x{values.tobytes().hex()}"'
        arguments.append(f"%{name}: {view}")
        body.append(f"%of_{name} = arith.constant dense<{literal}> : {kind}")
        body.append(f'"tile.write"(%{name}, %of_{name}, %c0, %c0) : ({view}, {kind}, i64, i64) -> ()')
    results = [np.zeros_like(values) for values in constants.values()]
    device.run(compiled(f"func.func @k({', '.join(arguments)}) {{ {' '.join(body)} return }}")[1], *results)
    assert [result.tobytes() for result in results] == [values.tobytes() for values in constants.values()]


def chain_of_calls(length, calls_each):
    called = [f"func.call @f{number + 1}() : () -> () " * calls_each for number in range(length)] + [""]
    return "".join(f"func.func {'private' * (n > 0)} @f{n}() {{ {calls} return }}\n" for n, calls in enumerate(called))


@pytest.mark.parametrize(
    "text, message",
    [
        (chain_of_calls(100, 1), "calls nest more than 64 deep"),
        (chain_of_calls(40, 2), "adds more than 20000 ops"),
        (
            f"func.func @k() {{ arith.constant dense<{[n * n for n in range(1025)]}> : tensor<1025xi32> return }}",
            "may list 1024 elements, and this one has 1025",
        ),
    ],
    ids=["depth", "size", "constant"],
)
def test_limits(text, message):
    with pytest.raises(ti.CompileError, match=message):
        compiled(text).ir("gpu")


def test_ir_and_python_agree_on_what_tma_serves(opt):
    views = [
        (lambda x: x, True),
        (lambda x: x[4:, 8:], True),
        (lambda x: x[None, 1], True),
        (lambda x: x.window((1, 1), (4, 4)), True),
        (lambda x: x.T, False),
        (lambda x: x[::2], False),
        (lambda x: x[:1].broadcast_to((4, x.shape[1])), False),
        (lambda x: x.window((1, 1), (4, 4), boundary="clamp"), True),
    ]

    @ti.kernel
    def ask(x: ti.View, answers: ti.ViewMut):
        for number in ti.static_range(len(views)):
            view = views[number][0](x)
            assert (view.as_tensor_map() is not None) == views[number][1]
            answers.write((number,), view.read_checked((0,) * view.ndim) == 0)

    @dataclass(frozen=True)
    class WriteTheAnswer(Pass):
        def run_on_kernel(self, kernel):
            for op in list(kernel.entry_block):
                if isinstance(op, tile.ReadOp):
                    view = op.view
                elif isinstance(op, tile.WriteOp):
                    with ir.InsertionPoint(op):
                        op.value = tile.has_tensor_map(view)

    answers = np.zeros(len(views), bool)
    ask.options(passes=[WriteTheAnswer()])[1](np.zeros((16, 16), np.float32), answers)
    assert answers.tolist() == [served for _, served in views]


@pytest.mark.parametrize(
    "location, message, notes",
    [
        ('"b"("my.dsl":7:3)', r"^my\.dsl:7: ", []),
        ('fused[unknown, "b"("my.dsl":7:3), "other.dsl":1:1]', r"^my\.dsl:7: ", []),
        ('callsite("f"("lib.dsl":2:1) at "my.dsl":7:3)', r"^lib\.dsl:2: ", ["my.dsl:7:3: note: called from here"]),
        ('"b"', r'got 3 \(at "b"\)$', []),
    ],
)
def test_locations_reach_errors(location, message, notes):
    with pytest.raises(ti.CompileError, match=message) as caught:
        compiled(f'func.func @k() {{ "tile.block_id"() {{axis = 3}} : () -> i64 loc({location}) return }}')
    assert getattr(caught.value, "__notes__", []) == notes


TWO = """!x = !tile.view<tensor<?xi32>, "mut">
func.func @shift(%x: !x {tile.facts = {align = 16, unit_axis = 0}}, %by: i32) {
  %c0 = arith.constant 0 : i64
  %0 = "tile.read"(%x, %c0) : (!x, i64) -> tensor<8xi32>
  %1 = tensor.splat %by : tensor<8xi32>
  %2 = arith.addi %0, %1 : tensor<8xi32>
  "tile.write"(%x, %2, %c0) {mode = "reporting"} : (!x, tensor<8xi32>, i64) -> ()
  return
}
func.func @other() { return }
"""


def test_a_path_and_one_of_several_kernels(opt):
    Path("é.mlir").write_bytes(TWO.replace("\n", "\r\n").encode("utf-8-sig"))
    opt(TWO, "--emit-bytecode", "-o", "two.mlirbc")
    for path, file in (("é.mlir", "é.mlir"), (Path("two.mlirbc"), "in.mlir")):
        with pytest.raises(ti.OutOfBoundsError, match=f"^{file}:7: "):
            ti.compile(path, kernel="shift")[1](x := np.arange(7, dtype=np.int32), 5)
        assert x.tolist() == list(range(5, 12))
    with pytest.raises(ti.CompileError, match=r"it has 2\. Name one as the kernel: shift, other"):
        compiled(TWO)
    with pytest.raises(ti.CompileError, match=r"cannot read absent\.mlir: No such file"):
        ti.compile("absent.mlir")


@pytest.mark.parametrize("last", ["tile-fold-views", "convert-tile-to-gpu", "tile-lower-to-nvvm"])
def test_ir_from_any_stage_launches_within_its_facts(opt, device, last):
    names = [step.name for step in pipeline.STAGES["nvvm"]]
    text = opt(TWO, "--target=sm_80", *(f"--{name}" for name in names[: names.index(last) + 1])).out
    kernel, x = compiled(text, kernel="shift"), np.arange(16, dtype=np.int32)
    assert ".target sm_80" in kernel.ptx and "tile_other" not in kernel.ptx
    with pytest.raises(ti.LaunchError, match="breaks the fact `unit_axis` that the IR was lowered with"):
        device.run(kernel[1], x[::2], 5)
    with pytest.raises(ti.LaunchError, match="already lowered for sm_80, so warps cannot be set"):
        kernel.options(warps=8).compile(x, 5)
    with ti.checking(), pytest.raises(ti.CompileError, match="Start from its tile IR"):
        kernel[1](x, 5)
    if (last, device.name) == ("tile-lower-to-nvvm", "cpu"):
        with pytest.raises(ti.CompileError, match="runs only on a GPU"):
            kernel[1](x, 5)
    else:
        device.run(kernel[1], x, 5)
        assert x.tolist() == [*range(5, 13), *range(8, 16)]


def test_a_users_op_lives_until_a_later_stage(forget_plugins, compiled_dialect):
    example = runpy.run_path(str(ROOT / "examples/user_op.py"))
    seen = []

    class Late(example["LowerHypot"], name="late", after="tile-assign-layouts"):
        def run_on_kernel(self, kernel):
            seen.append(str(kernel))
            super().run_on_kernel(kernel)

    kernel, arrays = compiled(example["LENGTHS"]), [np.full(50, value, np.float32) for value in (3, 4, 0)]
    with pytest.raises(ti.CompileError, match=r"tile\.hypot.* has no lowering"):
        kernel[1](*arrays)
    kernel.options(passes=[Late()])[1](*arrays)
    assert arrays[2].tolist() == [5] * 50 and "#tile.registers" in seen[0] and "tile.hypot" in seen[0]
