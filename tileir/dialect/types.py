"""The dialect's types, and the constraints that op declarations are written with.

A tile is a builtin `tensor` of static shape and signless elements. Its encoding, once it has one, is its layout.
"""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.register_layout import RegisterLayout
from tileir.algebra.shared_layout import SharedLayout
from tileir.dialect.decoding_cache import remembered
from tileir.dtypes import DType

ViewAccess = Literal["const", "mut", "shared"]
Shape = tuple[int, ...]

HANDLE_TYPES = ("barrier", "captured", "pipe", "accumulator", "ping_pong", "mailbox")

_BY_MLIR_NAME = {dtype.mlir_name: dtype for dtype in dtypes.ALL}
# The bindings have no class for the type, so its parameters are read from its spelling.
_VIEW = re.compile(r'!tile\.view<tensor<((?:(?:\d+|\?)x)*)(\w+)(?:, #tile\.panels<(.*)>)?>, "(\w+)">')


def index_type() -> ir.Type:
    return ir.IntegerType.get_signless(64)


def bool_type() -> ir.Type:
    return ir.IntegerType.get_signless(1)


def barrier_type() -> ir.Type:
    return ir.Type.parse("!tile.barrier")


def scalar_type(dtype: DType) -> ir.Type:
    """The signless type that values of `dtype` have in registers."""
    return ir.Type.parse(dtype.mlir_name.removeprefix("u"))


def tile_type(shape: Sequence[int], element: ir.Type | DType) -> ir.Type:
    """A tile, or a scalar if `shape` is empty."""
    element = scalar_type(element) if isinstance(element, DType) else element
    return ir.RankedTensorType.get(list(shape), element) if shape else element


def is_tile(type: ir.Type) -> bool:
    return isinstance(type, ir.RankedTensorType)


def shape_of(type: ir.Type) -> Shape:
    return tuple(type.shape) if isinstance(type, ir.RankedTensorType) else ()


def element_of(type: ir.Type) -> ir.Type:
    return type.element_type if isinstance(type, ir.RankedTensorType) else type


def without_index(type: ir.Type) -> ir.Type:
    """The type that `tile-normalise` gives to a front end's value: i64 for `index`."""
    if isinstance(element_of(type), ir.IndexType):
        return ir.RankedTensorType.get(type.shape, index_type(), type.encoding) if is_tile(type) else index_type()
    return type


@remembered
def dtype_of(type: ir.Type) -> DType:
    """The element of a tile or scalar. Integers come back signed."""
    return _BY_MLIR_NAME[str(element_of(type))]


def placed_type(type: ir.Type, layout: RegisterLayout) -> ir.Type:
    bits = [[[] if bit is None else list(bit) for bit in part] for part in layout.parts]
    encoding = ir.Attribute.parse(f"#tile.registers<{str(bits)[1:-1]}>")
    return ir.RankedTensorType.get(type.shape, type.element_type, encoding)


@remembered
def layout_of(type: ir.Type) -> RegisterLayout | None:
    if not is_tile(type) or type.encoding is None:
        return None
    return _parse_layout(shape_of(type), str(type.encoding))


def placed_layout(type: ir.Type) -> RegisterLayout:
    """Of a tile that is known to have one."""
    layout = layout_of(type)
    assert layout
    return layout


@functools.lru_cache(maxsize=1024)
def _parse_layout(shape: Shape, spelling: str) -> RegisterLayout:
    parts = json.loads(f"[{spelling.removeprefix('#tile.registers<')[:-1]}]")
    return RegisterLayout(shape, *(tuple((bit[0], bit[1]) if bit else None for bit in part) for part in parts))


@dataclass(frozen=True)
class ViewType:
    """`!tile.view<tensor<?x64xf16>, "const">`. A shared buffer itself is `"shared"`; views of it are not."""

    shape: tuple[int | None, ...]
    dtype: DType
    access: ViewAccess
    layout: SharedLayout | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static_shape(self) -> Shape:
        return tuple(extent for extent in self.shape if extent is not None)

    def build(self) -> ir.Type:
        extents = "".join(f"{'?' if extent is None else extent}x" for extent in self.shape)
        encoding = ""
        if layout := self.layout:
            encoding = f", #tile.panels<{list(layout.padded)}, {[layout.inner, layout.panel, layout.swizzle]}>"
        return ir.Type.parse(f'!tile.view<tensor<{extents}{self.dtype.mlir_name}{encoding}>, "{self.access}">')

    @staticmethod
    def of(view: ir.Value | ir.Type) -> ViewType:
        parsed = _parse_view(view if isinstance(view, ir.Type) else view.type)
        assert parsed is not None, "the verifier admits only views here"
        return parsed


def view_type(shape: Sequence[int | None], dtype: DType, access: ViewAccess = "const") -> ir.Type:
    return ViewType(tuple(shape), dtype, access).build()


@remembered
def _parse_view(type: ir.Type) -> ViewType | None:
    match = _VIEW.fullmatch(str(type))
    if not match or match[2] not in _BY_MLIR_NAME:
        return None
    shape = tuple(None if extent == "?" else int(extent) for extent in match[1].split("x")[:-1])
    dtype, layout = _BY_MLIR_NAME[match[2]], None
    if match[3]:
        try:
            padded, (inner, panel, swizzle) = json.loads(f"[{match[3]}]")
            layout = SharedLayout(tuple(padded), dtype.itemsize, inner, panel, swizzle)
        except (ValueError, TypeError):
            return None
    if len(shape) > targets.MAX_RANK or any(extent and extent > targets.MAX_EXTENT for extent in shape):
        return None
    return ViewType(shape, dtype, match[4], layout)  # type: ignore[arg-type]


def is_view(type: ir.Type) -> bool:
    return _parse_view(type) is not None


def list_type(member: ir.Type) -> ir.Type:
    """Of an argument that is any number of arrays, each a view of type `member`."""
    return ir.Type.parse(f"!tile.list<{member}>")


@remembered
def member_of(type: ir.Type) -> ViewType | None:
    """The type of a list's arrays, whose extents are all unknown. `None` for any other type."""
    name, _, inner = str(type).partition("<")
    view = _parse_view(ir.Type.parse(inner[:-1], type.context)) if name == "!tile.list" else None
    return view if view and view.access != "shared" and not (view.static_shape or view.layout) else None


def is_list(type: ir.Type) -> bool:
    return member_of(type) is not None


@remembered
def is_scalar(type: ir.Type) -> bool:
    name = str(type)
    return name in _BY_MLIR_NAME and not name.startswith("u")


@remembered
def is_valid_tile(type: ir.Type) -> bool:
    if not (is_tile(type) and 0 < type.rank <= targets.MAX_RANK and is_scalar(type.element_type)):
        return False
    try:
        layout_of(type)
    except (ValueError, TypeError, IndexError):
        return False
    return min(type.shape) > 0 and math.prod(type.shape) <= targets.MAX_TILE_ELEMENTS


def _is_value(type: ir.Type) -> bool:
    return is_valid_tile(type) if is_tile(type) else is_scalar(type)


def _is_buffer(type: ir.Type) -> bool:
    view = _parse_view(type)
    return view is not None and view.access == "shared" and all(view.shape) and view.rank > 0


@dataclass(frozen=True)
class Constraint:
    """A set of types: those that `accepts` takes. MLIR itself checks only the wider set `irdl`, or its ODS form."""

    summary: str
    irdl: str
    accepts: Callable[[ir.Type], bool]
    spelling: str = ""
    description: str = ""
    """For the op reference, where `summary` says too much or too little."""

    def described_as(self, description: str) -> Constraint:
        """For a field that its op's `check` narrows."""
        return replace(self, description=description)


def exactly(spelling: str) -> Constraint:
    irdl = f"irdl.base @tile::@{spelling[6:]}" if spelling.startswith("!tile.") else f"irdl.is {spelling}"
    return Constraint(spelling, irdl, lambda type: str(type) == spelling, spelling)


def _values_of(summary: str, accepts: Callable[[DType], bool]) -> Constraint:
    return Constraint(summary, "irdl.any", lambda type: _is_value(type) and accepts(dtype_of(type)))


_TENSOR, _ANY_VIEW = 'irdl.base "!builtin.tensor"', "irdl.base @tile::@view"
ANY = Constraint("any type", "irdl.any", lambda type: True)
INDEX, BOOL, I32, POINTER = exactly("i64"), exactly("i1"), exactly("i32"), exactly("!llvm.ptr")
BARRIER, CAPTURED, PIPE, ACCUMULATOR, PING_PONG, MAILBOX = (exactly(f"!tile.{name}") for name in HANDLE_TYPES)
VIEW = Constraint("a view of a tileir element", _ANY_VIEW, is_view).described_as("a view")
LIST = Constraint("a list of const or mut views of unknown extents", "irdl.base @tile::@list", is_list)
BUFFER = Constraint("a shared buffer of static, positive shape", _ANY_VIEW, _is_buffer)
SCALAR = Constraint("a scalar", "irdl.any", is_scalar)
TILE = Constraint(
    f"a tile of positive static shape, at most {targets.MAX_TILE_ELEMENTS} elements", _TENSOR, is_valid_tile
).described_as("a tile")
VALUE = Constraint(f"a scalar or {TILE.summary}", "irdl.any", _is_value).described_as("a scalar or a tile")
INDICES = _values_of("i64 or a tile of i64", lambda dtype: dtype == dtypes.i64)
MASK = _values_of("i1 or a tile of i1", lambda dtype: dtype == dtypes.bool)
INTEGERS = _values_of("an integer or a tile of integers", lambda dtype: dtype.is_integer)
F32S = _values_of("f32 or a tile of f32", lambda dtype: dtype == dtypes.f32)
