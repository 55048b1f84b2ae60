"""How an op is declared: one annotated class, which gives its ODS, its builder and its accessors."""

from __future__ import annotations

import ctypes
import enum
import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Self, dataclass_transform

from mlir import ir

from tileir.dialect.decoding_cache import remembered
from tileir.dialect.locations import error_at, line_of
from tileir.dialect.tile import register_operation
from tileir.dialect.types import Constraint
from tileir.errors import CompileError, SourceLine

_REQUIRED: Any = object()
_SEGMENTS = "operandSegmentSizes"
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
OPS: dict[str, type[Op]] = {}


class Effect(enum.Enum):
    """The passes read it from an op's class, and MLIR's own from the traits that are made of it."""

    NONE = "none"
    ALLOCATE = "makes something new"
    READ = "reads memory"
    WRITE = "writes memory or synchronises"


def source_line(op: ir.OpView) -> SourceLine | None:
    return line_of(op.location)


def error(op: ir.OpView, message: str) -> CompileError:
    return error_at(op.location, message)


def warn(op: ir.OpView, message: str) -> None:
    """A Python warning at the op's line, which `tileir-opt` prints as a diagnostic."""
    warnings.warn_explicit(message, UserWarning, *source_line(op) or ("<unknown>", 0))


@dataclass(frozen=True)
class Codec:
    """How a Python value is stored as an attribute."""

    summary: str
    encode: Callable[[Any], ir.Attribute]
    decode: Callable[[Any], Any]
    is_word: bool = False
    """Whether the op's text has it without quotes."""


def _integer(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


@remembered
def _read_integer(attribute: ir.Attribute) -> int:
    """The bindings abort on the value of an integer that is wider than 64 bits or has a sign in its type."""
    if str(attribute.type) not in ("i32", "i64"):
        raise ValueError(attribute)
    return ir.IntegerAttr(attribute).value


def list_of(item: Codec) -> Codec:
    return Codec(
        f"an array, each {item.summary}",
        lambda values: ir.ArrayAttr.get([item.encode(value) for value in values]),
        remembered(lambda array: tuple(item.decode(value) for value in ir.ArrayAttr(array))),
        item.is_word,
    )


def one_of(*words: str) -> Codec:
    summary = f"one of {', '.join(words)}"
    return Codec(summary, ir.StringAttr.get, lambda a: words[words.index(ir.StringAttr(a).value)], is_word=True)


INT = Codec("an integer", _integer, _read_integer)
INTS = list_of(INT)
FLAG = Codec("true or false", ir.BoolAttr.get, remembered(lambda a: bool(("false", "true").index(str(a)))))
TEXT = Codec("a string", ir.StringAttr.get, lambda a: ir.StringAttr(a).value)
SYMBOL = Codec("a symbol", ir.FlatSymbolRefAttr.get, lambda a: ir.FlatSymbolRefAttr(a).value)
TYPES = list_of(Codec("a type", ir.TypeAttr.get, lambda a: ir.TypeAttr(a).value))


@remembered
def _segment_spans(segments: ir.Attribute) -> tuple[tuple[int, int], ...]:
    sizes = list(ir.DenseI32ArrayAttr(segments))
    return tuple(zip(itertools.accumulate(sizes, initial=0), sizes))


class Field:
    name: str
    keyword_only: bool
    default: Any = _REQUIRED

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


@dataclass(eq=False)
class OperandField(Field):
    constraint: Constraint
    arity: str = "single"
    default: Any = _REQUIRED

    def __get__(self, op: Op | None, owner: type) -> Any:
        if op is None:
            return self
        start, size = op.operand_span(self.name)
        if self.arity == "variadic":
            return list(op.operands[start : start + size])
        return op.operands[start] if size else None

    def __set__(self, op: Op, value: ir.Value) -> None:
        start, size = op.operand_span(self.name)
        assert size == 1, "use `replace` to add or drop an operand"
        op.operands[start] = value


@dataclass(eq=False)
class ResultField(Field):
    constraint: Constraint
    arity: str = "single"
    fixed: bool = False
    like: str | None = None

    def __get__(self, op: Op | None, owner: type) -> Any:
        if op is None:
            return self
        return list(op.results.types) if self.arity == "variadic" else op.result.type


@dataclass(eq=False)
class AttributeField(Field):
    codec: Codec
    default: Any = _REQUIRED

    @property
    def required(self) -> bool:
        return self.default is _REQUIRED

    def __get__(self, op: Op | None, owner: type) -> Any:
        if op is None:
            return self
        attributes = op.attributes
        return self.codec.decode(attributes[self.name]) if self.name in attributes else self.default

    def __set__(self, op: Op, value: Any) -> None:
        if value != self.default:
            op.attributes[self.name] = self.codec.encode(value)
        elif self.name in op.attributes:
            del op.attributes[self.name]


@remembered
def _accepts(field: OperandField | ResultField, type: ir.Type) -> bool:
    return field.constraint.accepts(type)


def of_subclasses() -> Any:
    """Names a field that each op of a family declares for itself, so that code on the whole family can read it."""
    return None


def operand(constraint: Constraint, *, default: None = _REQUIRED) -> Any:
    """An operand; `default=None` makes it optional."""
    return OperandField(constraint, "single" if default is _REQUIRED else "optional", default)


def operands(constraint: Constraint, *, default: tuple[()] = _REQUIRED) -> Any:
    """Any number of operands, all of one type."""
    return OperandField(constraint, "variadic", default)


def result(constraint: Constraint, *, init: bool = True, like: str | None = None) -> Any:
    """The result's type. With `init=False` the constraint fixes it, and the builder does not take it.

    The op's text leaves the type out where it is that of the operand `like`.
    """
    return ResultField(constraint, fixed=not init, like=like)


def results(constraint: Constraint, *, like: str | None = None) -> Any:
    return ResultField(constraint, "variadic", like=like)


def attribute(codec: Codec, *, default: Any = _REQUIRED) -> Any:
    """An attribute. One that has its default value is left out of the IR."""
    return AttributeField(codec, default)


if TYPE_CHECKING:

    class _OpView:
        """What we use of MLIR's class. To a type checker that one is `Any`, which has every misspelt name."""

        operation: ir.Operation
        parent: ir.Operation
        location: ir.Location
        context: ir.Context
        attributes: ir.OpAttributeMap
        operands: ir.OpOperandList
        results: ir.OpResultList
        result: ir.Value
        regions: ir.RegionSequence

        def __init__(self, operation: ir.Operation) -> None: ...
        def erase(self) -> None: ...
        def move_before(self, other: ir.OpView) -> None: ...
        def move_after(self, other: ir.OpView) -> None: ...
        def is_before_in_block(self, other: ir.OpView) -> bool: ...

else:
    _OpView = ir.OpView


@dataclass_transform(eq_default=False, field_specifiers=(operand, operands, result, results, attribute))
class _Declared(_OpView):
    pass


class Op(_Declared):
    """An op of the dialect. The constructor takes the fields in order, then `loc=` and `ip=`, and inserts the op."""

    OPERATION_NAME: ClassVar[str]
    effect: ClassVar[Effect] = Effect.NONE
    syntax: ClassVar[str | None] = None
    """How the op's text starts, such as `$view[$pos], $value`. The other fields follow, each after its name."""
    speculatable: ClassVar[bool] = True
    """Whether MLIR may lift the op out of a loop or a branch, if it has no effect."""
    has_folder: ClassVar[bool] = False
    """Whether `native/semantics.cpp` folds it."""
    fields: ClassVar[dict[str, Field]]
    operand_fields: ClassVar[list[OperandField]]
    segmented: ClassVar[bool]
    _operand_numbers: ClassVar[dict[str, int]]
    _leading_singles: ClassVar[int]

    def __init_subclass__(cls, mnemonic: str | None = None, kw_only: bool = False) -> None:
        for field in vars(cls).values():
            if isinstance(field, Field):
                field.keyword_only = kw_only
        found = {name: f for base in reversed(cls.__mro__) for name, f in vars(base).items() if isinstance(f, Field)}
        cls.fields = dict(sorted(found.items(), key=lambda item: item[1].keyword_only))
        cls.operand_fields = [field for field in cls.fields.values() if isinstance(field, OperandField)]
        cls.segmented = sum(field.arity != "single" for field in cls.operand_fields) > 1
        cls._operand_numbers = {field.name: number for number, field in enumerate(cls.operand_fields)}
        cls._leading_singles = len(list(itertools.takewhile(lambda f: f.arity == "single", cls.operand_fields)))
        if mnemonic:
            cls.OPERATION_NAME = f"tile.{mnemonic}"
            if cls.OPERATION_NAME in OPS and not OPS[cls.OPERATION_NAME].is_from_plugin():
                raise CompileError(f"there is already an op named {cls.OPERATION_NAME}. Give this one another name.")
            OPS[cls.OPERATION_NAME] = register_operation(cls)

    @classmethod
    def is_from_plugin(cls) -> bool:
        return not cls.__module__.startswith("tileir.")

    def __init__(self, *args: Any, loc: ir.Location = None, ip: ir.InsertionPoint = None, **given: Any) -> None:
        taken = [name for name, field in self.fields.items() if not getattr(field, "fixed", False)]
        if len(args) > len(taken) or not given.keys() <= set(taken[len(args) :]):
            raise TypeError(f"{type(self).__name__} takes ({', '.join(taken)})")
        given.update(zip(taken, args))
        types: list[ir.Type] = []
        groups: list[Sequence[ir.Value]] = []
        attributes = {}
        for name, field in self.fields.items():
            if isinstance(field, ResultField) and field.fixed:
                types.append(ir.Type.parse(field.constraint.spelling))
                continue
            value = given.get(name, field.default)
            if value is _REQUIRED:
                raise TypeError(f"{type(self).__name__} needs `{name}`")
            if isinstance(field, ResultField):
                types += value if field.arity == "variadic" else [value]
            elif isinstance(field, OperandField):
                groups.append(value if field.arity == "variadic" else [] if value is None else [value])
            elif isinstance(field, AttributeField) and value != field.default:
                attributes[name] = field.codec.encode(value)
        if self.segmented:
            attributes[_SEGMENTS] = ir.DenseI32ArrayAttr.get([len(group) for group in groups])
        values = [value.result if isinstance(value, ir.OpView) else value for group in groups for value in group]
        super().__init__(ir.Operation.create(self.OPERATION_NAME, types, values, attributes, loc=loc, ip=ip).operation)

    def __hash__(self) -> int:
        """MLIR's own hash changes with the op's operands and attributes, so it cannot key what a pass edits."""
        return capsule_pointer(self.operation._CAPIPtr, b"mlir.ir.Operation._CAPIPtr")

    def operand_span(self, name: str) -> tuple[int, int]:
        """Where an operand field starts, and how many operands it has."""
        number = self._operand_numbers[name]
        if number < self._leading_singles:
            return number, 1
        if self.segmented:
            return _segment_spans(self.attributes[_SEGMENTS])[number]
        spare = len(self.operands) - len(self.operand_fields)
        return (number, 1 + spare) if number == self._leading_singles else (number + spare, 1)

    def operand_spans(self) -> dict[str, tuple[int, int]]:
        return {name: self.operand_span(name) for name in self._operand_numbers}

    def replace(self, **changes: Any) -> Self:
        """Put a copy with some fields changed in this op's place, and erase this one."""
        kept = {name: getattr(self, name) for name, field in self.fields.items() if not getattr(field, "fixed", False)}
        with ir.InsertionPoint(self), self.location:
            copy = type(self)(**kept | changes)
        for old, new in zip(self.results, copy.results):
            old.replace_all_uses_with(new)
        self.erase()
        return copy

    def require(self, holds: object, message: str) -> None:
        if not holds:
            raise error(self, f"{self.OPERATION_NAME}: {message}")

    def expect(self, what: str, expected: object, actual: object) -> None:
        if expected != actual:
            self.require(False, f"expected {what} {expected}, got {actual}")

    def require_range(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        self.require(least <= value <= most, f"`{name}` must be from {least} to {most}, got {value}")

    def check_fields(self) -> None:
        """Check each field by itself, where MLIR's verifier does not say enough."""
        if self.is_from_plugin():
            self._check_counts()
        for name, field in self.fields.items():
            if isinstance(field, AttributeField):
                try:
                    getattr(self, name)
                except (ValueError, TypeError):
                    self.require(False, f"`{name}` must be {field.codec.summary}, got {self.attributes[name]}")
            elif isinstance(field, (OperandField, ResultField)):
                value = getattr(self, name)
                items = value if field.arity == "variadic" else [] if value is None else [value]
                self._check_types(field, [item.type for item in items] if isinstance(field, OperandField) else items)
        for name in self.attributes:
            if not (name in self.fields or name == _SEGMENTS or "." in name):
                self.require(False, f"unknown attribute `{name}`")

    def _check_types(self, field: OperandField | ResultField, types: list[ir.Type]) -> None:
        for kind in types:
            if not _accepts(field, kind):
                what = f"`{field.name}`" if isinstance(field, OperandField) else "the result"
                self.require(False, f"{what} must be {field.constraint.summary}, got {kind}")
            if kind != types[0]:
                what = f"`{field.name}`" if isinstance(field, OperandField) else "the results"
                self.require(False, f"all of {what} must have one type, got {types[0]} and {kind}")

    def _check_counts(self) -> None:
        """What ODS checks of the dialect's own ops."""
        self.require(not len(self.regions) and not len(self.operation.successors), "it takes no region or successor")
        for name, field in self.fields.items():
            if isinstance(field, AttributeField) and field.required:
                self.require(name in self.attributes, f"the attribute `{name}` is missing")
        made = [field for field in self.fields.values() if isinstance(field, ResultField)]
        if all(field.arity == "single" for field in made):
            self.expect("the number of results to be", len(made), len(self.results))
        if self.segmented:
            given = self.attributes[_SEGMENTS] if _SEGMENTS in self.attributes else None  # noqa: SIM401 (it has no `get`)
            has_counts = isinstance(given, ir.DenseI32ArrayAttr) and len(given) == len(self.operand_fields)
            self.require(has_counts, f"`{_SEGMENTS}` must be an array<i32> with a count for each operand field")
        sizes = [size for _, size in self.operand_spans().values()]
        fits = all(
            size >= 0 if field.arity == "variadic" else size == 1 or (size == 0 and field.arity == "optional")
            for field, size in zip(self.operand_fields, sizes)
        )
        names = ", ".join(self._operand_numbers)
        self.require(
            fits and sum(sizes) == len(self.operands), f"expected ({names}), got {len(self.operands)} operands"
        )

    def check(self) -> None:
        """Check how the fields fit together. The fields themselves are valid."""


P = ParamSpec("P")


def builder(op_class: Callable[P, Op]) -> Callable[P, ir.Value]:
    """The function form of a constructor. Like upstream's, it gives the result, the results or else the op."""

    @functools.wraps(op_class, updated=())
    def build(*args: P.args, **kwargs: P.kwargs) -> ir.Value:
        op = op_class(*args, **kwargs)
        return op.result if len(op.results) == 1 else list(op.results) or op

    return build
