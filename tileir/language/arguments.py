"""Splits a launch's arguments into a structure, which is compiled in, and leaves, which the kernel is passed.

A structure is a tree. A node is a leaf's kind, or a pair: something that makes a value, and the nodes of its parts.
A warm launch reads the same objects natively, as `runtime.forms` says: a change to one needs a change to the other.
"""

from __future__ import annotations

import dataclasses
import dis
import functools
import re
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileir import arrays
from tileir.arrays import Array, ArrayList
from tileir.errors import LaunchError
from tileir.language.erased import Erased
from tileir.language.partitioning import Partitioning
from tileir.language.promotion import as_number
from tileir.language.tile import describe
from tileir.language.views.calls import Sink
from tileir.language.views.custom import Layout
from tileir.language.views.packed import Packed
from tileir.language.views.sources import HostArray
from tileir.language.views.view import View

ARRAY, INPUT, LIST, SCALAR = "array", "input", "list", "scalar"
"""The kinds of leaf. An input is an array that a write to its argument does not write."""

Leaf = Array | ArrayList | int | float | bool
Node = Any
_DESCRIPTIONS = (View, Packed, Erased, Partitioning)
_STATIC = re.compile(r"\bStatic\b")
_MAX_TABLE_BYTES = 2**16
_NO_INDICES: frozenset[int] = frozenset()


@dataclasses.dataclass(frozen=True)
class _Constant:
    key: object
    value: Any = dataclasses.field(compare=False)

    def __call__(self) -> Any:
        return self.value


def _constant(value: Any) -> Node:
    key: Hashable
    if isinstance(value, (float, np.generic)):
        key = repr(value)  # tells -0.0 from 0.0, and finds NaN equal to itself
    elif isinstance(value, np.ndarray) and value.nbytes <= _MAX_TABLE_BYTES:
        key = value.dtype, value.shape, value.tobytes()
    else:
        key = value if isinstance(value, Hashable) and not arrays.is_array(value) else id(value)
    return _Constant((type(value), key), value), ()


class _Maker(NamedTuple):
    """Makes a container or an object again. `names` are the keys or fields of its parts."""

    kind: type
    names: tuple[Any, ...] = ()

    def __call__(self, *parts: Any) -> Any:
        if issubclass(self.kind, (tuple, list)):
            return getattr(self.kind, "_make", self.kind)(parts)
        if self.kind is dict:
            return dict(zip(self.names, parts))
        if self.kind is functools.partial:
            return functools.partial(parts[0], *parts[1], **parts[2])
        if issubclass(self.kind, (View, types.MethodType)):
            return self.kind(*parts)
        made: Any = object.__new__(self.kind)  # a user's checks ran on the host, and could not on run-time values
        for name, part in zip(self.names, parts):
            object.__setattr__(made, name, part)
        return made


@dataclasses.dataclass(frozen=True)
class _FunctionMaker:
    code: types.CodeType
    module: int
    namespace: dict[str, Any] = dataclasses.field(compare=False)

    def __call__(self, cells: list[Any], defaults: Any, keyword_defaults: Any, views: dict[str, Any]) -> Any:
        closure = tuple(types.CellType(*cell) for cell in cells)
        made = types.FunctionType(
            self.code, self.namespace | views if views else self.namespace, None, defaults, closure
        )
        made.__kwdefaults__ = keyword_defaults
        return made


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    names = [instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL"]
    inner = (name for part in code.co_consts if isinstance(part, types.CodeType) for name in _global_names(part))
    return tuple(dict.fromkeys([*names, *inner]))


def _is_only_code(fn: types.FunctionType) -> bool:
    """As most epilogues are. Launches then skip the walk over what a function can hold."""
    if fn.__closure__ or fn.__defaults__ or fn.__kwdefaults__:
        return False
    return not any(isinstance(fn.__globals__.get(name), _DESCRIPTIONS) for name in _global_names(fn.__code__))


def _contents(cell: types.CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()


@functools.lru_cache(maxsize=1024)
def _fields(kind: Any) -> tuple[tuple[str, ...], frozenset[str]]:
    """The names of a class's fields, and of those that are run-time values."""
    fields = dataclasses.fields(kind)
    if issubclass(kind, Layout):
        run_time = [field.name for field in fields if not _STATIC.search(str(field.type))]
    else:
        run_time = list(getattr(kind, "_run_time", ()))
    return tuple(field.name for field in fields), frozenset(run_time)


def _may_have_extras(kind: type) -> bool:
    """Those of tileir's own dataclasses are caches."""
    return bool(kind.__dictoffset__) and not kind.__module__.startswith("tileir.")


def _extras(value: Any, fields: tuple[str, ...]) -> tuple[str, ...]:
    """The plain data that a user's dataclass holds beside its fields, as set by `__post_init__`. It is compiled in."""
    return tuple(
        name
        for name, extra in (vars(value) if _may_have_extras(type(value)) else {}).items()
        if name not in fields
        and isinstance(extra, (int, float, str, tuple, list, dict, np.generic, types.FunctionType, types.NoneType))
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    )


def _static_attributes(kind: type) -> frozenset[str]:
    """Those of a layout that is no dataclass."""
    hints = {name: hint for base in kind.__mro__ for name, hint in vars(base).get("__annotations__", {}).items()}
    return frozenset(name for name, hint in hints.items() if _STATIC.search(str(hint)))


def _is_plain_class(kind: Any) -> bool:
    return kind.__new__ is object.__new__ and kind.__eq__ is object.__eq__ and not hasattr(kind, "__slots__")


def _is_plain_object(value: Any) -> bool:
    """An instance of a user's class that is nothing but its attributes."""
    return _is_plain_class(type(value)) and hasattr(value, "__dict__") and not arrays.is_array(value)


def _is_in_range(number: Any, end: int = 2**64) -> Any:
    if isinstance(number, int) and not -(2**63) <= number < end:
        raise LaunchError(f"the integer {number} does not fit the 64 bits of an argument: from {-(2**63)} to {end - 1}")
    return number


def _reached_by_a_write(value: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    if not isinstance(value, View) or isinstance(value, Sink):
        return () if isinstance(value, (Packed, Layout)) else names
    if (source := getattr(value, "source", None)) is None:
        return ()
    reason = value._why_read_only()
    return ("source",) if reason is None or reason == source._why_read_only() else ()


class _Flattener:
    def __init__(self, leaves: list[Leaf]) -> None:
        self.leaves = leaves
        self.fine: list[int] = []
        self._inside: set[int] = set()

    def node(self, value: Any, *, run_time: bool = False, written: bool = False) -> Node:
        """With `run_time`, numbers and arrays become leaves. With `written`, a write to the argument gets here."""
        if value is None:
            return _NONE
        if isinstance(value, HostArray) or (run_time and arrays.is_array(value)):
            self.leaves.append(
                arrays.for_launch(value.array) if isinstance(value, HostArray) else arrays.as_array(value)
            )
            return ARRAY if written else INPUT
        if run_time and not isinstance(number := as_number(value), (bool, type(None))):
            if isinstance(number, int):
                self.fine.append(len(self.leaves))
            self.leaves.append(_is_in_range(number, end=2**63))  # a view's numbers are indices, which have a sign
            return SCALAR
        if type(value) is types.FunctionType and _is_only_code(value):
            return _Constant((value.__code__, id(value.__globals__)), value), ()
        if id(value) in self._inside:
            return _Constant(id(value), value), ()
        self._inside.add(id(value))
        leaves = len(self.leaves)
        node = self._composite(value, run_time, written)
        self._inside.remove(id(value))
        # What holds no leaf need not be made again: its parts are only its key.
        is_constant = node[1] and len(self.leaves) == leaves and not isinstance(value, View)
        return (_Constant(node, value), ()) if is_constant else node

    def _composite(self, value: Any, run_time: bool, written: bool) -> Node:
        kind = type(value)
        if isinstance(value, (tuple, list)) or kind is dict:
            names, items = (tuple(value), value.values()) if kind is dict else ((), value)
            return _Maker(kind, names), tuple([self._item(item, run_time, written) for item in items])
        if isinstance(value, types.FunctionType):
            return self._function(value, written)
        if isinstance(value, types.MethodType):
            return _Maker(kind), (self.node(value.__func__), self._item(value.__self__, False, written))
        if kind is functools.partial:
            return _Maker(kind), tuple(
                self.node(part, written=written) for part in (value.func, value.args, value.keywords)
            )
        if dataclasses.is_dataclass(kind) and not kind.__module__.startswith("tileir.dtypes"):
            fields, run_time_fields = _fields(kind)
            return self._record(value, fields + _extras(value, fields), run_time_fields, written)
        if isinstance(value, Layout):
            return self._record(value, tuple(vars(value)), vars(value).keys() - _static_attributes(kind), False)
        if isinstance(value, View):
            raise LaunchError("a view that was made inside a kernel cannot be passed to a launch")
        if _is_plain_object(value):
            return self._record(value, tuple(vars(value)), (), written)
        return _constant(value)

    def _item(self, value: Any, run_time: bool, written: bool) -> Node:
        """A sink's function may write those of its views that can be written, and reads the others."""
        if not written:
            return self.node(value, run_time=run_time)
        if run_time and arrays.is_array(value):
            value = HostArray(arrays.as_array(value))
        is_read_only = isinstance(value, View) and value._why_read_only() is not None
        return self.node(value, run_time=run_time, written=not is_read_only)

    def _record(self, value: Any, names: tuple[str, ...], run_time: Any, written: bool) -> Node:
        reached = _reached_by_a_write(value, names) if written else ()
        parts = [self.node(getattr(value, name), run_time=name in run_time, written=name in reached) for name in names]
        return _Maker(type(value), names), tuple(parts)

    def _function(self, fn: types.FunctionType, written: bool) -> Node:
        namespace = fn.__globals__
        cells = [_contents(cell) for cell in fn.__closure__ or ()]
        views = {
            name: namespace[name]
            for name in _global_names(fn.__code__)
            if isinstance(namespace.get(name), _DESCRIPTIONS)
        }
        parts = (cells, fn.__defaults__, fn.__kwdefaults__, views)
        return _FunctionMaker(fn.__code__, id(namespace), namespace), tuple(
            self.node(part, written=written) for part in parts
        )


_NONE, _EMPTY_LIST = _constant(None), _constant(())


def _is_member(value: Any) -> bool:
    return isinstance(value, HostArray) or (arrays.is_array(value) and not isinstance(value, np.generic))


def _array_list(name: str, items: Sequence[Any]) -> ArrayList:
    members = []
    for place, item in enumerate(items):
        if not _is_member(item):
            given = "a view with layers" if isinstance(item, _DESCRIPTIONS) else describe(item)
            raise LaunchError(
                f"{name}[{place}] is {given}, and a list holds only arrays. Build views of them in the kernel."
            )
        members.append(arrays.for_launch(item.array) if isinstance(item, HostArray) else arrays.as_array(item))
    return ArrayList.of(name, members)


def _view_node(view: Any, flattener: _Flattener) -> Node:
    try:
        return flattener.node(view, written=True)
    except RecursionError:
        raise LaunchError("this view has too many layers to be an argument. Build it in the kernel.") from None


def flatten(args: tuple[Any, ...], names: Sequence[str] = ()) -> tuple[Hashable, list[Leaf], frozenset[int]]:
    """The structure, the leaves, and the indices of the integer leaves that belong to views."""
    structure: list[Node] = []
    leaves: list[Leaf] = []
    fine = _NO_INDICES
    for arg in args:
        if type(arg) in (int, float, bool):
            structure.append(SCALAR)
            leaves.append(_is_in_range(arg))
        elif arg is None:
            structure.append(_NONE)
        elif arrays.is_array(arg) and not isinstance(arg, np.generic):
            structure.append(ARRAY)
            leaves.append(arrays.as_array(arg))
        elif isinstance(arg, _DESCRIPTIONS):
            flattener = _Flattener(leaves)
            structure.append(_view_node(arg, flattener))
            fine = fine.union(flattener.fine)
        elif isinstance(arg, (list, tuple)) and not arg:
            structure.append(_EMPTY_LIST)
        elif isinstance(arg, (list, tuple)) and any(_is_member(x) or isinstance(x, _DESCRIPTIONS) for x in arg):
            leaves.append(_array_list(names[len(structure)] if names else "the list", arg))
            structure.append(LIST)
        elif (number := as_number(arg)) is not None:
            structure.append(SCALAR)
            leaves.append(_is_in_range(number))
        else:
            raise LaunchError(
                f"argument {len(structure) + 1} is a {type(arg).__name__}, and a kernel takes arrays, views, lists "
                "of arrays, ints, floats, bools and None. For a compile-time constant, make the parameter "
                "keyword-only."
            )
    return tuple(structure), leaves, fine


def leaf_kinds(node: Node) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    else:
        for part in node[1]:
            yield from leaf_kinds(part)


def rebuild(node: Node, next_leaf: Callable[[], Any]) -> Any:
    if isinstance(node, str):
        return next_leaf()
    maker, parts = node
    return maker(*[rebuild(part, next_leaf) for part in parts])
