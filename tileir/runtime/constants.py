"""Keys for compile-time constants. Two constants share a key only if they have the same type and value."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import struct
import types
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tileir.arrays import is_array
from tileir.dtypes import DType
from tileir.errors import LaunchError
from tileir.runtime.guards import Globals
from tileir.runtime.names import names_in

_ATOMS = frozenset((int, bool, str, bytes, type(None), DType, range))
_ONLY_INT = frozenset((int,))
_OWN_PACKAGE = __name__.partition(".")[0]


class _Identity:
    """Compares by address, and keeps the object alive so that the address is not reused."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def constants_key(constants: dict[str, object]) -> Hashable:
    keys = []
    for name, value in constants.items():
        try:
            keys.append((name, _key(value)))
        except RecursionError:
            raise LaunchError(f"the constant {name} is nested too deeply to be compared by value") from None
    return tuple(keys)


def roots_in_constants(constants: dict[str, object]) -> list[object]:
    """The parts of the constants that their key names, but does not hold by value."""
    keys = _Keys()
    for value in constants.values():
        keys.of(value)
    return keys.roots


def _key(value: Any) -> tuple[object, object]:
    """Most constants are atoms or shapes, which need no walk."""
    kind = type(value)
    if kind in _ATOMS or (kind is tuple and _ONLY_INT.issuperset(map(type, value))):
        return kind, value
    return _Keys().of(value)


class _Keys:
    """One walk over a constant. Keys are snapshots, so changing a list later does not change its key."""

    def __init__(self) -> None:
        self._open: list[int] = []
        self._functions: dict[object, int] = {}
        self.roots: list[object] = []

    def of(self, value: object) -> tuple[object, object]:
        kind = type(value)
        if kind in _ATOMS:
            return kind, value
        if isinstance(value, (float, complex)):  # by bits, since 0.0 == -0.0 and nan != nan
            return kind, struct.pack("dd", value.real, value.imag)
        if id(value) in self._open:
            return "cycle", self._open.index(id(value))
        self._open.append(id(value))
        self.roots.append(kind)
        key = kind, self._contents(value)
        if extras := _extra_attributes(value):
            key = kind, (key[1], tuple([(name, self._extra(extra)) for name, extra in extras.items()]))
        self._open.pop()
        return key

    def _each(self, values: Iterable[object]) -> Hashable:
        return tuple([self.of(value) for value in values])

    def _extra(self, value: object) -> Hashable:
        is_data = type(value) in _ATOMS or isinstance(
            value, (float, complex, tuple, list, dict, np.generic, np.ndarray)
        )
        return self.of(value) if is_data or dataclasses.is_dataclass(value) else self._identity(value)

    def _identity(self, value: object) -> Hashable:
        self.roots.append(value)
        return _Identity(value)

    def _contents(self, value: object) -> Hashable:
        match value:
            case tuple() | list():
                return self._each(value)
            case dict():
                return self._each(value), self._each(value.values())
            case set() | frozenset():
                return frozenset([self.of(item) for item in value])
            case slice():
                return self._each((value.start, value.stop, value.step))
            case np.ndarray() | np.generic():
                data = self.of(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
                return value.dtype, value.shape, data
            case types.FunctionType():
                return self._function(value)
            case types.MethodType():
                return self._each((value.__func__, value.__self__))
            case functools.partial():
                return self._each((value.func, value.args, value.keywords))
            case type() | types.ModuleType() | enum.Enum() | np.ufunc():
                return self._identity(value)
        if dataclasses.is_dataclass(value):
            return self._each(getattr(value, field.name, None) for field in dataclasses.fields(value))
        if is_array(value):
            return self._identity(value)
        has_equality = type(value).__eq__ is not object.__eq__
        if has_equality and _is_hashable(value):
            self.roots.append(value)
            return value
        if hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            return self.of(object.__getstate__(value))
        if has_equality:
            raise LaunchError(f"a constant of type {type(value).__name__} cannot be compared by value. Pass a tuple.")
        return self._identity(value)

    def _function(self, function: types.FunctionType) -> Hashable:
        if function in self._functions:
            return self._functions[function]
        self._functions[function] = len(self._functions)
        code, scope = function.__code__, function.__globals__
        cells = tuple([self._cell(cell) for cell in function.__closure__ or ()])
        is_ours = str(scope.get("__name__")).partition(".")[0] == _OWN_PACKAGE
        names = () if is_ours else names_in(code)
        self.roots.append(Globals(code, scope))
        read_globals = tuple([(name, self._global(scope[name], scope)) for name in names if name in scope])
        return code, code.co_filename, cells, self._each((function.__defaults__, function.__kwdefaults__)), read_globals

    def _cell(self, cell: types.CellType) -> Hashable:
        try:
            contents = cell.cell_contents
        except ValueError:  # not assigned yet
            return None
        return self.of(contents)

    def _global(self, value: object, scope: dict[str, object]) -> Hashable:
        """Plain data and the module's own functions count by value. Guards watch the rest."""
        is_data = isinstance(value, (int, float, complex, str, tuple, list, dict, np.generic))
        is_helper = isinstance(value, types.FunctionType) and value.__globals__ is scope
        return self.of(value) if is_data or is_helper or dataclasses.is_dataclass(value) else _Identity(value)


def _extra_attributes(value: Any) -> dict[str, object]:
    """Those beside a dataclass's fields, a container's items or a function's code. Caches do not count."""
    kind = type(value)
    is_record = dataclasses.is_dataclass(kind)
    if not (is_record or isinstance(value, (tuple, list, dict, types.FunctionType))) or not kind.__dictoffset__:
        return {}
    if kind.__module__.partition(".")[0] == _OWN_PACKAGE:
        return {}
    fields = {field.name for field in dataclasses.fields(value)} if is_record else ()
    return {
        name: extra
        for name, extra in vars(value).items()
        if name not in fields
        and not str(name).startswith("__")
        and not isinstance(getattr(kind, str(name), None), functools.cached_property)
    }


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
