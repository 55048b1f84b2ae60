"""Moves 16-bit tiles in the tensor cores' layout to and from shared memory, a 16×16 block to an instruction."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import nvvm

from tileir.algebra.linear import LinearMap
from tileir.dialect.types import Shape, ViewType
from tileir.lowering.access import Access
from tileir.lowering.nvgpu_ops import ldmatrix
from tileir.lowering.scalars import pack, unpack
from tileir.lowering.thread import Registers

_BLOCK = 16


def moves_fragments(access: Access) -> bool:
    """Whether it takes whole blocks, to or from rows or columns of shared memory."""
    layout, op = access.layout, access.op
    in_shared = ViewType.of(op.array).layout and not access.addresses.offset.reads_a_tile
    if not (in_shared and access.dtype.itemsize == 2 and op.mask is None and op.vector == 8):
        return False
    return layout.fragment_axis is not None and access.thread.exists(layout, layout.offsets[-1]) == 1


def load_fragments(access: Access) -> Registers:
    registers = Registers()
    for address, pairs in _blocks(access):
        for pair, word in zip(pairs, ldmatrix(address, len(pairs), not _is_straight(access))):
            registers.update(zip(pair, unpack(word, access.stored_type)))
    return {offset: registers[offset] for offset in access.layout.offsets}


def store_fragments(access: Access, registers: Registers) -> None:
    thread, order = access.thread, nvvm.MMALayout.row if _is_straight(access) else nvvm.MMALayout.col
    shape, element = ir.Attribute.parse("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"), nvvm.LdStMatrixEltType.B16
    with thread.only_if(thread.predicate(thread.is_first_copy(access.layout))):
        for address, pairs in _blocks(access):
            words = [pack([registers[offset] for offset in pair]) for pair in pairs]
            nvvm.stmatrix(address, words, order, shape, element)


def _is_straight(access: Access) -> bool:
    return access.axis == access.layout.fragment_axis


def _blocks(access: Access) -> Iterator[tuple[ir.Value, list[list[Shape]]]]:
    """For each block, the address that this lane gives, and its pair of registers in each quarter."""
    layout = access.layout
    order = 1 if layout.fragment_axis else -1  # from the tensor cores' axes to the tile's
    # Eight lanes give the addresses of each quarter's rows, or of its columns if those lie together.
    by_lane = ((1, 2, 4, 8, 0), (0, 0, 0, 0, 8)) if _is_straight(access) else ((0, 0, 0, 8, 0), (1, 2, 4, 0, 8))
    corner = [
        access.thread.thread_part(LinearMap(lanes + part.images[5:]))
        for lanes, part in zip(by_lane[::order], layout.thread_maps)
    ]
    for first in layout.offsets:
        row, column = first[::order]
        if row % _BLOCK == column % _BLOCK == 0:
            starts = [(row + down, column + right) for right in (0, 8) for down in (0, 8)]
            pairs: list[list[Shape]] = [[(r, c + i)[::order] for i in range(2)] for r, c in starts]
            yield access.addresses.at([corner[0] + first[0], corner[1] + first[1]]), pairs
