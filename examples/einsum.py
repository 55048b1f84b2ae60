"""A front end in a page: it compiles a two-operand einsum to tile IR, and leaves the rest to the passes.

Every such einsum is a batched matmul, once views have gathered each array's axes into three groups.
"""

import functools
import math

import numpy as np
from matmul import check, on_device
from mlir import ir
from mlir.dialects import arith, cf, func, scf, tensor

import tileir as ti
from tileir import dialect as tile

TILE = 64


def constant(number):
    return arith.constant(tile.scalar_type(ti.i64), number)


def grouped(view, letters, groups):
    """`view`, whose axes are `letters`, with one axis for each group of them."""
    kind = tile.ViewType.of(view)
    axes = [letters.index(letter) for group in groups for letter in group]
    origin, steps = [constant(0)] * len(axes), [constant(1)] * len(axes)
    permuted = tile.strided(view.type, view, origin, [tile.dim(view, axis) for axis in axes], steps, axes)
    extents = [[tile.dim(view, letters.index(letter)) for letter in group] for group in groups]
    shape = [functools.reduce(arith.muli, group, constant(1)) for group in extents]
    return tile.reshaped(tile.view_type([None] * len(groups), kind.dtype, kind.access), permuted, shape)


def require_equal_extents(views, terms):
    first = {}
    for view, letters in zip(views, terms):
        for axis, letter in enumerate(letters):
            extent = tile.dim(view, axis)
            same = arith.cmpi(arith.CmpIPredicate.eq, extent, first.setdefault(letter, extent))
            cf.assert_(same, f"the arrays disagree on the extent of {letter}")


def batched_matmul(a, b, c):
    index, operand, accumulator = ir.IndexType.get(), *(tile.tile_type([TILE, TILE], t) for t in (ti.f16, ti.f32))
    i, j = (arith.muli(tile.block_id(axis), constant(TILE)) for axis in (0, 1))
    batch, zeros = tile.block_id(2), tensor.splat(accumulator, arith.constant(ir.F32Type.get(), 0.0), [])
    loop = scf.ForOp(
        arith.constant(index, 0), arith.index_cast(index, tile.dim(a, 2)), arith.constant(index, TILE), [zeros]
    )
    with ir.InsertionPoint(loop.body):
        k = arith.index_cast(i.type, loop.induction_variable)
        left, right = tile.read(operand, a, [batch, i, k]), tile.read(operand, b, [batch, k, j])
        scf.yield_([tile.dot(accumulator, left, right, loop.inner_iter_args[0])])
    tile.write(c, loop.result, [batch, i, j])


class Einsum:
    """`Einsum("mk,kn->mn")(a, b, out)`, for f16 operands and an f32 result."""

    def __init__(self, equation: str) -> None:
        terms = a, b, out = equation.replace("->", ",").split(",")
        if any(term.count(x) > 1 or "".join(terms).count(x) < 2 for term in terms for x in term):
            raise ValueError(f"each letter of {equation} must be in two or three of its terms, once in each")
        batch, depth = [x for x in out if x in a and x in b], [x for x in a if x not in out]
        rows, columns = [x for x in out if x not in b], [x for x in out if x not in a]
        self._grid_axes = [[out.index(x) for x in group] for group in (rows, columns, batch)]

        with tile.new_context(), ir.Location.name(equation, ir.Location.file("<einsum>", 1, 1)):
            module = ir.Module.create()
            operands = [tile.view_type([None] * len(term), ti.f16) for term in (a, b)]
            with ir.InsertionPoint(module.body):

                @func.FuncOp.from_py_func(*operands, tile.view_type([None] * len(out), ti.f32, "mut"))
                def einsum(*views):
                    require_equal_extents(views, terms)
                    groups = (batch, rows, depth), (batch, depth, columns), (batch, rows, columns)
                    batched_matmul(*map(grouped, views, terms, groups))

            self.kernel = ti.compile(module)

    def __call__(self, a, b, out) -> None:
        rows, columns, batch = (math.prod(out.shape[axis] for axis in axes) for axes in self._grid_axes)
        self.kernel[ti.cdiv(rows, TILE), ti.cdiv(columns, TILE), batch](a, b, out)


def main() -> None:
    equation = "qhd,khd->hqk"  # attention's scores, from tokens whose heads lie side by side
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((100, 3, 80), (72, 3, 80)))
    arrays = on_device(a), on_device(b), on_device(np.full((3, 100, 72), np.nan, np.float32))
    einsum = Einsum(equation)
    einsum(*arrays)
    print(einsum.kernel.compile(*arrays).explain())
    check(equation, arrays[2], np.einsum(equation, a, b, dtype=np.float32))


if __name__ == "__main__":
    main()
