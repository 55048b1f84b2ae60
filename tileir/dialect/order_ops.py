"""Ops that order a tile's elements, pick them by index, or count them."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir import dtypes
from tileir.algebra.linear import ceil_log2, is_pow2
from tileir.dialect.declaration import INT, INTS, Op, attribute, operand, operands, result, results
from tileir.dialect.types import TILE, dtype_of, element_of, shape_of


class NetworkOp(Op):
    """Each key is one element from each tile of `words`: an unsigned number, with its highest 32 bits first."""

    syntax = "$words"
    result_types: Sequence[ir.Type] = results(TILE.described_as("a tile of i32"), like="words")
    words: Sequence[ir.Value] = operands(TILE.described_as("a tile of i32"))
    axis: int = attribute(INT)

    @property
    def extents(self) -> tuple[int, int]:
        """Along `axis`, the operands' and the results'."""
        return shape_of(self.words[0].type)[self.axis], shape_of(self.result_types[0])[self.axis]

    @property
    def stepped_bits(self) -> Sequence[int]:
        """The bits of the coordinate on `axis` in which two compared keys may differ."""
        raise NotImplementedError

    def check(self) -> None:
        self.require(self.words, "a key needs at least one word")
        self.expect("the number of results to be", len(self.words), len(self.result_types))
        for kind in (self.words[0].type, self.result_types[0]):
            self.expect("words of", dtypes.i32, dtype_of(kind))
        _check_other_axes(self, shape_of(self.words[0].type), shape_of(self.result_types[0]))


class SortOp(NetworkOp, mnemonic="sort"):
    """The least keys along `axis`, in ascending order: as many as the result has room for.

    With `segment`, each run of that many keys is sorted by itself, and gives an equal share of the result. A short
    last run is filled up with the greatest key. On placed tiles a run must lie within a warp.
    """

    segment: int | None = attribute(INT, default=None)

    @property
    def span(self) -> int:
        """How many keys are sorted together."""
        return self.segment or self.extents[0]

    @property
    def kept(self) -> int:
        """How many of those the result has."""
        return self.extents[1] // -(-self.extents[0] // self.span)

    @property
    def stepped_bits(self) -> Sequence[int]:
        return range(ceil_log2(self.span))

    def check(self) -> None:
        super().check()
        old, new = self.extents
        if self.segment is None:
            self.require(new <= old, f"cannot keep {new} of {old} keys")
            return
        self.require(is_pow2(self.segment), f"`segment` must be a power of two, got {self.segment}")
        runs = -(-old // self.segment)
        fits = new % runs == 0 and is_pow2(self.kept) and self.kept <= min(self.segment, old)
        self.require(fits, f"each of {runs} runs must keep a power of two up to {self.segment}, got {new} in all")


class CompareExchangeOp(NetworkOp, mnemonic="compare_exchange"):
    """Steps of a bitonic merge, one for each of `bits` in turn.

    Of each two keys whose coordinates on `axis` differ in just that bit, the lesser goes first.
    """

    bits: tuple[int, ...] = attribute(INTS)

    @property
    def stepped_bits(self) -> Sequence[int]:
        return self.bits

    def check(self) -> None:
        super().check()
        old, new = self.extents
        self.require(old == new and is_pow2(old), f"the extent must stay one power of two, got {old} and {new}")
        inside = all(0 <= bit < old.bit_length() - 1 for bit in self.bits)
        self.require(inside, f"an extent of {old} does not have all of the bits {list(self.bits)}")


class GatherOp(Op, mnemonic="gather"):
    """Element `p` is the element of `value` at `p`, but at `indices[p]` on `axis`. An index outside gives 0.

    On its other axes, `value` is broadcast to the shape of `indices`.
    """

    result_type: ir.Type = result(TILE)
    value: ir.Value = operand(TILE)
    indices: ir.Value = operand(TILE.described_as("a tile of i64"))
    axis: int = attribute(INT)

    def check(self) -> None:
        old, new = shape_of(self.value.type), shape_of(self.indices.type)
        self.expect("indices of", dtypes.i64, dtype_of(self.indices.type))
        self.expect("a result of shape", new, shape_of(self.result_type))
        self.expect("the result to have the element", element_of(self.value.type), element_of(self.result_type))
        self.expect("indices of rank", len(old), len(new))
        _check_other_axes(self, tuple(b if a == 1 else a for a, b in zip(old, new)), new)


class BincountOp(Op, mnemonic="bincount"):
    """Element `i` is how many elements of `value` equal `i`."""

    result_type: ir.Type = result(TILE.described_as("a tile of i32, of rank 1"))
    value: ir.Value = operand(TILE.described_as("a tile of i32 or i64"))

    def check(self) -> None:
        dtype = dtype_of(self.value.type)
        self.require(dtype in (dtypes.i32, dtypes.i64), f"`value` must be a tile of i32 or i64, got {dtype}")
        self.expect("counts of", dtypes.i32, dtype_of(self.result_type))
        self.expect("a result of rank", 1, len(shape_of(self.result_type)))


def _check_other_axes(op: NetworkOp | GatherOp, old: tuple[int, ...], new: tuple[int, ...]) -> None:
    axis = op.axis
    op.require(0 <= axis < len(old), f"axis {axis} is outside a tile of rank {len(old)}")
    same = len(old) == len(new) and old[:axis] + old[axis + 1 :] == new[:axis] + new[axis + 1 :]
    op.require(same, f"the shapes {old} and {new} may differ only on axis {axis}")
