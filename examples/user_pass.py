"""A pass of one's own, which trades accuracy for speed. Declaring the class gives tileir-opt its flag:

tileir-opt kernel.mlir --load-pass-plugin=examples/user_pass.py --use-fast-math=functions=tanh,sqrt

The JIT takes an instance, as `kernel.options(passes=[...])`. Run this file to see that.
"""

from dataclasses import dataclass

import numpy as np
from mlir import ir
from mlir.dialects import func

import tileir as ti
from tileir import dialect as tile
from tileir.dialect.types import element_of
from tileir.dialect.verifier import walk
from tileir.passes import Pass

APPROXIMATED = ("exp2", "log2", "rsqrt", "sqrt", "sin", "cos", "tanh")


@dataclass(frozen=True)
class UseFastMath(Pass, name="use-fast-math"):
    """Replace math functions on f32 with the hardware's approximations."""

    functions: tuple[str, ...] = APPROXIMATED

    def __post_init__(self) -> None:
        if unknown := set(self.functions) - set(APPROXIMATED):
            raise ValueError(f"the hardware has no approximation of {min(unknown)}")

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        for op in walk(kernel):
            dialect, _, name = op.operation.name.partition(".")
            if dialect == "math" and name in self.functions and element_of(op.result.type) == ir.F32Type.get():
                with ir.InsertionPoint(op), op.location:
                    op.result.replace_all_uses_with(tile.approximate(op.result.type, op.operands[0], name))
                op.erase()


@ti.kernel
def squash(x: ti.View, y: ti.ViewMut) -> None:
    at = (ti.block_id(0) * 256,)
    y.write_checked(at, ti.tanh(x.read_checked(at, (256,))))


def main() -> None:
    x = np.linspace(-3, 3, 1000, dtype=np.float32)
    operands = [ti.to_device(array) if ti.has_gpu() else array for array in (x, np.full_like(x, np.nan))]
    fast_squash = squash.options(passes=[UseFastMath(functions=("tanh",))])
    if "tanh.approx" not in fast_squash.compile(*operands).ptx:
        raise SystemExit("the pass did not reach the PTX")
    fast_squash[4](*operands)
    error = np.abs((operands[1].numpy() if ti.has_gpu() else operands[1]) - np.tanh(x)).max()
    print(f"the hardware's tanh is within {error:.1e} of NumPy's")
    if not error < 2**-10:
        raise SystemExit("the error is over 2**-10")


if __name__ == "__main__":
    main()
