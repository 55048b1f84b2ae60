"""Rewrites a function so that its branches and loops are closures, handed to `runtime`."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import re
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.flow import runtime, source, syntax
from tileir.language.flow.jumps import JumpRemoval
from tileir.language.flow.syntax import PREFIX, RUNTIME, expression, statements

F = TypeVar("F", bound=Callable[..., Any])
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)


class _Expressions(ast.NodeTransformer):
    """Rewrites the expressions that would ask a run-time value for its truth."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return _rewrite_function(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [_rewrite_function(part) if isinstance(part, ast.FunctionDef) else part for part in node.body]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        _mark_test(node.test)
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        unexplained = ast.copy_location(ast.Constant(f"assert {ast.unparse(node.test)} failed"), node)
        _mark_test(node.test)
        self.generic_visit(node)
        fields = ast.copy_location(ast.List(_fields(copy.deepcopy(node.msg or unexplained)), ast.Load()), node)
        node.test = expression(f"{RUNTIME}.asserted(C, lambda: M)", node, C=node.test, M=fields)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        _mark_test(node.test)
        self.generic_visit(node)
        if _binds(node.body, node.orelse):
            return node
        return expression(f"{RUNTIME}.choose(C, lambda: A, lambda: B)", node, C=node.test, A=node.body, B=node.orelse)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        _mark_test(node.operand)
        return expression(f"{RUNTIME}.negation(A)", node, A=self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if _binds(*node.values[1:]):
            return node
        values = node.values
        if getattr(node, "is_test", False):
            values = [expression(f"{RUNTIME}.truth(A)", value, A=value) for value in values]
        template = f"{RUNTIME}.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return functools.reduce(lambda b, a: expression(template, node, A=a, B=b), reversed(values))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 or _binds(node):
            return node
        # Each operand is computed once, and only if the comparisons before it hold.
        names = [f"{PREFIX}operand{place}" for place in range(len(node.ops) + 1)]
        chain = None
        for place in reversed(range(len(node.ops))):
            link = expression(f"{names[place]} < {names[place + 1]}", node)
            link.ops = [node.ops[place]]  # type: ignore[attr-defined]
            if chain is not None:
                link = expression(f"{RUNTIME}.both(A, lambda: B)", node, A=link, B=chain)
            chain = expression(f"(lambda {names[place + 1]}: A)(B)", node, A=link, B=node.comparators[place])
        return expression(f"(lambda {names[0]}: A)(B)", node, A=chain, B=node.left)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in ("min", "max", "int", "float", "bool", "len"):
            node.func = expression(f"{RUNTIME}.builtin(F)", node, F=node.func)
        if _names_print(node.func):
            node.args = [_by_fields(arg, node.func) if isinstance(arg, ast.JoinedStr) else arg for arg in node.args]
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call) and isinstance(node.iter.func, ast.Name) and node.iter.func.id == "range":
            node.iter.func = expression(f"{RUNTIME}.builtin(F)", node.iter, F=node.iter.func)
        return node


def _names_print(callee: ast.expr) -> bool:
    """Such a name may stand for `ti.print`, and is safe to evaluate twice."""
    return re.fullmatch(r"(\w+\.)*\w*print", ast.unparse(callee)) is not None


def _by_fields(text: ast.JoinedStr, callee: ast.expr) -> ast.expr:
    """Python would turn the run-time values of an f-string into text before `ti.print` saw them."""
    return ast.copy_location(ast.Call(expression(f"{RUNTIME}.f_string", text), [callee, *_fields(text)], []), text)


def _fields(text: ast.expr) -> list[ast.expr]:
    """The value, conversion and format spec of each part of an f-string. Any other expression is one part."""
    fields, empty = [], expression("''", text)
    for part in text.values if isinstance(text, ast.JoinedStr) else [text]:
        value, conversion, spec = part, "", empty
        if isinstance(part, ast.FormattedValue):
            value, spec = part.value, part.format_spec or empty
            conversion = "" if part.conversion < 0 else chr(part.conversion)
        fields.append(expression(f"(V, {conversion!r}, S)", text, V=value, S=spec))
    return fields


def _mark_test(node: ast.expr) -> None:
    """Only the truth of `node` matters, so the operands of its `and` and `or` may differ in type."""
    if isinstance(node, ast.BoolOp):
        vars(node)["is_test"] = True
        for value in node.values:
            _mark_test(value)


def _binds(*nodes: ast.expr) -> bool:
    """An assignment expression would bind another variable, were it moved into a lambda."""
    return any(isinstance(part, ast.NamedExpr) for part in syntax.walk_scope(nodes))


class _Declarations(ast.NodeTransformer):
    """Removes what Python does not allow on a `nonlocal` name."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.AnnAssign) and node.value is not None:
            return ast.copy_location(ast.Assign([node.target], node.value), node)
        if isinstance(node, (ast.AnnAssign, ast.Global, ast.Nonlocal)):
            return ast.copy_location(ast.Pass(), node)
        return node if isinstance(node, syntax.SCOPES) else self.generic_visit(node)


class _Statements:
    """Turns the branches and loops of a function that has no jumps into closures."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.globals = syntax.declared(function.body, ast.Global)
        outer = syntax.declared(function.body, ast.Nonlocal)
        function.body = [_Declarations().visit(statement) for statement in function.body]
        self.flags = JumpRemoval(function).flags
        self.live: dict[ast.AST, set[str]] = {}
        syntax.mark_liveness(function.body, set(), self.live)
        # An inner function can be called at any time, so what it reads is always live.
        inner = (node for node in syntax.walk_scope(function.body) if isinstance(node, syntax.SCOPES))
        self.always_live = outer.union(*map(syntax.used, inner))
        own = sorted(syntax.assigned(function.body) - outer - self.globals)
        header = self._declare(outer | self.globals) + (f"if False: {' = '.join(own)} = None" if own else "")
        body = [_Expressions().visit(statement) for statement in function.body]
        function.body = statements(header, function) + self._block(body)

    def _declare(self, names: set[str]) -> str:
        groups = (("global", names & self.globals), ("nonlocal", names - self.globals))
        return "".join(f"{keyword} {', '.join(sorted(group))}\n" for keyword, group in groups if group)

    def _closure(self, signature: str, body: list[ast.stmt], names: set[str], at: ast.stmt) -> list[ast.stmt]:
        body = statements(self._declare(names), at) + self._block(body)
        return statements(f"def {PREFIX}{signature}: BODY", at, BODY=body)

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in body for new in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if not isinstance(node, (ast.If, ast.For, ast.While)):
            for owner, name in list(syntax.blocks(node)):
                setattr(owner, name, self._block(getattr(owner, name)))
            return [node]
        names = syntax.assigned([node]) | ({self.flags[node]} if node in self.flags else set())
        live = names & (self.live[node] | self.always_live)
        variables = f"{RUNTIME}.Variables({sorted(live)}, {sorted(names - live)}, {self.flags.get(node)!r})"
        if isinstance(node, ast.If):
            arms = self._closure("then()", node.body, names, node) + self._closure("else()", node.orelse, names, node)
            call = f"{RUNTIME}.branch(TEST, {PREFIX}then, {PREFIX}else, {variables})"
            return arms + statements(call, node, TEST=node.test)
        if isinstance(node, ast.While):
            assert isinstance(node.test, ast.Name)
            call = f"{RUNTIME}.while_loop({node.test.id!r}, {PREFIX}body, {variables})"
            return self._closure("body()", node.body, names, node) + statements(call, node)
        body = statements(f"TARGET = {PREFIX}item", node, TARGET=node.target) + node.body
        index = node.target.id if isinstance(node.target, ast.Name) else None
        call = f"{RUNTIME}.for_loop(ITEMS, {PREFIX}body, {variables}, {index!r})"
        return self._closure(f"body({PREFIX}item)", body, names, node) + statements(call, node, ITEMS=node.iter)


def _spell_out_super(function: ast.FunctionDef) -> None:
    """`super()` finds its object in the running function, which may now be a closure."""
    parameters = function.args.posonlyargs + function.args.args
    for node in syntax.walk_scope(function.body):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and parameters and not node.args:
            node.args = [expression(name, node) for name in ("__class__", parameters[0].arg)]


def _rewrite_function(function: ast.FunctionDef) -> ast.FunctionDef:
    if not any(isinstance(node, _SUSPENDING) for node in syntax.walk_scope(function.body)):
        _spell_out_super(function)
        _Statements(function)
    return function


# Equal code objects can come from different files, so each has an entry for each file.
_REWRITTEN: weakref.WeakKeyDictionary[types.CodeType, dict[str, types.CodeType]] = weakref.WeakKeyDictionary()


def rewritten(fn: Any) -> Callable[..., Any]:
    """`fn` with run-time control flow. Without its source it is `fn` itself, and the trace notes why."""
    if not isinstance(fn, types.FunctionType) or RUNTIME in fn.__code__.co_freevars:
        return fn
    original = fn.__code__
    by_file = _REWRITTEN.setdefault(original, {})
    if original.co_filename not in by_file:
        try:
            definition = _rewrite_function(source.definition_of(original, fn.__globals__))
            by_file[original.co_filename] = source.compile_definition(definition, original, [RUNTIME])
        except source.NoSource as reason:
            tracing.current().no_source[original] = str(reason)
            return fn
    code = by_file[original.co_filename]
    cells = {RUNTIME: types.CellType(runtime), **dict(zip(original.co_freevars, fn.__closure__ or ()))}
    new = types.FunctionType(
        code, fn.__globals__, fn.__name__, fn.__defaults__, tuple(cells[n] for n in code.co_freevars)
    )
    new.__kwdefaults__, new.__qualname__ = fn.__kwdefaults__, fn.__qualname__
    return new


def function(fn: F) -> F:
    """Marks a helper whose `if`, `for` and `while` may depend on run-time values. On the host it is plain Python."""
    if not inspect.isfunction(fn):
        raise CompileError(f"@ti.function goes directly on a Python function, not on a {type(fn).__name__}")

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (rewritten(fn) if tracing.is_tracing() else fn)(*args, **kwargs)

    return call  # type: ignore[return-value]
