"""Tiles and run-time scalars, and the conversions that every operation on them starts with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tileir import dtypes, targets
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import arithmetic, erased, matrix, rearrange, remedies, tracing, unsettled
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import Number, Strength, Typed, as_dtype, as_number, check_literal, literal_type
from tileir.language.tracing import Traced, build, emit

if TYPE_CHECKING:
    from tileir.language.erased import Erased

Shape = tuple[int, ...]


def _operator(name: str, *, reflected: bool = False) -> Callable[[Tile, Any], Tile]:
    def apply(self: Tile, other: Any) -> Tile:
        if name in ("==", "!=") and (other is None or isinstance(other, str)):
            return NotImplemented
        return arithmetic.binary(name, other, self) if reflected else arithmetic.binary(name, self, other)

    return apply


class Tile(Traced):
    """A value of static shape inside a kernel. One whose shape is `()` is a scalar."""

    __slots__ = ("_affine", "_divisor", "_refusal", "_strength", "_wide", "dtype", "shape")
    __array_ufunc__ = None  # NumPy scalars then defer to the reflected operators

    def __init__(self, value: ir.Value, dtype: DType, shape: Shape = (), strength: Strength = Strength.SCALAR) -> None:
        if shape:
            tracing.require_kernel_level(f"a tile of shape {shape}")
        super().__init__(value)
        self.dtype = dtype
        self.shape = shape
        self._strength = Strength.TILE if shape else max(strength, Strength.SCALAR) if dtype.bits == 1 else strength
        self._divisor = 1
        """Of an integer scalar: a number known to divide it."""
        self._affine: tuple[Tile, int, int] | None = None
        """Of an i64 scalar that is `base * scale + offset`: those three."""
        self._wide: Tile | None = None
        """Of an f32 tile made only of weak floats: the same in f64."""
        self._refusal: str | None = None
        """Why only `_wide` may be used."""

    def _use(self) -> ir.Value:
        if self._refusal:
            raise CompileError(self._refusal)
        return super()._use()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tile:
        return self.permute(*reversed(range(self.ndim)))

    def astype(self, dtype: DType) -> Tile:
        """Floats round to nearest even; to fp8 or to an integer they saturate. Integers wrap."""
        converted = convert(self, as_dtype(dtype, "astype"))
        if converted._strength > Strength.WEAK and converted._wide is None:
            return converted
        return Tile(converted._use(), dtype, self.shape, max(converted._strength, Strength.SCALAR))

    def bitcast(self, dtype: DType) -> Tile:
        """The same bits, as another type of the same width."""
        if as_dtype(dtype, "bitcast").bits != self.dtype.bits:
            raise CompileError(f"bitcast: {self.dtype} has {self.dtype.bits} bits, and {dtype} has {dtype.bits}")
        value = self._use()
        if dtype != self.dtype and (dtype.is_float or self.dtype.is_float):
            value = emit("arith.bitcast", dialect.tile_type(self.shape, dtype), value)
        return Tile(value, dtype, self.shape, max(self._strength, Strength.SCALAR))

    def reshape(self, *shape: Any) -> Tile:
        return rearrange.reshape(self, rearrange.unpacked(shape))

    def permute(self, *axes: Any) -> Tile:
        return rearrange.permute(self, rearrange.unpacked(axes))

    def broadcast_to(self, shape: Sequence[int]) -> Tile:
        return broadcast(self, tile_shape(shape, "broadcast_to"))

    def erased(self) -> Erased:
        return erased.Erased(self)

    def __getitem__(self, index: Any) -> Tile:
        return rearrange.index(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise CompileError("a tile is a value, and cannot be changed in place. Make a new one with ti.where.")

    def __len__(self) -> int:
        if not self.shape:
            raise CompileError("a scalar has no length, and cannot be unpacked or iterated")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tile]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        placeholder = f"<{describe(self)}>"
        self._region.trace.placeholders.add(placeholder)
        return placeholder

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __bool__(self) -> NoReturn:
        if self.shape:
            raise CompileError(
                f"{describe(self)} is neither true nor false. Use ti.where, `&`, `|` and `~`, or ti.any and ti.all."
            )
        raise CompileError(
            f"Python needs the truth of a condition that is known only at run time. {remedies.for_truth()}"
        )

    def __index__(self) -> NoReturn:
        raise CompileError(f"Python needs a compile-time integer here, not {describe(self)}. {remedies.for_integer()}")

    def __float__(self) -> NoReturn:
        raise CompileError(f"Python cannot compute with {describe(self)}. {remedies.for_float()}")

    __trunc__ = __float__

    def __round__(self, digits: object = None) -> NoReturn:
        raise CompileError(f"Python cannot round {describe(self)}: use ti.round, which also takes a tie to even.")

    def __neg__(self) -> Tile:
        return arithmetic.negate(self)

    def __pos__(self) -> Tile:
        return self

    def __abs__(self) -> Tile:
        return arithmetic.absolute(self)

    def __invert__(self) -> Tile:
        return arithmetic.invert(self)

    def __matmul__(self, other: Any) -> Tile:
        return matrix.dot(self, other)

    def __divmod__(self, other: Any) -> tuple[Tile, Tile]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tile, Tile]:
        return other // self, other % self

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __pow__, __rpow__ = _operator("**"), _operator("**", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__ = _operator("==")  # type: ignore[assignment]
    __ne__ = _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__


Value = Tile | Number
Index = Tile | int


def describe(value: object) -> str:
    if isinstance(value, Tile):
        return f"a tile of {value.dtype} with shape {value.shape}" if value.shape else f"a run-time {value.dtype}"
    if value is None or as_number(value) is not None:
        return repr(value)
    name = "view" if hasattr(type(value), "as_tensor_map") else type(value).__name__
    return f"{'an' if name[0] in 'AEIOaeio' or name == 'ndarray' else 'a'} {name}"


def spelled(item: Any) -> list[Any]:
    """`item` as text and run-time values. Tuples and lists, such as shapes, may hold both."""
    if isinstance(item, Tile):
        return [item]
    if type(item) not in (tuple, list):
        return [str(item)]
    inner = [part for member in item for part in (", ", *spelled(member))][1:]
    return ["[", *inner, "]"] if isinstance(item, list) else ["(", *inner, ",)" if len(item) == 1 else ")"]


def as_value(value: object, what: str) -> Value:
    found = value if isinstance(value, Tile) else as_number(value)
    if found is None:
        remedy = ". Read a tile from it first, with read_checked." if hasattr(value, "read_checked") else ""
        raise CompileError(f"{what} takes tiles and numbers, not {describe(value)}{remedy}")
    return found


def as_tile(value: object, what: str) -> Tile:
    found = as_value(value, what)
    return convert(found, typed(found).dtype)


def typed(value: Value) -> Typed:
    if isinstance(value, Tile):
        return Typed(value.dtype, value._strength)
    return Typed(literal_type(value), Strength.LITERAL)


def shape_of(value: Value) -> Shape:
    return value.shape if isinstance(value, Tile) else ()


def static_int(value: object, what: str) -> int:
    number = as_number(value)
    if not isinstance(number, int) or isinstance(number, bool):
        remedy = ". Make it a keyword-only parameter of the kernel." if isinstance(value, Tile) else ""
        raise tracing.refusal(f"{what} must be an integer known at compile time, not {describe(value)}{remedy}")
    return number


def static_flag(value: object, what: str) -> bool:
    if (number := as_number(value)) not in (False, True):
        raise CompileError(f"{what} must be True or False, known at compile time, not {describe(value)}")
    return bool(number)


def as_tuple(items: Any) -> tuple[Any, ...]:
    """One item, or a tuple or list of them."""
    return tuple(items) if isinstance(items, (tuple, list)) else (items,)


def tile_shape(shape: object, what: str) -> Shape:
    extents = tuple(static_int(extent, f"{what}: each extent of a tile") for extent in as_tuple(shape))
    if any(extent <= 0 for extent in extents):
        raise CompileError(f"{what}: a tile's extents must be positive, got {extents}")
    if len(extents) > targets.MAX_RANK:
        raise CompileError(f"{what}: a tile has at most {targets.MAX_RANK} axes, got {len(extents)}")
    if math.prod(extents) > targets.MAX_TILE_ELEMENTS:
        raise CompileError(
            f"{what}: a tile of shape {extents} has {math.prod(extents)} elements, and the limit is "
            f"{targets.MAX_TILE_ELEMENTS}. Loop over smaller tiles."
        )
    return extents


def constant(number: Number, dtype: DType) -> ir.Value:
    number = check_literal(number, dtype)
    known, key = tracing.current().region.constants, (dtype.name, repr(number))
    if key not in known:
        element = dialect.scalar_type(dtype)
        if dtype.is_float:
            attribute = ir.FloatAttr.get(element, number)
        else:
            attribute = ir.IntegerAttr.get(
                element, number - 2**dtype.bits if number >= 2 ** (dtype.bits - 1) else number
            )
        known[key] = emit("arith.constant", element, value=attribute)
    return known[key]


def convert(value: Value, dtype: DType) -> Tile:
    """`value` in `dtype`. A literal must fit."""
    if not isinstance(value, Tile):
        strength = Strength.WEAK if dtype == literal_type(value) else Strength.SCALAR
        return Tile(constant(value, dtype), dtype, (), strength)
    if value.dtype == dtype:
        return value
    if dtype == dtypes.f64 and value._wide is not None:
        return value._wide
    result = value._use()
    if not (dtype.is_integer and value.dtype.is_integer and dtype.bits == value.dtype.bits):
        result = build(
            dialect.convert,
            dialect.tile_type(value.shape, dtype),
            result,
            from_unsigned=value.dtype.kind in ("unsigned", "bool"),
            to_unsigned=dtype.kind == "unsigned",
        )
    converted = Tile(result, dtype, value.shape, max(value._strength, Strength.SCALAR))
    if dtype.is_integer:
        converted._divisor = math.gcd(value._divisor, 2**dtype.bits)  # wrapping keeps only powers of two
    return converted


def broadcast_shapes(what: str, *shapes: Shape) -> Shape:
    if len(distinct := set(shapes) - {()}) <= 1:
        return distinct.pop() if distinct else ()
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)))
    if any(len(set(extents) - {1}) > 1 for extents in axes):
        raise CompileError(f"{what}: the shapes {' and '.join(map(str, shapes))} do not broadcast together")
    joined = tuple(map(max, axes))
    return joined if joined in shapes else tile_shape(joined, what)


def broadcast(tile: Tile, shape: Shape) -> Tile:
    if tile.shape == shape:
        return tile
    if unsettled.is_unsettled(tile):
        return unsettled.computed(lambda part: broadcast(part, shape), tile)
    padded = (1,) * (len(shape) - tile.ndim) + tile.shape
    if len(padded) != len(shape) or any(old not in (1, new) for old, new in zip(padded, shape)):
        raise CompileError(f"a tile of shape {tile.shape} does not broadcast to {shape}")
    if tile.shape and (tile := rearrange.reshape(tile, padded)).shape == shape:
        return tile
    return Tile(build(dialect.broadcast, dialect.tile_type(shape, tile.dtype), tile._use()), tile.dtype, shape)


def operand(value: Value, dtype: DType, shape: Shape = ()) -> ir.Value:
    """`value` converted, and then broadcast."""
    return broadcast(convert(value, dtype), shape)._use()


def index_scalar(value: ir.Value) -> Tile:
    return Tile(value, dtypes.i64, (), Strength.WEAK)
