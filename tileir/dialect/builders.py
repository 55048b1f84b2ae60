"""Small builders of tile IR, at the current insertion point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, scf

from tileir import dialect as tile
from tileir.dialect.types import Shape, element_of, index_type, is_tile, shape_of, tile_type

LOOP_ANNOTATION = "loop_annotation"


def index(value: int) -> ir.Value:
    return arith.constant(index_type(), value)


def broadcast(value: ir.Value, shape: Shape) -> ir.Value:
    return value if shape_of(value.type) == shape else tile.broadcast(tile_type(shape, element_of(value.type)), value)


def common_shape(values: Sequence[ir.Value]) -> Shape:
    return tuple(map(max, zip(*(shape_of(value.type) for value in values if is_tile(value.type)))))


def aligned(*values: ir.Value) -> list[ir.Value]:
    """Scalars, and tiles of one rank, broadcast together."""
    shape = common_shape(values)
    return [broadcast(value, shape) for value in values]


def clone_with(op: ir.OpView, operands: Sequence[ir.Value], types: Sequence[ir.Type]) -> ir.OpView:
    """An op like `op`, on other operands. It has no regions."""
    attributes = {name: op.attributes[name] for name in op.attributes}
    return ir.Operation.create(op.operation.name, types, operands, attributes, loc=op.location).opview


def lifted(op: ir.OpView, operands: Sequence[ir.Value]) -> list[ir.Value]:
    """An elementwise op, applied to other scalars or tiles."""
    shape = common_shape(operands)
    types = [tile_type(shape, element_of(kind)) for kind in op.results.types]
    return list(clone_with(op, aligned(*operands), types).results)


def unroll(loop: scf.ForOp | scf.WhileOp, count: int) -> None:
    """Have LLVM put `count` trips in one. With 1, neither it nor ptxas unrolls the loop."""
    how = "disable = true" if count == 1 else f"count = {count} : i32"
    loop.attributes[LOOP_ANNOTATION] = ir.Attribute.parse(f"#llvm.loop_annotation<unroll = <{how}>>")


def is_unrolled(loop: scf.ForOp) -> bool:
    return LOOP_ANNOTATION in loop.attributes and "count" in str(loop.attributes[LOOP_ANNOTATION])


@contextmanager
def inside(block: ir.Block) -> Iterator[None]:
    """Fill a new block of an `scf` op that yields nothing."""
    with ir.InsertionPoint(block):
        yield
        scf.YieldOp([])
