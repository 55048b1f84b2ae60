"""The public face of a view. Each method's work is done in the module that it calls."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tileir.dtypes import DType
from tileir.language import tracing
from tileir.language.erased import Erased
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import as_dtype, as_number
from tileir.language.rearrange import unpacked
from tileir.language.tile import Index, Tile

if TYPE_CHECKING:
    from tileir.language.views.custom import Layout
    from tileir.language.views.hardware import Barrier, PendingStore

Extents = tuple[Index, ...]
Position = Any
"""An integer or a tile of integers for each axis."""
TileShape = Sequence[int] | int | None


def _not_a_value(what: str) -> Callable[..., Any]:
    """A method that refuses to compute with a view."""

    def refuse(self: View, *_: object) -> NoReturn:
        raise tracing.refusal(
            f"{what} takes tiles and numbers, not a view. Read a tile from it first, with read_checked."
        )

    return refuse


class View:
    """Elements with a shape and a rule for which are in bounds. As an annotation: an argument that is only read."""

    shape: Extents
    _name: ClassVar[str] = "view"
    """What errors call this layer."""
    _run_time: ClassVar[tuple[str, ...]] = ()
    """The fields whose numbers travel from the host as arguments. Those of other fields are compiled in."""

    def __class_getitem__(cls, dtype: DType) -> types.GenericAlias:
        return types.GenericAlias(cls, (as_dtype(dtype, f"ti.{cls.__name__}[...]"),))

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<{self._name} of shape {self.shape}>"

    def _repr_svg_(self) -> str:
        from tileir.drawing import draw

        return draw(self).svg

    def _emit(self, written: DType | None = None) -> ir.Value:
        """The ops of the stack, for a read, or for a write of values of type `written`."""
        raise NotImplementedError

    def _why_read_only(self) -> str | None:
        return None

    def _type_taken(self, offered: DType) -> DType:
        """The type that a written value is converted to, before it enters the stack."""
        return self.dtype

    def _type(self, dtype: DType, writable: bool) -> ir.Type:
        extents = [None if isinstance(extent, Tile) else extent for extent in self.shape]
        return dialect.view_type(extents, dtype, "mut" if writable else "const")

    def _set_shape(self, shape: Sequence[Index]) -> None:
        object.__setattr__(self, "shape", tuple(shape))

    # A view is no value

    __array_ufunc__ = None  # or NumPy would take it for one element

    __add__ = __radd__ = __pos__ = _not_a_value("`+`")
    __sub__ = __rsub__ = __neg__ = _not_a_value("`-`")
    __mul__ = __rmul__ = _not_a_value("`*`")
    __truediv__ = __rtruediv__ = _not_a_value("`/`")
    __floordiv__ = __rfloordiv__ = _not_a_value("`//`")
    __mod__ = __rmod__ = _not_a_value("`%`")
    __pow__ = __rpow__ = _not_a_value("`**`")
    __matmul__ = __rmatmul__ = _not_a_value("`@`")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _not_a_value("a bitwise operator")
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _not_a_value("a shift")
    __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison = _not_a_value("a comparison")
    __abs__ = __round__ = __divmod__ = __rdivmod__ = __float__ = __index__ = _not_a_value("Python's arithmetic")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        """Python's own answer would make `v[i] == 0` false at compile time."""
        return NotImplemented if as_number(other) is None else self._refuse_comparison()

    def __bool__(self) -> bool:
        return True  # or Python would ask `__len__`

    def __len__(self) -> NoReturn:
        raise tracing.refusal("a view has no len(), as its extents may be run-time values. Use v.shape[0].")

    # Accesses. Where `mask` is false, an element is not touched, is no error, and reads as the fill.

    def read_checked(
        self, pos: Position = None, shape: TileShape = None, *, mask: Any = None, cache: str | None = None
    ) -> Tile:
        """The tile of `shape` whose first corner is `pos`. Elements out of bounds read 0."""
        return access.read(self, "read_checked", pos, shape, mask, cache)

    def read_masked(
        self,
        pos: Position = None,
        shape: TileShape = None,
        fill: Any = 0,
        *,
        mask: Any = None,
        cache: str | None = None,
    ) -> Tile:
        """Elements out of bounds read `fill`."""
        return access.read(self, "read_masked", pos, shape, mask, cache, fill)

    def read(
        self, pos: Position = None, shape: TileShape = None, *, mask: Any = None, cache: str | None = None
    ) -> Tile:
        """An element out of bounds fails the launch with `OutOfBoundsError`."""
        return access.read(self, "read", pos, shape, mask, cache)

    def read_unchecked(
        self, pos: Position = None, shape: TileShape = None, *, mask: Any = None, cache: str | None = None
    ) -> Tile:
        """Nothing is tested: an element out of bounds is undefined behaviour."""
        return access.read(self, "read_unchecked", pos, shape, mask, cache)

    def write_checked(
        self, pos: Position = None, tile: Any = None, *, mask: Any = None, cache: str | None = None
    ) -> None:
        """Stores `tile` with its first corner at `pos`. Elements out of bounds are dropped."""
        access.write(self, "write_checked", pos, tile, mask, cache)

    def write(self, pos: Position = None, tile: Any = None, *, mask: Any = None, cache: str | None = None) -> None:
        """An element out of bounds is skipped, and fails the launch with `OutOfBoundsError`."""
        access.write(self, "write", pos, tile, mask, cache)

    def write_unchecked(
        self, pos: Position = None, tile: Any = None, *, mask: Any = None, cache: str | None = None
    ) -> None:
        """Nothing is tested: an element out of bounds is undefined behaviour."""
        access.write(self, "write_unchecked", pos, tile, mask, cache)

    def atomic_add(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        """Gives the old values. Elements out of bounds are dropped, and give 0."""
        return access.atomic(self, "add", pos, tile, order, mask)

    def atomic_max(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "max", pos, tile, order, mask)

    def atomic_min(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "min", pos, tile, order, mask)

    def atomic_and(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "and", pos, tile, order, mask)

    def atomic_or(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "or", pos, tile, order, mask)

    def atomic_xor(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "xor", pos, tile, order, mask)

    def atomic_exchange(self, pos: Position, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        return access.atomic(self, "exchange", pos, tile, order, mask)

    def atomic_cas(self, pos: Position, expected: Any, tile: Any, order: str = "relaxed", *, mask: Any = None) -> Tile:
        """Stores `tile` where the element has the bits of `expected`. Gives the old values."""
        return access.atomic(self, "cas", pos, tile, order, mask, expected)

    def is_in_bounds(self, pos: Position) -> Tile:
        """Whether every layer accepts `pos`."""
        return access.is_in_bounds(self, pos)

    def copy_from(self, src: Any) -> None:
        """Writes every element of `src`, a view of this shape, as `read_checked` gives it."""
        copying.copy(self, src)

    # Layouts

    def __getitem__(self, index: Any) -> View:
        return strided.index(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise tracing.refusal("a view is not assigned to by index. Use write_checked(pos, tile).")

    def __iter__(self) -> NoReturn:
        raise tracing.refusal("a view cannot be iterated. Loop over range(v.shape[0]).")

    def permute(self, *axes: Any) -> View:
        return strided.permute(self, unpacked(axes))

    @property
    def T(self) -> View:
        return strided.transposed(self)

    def broadcast_to(self, shape: Sequence[Index] | Index) -> View:
        """As in NumPy. The result is read-only."""
        return strided.broadcast_to(self, shape)

    def reshape(self, *shape: Any) -> View:
        """The same elements in row-major order, whatever the strides. One extent may be -1."""
        return layers.reshape(self, unpacked(shape))

    def flat(self) -> View:
        """One axis, row-major over this view's shape."""
        return layers.flat(self)

    def tiled(self, shape: Sequence[Index] | Index) -> View:
        """Twice the rank: the tile's indices, then the position in the tile. The last tiles overhang."""
        return layers.tiled(self, shape)

    def window(self, origin: Any, shape: Any, boundary: str | Sequence[str | None] | None = None) -> View:
        """Element `p` is this view's element `origin + p`. `boundary` is "zero", "clamp", "wrap" or "reflect"."""
        return layers.window(self, origin, shape, boundary)

    def im2col(self, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> View:
        """An NHWC view as the matrix `(N·P·Q, R·S·C)`. Each argument is an int, or one for height and one for width."""
        return layers.im2col(self, kernel=kernel, stride=stride, padding=padding, dilation=dilation)

    def with_layout(self, layout: Layout) -> View:
        return custom.with_layout(self, layout)

    def as_linear_slice(self, pos: Any = None, shape: Any = None) -> View:
        """The one-axis view of a part that is contiguous in memory."""
        return addressing.as_linear_slice(self, pos, shape)

    def map(self, fn: Callable[..., Any], *others: Any) -> View:
        """Reads as `fn(element, *others)`, with `others` broadcast to this shape."""
        return calls.Mapped(self, *calls.function_and_others("map", self, fn, others))

    def on_write(self, fn: Callable[..., Any], *others: Any) -> View:
        """A write stores `fn(value, *others)`, with `others` broadcast to this shape."""
        return calls.OnWrite(self, *calls.function_and_others("on_write", self, fn, others))

    def erased(self) -> Erased:
        return Erased(self)

    # Hardware

    @property
    def vector_size(self) -> int:
        """The widest legal load along the last axis, in elements."""
        return addressing.vector_size(self)

    def as_tensor_map(self) -> View | None:
        """This view if TMA can serve it, and otherwise `None`."""
        return None if addressing.broken_tma_rule(self) else self

    def tensor_map_load(self, barrier: Barrier, buffer: View, pos: Position) -> None:
        """Starts a TMA copy of the box at `pos` into a shared buffer, as one arrival on `barrier`."""
        hardware.tensor_map_load(self, barrier, buffer, pos)

    def tensor_map_store(self, buffer: View, pos: Position) -> PendingStore:
        """Starts a TMA copy of a shared buffer to the box at `pos`."""
        return hardware.tensor_map_store(self, buffer, pos)

    def free(self) -> None:
        """Ends the life of the shared buffer under this view."""
        hardware.free(self)


class _Writable(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, View) and instance._why_read_only() is None


class ViewMut(View, metaclass=_Writable):
    """As an annotation: an argument that may be written. Every writable view is an instance."""


# These modules define subclasses of `View`.
from tileir.language.views import access, addressing, calls, copying, custom, hardware, layers, strided  # noqa: E402
