from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir import dtypes, targets
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.remarks import TRANSPOSED, remark
from tileir.dialect.structure import before, erase_dead_ops, in_loop, ops_of
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.products.chains import Chain, chains_of
from tileir.passes.products.dots import absorb_addition, is_made_beside, runs_across_k, takes_tensor_cores
from tileir.passes.products.operands import transposed, transposed_type, untransposed
from tileir.passes.products.prefetch import loads_behind


@dataclass(frozen=True)
class OrientDots(Pass, name="tile-orient-dots"):
    """Compute `(b.T @ a.T).T` in place of `a @ b`, where wgmma serves that better.

    Its operands are not alike: only the first can come from registers, and only the second can be narrower than 64.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        dots = ops_of(kernel, DotOp)
        if not dots:
            return
        for dot in dots:
            absorb_addition(dot)
        erase_dead_ops(kernel)
        warps = functions.options_of(kernel).warps or targets.WARPGROUP_WARPS
        if not functions.target_of(kernel).has_wgmma or warps < targets.WARPGROUP_WARPS:
            return
        dots, indices = ops_of(kernel, DotOp), Indices(kernel)
        # Where one dot makes another's operand, they must agree on who holds each row.
        if all(_is_loaded(dot.a) and _gains_from_transposing(dot, indices) for dot in dots):
            for chain in chains_of(kernel, dots):
                _transpose(chain)
            erase_dead_ops(kernel)


def _is_loaded(operand: ir.Value) -> bool:
    return isinstance(untransposed(operand, 0)[0].owner, LoadOp)


def _gains_from_transposing(dot: DotOp, indices: Indices) -> bool:
    (rows, columns), dtype = shape_of(dot.result_type), dtype_of(dot.a.type)
    if dtype == dtypes.f64 or not takes_tensor_cores(dot, indices.kernel) or not in_loop(dot):
        return False
    if columns % targets.WGMMA_M or rows > targets.WGMMA_MAX_N:
        return False
    if not _is_loaded(dot.b):
        return dtype.itemsize == 2 and is_made_beside(dot.b, dot) and bool(loads_behind(dot.b))
    if dtype == dtypes.f32 and runs_across_k(dot.b, 0, indices):
        return not runs_across_k(dot.a, 1, indices)
    return rows < targets.WGMMA_M


def _transpose(chain: Chain) -> None:
    """Values are transposed where they enter the chain and where they leave it, so loops carry them as they are."""
    members = set(chain.values)
    links = [feed for _, feeds in chain.slots for feed in feeds] + [(dot, DotOp.ACC) for dot in chain.dots]
    leaving = [(use.owner, use.operand_number) for value in members for use in value.uses]
    for value in members:
        value.set_type(transposed_type(value.type))
    entering = [(user, number) for user, number in links if user.operands[number] not in members]
    for user, number in entering + [use for use in leaving if use not in links]:
        with before(user):
            user.operands[number] = transposed(user.operands[number])
    for dot in chain.dots:
        remark(dot, TRANSPOSED)
        with before(dot):
            dot.a, dot.b = transposed(dot.b), transposed(dot.a)
