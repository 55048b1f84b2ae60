"""Finds the syntax tree of a function, and makes sure that it is the code that Python loaded."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import itertools
import linecache
import warnings
from collections.abc import Sequence
from types import CodeType
from typing import Any


class NoSource(Exception):
    """Says why, in words that follow "and"."""


def compile_definition(definition: ast.FunctionDef, original: CodeType, extra: Sequence[str] = ()) -> CodeType:
    """The code of `definition`, with the free variables of `original` and `extra` in its scope."""
    # In a class, the function's own name is not in its scope, and private names are mangled as they were.
    path = original.co_qualname.split(".")
    owner = ["_", *(name for name, inner in itertools.pairwise(path) if "<locals>" not in (name, inner))][-1]
    owner = owner if owner.isidentifier() else "_"
    module: Any = ast.parse(f"def scope({', '.join([*original.co_freevars, *extra])}):\n class {owner}: pass")
    if owner not in original.co_freevars:
        module.body[0].body.insert(0, ast.Global([owner]))
    bare = copy.copy(definition)
    bare.decorator_list = []
    module.body[0].body[-1].body = [bare]
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file
        code = compile(ast.fix_missing_locations(module), original.co_filename, "exec", flags, dont_inherit=True)
    return _inner(_inner(_inner(code, "scope"), owner), bare.name)


def _inner(code: CodeType, name: str) -> CodeType:
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name == name:
            return constant
    raise NoSource("generic functions are not supported")


def _fingerprint(code: CodeType) -> list[Any]:
    """What an edit would change, and the way that the enclosing module was compiled would not."""
    marks: list[Any] = []
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, CodeType):
            marks.append(_fingerprint(value))
        elif instruction.opname == "LOAD_CONST" and isinstance(value, (int, float, str)):
            marks.append(repr(value.rpartition("<locals>")[2] if isinstance(value, str) else value))  # class names
        elif instruction.opname in ("BINARY_OP", "COMPARE_OP") or (isinstance(value, str) and value.isidentifier()):
            marks.append(value)
    return marks


def _is_instrumented(code: CodeType) -> bool:
    """pytest rewrites `assert`, with names that no source can hold."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return any(name.startswith("@") for name in code.co_names) or any(map(_is_instrumented, inner))


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return {(node.name, min([node.lineno, *(d.lineno for d in node.decorator_list)])): node for node in found}


def definition_of(code: CodeType, namespace: dict[str, Any]) -> ast.FunctionDef:
    """A copy of the function's tree, which the caller may change."""
    if code.co_name == "<lambda>":
        raise NoSource("a lambda's cannot be told from its neighbours'. Write it with `def`")
    for _ in range(2):  # first the text that Python has cached, then the file as it is now
        text = "".join(linecache.getlines(code.co_filename, namespace))
        definition = _definitions(text).get((code.co_name, code.co_firstlineno))
        if definition is not None and (
            _is_instrumented(code) or _fingerprint(compile_definition(definition, code)) == _fingerprint(code)
        ):
            return copy.deepcopy(definition)
        linecache.checkcache(code.co_filename)
    if not text:
        raise NoSource(f"Python kept none for {code.co_filename}. Put the function in a file")
    raise NoSource(f"{code.co_filename} no longer holds the code that was loaded. Load it again")
