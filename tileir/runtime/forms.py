"""How native code reads each class of object that a view holds. It asks once for a class, and keeps the answer.

The answers follow `language.arguments`, which takes the same objects apart for the compiler.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from typing import Any, NamedTuple, cast

import numpy as np

from tileir.arrays import Array
from tileir.dtypes import DType


class Form(enum.IntEnum):
    """As in native/call_reader.cpp."""

    UNKNOWN = 0
    """Only Python can read it."""
    HOST_ARRAY = 1
    FIELDS = 2
    """The detail has each field's name, and whether its numbers and arrays are run-time values."""
    ATTRIBUTES = 3
    """The detail has the names of those that are compiled in, or is `None` if all are."""
    ITEMS = 4
    IDENTITY = 5
    ARRAY = 6
    """A leaf in a run-time field, and elsewhere known by its identity."""
    BYTES = 7
    """The detail is a function that gives the value as bytes, or `None`."""
    ONLY_FIELDS = 8
    """As `FIELDS`, but only Python reads an instance that has other attributes too."""


class TypeForm(NamedTuple):
    form: Form
    detail: Any = None
    is_argument: bool = False
    """A kernel takes it as it does a view."""


def form_of(kind: type) -> TypeForm:
    if issubclass(kind, (np.ndarray, np.generic)):
        return TypeForm(Form.BYTES, _table_bytes)
    if issubclass(kind, Array) or hasattr(kind, "__dlpack__"):
        return TypeForm(Form.UNKNOWN if dataclasses.is_dataclass(kind) else Form.ARRAY)
    from tileir.language import arguments

    return _form_in_a_view(kind)._replace(is_argument=issubclass(kind, arguments._DESCRIPTIONS))


def global_names(code: types.CodeType) -> tuple[str, ...]:
    from tileir.language import arguments

    return arguments._global_names(code)


def _form_in_a_view(kind: Any) -> TypeForm:
    from tileir.language import arguments

    if issubclass(kind, arguments.HostArray):
        return TypeForm(Form.HOST_ARRAY)
    if issubclass(kind, (tuple, list)):
        return TypeForm(Form.ITEMS)
    if kind is types.MethodType:
        return TypeForm(Form.FIELDS, (("__func__", False), ("__self__", False)))
    if kind is functools.partial:
        return TypeForm(Form.FIELDS, (("func", False), ("args", False), ("keywords", False)))
    if kind is DType:
        return TypeForm(Form.IDENTITY)
    if dataclasses.is_dataclass(kind):
        names, run_time = arguments._fields(cast(Any, kind))
        form = Form.ONLY_FIELDS if arguments._may_have_extras(cast(Any, kind)) else Form.FIELDS
        return TypeForm(form, tuple((name, name in run_time) for name in names))
    if issubclass(kind, arguments.Layout):
        return TypeForm(Form.ATTRIBUTES, arguments._static_attributes(kind))
    if issubclass(kind, arguments.View):
        return TypeForm(Form.UNKNOWN)
    if arguments._is_plain_class(kind) and kind.__dictoffset__:
        return TypeForm(Form.ATTRIBUTES)
    if kind.__eq__ is object.__eq__ or kind.__hash__ is None:
        return TypeForm(Form.IDENTITY)
    return TypeForm(Form.UNKNOWN)


def _table_bytes(table: np.ndarray | np.generic) -> bytes | None:
    from tileir.language import arguments

    if table.nbytes > arguments._MAX_TABLE_BYTES or table.dtype.hasobject:
        return None
    return f"{table.dtype!r}{table.shape}".encode() + table.tobytes()
