"""The structure of a view as text that means the same in any process, so that a saved kernel can recognise it.

A description has one entry for each part that is compiled in, under the path that leads to it:

    {"b": "a layer Decoded", "b.source": "an array", "b.format": "'i4'", "b.block": "(1, 128)", ...}

Functions count by their code and by what it reads, and not by their names or their place in a file. The entries are
part of the format of saved kernels, and so are the names of the layers and of their fields.
"""

from __future__ import annotations

import bisect
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tileir.arrays import is_array
from tileir.dtypes import DType
from tileir.language import arguments
from tileir.runtime.guards import is_standard_library
from tileir.runtime.names import Item, Steps, reads_of

Description = dict[str, str | None]
"""`None` is a part that only its own process can recognise, such as a tensor in a closure."""

_OWN_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = (_OWN_PACKAGE, "numpy", "ml_dtypes", "torch")
_ATOMS = (int, float, complex, str, bytes, type(None), DType, range, slice, enum.Enum, np.generic, np.dtype)
_LEAVES = {arguments.ARRAY: "an array", arguments.INPUT: "an array", arguments.SCALAR: "a number"}
# These vary with the line breaks of a function, and with whether its file has the imports that it uses.
_IGNORED_OPCODES = frozenset(("NOP", "EXTENDED_ARG", "PUSH_NULL"))
_SAME_OPCODES = {"LOAD_METHOD": "LOAD_ATTR"}
_MISSING = object()


def describe(name: str, node: arguments.Node) -> tuple[Description, list[str]]:
    """The description of the argument `name`, and the path of each of its leaves."""
    walk = _Walk()
    walk.node(name, node)
    return walk.found, walk.leaves


def difference(saved: Description, given: Description) -> str | None:
    """The first one, in words."""
    for path in {**saved, **given}:
        if saved.get(path, "absent") != (text := given.get(path, "absent")):
            return f"{path} is {text or 'an object that cannot be compared'}, and was {saved.get(path, 'absent')}"
    return None


def _package(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def _is_library(module_name: object) -> bool:
    """Not whether it is installed, which may differ between the machine that saves and the one that serves."""
    return _package(module_name) in _LIBRARIES or is_standard_library(_package(module_name))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _spelled(constant: object) -> object:
    if isinstance(constant, types.CodeType):
        return _instructions(constant)
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _instructions(code: types.CodeType) -> list[object]:
    kept = [each for each in dis.get_instructions(code) if each.opname not in _IGNORED_OPCODES]
    offsets = [each.offset for each in kept]
    found: list[object] = [code.co_argcount, code.co_kwonlyargcount, code.co_varnames]
    for each in kept:
        operand = bisect.bisect_left(offsets, each.argval) if each.opcode in dis.hasjrel else _spelled(each.argval)
        if each.opname == "KW_NAMES":  # which `dis` does not look up
            operand = code.co_consts[each.arg or 0]
        found.append((_SAME_OPCODES.get(each.opname, each.opname), operand))
    return found


def _is_written_by_hand(member: object) -> bool:
    """Unlike the methods that `dataclass` adds."""
    is_function = isinstance(member, types.FunctionType) and not _is_library(member.__globals__.get("__name__"))
    return is_function and inspect.unwrap(member).__code__.co_filename != "<string>"  # type: ignore[arg-type]


def _followed(path: str, value: Any, steps: Steps) -> tuple[str, object]:
    """As far as the steps are plain look-ups."""
    for step in steps:
        if isinstance(step, Item):
            if type(value) is not dict or step.key not in value:
                break
            path, value = f"{path}[{step.key!r}]", value[step.key]
        elif isinstance(value, types.ModuleType) and hasattr(value, step):
            module, path, value = value.__name__, f"{path}.{step}", getattr(value, step)
            if _package(module) == _OWN_PACKAGE and isinstance(value, types.FunctionType):
                return path, f"{module.rpartition('.')[2]}.{step}"  # a public name outlives the code behind it
        elif is_array(value) and step in ("shape", "ndim"):
            return f"{path}.{step}", tuple(value.shape)
        elif (found := inspect.getattr_static(value, step, _MISSING)) is _MISSING or hasattr(type(found), "__get__"):
            break
        else:
            path, value = f"{path}.{step}", found
    return path, value


class _Walk:
    def __init__(self) -> None:
        self.found: Description = {}
        self.leaves: list[str] = []
        self._paths: dict[int, str] = {}
        """Of the functions and classes met so far, and of the objects that the walk is inside."""

    def node(self, path: str, node: arguments.Node) -> None:
        if isinstance(node, str):
            self.found[path] = _LEAVES[node]
            return self.leaves.append(path)
        maker, parts = node
        if isinstance(maker, arguments._Constant):
            return self._value(path, maker.value)
        if isinstance(maker, arguments._FunctionMaker):
            self._code(path, maker.code, maker.namespace)
            names = [".__closure__", ".__defaults__", ".__kwdefaults__", ".__globals__"]
        else:
            self._instance(path, maker.kind)
            names = [f"[{name!r}]" if maker.kind is dict else f".{name}" for name in maker.names]
        for name, part in zip(names or [f"[{place}]" for place in range(len(parts))], parts):
            self.node(path + name, part)

    def _instance(self, path: str, kind: type) -> None:
        if _is_library(kind.__module__):
            self.found[path] = f"a {'layer ' * issubclass(kind, arguments.View)}{kind.__name__}"
        else:
            self.found[path] = "an object"
            self._value(f"{path}.__class__", kind)

    def _each(self, path: str, form: str, parts: Iterable[tuple[object, object]]) -> None:
        for name, part in parts:
            self._value(path + form.format(name), part)

    def _value(self, path: str, value: Any) -> None:
        if isinstance(value, _ATOMS) or (type(value) is tuple and all(isinstance(item, _ATOMS) for item in value)):
            self.found[path] = repr(value)
        elif id(value) in self._paths:
            self.found[path] = f"the same as {self._paths[id(value)]}"
        else:
            self._paths[id(value)] = path
            self._object(path, value)
            if not isinstance(value, (types.FunctionType, type)):
                del self._paths[id(value)]

    def _object(self, path: str, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            return self._function(path, value)
        if isinstance(value, type):
            return self._class(path, value)
        self._instance(path, type(value))
        match value:
            case np.ndarray() if not value.dtype.hasobject:
                self.found[path] = f"a table {_digest(value.tobytes())} of {value.dtype} and shape {value.shape}"
            case tuple() | list():
                self._each(path, "[{}]", enumerate(value))
            case dict():
                self._each(path, ".keys()[{}]", enumerate(value))
                self._each(path, ".values()[{}]", enumerate(value.values()))
            case set() | frozenset() if all(isinstance(item, _ATOMS) for item in value):
                self.found[path] = f"the set of {', '.join(sorted(map(repr, value)))}"
            case types.ModuleType() if _is_library(value.__name__):
                self.found[path] = f"the module {value.__name__}"
            case np.ufunc():
                self.found[path] = f"NumPy's {value.__name__}"
            case types.BuiltinFunctionType():
                self.found[path] = f"the built-in {value.__qualname__}"
                self._value(f"{path}.__self__", value.__self__)
            case types.MethodType():
                self._each(path, "[{}]", enumerate((value.__func__, value.__self__)))
            case functools.partial():
                self._each(path, "[{}]", enumerate((value.func, value.args, value.keywords)))
            case staticmethod() | classmethod():
                self._value(f"{path}.__func__", value.__func__)
            case property():
                self._value(f"{path}.fget", value.fget)
            case _ if dataclasses.is_dataclass(value):
                self._each(path, ".{}", [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)])
            case _ if isinstance(value, types.SimpleNamespace) or arguments._is_plain_object(value):
                self._each(path, ".{}", vars(value).items())
            case _ if hasattr(value, "__wrapped__") and _is_library(type(value).__module__):  # as by functools.cache
                self._value(f"{path}.__wrapped__", value.__wrapped__)
            case _:
                self.found[path] = None

    def _class(self, path: str, kind: type) -> None:
        if _is_library(kind.__module__):
            self.found[path] = f"the class {kind.__name__}"
            return
        self.found[path] = "a class"
        self._each(path, ".__bases__[{}]", enumerate(kind.__bases__))
        for name, member in sorted(vars(kind).items()):
            is_field = isinstance(member, types.MemberDescriptorType) or name in getattr(kind, "_fields", ())
            if _is_written_by_hand(member) or not (name.startswith(("__", "_abc_")) or is_field):
                self._value(f"{path}.{name}", member)

    def _function(self, path: str, function: types.FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        is_library = _is_library(namespace.get("__name__"))
        if is_library and hasattr(function, "__wrapped__"):  # as by ti.function
            return self._value(path, function.__wrapped__)
        self._code(path, code, namespace)
        if is_library and "<locals>" not in code.co_qualname:
            return
        cells = zip(code.co_freevars, map(arguments._contents, function.__closure__ or ()))
        self._reads(path, code, "cell", {name: held[0] for name, held in cells if held})
        parts = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__, **vars(function)}
        self._each(path, ".{}", [(name, part) for name, part in parts.items() if part is not None])

    def _code(self, path: str, code: types.CodeType, namespace: dict[str, Any]) -> None:
        if _is_library(module_name := namespace.get("__name__")):
            self.found[path] = f"{_package(module_name)}'s {code.co_name}"
            return
        digest = _digest(repr(_instructions(code)).encode())
        self.found[path] = f"a function with the code {digest} of Python {sys.version_info[0]}.{sys.version_info[1]}"
        views = [name for name, value in namespace.items() if isinstance(value, arguments._DESCRIPTIONS)]
        self._reads(path, code, "global", namespace, leaving_out=views)
        for home, name, _ in reads_of(code):
            if home == "import" and not _is_library(name):
                self.found[f"{path}'s import of {name}"] = None

    def _reads(
        self, path: str, code: types.CodeType, home: str, scope: Mapping[str, Any], leaving_out: Collection[str] = ()
    ) -> None:
        for read in reads_of(code):
            if read.home == home and read.name in scope and read.name not in leaving_out:
                reached, value = _followed(f"{path}'s {read.name}", scope[read.name], read.steps)
                if reached not in self.found:
                    self._value(reached, value)
