"""What a kernel's annotations say of its run-time arguments."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import LaunchError
from tileir.language.erased import Erased
from tileir.language.flow.state import cells_of
from tileir.language.promotion import Strength
from tileir.language.tile import Tile, convert, describe
from tileir.language.views.lists import EmptyList, ViewList
from tileir.language.views.packed import Packed
from tileir.language.views.view import View, ViewMut


@dataclass(frozen=True)
class Parameter:
    """Only `ti.ViewMut` lets a kernel write. Without an annotation an argument may be anything, and is read-only."""

    name: str
    kind: type | None = None
    dtype: DType | None = None
    is_list: bool = False

    @property
    def is_writable(self) -> bool:
        return self.kind is ViewMut

    def admit(self, value: Any) -> Any:
        """The argument as the kernel sees it."""
        if isinstance(value, (ViewList, tuple)):
            return self._admit_list(EmptyList() if isinstance(value, tuple) else value)
        if value is None or self.kind is None:
            return value
        if self.is_list:
            given = "a number" if isinstance(value, Tile) else "one array or view"
            raise LaunchError(f"`{self.name}` must be a list of arrays, and it was given {given}")
        if self.kind in (View, ViewMut):
            if not isinstance(value, (View, Packed, Erased)):
                raise LaunchError(f"`{self.name}` must be an array or a view, and it was given a number")
            if self.dtype is not None and isinstance(value, View) and value.dtype != self.dtype:
                raise LaunchError(f"`{self.name}` must hold {self.dtype}, and it was given a view of {value.dtype}")
            return value
        if not isinstance(value, Tile) or (value.dtype.is_float and self.kind is not float):
            given = (
                "a float"
                if isinstance(value, Tile)
                else "an array or a view"
                if isinstance(value, View)
                else describe(value)
            )
            raise LaunchError(f"`{self.name}` is annotated {self.kind.__name__}, and it was given {given}")
        if self.kind is float and not value.dtype.is_float:
            return Tile(convert(value, dtypes.f64)._use(), dtypes.f64, (), Strength.WEAK)
        return value

    def _admit_list(self, arrays: ViewList | EmptyList) -> ViewList | EmptyList:
        if self.kind is not None and not self.is_list:
            annotation = f"list[ti.{'ViewMut' if self.is_writable else 'View'}]"
            raise LaunchError(f"`{self.name}` was given a list. To take one of arrays, annotate it as {annotation}")
        if isinstance(arrays, ViewList) and self.dtype not in (None, arrays.dtype):
            raise LaunchError(f"`{self.name}` must hold {self.dtype}, and it was given a list of {arrays.dtype}")
        arrays._name = f"`{self.name}`"
        return arrays


def _evaluated(annotation: Any, fn: Any) -> Any:
    if not isinstance(annotation, str):
        return annotation
    scope = {}
    for name, cell in cells_of(fn).items():
        with contextlib.suppress(ValueError):
            scope[name] = cell.cell_contents
    try:
        return _evaluated(eval(annotation, fn.__globals__, scope), fn) if annotation.strip() else None
    except Exception:  # a postponed annotation may name locals that are gone
        kind = ViewMut if "ViewMut" in annotation else View if "View" in annotation else None
        return types.GenericAlias(list, (kind,)) if re.search(r"\b([Ll]ist|Sequence)\[", annotation) else kind


def _parameter(name: str, annotation: Any) -> Parameter:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        choices = [_parameter(name, choice) for choice in typing.get_args(annotation) if choice is not type(None)]
        writable = [choice for choice in choices if choice.is_writable]
        is_list = bool(writable) and all(choice.is_list for choice in writable)
        return choices[0] if len(choices) == 1 else Parameter(name, ViewMut if writable else None, is_list=is_list)
    kind = typing.get_origin(annotation) or annotation
    if kind in (list, collections.abc.Sequence) and typing.get_args(annotation):
        member = _parameter(name, typing.get_args(annotation)[0])
        return dataclasses.replace(member, is_list=True) if member.kind in (View, ViewMut) else Parameter(name)
    if kind is View or kind is ViewMut:
        return Parameter(name, kind, *typing.get_args(annotation))
    return Parameter(name, kind if any(kind is number for number in (int, float, bool)) else None)


def parameters(fn: Callable[..., Any], count: int) -> list[Parameter]:
    """The parameters that take `count` positional arguments."""
    found: list[Parameter] = []
    required = 0
    for given in inspect.signature(fn).parameters.values():
        parameter = _parameter(given.name, _evaluated(given.annotation, inspect.unwrap(fn)))
        if given.kind is given.VAR_POSITIONAL:
            found += [parameter] * (count - len(found))
        elif given.kind in (given.POSITIONAL_ONLY, given.POSITIONAL_OR_KEYWORD):
            found.append(parameter)
            required += given.default is given.empty
    if not required <= count <= len(found):
        names = ", ".join(parameter.name for parameter in found)
        raise LaunchError(f"{fn.__name__} takes {len(found)} run-time arguments ({names}), and was given {count}")
    return found[:count]
