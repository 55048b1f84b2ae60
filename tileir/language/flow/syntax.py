"""Questions about syntax trees, and a way to write new pieces of them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

PREFIX = "_tile_"
"""Of every name that the rewrite adds."""
RUNTIME = f"{PREFIX}flow"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Substitution(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self.parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id in self.parts:
            return self.parts[node.value.id] or ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


def statements(template: str, at: Any, **parts: Any) -> list[ast.stmt]:
    """`template` at the start of `at`. Names in `parts` stand for expressions, or for lists of statements."""
    tree = ast.parse(template)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=at.lineno, end_lineno=at.lineno)
            vars(node).update(col_offset=at.col_offset, end_col_offset=at.col_offset)
    return list(_Substitution(parts).visit(tree).body)


def expression(template: str, at: Any, **parts: Any) -> ast.expr:
    (statement,) = statements(template, at, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value


def blocks(statement: ast.stmt) -> Iterator[tuple[Any, str]]:
    """Each list of statements directly under a compound statement, as its owner and field."""
    if not isinstance(statement, SCOPES):
        for owner in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield from ((owner, name) for name in ("body", "orelse", "finalbody") if getattr(owner, name, None))


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope. Inner functions and classes are given, but not entered."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += reversed([node.iter, *node.ifs])
        elif not isinstance(node, SCOPES):
            pending += reversed(list(ast.iter_child_nodes(node)))


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            names.add(name)  # definitions, exception handlers and patterns
    return names


def used(node: ast.AST) -> set[str]:
    """The outer names that `node` may read."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = set().union(*map(used, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return names | {node.target.id}
    if isinstance(node, _COMPREHENSIONS):
        return names - assigned(loop.target for loop in node.generators) | used(node.generators[0].iter)
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        body = node.body if isinstance(node.body, list) else [node.body]
        own = assigned(body) | {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        return names - (own - declared(body, ast.Nonlocal)) | used(node.args)
    return names


def declared(body: Iterable[ast.AST], kind: type[ast.Global] | type[ast.Nonlocal]) -> set[str]:
    return {name for node in walk_scope(body) if isinstance(node, kind) for name in vars(node)["names"]}


def mark_liveness(body: list[ast.stmt], after: set[str], live: dict[ast.AST, set[str]] | None) -> set[str]:
    """The names that `body`, which has no jumps, may read before it assigns them.

    Records in `live`, if given, what may be read after each `if`, and at the head of each loop.
    """
    for statement in reversed(body):
        if isinstance(statement, ast.If):
            if live is not None:
                live[statement] = after
            arms = mark_liveness(statement.body, after, live) | mark_liveness(statement.orelse, after, live)
            after = arms | used(statement.test)
        elif isinstance(statement, (ast.For, ast.While)):
            header = used(statement.iter) if isinstance(statement, ast.For) else used(statement.test)
            targets = assigned([statement.target]) if isinstance(statement, ast.For) else set()
            # What a trip reads first does not depend on what follows it, so two rounds reach the fixed point.
            after = after | (mark_liveness(statement.body, set(), None) - targets)
            if live is not None:
                live[statement] = after if isinstance(statement, ast.For) else after | header
                mark_liveness(statement.body, live[statement], live)
            after = after | header
        elif any(blocks(statement)):
            after = after | used(statement)
            for owner, name in blocks(statement):
                mark_liveness(getattr(owner, name), after, live)
        else:
            is_certain = isinstance(statement, (ast.Assign, ast.FunctionDef))
            after = (after - assigned([statement]) if is_certain else after) | used(statement)
    return after
