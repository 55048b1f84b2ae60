"""The two sources of a kernel, a Python function and tile IR, behind one interface.

They import the language and the pipeline only when used, so that importing the runtime loads no MLIR.
"""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Collection
from typing import Any, Protocol

import numpy as np

from tileir.arrays import Array, ArrayList, as_array, is_array
from tileir.dtypes import DType, i64
from tileir.errors import CompileError, LaunchError
from tileir.facts import ArrayFacts, IntFacts, MemberFacts, Options
from tileir.runtime import _native
from tileir.runtime.arguments import Call, Facts, Leaf
from tileir.runtime.constants import constants_key, roots_in_constants
from tileir.runtime.guards import roots_in_structure

_OPTIONS = {name: name for name in ("warps", "stages", "cluster", "stream", "fast_math")}
_OPTIONS |= {"num_warps": "warps", "num_stages": "stages", "num_ctas": "cluster"}  # Triton takes these at the launch


class Program(Protocol):
    name: str
    can_repeat: bool
    """A call that passes the same facts and constants as an earlier one needs no new check or key."""

    def bind(self, args: tuple, keywords: dict[str, object]) -> Call: ...

    def written_leaves(self, call: Call) -> Collection[int]: ...

    def tile_ir(self, call: Call, facts: tuple[Facts, ...], options: Options) -> str: ...


class PythonProgram:
    def __init__(self, function: Callable[..., object]) -> None:
        if not inspect.isfunction(function):
            raise CompileError(f"ti.kernel takes a Python function, not {type(function).__name__}")
        self.name = function.__name__
        self._function = function
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise CompileError(f"the kernel {self.name} takes {parameter}. Name each of its parameters.")
        self._run_time = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        self._constants = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._keywords = frozenset(self._constants)
        self.can_repeat = _native.WarmLaunches.is_plain_constant(tuple(self._defaults.values()))

    def bind(self, args: tuple, keywords: dict[str, object]) -> Call:
        from tileir import language

        values = self._values(args, keywords)
        run_time = tuple([values[name] for name in self._run_time])
        constants = {name: values[name] for name in self._constants}
        structure, leaves, fine = language.flatten(run_time, self._run_time)

        def leaf_name(index: int) -> str:
            return [name for name in self._run_time for _ in language.flatten((values[name],))[1]][index]

        return Call(structure, leaves, _native.Arguments(leaves, fine), constants, constants_key(constants), leaf_name)

    def _values(self, args: tuple, keywords: dict[str, object]) -> dict[str, Any]:
        if len(args) <= len(self._run_time) and self._keywords.issuperset(keywords):  # `Signature.bind` is slow
            values = self._defaults | keywords
            values.update(zip(self._run_time, args))
            if len(values) == len(self._signature.parameters):
                return values
        if len(args) > len(self._run_time):
            remedy = f" Pass its constants by keyword: {', '.join(self._constants)}." if self._constants else ""
            raise LaunchError(f"{_count_message(self.name, self._run_time, len(args))}.{remedy}")
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            message = f"{self.name}({', '.join(self._signature.parameters)}): {error}"
            for name in keywords:
                if name in _OPTIONS and name not in self._signature.parameters:
                    message += f". Set it as an option: {self.name}.options({_OPTIONS[name]}=...)[grid](...)."
                    break
            raise LaunchError(message) from None
        bound.apply_defaults()
        return bound.arguments

    def written_leaves(self, call: Call) -> Collection[int]:
        from tileir import language

        return language.written_leaves(self._function, call.structure)

    def tile_ir(self, call: Call, facts: tuple[Facts, ...], options: Options) -> str:
        from tileir import language

        return language.trace(self._function, call.structure, leaf_types(call), facts, call.constants, options)

    def roots(self, call: Call) -> list[object]:
        """Where the walk starts that finds what `tile_ir` reads, beyond what the call's keys cover."""
        assert isinstance(call.structure, tuple)
        return [self._function, *roots_in_structure(call.structure), *roots_in_constants(call.constants)]


class IrProgram:
    name = "the kernel"

    def __init__(self, text: str) -> None:
        from tileir import pipeline

        self._text = text
        self._parameters = pipeline.signature(self._text)
        # Facts say nothing of a static extent or of a narrow int's range, so those are checked at every call.
        self.can_repeat = all(
            not p.dtype.is_integer or p.dtype == i64 if p.shape is None else set(p.shape) <= {None}
            for p in self._parameters
        )

    def bind(self, args: tuple, keywords: dict[str, object]) -> Call:
        if keywords:
            raise LaunchError(f"a kernel compiled from IR takes no keywords, and got {', '.join(keywords)}")
        if len(args) != len(self._parameters):
            kinds = [_describe(p.dtype, p.shape) for p in self._parameters]
            raise LaunchError(_count_message(self.name, kinds, len(args)))
        leaves: list[Leaf] = []
        for index, (value, parameter) in enumerate(zip(args, self._parameters)):
            if parameter.shape is None:
                leaves.append(_scalar(_position(index), value, parameter.dtype))
            elif parameter.is_list:
                leaves.append(_array_list(_position(index), value, parameter.dtype, parameter.shape))
            else:
                leaves.append(_array(_position(index), value, parameter.dtype, parameter.shape))
        return Call(None, leaves, _native.Arguments(leaves, ()), {}, (), _position)

    def written_leaves(self, call: Call) -> Collection[int]:
        return {index for index, parameter in enumerate(self._parameters) if parameter.writable}

    def tile_ir(self, call: Call | None, facts: tuple[Facts, ...], options: Options) -> str:
        from tileir import pipeline

        return pipeline.specialise(self._text, facts, options)

    def assumed_facts(self, of_call: tuple[Facts, ...]) -> tuple[Facts, ...]:
        """What the binary for a call with these facts relies on."""
        return of_call

    def no_facts(self) -> tuple[Facts, ...]:
        return tuple(
            (MemberFacts() if p.is_list else ArrayFacts())
            if p.shape is not None
            else IntFacts()
            if p.dtype.is_integer
            else None
            for p in self._parameters
        )


def scalar_type(number: int | float | bool) -> type:
    """An int past i64's range selects a variant that takes it as u64."""
    return np.uint64 if type(number) is int and number >= 2**63 else type(number)


def leaf_types(call: Call) -> tuple[tuple[DType, int] | type, ...]:
    return tuple(
        (leaf.dtype, leaf.ndim) if isinstance(leaf, (Array, ArrayList)) else scalar_type(leaf) for leaf in call.leaves
    )


def _count_message(name: str, parameters: list[str], given: int) -> str:
    return f"{name} takes {len(parameters)} run-time arguments ({', '.join(parameters)}), and got {given}"


def _position(index: int) -> str:
    return f"argument {index}"


def _describe(dtype: DType, shape: tuple[int | None, ...] | None) -> str:
    if shape is None:
        return dtype.name
    return f"{dtype}[{', '.join('?' if extent is None else str(extent) for extent in shape)}]"


def _array(name: str, value: object, dtype: DType, shape: tuple[int | None, ...]) -> Array:
    if not is_array(value):
        raise LaunchError(f"{name} is {type(value).__name__}, and must be an array of {_describe(dtype, shape)}")
    array = as_array(value)
    fits = array.ndim == len(shape) and all(wanted in (None, extent) for wanted, extent in zip(shape, array.shape))
    if array.dtype != dtype or not fits:
        raise LaunchError(f"{name} is {_describe(array.dtype, array.shape)}, and must be {_describe(dtype, shape)}")
    return array


def _array_list(name: str, value: object, dtype: DType, shape: tuple[int | None, ...]) -> ArrayList:
    if not isinstance(value, (list, tuple)) or not value:
        given = "empty" if isinstance(value, (list, tuple)) else type(value).__name__
        raise LaunchError(f"{name} is {given}, and must be a list of at least one {_describe(dtype, shape)}")
    return ArrayList.of(name, [_array(f"{name}[{place}]", item, dtype, shape) for place, item in enumerate(value)])


def _scalar(name: str, value: object, dtype: DType) -> int | float | bool:
    if dtype.kind == "bool" and isinstance(value, (bool, np.bool_)):
        return bool(value)
    if dtype.is_float and isinstance(value, numbers.Real):
        return float(value)
    if dtype.is_integer and isinstance(value, numbers.Integral):
        limits = np.iinfo(dtype.numpy_name)
        if not limits.min <= int(value) <= limits.max:
            raise LaunchError(f"{name} is {value}, which {dtype} cannot hold")
        return int(value)
    raise LaunchError(f"{name} is {type(value).__name__}, and must be a scalar of {dtype}")
