"""A pass of one's own, which trades accuracy for speed. Declaring the class gives tileir-opt its flag:

tileir-opt kernel.mlir --load-pass-plugin=examples/user_pass.py --use-fast-math=functions=tanh,sqrt
"""

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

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
