"""The escape hatch: a few instructions of the user's own PTX for each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tileir import dtypes, user_ptx
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import tile as tiles
from tileir.language import tracing
from tileir.language.lazy import arith, builders, dialect, func, ir, structure
from tileir.language.outlining import outline
from tileir.language.promotion import UNSIGNED, Strength, as_dtype, settled
from tileir.language.tile import Tile, describe


def inline_ptx(text: str, *operands: Any, dtype: DType | Sequence[DType], twin: Callable[..., Any]) -> Any:
    """Runs `text` on each element of the operands, broadcast together, and gives a tile of `dtype`, or one for each.

    `$0`, `$1` and so on name the registers of the results, and then those of the operands. The CPU runs `twin` in
    their place, which computes the same from a scalar of each operand.
    """
    if not isinstance(text, str):
        raise CompileError(f"inline_ptx: the first argument is the PTX as a string, not {describe(text)}")
    if not callable(twin):
        raise CompileError(f"inline_ptx: `twin` must be a function of the operands, not {describe(twin)}")
    kinds = [as_dtype(kind, "inline_ptx") for kind in tiles.as_tuple(dtype)]
    if not kinds:
        raise CompileError("inline_ptx: `dtype` must name at least one result")
    text = user_ptx.without_comments(text)
    if broken := user_ptx.broken_rule(text, len(kinds), len(operands)):
        raise CompileError(f"inline_ptx: {broken}")
    given = [tiles.as_tile(value, "inline_ptx") for value in operands]
    shape = tiles.broadcast_shapes("inline_ptx", *(tile.shape for tile in given))
    inputs = [tiles.broadcast(tile.astype(settled(tiles.typed(tile))), shape) for tile in given]
    registers = [_as_register(tile) for tile in inputs]
    groups = [[tile._use() for tile in registers if tile.dtype.bits == bits] for bits in user_ptx.REGISTER_BITS]
    widths = (*map(_register_bits, kinds), *(tile.dtype.bits for tile in registers))
    strength = max([Strength.SCALAR, *(tile._strength for tile in inputs)])
    results = []
    for number, stand_in in enumerate(_twins_results(twin, inputs, kinds, shape)):
        bits = _as_register(stand_in)
        value = tracing.build(dialect.inline_ptx, bits._use().type, bits._use(), *groups, text, widths, number)
        results.append(_from_register(Tile(value, bits.dtype, shape, strength), stand_in.dtype))
    return results[0] if isinstance(dtype, DType) else tuple(results)


def _register_bits(dtype: DType) -> int:
    return 16 if dtype.bits == 8 else dtype.bits


def _as_register(tile: Tile) -> Tile:
    """PTX has no registers of 8 bits. Its untyped ones suit every instruction of their width."""
    if tile.dtype == dtypes.bool:
        return tile
    bits = tile if tile.dtype.is_integer else tile.bitcast(UNSIGNED[tile.dtype.bits])
    return bits.astype(UNSIGNED[_register_bits(tile.dtype)])


def _from_register(tile: Tile, dtype: DType) -> Tile:
    return tile if dtype == dtypes.bool else tile.astype(UNSIGNED[dtype.bits]).bitcast(dtype)


def _twins_results(
    twin: Callable[..., Any], inputs: Sequence[Tile], kinds: Sequence[DType], shape: tiles.Shape
) -> list[Tile]:
    """The twin is traced on scalars, which keeps it to one element, and its ops are then applied to the tiles."""

    def body(*scalars: Tile) -> list[Tile]:
        made = tiles.as_tuple(twin(*scalars))
        if len(made) != len(kinds):
            raise CompileError(f"inline_ptx: `dtype` names {len(kinds)} results, and the twin gives {len(made)}")
        return [tiles.convert(tiles.as_value(value, "inline_ptx's twin"), kind) for value, kind in zip(made, kinds)]

    trace = tracing.current()
    kept = len(trace.functions)
    outline("inline_ptx", [tile.dtype for tile in inputs], body, may_capture=False)
    block = trace.functions[kept].regions[0].blocks[0]
    known = dict(zip(block.arguments, (tile._use() for tile in inputs)))
    results: list[ir.Value] = []
    for op in block:
        place = trace.placement()
        with place["ip"], place["loc"]:
            if isinstance(op, func.ReturnOp):
                results = [builders.broadcast(known[value], shape) for value in op.operands]
            elif structure.is_elementwise(op) or isinstance(op, arith.ConstantOp):
                known.update(zip(op.results, builders.lifted(op, [known[value] for value in op.operands])))
            else:
                message = f"inline_ptx: the twin can only do arithmetic on its arguments, not {op.operation.name}"
                raise CompileError(message, dialect.declaration.source_line(op))
    trace.drop_functions(kept)
    return [Tile(value, kind, shape) for value, kind in zip(results, kinds)]
