"""Walking a problem: named axes, the levels that cut them into tiles, and views bound to those axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tileir import targets
from tileir.algebra.shared_layout import SharedLayout
from tileir.dtypes import PACKED_BITS, DType
from tileir.errors import CompileError
from tileir.language.arithmetic import cdiv, minimum
from tileir.language.flow.loops import Range
from tileir.language.grid import block_id
from tileir.language.promotion import as_dtype
from tileir.language.tile import Index, Tile, as_tile, as_tuple, describe, static_int
from tileir.language.tracing import refusal
from tileir.language.views import copying, hardware
from tileir.language.views.base import Layer, as_extents, is_static, product
from tileir.language.views.packed import packed
from tileir.language.views.sources import as_view

Storage = Literal["dense", "padded", "swizzled"]


@dataclass(frozen=True)
class Level:
    """Cuts some axes into tiles. Make one with `Level.spread` or `Level.loop`."""

    tile: tuple[tuple[str, int], ...]
    is_spread: bool

    @staticmethod
    def spread(**tile: int) -> Level:
        """One tile for each block of the grid, whose axes are these, in this order."""
        return Level(_tile(tile), True)

    @staticmethod
    def loop(**tile: int) -> Level:
        """Each block loops over the tiles, the last axis fastest."""
        return Level(_tile(tile), False)


def _tile(tile: Mapping[str, Any]) -> tuple[tuple[str, int], ...]:
    sizes = {axis: static_int(size, f"Level: the tile's extent on `{axis}`") for axis, size in tile.items()}
    if not sizes or min(sizes.values()) <= 0:
        raise refusal(f"Level: give one or more axes, each with a positive extent; got {sizes}")
    return tuple(sizes.items())


@dataclass(frozen=True, eq=False, init=False)
class Partitioning:
    """A problem's axes and extents, and the levels that cut them, outermost first. Iterating gives regions."""

    extents: dict[str, Index]
    levels: tuple[Level, ...]

    _run_time = ("extents",)

    def __init__(self, extents: Mapping[str, Index], levels: Sequence[Level]) -> None:
        checked = dict(zip(extents, as_extents(list(extents.values()), "Partitioning: the problem")))
        vars(self).update(extents=checked, levels=as_tuple(levels))
        for depth, level in enumerate(self.levels):
            if not isinstance(level, Level):
                raise refusal(f"Partitioning: each level must be a ti.Level, not {describe(level)}")
            if level.is_spread and (depth or len(level.tile) > 3):
                raise refusal("Partitioning: only the first level can be spread over blocks, on at most three axes")
            outer = self._tile_at(depth)
            for axis, size in level.tile:
                self._check_axis(axis)
                if outer.get(axis, size) % size:
                    raise refusal(
                        f"Partitioning: tiles of {size} on `{axis}` must divide the level above's {outer[axis]}"
                    )

    def _check_axis(self, axis: str) -> None:
        if axis not in self.extents:
            raise refusal(f"Partitioning: there is no axis {axis!r} among {tuple(self.extents)}")

    def _tile_at(self, depth: int) -> dict[str, int]:
        """The extent of a region under `depth` levels, on each axis that they cut."""
        return {axis: size for level in self.levels[:depth] for axis, size in level.tile}

    @property
    def grid(self) -> tuple[Index, ...]:
        """The blocks to launch."""
        if not self.levels or not self.levels[0].is_spread:
            return (1,)
        return tuple(cdiv(self.extents[axis], size) for axis, size in self.levels[0].tile)

    def bind(self, view: Any, axes: Sequence[str], block: Sequence[int | None] | None = None) -> Bound:
        """`view`, whose axes are the problem's `axes`. One element covers `block` of each, or all of it for `None`."""
        source, names = as_view(view, "bind"), tuple(as_tuple(axes))
        cells = (1,) * len(names) if block is None else as_tuple(block)
        if not len(names) == len(cells) == source.ndim:
            raise refusal(
                f"bind: a view of rank {source.ndim} needs as many axes and block extents, got {names} and {cells}"
            )
        for axis, cell in zip(names, cells):
            self._check_axis(axis)
            if cell is not None and static_int(cell, "bind: each extent of `block`") <= 0:
                raise refusal(f"bind: the extents of `block` must be positive, got {cells}")
        return Bound(source, self, names, cells)

    def _whole(self) -> Region:
        return Region(self, 0, dict.fromkeys(self.extents, 0))

    def __iter__(self) -> Iterator[Region]:
        return iter(self._whole())

    def _as_loop(self) -> Range | list[Region]:
        return self._whole()._as_loop()


@dataclass(frozen=True, eq=False)
class Region:
    """One tile of a level. Iterating gives the regions of the next level inside it."""

    partitioning: Partitioning
    depth: int
    origin: dict[str, Index]
    outer: Region | None = None

    def _is_inside(self, other: Region | None) -> bool:
        return other is None or self is other or (self.outer is not None and self.outer._is_inside(other))

    @property
    def shape(self) -> dict[str, Index]:
        """By axis. The last tiles overhang the problem."""
        return {**self.partitioning.extents, **self.partitioning._tile_at(self.depth)}

    def _inner(self, indices: Sequence[Index]) -> Region:
        tile = self.partitioning.levels[self.depth].tile
        moved = {axis: self.origin[axis] + index * size for (axis, size), index in zip(tile, indices)}
        return Region(self.partitioning, self.depth + 1, self.origin | moved, self)

    def _as_loop(self) -> Range | list[Region]:
        problem = self.partitioning
        if self.depth == len(problem.levels):
            raise CompileError(f"this region is a tile of the last of {self.depth} levels, and has none inside it")
        level, outer = problem.levels[self.depth], problem._tile_at(self.depth)
        if level.is_spread:
            return [self._inner([block_id(axis) for axis in range(len(level.tile))])]
        counts = []
        for axis, size in level.tile:
            left = problem.extents[axis] - self.origin[axis]
            counts.append(cdiv(minimum(left, outer[axis]) if axis in outer else left, size))

        def region(trip: Index) -> Region:
            indices = []
            for count in reversed(counts[1:]):
                trip, index = divmod(trip, count)
                indices.append(index)
            return self._inner([trip, *reversed(indices)])

        return Range(0, product(counts), 1, region)

    def __iter__(self) -> Iterator[Region]:
        regions = self._as_loop()
        if isinstance(regions, Range):
            raise CompileError(
                "a looped level is walked by `for region in ...`, in a kernel or in a helper marked @ti.function"
            )
        return iter(regions)


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Layer):
    """A view whose axes are a problem's. If `depth` is not 0, it holds just one region under that many levels."""

    partitioning: Partitioning
    axes: tuple[str, ...]
    block: tuple[int | None, ...]
    depth: int = 0
    whole: Bound | None = None
    """The view that `at` cut this one from, and `region` the region."""
    region: Region | None = None

    _name = "bound view"

    def _cells(self, depth: int) -> list[Index]:
        """The shape of the part that one region under `depth` levels needs."""
        tile, shape = self.partitioning._tile_at(depth), []
        for axis, cell, extent in zip(self.axes, self.block, self.shape):
            if cell is not None and axis in tile and tile[axis] % cell and cell % tile[axis]:
                raise refusal(
                    f"on `{axis}`, tiles of {tile[axis]} and blocks of {cell} do not nest: one must divide the other"
                )
            shape.append(1 if cell is None else cdiv(tile[axis], cell) if axis in tile else extent)
        return shape

    def at(self, region: Region) -> Any:
        """The part of this view that `region` covers."""
        if not isinstance(region, Region) or region.partitioning.levels != self.partitioning.levels:
            raise refusal(f"at takes a region of the partitioning that the view is bound to, not {describe(region)}")
        if self.whole is not None:
            return self.whole.at(region)
        if region.depth < self.depth:
            raise refusal(f"at: this view holds one region of level {self.depth - 1}, and the region is larger")
        part = self.source
        if region.depth > self.depth:
            held, origin = self.partitioning._tile_at(self.depth), []
            for axis, cell in zip(self.axes, self.block):
                start = region.origin[axis] % held[axis] if axis in held else region.origin[axis]
                is_whole = cell is None or (axis in held and held[axis] == region.shape[axis])
                origin.append(0 if is_whole else start // cell)  # type: ignore[operator]
            part = part.window(origin, self._cells(region.depth))
        return type(self)(part, self.partitioning, self.axes, self.block, region.depth, self, region)

    def staged(self, level: Level | None, storage: Storage = "swizzled") -> Any:
        """A shared buffer for one region of `level`, bound like this view; or this view, if `level` is `None`."""
        if storage not in ("dense", "padded", "swizzled"):
            raise refusal(f'staged: the storage must be "dense", "padded" or "swizzled", got {storage!r}')
        if level is None:
            return self
        if level not in self.partitioning.levels:
            raise refusal(f"staged: {level} is not a level of the partitioning that the view is bound to")
        depth = self.partitioning.levels.index(level) + 1
        shape: Any = tuple(self._cells(depth))
        if not is_static(shape):
            raise refusal(f"staged: a buffer needs a static shape, and this level leaves {dict(zip(self.axes, shape))}")
        buffer = hardware.allocate(shape, self.dtype, hardware.variable_name(), _layout(shape, self.dtype, storage))
        return type(self)(buffer, self.partitioning, self.axes, self.block, depth)

    def copy_from(self, src: Any) -> None:
        """Does nothing if `src` is unbound, or is these very elements, as it is when nothing was staged."""
        if isinstance(src, Unbound):
            return
        if isinstance(src, Bound):
            is_same_part = self.region is None if src.region is None else src.region._is_inside(self.region)
            if is_same_part and (self.whole or self) is (src.whole or src):
                return
        copying.copy(self, src)


def _layout(shape: tuple[int, ...], dtype: DType, storage: Storage) -> SharedLayout | None:
    """`None` leaves the swizzle to the compiler, which knows how the buffer is read."""
    if storage == "swizzled" or not shape:
        return None
    row = shape[-1] + (targets.VECTOR_BYTES // dtype.itemsize if storage == "padded" else 0)
    return SharedLayout((*shape[:-1], row), dtype.itemsize, len(shape) - 1, row, 0)


class Scales(Bound):
    """A bound view of scales."""

    def apply(self, tile: Any) -> Tile:
        """`tile`, the values of the region that this view is `at`, times the scale of each."""
        values, scales = as_tile(tile, "apply"), self.read_checked()
        if values.ndim != scales.ndim or any(extent % count for extent, count in zip(values.shape, scales.shape)):
            raise CompileError(f"apply: scales of shape {scales.shape} do not cover a tile of shape {values.shape}")
        if all(count in (1, extent) for extent, count in zip(values.shape, scales.shape)):
            return values * scales
        blocks = [n for extent, count in zip(values.shape, scales.shape) for n in (count, extent // count)]
        spread = scales.reshape([n for count in scales.shape for n in (count, 1)]).broadcast_to(blocks)
        return values * spread.reshape(values.shape)


class Unbound:
    """A level of scales that the launch did not give. It takes the calls that a bound one does, and emits nothing."""

    def at(self, region: Region) -> Unbound:
        return self

    def staged(self, level: Level | None, storage: Storage = "swizzled") -> Unbound:
        return self

    def copy_from(self, src: Any) -> None:
        """A copy needs both sides."""

    def apply(self, tile: Any) -> Any:
        return tile

    def free(self) -> None:
        """There is no buffer."""


def scale_tile(
    words: Any, dtype: DType, partitioning: Partitioning, axes: Sequence[str], block: Sequence[int | None]
) -> Scales | Unbound:
    """One level of scales, of `dtype`, packed along the last axis of 32-bit `words`, and read as f32.

    One scale covers `block` of each of `axes`, or all of the axis for `None`. Without `words` the level is unbound.
    """
    if as_dtype(dtype, "scale_tile").name not in PACKED_BITS:
        raise refusal(f"scale_tile: scales of {dtype} cannot be packed. Use e4m3, e5m2, e8m0, f16, bf16 or f32.")
    if words is None:
        return Unbound()
    view = as_view(words, "scale_tile")
    if not view.dtype.is_integer or view.dtype.bits != 32:
        raise refusal(f"scale_tile: the words must be 32-bit integers, got {view.dtype}. Reinterpret the array first.")
    bound = partitioning.bind(packed(view, dtype.name).decoded(), axes, block)
    return Scales(bound.source, partitioning, bound.axes, bound.block)
