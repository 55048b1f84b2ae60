"""Failures of bounds and of assertions."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tileir.algebra.expr import Expr, Var, less, product
from tileir.algebra.linear import LinearMap
from tileir.algebra.register_layout import RegisterLayout
from tileir.dialect.builders import unroll
from tileir.dialect.folded_ops import ReportOp
from tileir.errors import KernelAssertionError, OutOfBoundsError
from tileir.lowering.access import inside_or_edge
from tileir.lowering.index_code import apply_map
from tileir.lowering.scalars import Int, constant, i32, integer, negate
from tileir.lowering.thread import Thread, rule

_MOST_UNROLLED = 2


@rule(ReportOp)
def _report(thread: Thread, op: ReportOp) -> None:
    layout = thread.layout(op.lane_type, op)

    def emit(masked: bool) -> list[ir.Value]:
        if masked and op.inside is not None and len(layout.offsets) > _MOST_UNROLLED and _is_computed(thread, op):
            _search(thread, op, layout)
        elif masked:
            _test_each(thread, op, layout)
        return []

    inside_or_edge(thread, op, emit)


def _is_computed(thread: Thread, op: ReportOp) -> bool:
    """Whether the mask and the position follow from the coordinates and scalars, with no tile in registers."""
    return not any(thread.indices[value].reads_a_tile for value in (op.mask, *op.coords))


def _is_refused(thread: Thread, op: ReportOp, coords: Sequence[Expr], exists: Expr) -> ir.Value:
    return arith.andi(negate(thread.element(op.mask, coords)), thread.code.condition(exists))


def _fail(thread: Thread, op: ReportOp, position: Sequence[ir.Value]) -> None:
    kind = KernelAssertionError if op.is_assertion else OutOfBoundsError
    thread.report(op, kind, op.message, [*position, *map(thread.scalar, op.values)])


def _test_each(thread: Thread, op: ReportOp, layout: RegisterLayout) -> None:
    failed, position = constant(integer(1), 0), [constant(integer(64), 0)] * len(op.coords)
    for offset in reversed(layout.offsets):
        coords = thread.coords(layout, offset)
        refused = _is_refused(thread, op, coords, thread.exists(layout, offset))
        position = [arith.select(refused, thread.element(new, coords), old) for new, old in zip(op.coords, position)]
        failed = arith.ori(failed, refused)
    with thread.only_if(failed):
        _fail(thread, op, position)


def _search(thread: Thread, op: ReportOp, layout: RegisterLayout) -> None:
    """A loop over the registers. Code that hardly ever runs should cost neither registers nor time to compile."""
    loop = scf.ForOp(i32(0), i32(1 << len(layout.registers)), i32(1))
    unroll(loop, 1)
    with thread.region(loop.body):
        coords = []
        for axis, by_thread in enumerate(layout.thread_maps):
            by_register = LinearMap(tuple(1 << bit[1] if bit and bit[0] == axis else 0 for bit in layout.registers))
            offset = apply_map(by_register, Int(loop.induction_variable)).value
            thread.values[offset] = offset
            variable = Var(f"r{axis}", (0, sum(by_register.images)), source=offset)
            coords.append(thread.thread_part(by_thread) + variable.expr)
        with thread.only_if(_is_refused(thread, op, coords, product(map(less, coords, layout.shape)))):
            _fail(thread, op, [thread.element(value, coords) for value in op.coords])
        scf.YieldOp([])
