"""The Python state that a branch or a loop can change: its variables, and the objects that it reaches from them."""

from __future__ import annotations

import collections
import contextlib
import dis
import enum
import functools
import gc
import inspect
import logging
import pathlib
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tileir import element_reads
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.flow import caches, opaque
from tileir.language.flow.merging import UNBOUND
from tileir.language.flow.slots import Attribute, Field, Item, Slot, cells_of, variable

_ATOMS = frozenset({bool, int, float, str, bytes, type(None), object})
_CONTAINERS = (list, collections.deque, dict, set)


class Variables(NamedTuple):
    """The variables that a statement assigns: those that may be read later, the others, and its flag for jumps."""

    live: Sequence[str] = ()
    dead: Sequence[str] = ()
    flag: str | None = None


class _Names(NamedTuple):
    globals: tuple[str, ...]
    attributes: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> _Names:
    """Those of its inner functions too."""
    found = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    attributes = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found += _names_in(constant).globals
            attributes += _names_in(constant).attributes
    return _Names(tuple(dict.fromkeys(found)), tuple(dict.fromkeys(attributes)))


def _members(container: Any) -> Any:
    if isinstance(container, collections.OrderedDict):
        return list(container)
    return set(container) if isinstance(container, (dict, set)) else len(container)


def _is_tileirs(module: object) -> bool:
    """Of the compiler or the runtime. The kernels of `tileir.ops` keep state as a user's do."""
    path = str(module).split(".")
    return path[0] == "tileir" and path[1:2] != ["ops"]


class State:
    """Every slot that some closures can reach, and the value that each has now."""

    def __init__(self, what: str, closures: Sequence[Callable[..., Any]], variables: Variables) -> None:
        self.what = f"the run-time {what} on line {tracing.user_frame().f_lineno}"
        self.before: dict[Slot, Any] = {}
        self.named: dict[str, Slot] = {}
        self.new_attributes = 0
        """How many have been given a run-time value. Such a value guards itself against use outside its region."""
        self._package = str(closures[0].__globals__.get("__name__")).partition(".")[0]
        self._containers: list[tuple[str, Any, Any]] = []
        self._opaque: list[tuple[str, Any, Callable[[Any], object], object]] = []
        self._unused_tensors: dict[int, str] = {}
        self._caches: list[caches.Cache] = []
        self._cached_properties: dict[types.CodeType, functools.cached_property[Any]] = {}
        self._owners: list[tuple[str, Any, set[str]]] = []
        self._places: set[tuple[int, Any]] = set()
        self._seen: dict[int, Any] = {}
        self._pending: collections.deque[tuple[str, Any, Sequence[str]]] = collections.deque()
        for closure in closures:
            for name, cell in cells_of(closure).items():
                self.named.setdefault(name, variable(name, cell))
        self.dead = {self.named[name] for name in variables.dead if name in self.named}
        for name in (*variables.live, *variables.dead):
            self.named.setdefault(name, Item(name, closures[0].__globals__, name))  # declared `global`
        mentioned = [name for closure in closures for name in _names_in(closure.__code__).attributes]
        self._add(self.named.values(), mentioned)
        self._mentioned = mentioned
        self._include("", closures)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Around the statement's trace, in which caches may fill and tensors may be used."""
        makers = {*(cache.code for cache in self._caches if cache.code), *self._cached_properties}
        with caches.on_return(makers, self._include_cached), element_reads.listening(self._include_elements):
            yield

    def _include(self, name: str, values: Iterable[Any]) -> None:
        self._reach(name, values, self._mentioned)
        while self._pending:
            self._explore(*self._pending.popleft())

    def _include_cached(self, frame: types.FrameType, result: Any) -> None:
        """A new result counts as if it had been made before the statement."""
        for cache in list(self._caches):
            self._include(cache.name, cache.new_results(frame, result))
        cached = self._cached_properties.get(frame.f_code)
        if cached is not None and id(owner := caches.first_argument(frame)) in self._seen:
            name = f"{type(owner).__name__}.{cached.attrname}"
            if (place := (id(vars(owner)), cached.attrname)) not in self._places:
                self._places.add(place)
                self.before[Item(name, vars(owner), cached.attrname)] = result
                self._include(name, [result])

    def _include_elements(self, tensor: Any) -> None:
        """Only at a tensor's first use, as a whole model may be in reach."""
        if (name := self._unused_tensors.pop(id(tensor), None)) is not None:
            self._opaque.append((name, tensor, opaque.elements_of, opaque.elements_of(tensor)))

    def _add(self, slots: Iterable[Slot], mentioned: Sequence[str]) -> None:
        for slot in slots:
            value = slot.get()
            if (place := (id(slot.holder), slot.key)) not in self._places:
                self._places.add(place)
                self.before[slot] = value
            self._reach(slot.name, [value], mentioned)

    def _reach(self, name: str, values: Iterable[Any], mentioned: Sequence[str]) -> None:
        self._pending.extend((name, value, mentioned) for value in values if type(value) not in _ATOMS)

    def _is_users(self, namespace: Mapping[str, Any]) -> bool:
        """Whether a module's globals and classes are the program's own state, and not a library's caches."""
        package = str(namespace.get("__name__")).partition(".")[0]
        if (file := namespace.get("__file__")) is None:
            return package not in sys.builtin_module_names
        return package != "tileir" and (package == self._package or not file.startswith(tracing.LIBRARIES))

    def _is_library_function(self, function: Any) -> bool:
        function = inspect.unwrap(function)
        return isinstance(function, types.FunctionType) and not self._is_users(function.__globals__)

    def _explore(self, name: str, value: Any, mentioned: Sequence[str]) -> None:
        """`mentioned` has the attributes that the nearest function names, which are all that count of a module."""
        if type(value) in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                self._reach(name, [value.__repr__.__self__], mentioned)  # a proxy hands out its referent's methods
            return
        if isinstance(value, types.ModuleType):
            namespace = vars(value)
            if not _is_tileirs(namespace.get("__name__")):
                keys = [key for key in mentioned if key in namespace and (id(namespace), key) not in self._places]
                self._add([Item(f"{name}.{key}", namespace, key) for key in keys], mentioned)
            return
        if id(value) in self._seen or isinstance(value, (logging.Logger, pathlib.PurePath)):  # which only cache
            return
        self._seen[id(value)] = value
        if isinstance(value, enum.EnumType):
            self._reach(name, value.__members__.values(), mentioned)
        elif isinstance(value, enum.Enum):  # its names that end in an underscore are caches, but for its value
            keys = [key for key in vars(value) if key == "_value_" or not key.endswith("_")]
            self._add([Item(f"{name}.{key}", vars(value), key) for key in keys], mentioned)
        elif isinstance(value, type):
            self._explore_class(value, mentioned)
        elif isinstance(value, types.FunctionType):
            self._explore_function(value)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)):
            self._reach(name, opaque.generators_behind(value), mentioned)
            if not isinstance(value.__self__, types.ModuleType):
                self._reach(name, [value.__self__, getattr(value, "__func__", None)], mentioned)
        elif isinstance(value, (staticmethod, classmethod)):
            self._reach(name, [value.__func__], mentioned)
        elif isinstance(value, property):
            self._reach(name, [value.fget, value.fset], mentioned)
        elif isinstance(value, functools.partial):
            self._reach(name, [value.func, value.args, value.keywords], mentioned)
        elif isinstance(value, weakref.ref):
            self._reach(f"{name}()", [value()], mentioned)
        elif isinstance(value, types.MappingProxyType):
            self._reach(name, gc.get_referents(value), mentioned)
        elif isinstance(value, functools._lru_cache_wrapper):
            self._reach(name, [value.__wrapped__], mentioned)
            if not self._is_library_function(value.__wrapped__):
                self._caches.append(cache := caches.Cache(f"{name}()", value))
                self._reach(cache.name, cache.results(), mentioned)
        elif isinstance(value, functools.cached_property):
            self._reach(name, [value.func], mentioned)
            if isinstance(value.func, types.FunctionType) and not self._is_library_function(value.func):
                self._cached_properties[value.func.__code__] = value
        elif not _is_tileirs(type(value).__module__):
            self._explore_contents(name, value, mentioned)
            self._explore_attributes(name, value, mentioned)

    def _explore_function(self, function: types.FunctionType) -> None:
        names = _names_in(function.__code__)
        self._add([variable(name, cell) for name, cell in cells_of(function).items()], names.attributes)
        if self._is_users(function.__globals__):
            self._add([Item(name, function.__globals__, name) for name in names.globals], names.attributes)
            if "globals" in names.globals:
                keys = [key for key in function.__code__.co_consts if type(key) is str and key in function.__globals__]
                self._add([Item(key, function.__globals__, key) for key in keys], names.attributes)
            defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            self._reach(f"a default of {function.__name__}", defaults, names.attributes)
        self._explore_attributes(function.__name__, function, names.attributes)

    def _explore_class(self, kind: type, mentioned: Sequence[str]) -> None:
        module = sys.modules.get(kind.__module__)
        if module is None or self._is_users(vars(module)):
            own = dict(vars(kind))
            self._owners.append((kind.__name__, kind, set(own)))
            keys = [key for key in own if not key.startswith("__") or isinstance(own[key], types.FunctionType)]
            self._add([Attribute(f"{kind.__name__}.{key}", kind, key) for key in keys], mentioned)
            self._reach("", kind.__bases__, mentioned)

    def _explore_contents(self, name: str, value: Any, mentioned: Sequence[str]) -> None:
        if isinstance(value, _CONTAINERS):
            self._containers.append((name, value, _members(value)))
        if isinstance(value, (list, collections.deque, dict)):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            labels = (key if type(key) in _ATOMS else ... for key in keys)
            self._add([Item(f"{name}[{label!r}]", value, key) for label, key in zip(labels, keys)], mentioned)
        if isinstance(value, (tuple, dict, set, frozenset)):
            for place, item in enumerate(value):
                self._reach(f"{name}[{place}]", [item], mentioned)
        elif opaque.is_tensor(value):
            self._unused_tensors[id(value)] = name
        elif not isinstance(value, _CONTAINERS) and (state := opaque.state_of(value)) is not None:
            self._opaque.append((name, value, opaque.state_of, state))
            self._reach(name, opaque.parts_of(value), mentioned)

    def _explore_attributes(self, name: str, value: Any, mentioned: Sequence[str]) -> None:
        has_dict = type(value).__dictoffset__ or isinstance(value, threading.local)
        if has_dict and isinstance(attributes := vars(value), dict):
            self._owners.append((name, value, set(attributes)))
            self._add([Item(f"{name}.{key}", attributes, key) for key in attributes], mentioned)
        for kind in type(value).__mro__:
            if "__slots__" in vars(kind):
                keys = [key for key, member in vars(kind).items() if isinstance(member, types.MemberDescriptorType)]
                self._add([Field(f"{name}.{key}", value, key) for key in keys], mentioned)
        self._reach("", [type(value)], mentioned)

    def _admit_attribute(self, name: str, owner: Any, key: str) -> None:
        """Deal with an attribute that `owner` did not have before."""
        classes = owner.__mro__[1:] if isinstance(owner, type) else type(owner).__mro__
        inherited = next((vars(kind)[key] for kind in classes if key in vars(kind)), UNBOUND)
        if any(inherited is cached for cached in self._cached_properties.values()):
            if (id(vars(owner)), key) not in self._places:
                raise self._unseen_result(f"{name}.{key}")
            return
        if key.startswith("__") or inspect.ismethoddescriptor(inherited):  # the caches of Python and of libraries
            return
        if inherited is UNBOUND and isinstance(vars(owner)[key], tracing.Traced):
            self.new_attributes += 1
        else:
            self.before[Attribute(f"{name}.{key}", owner, key, inherited)] = inherited

    def _unseen_result(self, name: str) -> CompileError:
        return CompileError(
            f"the cached `{name}` gets its value inside {self.what}, where a change to it cannot be followed, and "
            "would happen only once, at compile time. Use it once before that line."
        )

    def _extent(self) -> int:
        return sum(map(len, (self.before, self._containers, self._opaque, self._owners, self._unused_tensors)))

    def changes(self) -> dict[Slot, Any]:
        """The slots that differ from before, with their values."""
        for cache in [cache for cache in self._caches if cache.has_unseen_results()]:
            extent = self._extent()
            self._include(cache.name, cache.results())
            if self._extent() != extent:  # one of them can change
                raise self._unseen_result(cache.name)
        for name, value, state_of, state in self._opaque:
            if state_of(value) != state:
                raise CompileError(
                    f"the {type(value).__name__} `{name}` changes inside {self.what}, and would change only once, at "
                    "compile time. Keep the state in a variable or a list, or loop with ti.static_range."
                )
        for name, container, members in self._containers:
            if _members(container) != members:
                raise CompileError(
                    f"the {type(container).__name__} `{name}` gains or loses items inside {self.what}. Its length is "
                    "fixed at compile time: assign to items that it already has, or loop with ti.static_range."
                )
        for name, owner, known in self._owners:
            for key in [key for key in vars(owner) if key not in known]:
                known.add(key)
                self._admit_attribute(name, owner, key)
        return {slot: value for slot, old in self.before.items() if (value := slot.get()) is not old}

    def restore(self) -> None:
        for slot in self.changes():
            slot.set(self.before[slot])
