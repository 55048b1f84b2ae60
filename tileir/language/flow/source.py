"""Finds the syntax tree of a function, and makes sure that it is the code that Python loaded."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import functools
import inspect
import itertools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from tileir.language.flow.syntax import assigned, walk_scope

_TELLING = ("LOAD_", "STORE_", "BINARY_", "UNARY_", "COMPARE_", "IS_", "CONTAINS_", "POP_JUMP_", "JUMP_IF_")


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


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _meaning(value: Any) -> Any:
    """All of a code object or a constant but its place in the file. Unlike `==`, it tells 0 from 0.0 and -0.0."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        flags = value.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return value.co_code, value.co_exceptiontable, names, counts, flags, _meaning(value.co_consts)
    if isinstance(value, (tuple, frozenset)):
        return type(value)(map(_meaning, value))
    return type(value), value if isinstance(value, int) else repr(value)


def _is_instrumented(code: CodeType) -> bool:
    """pytest rewrites `assert`, with names that no source can hold."""
    return any(name.startswith("@") for inner in _nested(code) for name in inner.co_names)


def _outside_asserts(code: CodeType, definition: ast.FunctionDef) -> set[Any]:
    """The names, constants, operators and tests, each with its line and columns, which stand in for jumps' targets."""
    asserts = (node for node in ast.walk(definition) if isinstance(node, ast.Assert))
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
    return {
        (step.positions, step.opname, None if step.opcode in dis.hasjrel else _meaning(step.argval))
        for inner in _nested(code)
        for step in dis.get_instructions(inner)
        if step.opname.startswith(_TELLING)
        and not isinstance(step.argval, CodeType)
        and (step.opname, step.argval) != ("LOAD_CONST", None)
        and step.positions
        and step.positions.lineno not in {None, *skipped}
    }


class _File:
    """The functions of a text, by their names and first lines."""

    def __init__(self, text: str) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                self.statements = ast.parse(text).body
        except (SyntaxError, ValueError):
            self.statements = []
        self.definitions = {
            (node.name, min([node.lineno, *(d.lineno for d in node.decorator_list)])): (node, statement)
            for statement in self.statements
            for node in ast.walk(statement)
            if isinstance(node, ast.FunctionDef)
        }
        # Python compiles `name.method()` in another way if the module imports `name`.
        found = (node for node in walk_scope(self.statements) if isinstance(node, (ast.Import, ast.ImportFrom)))
        self.imported = sorted(assigned(found) - {"*"})

    def definition_of(self, loaded: CodeType) -> ast.FunctionDef | None:
        """The function's tree, if it compiles to `loaded`."""
        key = loaded.co_name, loaded.co_firstlineno
        if key not in self.definitions:
            return None
        definition, statement = self.definitions[key]
        summary = functools.partial(_outside_asserts, definition=definition) if _is_instrumented(loaded) else _meaning
        flags = loaded.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for imported in (self.imported, []):  # as a part of a module, and alone, as a notebook compiles it
            imports = ast.parse("".join(f"import {name}\n" for name in imported)).body
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError):
                module = compile(ast.Module([*imports, statement], []), "", "exec", flags, dont_inherit=True)
                twins = (code for code in _nested(module) if (code.co_name, code.co_firstlineno) == key)
                if summary(loaded) in map(summary, twins):
                    return definition
        return None


_file = functools.lru_cache(maxsize=16)(_File)


def definition_of(code: CodeType, namespace: dict[str, Any]) -> ast.FunctionDef:
    """A copy of the function's tree, which the caller may change."""
    if code.co_name == "<lambda>":
        raise NoSource("a lambda's cannot be told from its neighbours'. Write it with `def`")
    for _ in range(2):  # first the text that Python has cached, then the file as it is now
        text = "".join(linecache.getlines(code.co_filename, namespace))
        if (definition := _file(text).definition_of(code)) is not None:
            return copy.deepcopy(definition)
        linecache.checkcache(code.co_filename)
    if not text:
        raise NoSource(f"Python kept none for {code.co_filename}. Put the function in a file")
    raise NoSource(f"{code.co_filename} no longer holds the code that was loaded. Load it again")
