"""A transpose onto unaligned rows would have two blocks write parts of one sector, which L2 is slow to do.

So the boundaries between blocks move back, in each row, to where a sector starts:

    sectors   |   |   |   |   |   |   |
    tiles      [ block 0  ][ block 1  ]
    written    [ block 0 )[ block 1   ]

A block makes the last columns of the one before it again. Only the grid's first and last write parts of sectors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir import dialect as tile
from tileir.algebra.expr import Axis, Expr, at_least, axes_of, maximum
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.vectors import WORTH_TRANSPOSING, closest_axis, vector_width
from tileir.analysis.workload import may_follow_block_id
from tileir.dialect.buffers import buffer_type
from tileir.dialect.builders import inside
from tileir.dialect.folded_ops import LoadOp, SkewOp, StoreOp
from tileir.dialect.structure import Slice, before, effects_in, erase_dead_ops, ops_of
from tileir.dialect.tile_ops import BlockIdOp, PermuteOp
from tileir.dialect.types import Shape, dtype_of, element_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import load_shared, row_skew, store_shared
from tileir.passes.pieces import Remade, can_remake
from tileir.targets import SECTOR_BYTES, VECTOR_BYTES, WARP


@dataclass(frozen=True)
class FillSectors(Pass, name="tile-fill-sectors"):
    """In a kernel that only transposes onto unaligned rows, let each block write whole sectors."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        effects = effects_in(kernel)
        stores = [op for op in effects if isinstance(op, StoreOp)]
        if len(stores) != 1 or not all(isinstance(op, (StoreOp, func.ReturnOp)) for op in effects):
            return
        (store,), indices = stores, Indices(kernel)
        if not _is_an_unaligned_matrix(store, indices):
            return
        sources, axis = Slice([store]).ops - {store}, closest_axis(store, indices)
        if not all(isinstance(op, PermuteOp) or can_remake(op, indices) for op in sources):
            return
        for block in (op for op in sources if isinstance(op, BlockIdOp)):
            rows = _Rows(store, indices, block, Axis(axis, shape_of(store.lane_type)[axis]))
            if rows.abut() and any(rows.are_crossed_by(op) for op in sources if isinstance(op, LoadOp)):
                rows.write_by_sectors()
                erase_dead_ops(kernel)
                return


def fills_sectors(kernel: func.FuncOp) -> bool:
    """Whether the pass has changed it, for rows that start anywhere."""
    return any(skew.unit == SECTOR_BYTES for skew in ops_of(kernel, SkewOp))


def _is_an_unaligned_matrix(store: StoreOp, indices: Indices) -> bool:
    shape, itemsize = shape_of(store.lane_type), dtype_of(store.lane_type).itemsize
    is_matrix = sum(extent > 1 for extent in shape) == 2
    if not (is_matrix and indices.is_argument(store.array) and indices.facts(store.array).align >= itemsize):
        return False
    axis = closest_axis(store, indices)
    if math.prod(shape) // shape[axis] * (shape[axis] * itemsize + SECTOR_BYTES) not in WORTH_TRANSPOSING:
        return False
    return shape[axis] % WARP == 0 and vector_width(store, indices, axis)[0] * itemsize < VECTOR_BYTES


@dataclass(frozen=True)
class _Rows:
    """Those of a store, if they run along `lane` of the tile, and on through the values of the id `block`."""

    store: StoreOp
    indices: Indices
    block: BlockIdOp
    lane: Axis

    def abut(self) -> bool:
        """Whether they do: the coordinates and the mask know only of an element's place in its row."""
        store, indices, unit_axis = self.store, self.indices, self.indices.facts(self.store.array).unit_axis
        slopes = [indices[coord].slope(self.lane) for coord in store.coords]
        if unit_axis < 0 or slopes != [int(axis == unit_axis) for axis in range(len(slopes))]:
            return False
        values = [*store.coords, *([] if store.mask is None else [store.mask])]
        others = {variable for value in values for variable in indices[value].variables} - self._number.variables
        place = self._number * self.lane.extent + self.lane.expr
        is_hidden = any(variable.args or may_follow_block_id(variable, self.block.axis) for variable in others)
        return not is_hidden and all(self._at(v, place) == indices[v] for v in values)

    def are_crossed_by(self, load: LoadOp) -> bool:
        """Then the tile passes through shared memory anyway."""
        unit_axis = self.indices.facts(load.array).unit_axis
        moves = [self._number.variables <= self.indices[coord].variables for coord in load.coords]
        is_whole = math.prod(shape_of(load.result_type)) == math.prod(self._shape(self.lane.extent))
        return is_whole and unit_axis >= 0 and any(moves) and not moves[unit_axis]

    def write_by_sectors(self) -> None:
        store, indices, (axis, length) = self.store, self.indices, (self.lane.axis, self.lane.extent)
        halo = self._halo
        across = next(other for other, extent in enumerate(self._shape(1)) if extent > 1)
        with before(store):
            previous = {self.block.result: Builder(indices).integer(maximum(self._number - 1, 0))}
            again = Remade([store.operation.block], previous, length - halo, halo).of(store.value, axis)
            kind = buffer_type(self._shape(halo + length), element_of(store.lane_type), across)
            buffer = tile.shared(kind, arena.CHANGE_OF_LAYOUT)
            store_shared(indices, buffer, store.value, self._columns(halo, length))
            store_shared(indices, buffer, again)
            starts = [self._at(coord, Expr.of(0)) for coord in store.coords]
            skew = row_skew(store.array, starts, SECTOR_BYTES, indices)
            self._write(buffer, -skew, length)
            is_last = Builder(indices).condition(at_least(self._number + 1, indices.grid(self.block.axis)))
            with inside(scf.IfOp(is_last).then_block):
                self._write(buffer, Expr.of(length - halo), halo)
            tile.free(buffer)
        store.erase()

    def _write(self, buffer: ir.Value, start: Expr, count: int) -> None:
        """`count` columns from the tile's column `start`."""
        store, shape = self.store, self._shape(count)
        place = self._number * self.lane.extent + start + axes_of(shape)[self.lane.axis]
        build, mask = Builder(self.indices, len(shape)), at_least(place, 0)
        mask *= 1 if store.mask is None else self._at(store.mask, place)
        value = load_shared(self.indices, buffer, shape, self._columns(self._halo + start, count))
        coords = build.tiles([self._at(coord, place) for coord in store.coords], shape)
        StoreOp(store.array, value, coords, mask=build.mask(mask, shape), **store.trace)

    @property
    def _number(self) -> Expr:
        return self.indices[self.block.result]

    @property
    def _halo(self) -> int:
        return SECTOR_BYTES // dtype_of(self.store.lane_type).itemsize

    def _at(self, value: ir.Value, place: Expr) -> Expr:
        """A coordinate or the mask, for the element that is `place` from the start of block 0."""
        (number,) = self._number.variables
        return self.indices[value].substitute({number: Expr.of(0), self.lane: place})

    def _shape(self, columns: int) -> Shape:
        shape = shape_of(self.store.lane_type)
        return (*shape[: self.lane.axis], columns, *shape[self.lane.axis + 1 :])

    def _columns(self, start: Expr | int, count: int) -> list[Expr]:
        """The coordinates of some columns in the buffer."""
        coords = list(axes_of(self._shape(count)))
        coords[self.lane.axis] += start
        return coords
