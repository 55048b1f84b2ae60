from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir.algebra.expr import Expr, product
from tileir.analysis import bounds
from tileir.analysis.boxes import Interior, rising_axis
from tileir.analysis.indices import Indices
from tileir.dialect.builders import clone_with
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import before, ops_of
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import shape_of
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder

_LEAST_ROW = 32


@dataclass(frozen=True)
class SplitInteriors(Pass, name="tile-split-interiors"):
    """Give a load whose columns are clamped, wrapped or reflected a plain twin, for the tiles that meet no boundary."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if ops_of(kernel, (DotOp, MmaOp)):  # a branch would keep an operand from the producer
            return
        indices = Indices(kernel)
        split = [load for load in ops_of(kernel, LoadOp) if indices.is_argument(load.array) and _split(load, indices)]
        for load in split:
            load.erase()


def _split(load: LoadOp, indices: Indices) -> bool:
    unit_axis, shape = indices.facts(load.array).unit_axis, shape_of(load.result_type)
    if unit_axis < 0 or load.explicit:  # TMA has its own branch
        return False
    column = Interior(indices[load.coords[unit_axis]])
    along, build = rising_axis(column.expr), Builder(indices, len(shape))
    if not column.tests or along is None or along.extent < _LEAST_ROW:
        return False
    is_interior = bounds.holds_everywhere(product(column.tests))
    mask = Expr.of(1) if load.mask is None else column.applied_to(indices[load.mask])
    if is_interior is None or is_interior == 0 or not all(map(build.can_build, (is_interior, column.expr, mask))):
        return False
    with before(load):
        coords = list(load.coords)
        (coords[unit_axis],) = build.tiles([column.expr], shape)
        plain_mask = build.mask(mask, shape)
        choice = scf.IfOp(build.condition(is_interior), [load.result_type], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            plain = clone_with(load, list(load.operands), [load.result_type])
            scf.YieldOp([plain.result])
        plain.replace(coords=coords, mask=plain_mask)
        with ir.InsertionPoint(choice.else_block):
            scf.YieldOp([clone_with(load, list(load.operands), [load.result_type]).result])
    load.result.replace_all_uses_with(choice.result)
    return True
