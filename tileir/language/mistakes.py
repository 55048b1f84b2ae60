"""Rewords Python's own errors in a kernel, where they come from habits of Triton, NumPy or PyTorch.

This runs only once a trace has failed, so `hasattr` and NumPy's work on compile-time values are left alone.
"""

from __future__ import annotations

import ast
import difflib
import inspect
import re
import types
from collections.abc import Iterator

import tileir
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import public, remedies
from tileir.language.tile import Tile
from tileir.language.views.view import View

_READ = "read a tile from the view first, with read_checked(pos, shape)"
_LIBRARIES = {"numpy": "NumPy", "torch": "PyTorch"}
_UNKNOWN_KEYWORD = re.compile(r"(?:(\w+)\.)?(\w+)\(\) got an unexpected keyword argument '(\w+)'")
_NOT_A_NUMBER = "setting an array element with a sequence."

_CASTS = {"float": "f32", "half": "f16", "bfloat16": "bf16", "double": "f64", "int": "i32", "long": "i64"}
_OF_BOTH = {
    **dict.fromkeys(("t", "trans", "transpose", "swapaxes"), "use .T or .permute(*axes)"),
    **dict.fromkeys(("view", "squeeze"), "use .reshape(shape)"),
    **dict.fromkeys(("unsqueeze", "expand_dims"), "index it with None, as in [:, None]"),
    "expand": "use .broadcast_to(shape)",
    "dim": "use .ndim",
}
_OF_TILES = {
    **_OF_BOTH,
    **{name: f"use .astype(ti.{dtype})" for name, dtype in (_CASTS | {"bool": "bool"}).items()},
    **dict.fromkeys(("to", "cast", "type", "type_as"), "use .astype(dtype), or .bitcast(dtype) for the same bits"),
    **dict.fromkeys(("flatten", "ravel"), "use .reshape(-1)"),
    "numel": "use .size",
    "item": "a tile of shape () is a scalar already, and indexing every axis gives one",
}
_OF_VIEWS = {
    **_OF_BOTH,
    **dict.fromkeys(("flatten", "ravel"), "use .flat()"),
    **dict.fromkeys(("size", "numel"), "use .shape"),
    **dict.fromkeys(("stride", "strides", "data_ptr"), "it applies its own strides, so give read_checked a position"),
    **dict.fromkeys(("load", "item"), "use .read_checked(pos, shape)"),
    "store": "use .write_checked(pos, tile)",
}
_KEYWORDS = {
    "dim": "axis", "dims": "axis", "keepdim": "keepdims", "keep_dims": "keepdims", "sem": "order", "value": "tile",
    "allow_tf32": "tf32", "input_precision": "tf32", "other": "fill", "padding_option": "fill", "size": "shape",
    "cache_modifier": "cache", "eviction_policy": "cache", "minlength": "bins", "num_bins": "bins",
    "reverse": "descending",
}  # fmt: skip


def explain(error: Exception, place: types.TracebackType) -> str | None:
    """What to say in place of `error`, if it is a known mistake. `place` is the user's entry in its traceback."""
    call = remedies.expression_at(place.tb_frame, place.tb_lasti)
    function = call.func if isinstance(call, ast.Call) else None
    misread_dtype = isinstance(error, AttributeError) and isinstance(error.obj, DType) and place.tb_next is not None
    if isinstance(error, CompileError) or misread_dtype:  # a library took a tile for an array
        return _for_library(_named(function, place.tb_frame), "Tile")
    if isinstance(error, AttributeError):
        return _for_attribute(error.obj, error.name) if error.name else None
    if not isinstance(error, (TypeError, ValueError)):
        return None
    match function:
        case ast.Attribute(value=tile, attr="size") if isinstance(_named(tile, place.tb_frame), Tile):
            return "a tile's `size` is its number of elements: for an extent, use .shape[axis]."
    callee = _named(function, place.tb_frame)
    if found := _UNKNOWN_KEYWORD.match(str(error)):
        owner, name, keyword = found.groups()
        return _for_keyword(getattr({"View": View, "Tile": Tile}.get(owner), name, callee), name, keyword)
    return _for_library(callee, str(error))


def _named(node: ast.expr | None, frame: types.FrameType) -> object:
    """What the source names by a variable, or through modules. Nothing of the user's is run again."""
    match node:
        case ast.Name(id=name):
            return frame.f_locals.get(name, frame.f_globals.get(name))
        case ast.Attribute(value=owner, attr=name) if inspect.ismodule(module := _named(owner, frame)):
            return getattr(module, name, None)
    return None


def _function_for(name: str) -> str | None:
    """How tileir spells what another library's function or method of this name does to values."""
    return f"use ti.{name}" if name in public.__all__ else tileir._SPELLINGS.get(name)


def _nearest(name: str, kind: type) -> str:
    names = [known for known in dir(kind) if not known.startswith("_")]
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
    return f"use .{close[0]}" if close else f"choose from {', '.join(names)}"


def _for_attribute(owner: object, name: str) -> str | None:
    if isinstance(owner, Tile):
        remedy = _OF_TILES.get(name) or _function_for(name)
        if remedy is None and hasattr(View, name):
            remedy = "that belongs to views, such as the kernel's array arguments"
        return f"a tile has no `{name}`: {remedy or _nearest(name, Tile)}."
    if isinstance(owner, View):
        remedy = _OF_VIEWS.get(name)
        if remedy is None and not name.startswith("atomic_"):
            remedy = _READ if name in _OF_TILES or hasattr(Tile, name) or _function_for(name) else None
        return f"a view has no `{name}`: {remedy or _nearest(name, View)}."
    if isinstance(owner, DType) and name == "element_ty":
        return "a dtype has no `element_ty`: a view's .dtype is the type of its elements already."
    return None


def _for_keyword(function: object, name: str, keyword: str) -> str | None:
    if not (inspect.isfunction(function) and function.__module__.startswith("tileir.") and function.__name__ == name):
        return None
    known = [parameter for parameter in inspect.signature(function).parameters if parameter != "self"]
    if name == "load":
        return f"ti.load takes no `{keyword}`, as it opens a saved kernel: to read memory, use a view's read_checked."
    if _KEYWORDS.get(keyword) in known:
        remedy = f"use `{_KEYWORDS[keyword]}`"
    elif "pos" in known and keyword == "boundary_check":
        checked = name if name.startswith("atomic_") else "write_checked" if "tile" in known else "read_checked"
        remedy = f"{checked} tests the view's own edges, so for other bounds slice the view, or pass `mask=`"
    elif name == "bincount" and keyword == "mask":
        remedy = "count ti.where(mask, x, -1), since an element outside the bins is left out"
    elif name.startswith("read") and _KEYWORDS.get(keyword, keyword) == "fill":
        remedy = "use read_masked(pos, shape, fill=...)"
    else:
        remedy = f"its parameters are {', '.join(known)}" if known else "it has no parameters"
    return f"{name} takes no `{keyword}`: {remedy}."


def _kinds(base: type[View]) -> Iterator[str]:
    yield base.__name__
    for kind in base.__subclasses__():
        yield from _kinds(kind)


def _for_library(callee: object, text: str) -> str | None:
    """NumPy and PyTorch name the class of an argument that they refuse."""
    package = str(getattr(callee, "__module__", None) or type(callee).__module__).partition(".")[0]
    library = "NumPy" if "__array_ufunc__" in text else _LIBRARIES.get(package)
    if library is None:
        return None
    words = set(re.findall(r"\w+", text))
    if not words.isdisjoint(_kinds(View)):
        return f"{library} cannot compute with a view: {_READ}, and use tileir's functions on that."
    if "Tile" not in words and text != _NOT_A_NUMBER:
        return None
    name = getattr(callee, "__name__", "") if package in _LIBRARIES else ""
    remedy = "use .astype(dtype)" if isinstance(callee, type) else _function_for(name)
    return f"{library} cannot compute with a run-time value: {remedy or 'use operators and the functions of tileir'}."
