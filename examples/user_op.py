"""An op of one's own, and the pass that lowers it at a stage of the pipeline. As a plugin:

tileir-opt kernel.mlir --load-pass-plugin=examples/user_op.py --emit=ptx

The JIT takes an instance of the pass, as `kernel.options(passes=[...])`. Run this file to see that.
"""

from dataclasses import dataclass

import numpy as np
from mlir import ir
from mlir.dialects import arith, func, math

import tileir as ti
from tileir.dialect.declaration import operand, result, warn
from tileir.dialect.structure import before, ops_of
from tileir.dialect.tile_ops import ElementwiseOp
from tileir.dialect.types import F32S
from tileir.passes import Pass


class HypotOp(ElementwiseOp, mnemonic="hypot"):
    """The length of the vector `(x, y)`."""

    result_type: ir.Type = result(F32S)
    x: ir.Value = operand(F32S)
    y: ir.Value = operand(F32S)


@dataclass(frozen=True)
class LowerHypot(Pass, name="lower-hypot", after="tile-normalise"):
    """Spell out tile.hypot."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        for op in ops_of(kernel, HypotOp):
            if op.x == op.y:
                warn(op, "both operands are the same, so a multiplication would do")
            with before(op):
                op.result.replace_all_uses_with(math.sqrt(math.fma(op.x, op.x, arith.mulf(op.y, op.y))))
            op.erase()


LENGTHS = """
!in = !tile.view<tensor<?xf32>, "const">
!out = !tile.view<tensor<?xf32>, "mut">

func.func @lengths(%xs: !in, %ys: !in, %out: !out) {
  %c0 = arith.constant 0 : i64
  %x = tile.read %xs[%c0] : tensor<64xf32>
  %y = tile.read %ys[%c0] : tensor<64xf32>
  %length = tile.hypot %x, %y : tensor<64xf32>
  tile.write %out[%c0], %length
  return
}
"""


def main() -> None:
    x, y = np.random.default_rng(0).standard_normal((2, 50), np.float32)
    operands = [ti.to_device(array) if ti.has_gpu() else array for array in (x, y, np.full_like(x, np.nan))]
    ti.compile(LENGTHS).options(passes=[LowerHypot()])[1](*operands)
    error = np.abs((operands[2].numpy() if ti.has_gpu() else operands[2]) - np.hypot(x, y)).max()
    print(f"tile.hypot is within {error:.1e} of NumPy's")
    if not error < 1e-6:
        raise SystemExit("the error is over 1e-6")


if __name__ == "__main__":
    main()
