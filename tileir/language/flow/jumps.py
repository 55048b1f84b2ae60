"""Replaces break, continue and return with flags, and guards the statements that they skip.

A flag is a Python bool until a run-time branch sets it, so jumps on compile-time conditions cost nothing.
"""

from __future__ import annotations

import ast
import copy
import itertools
from dataclasses import dataclass

from tileir.language.flow.syntax import PREFIX, RUNTIME, SCOPES, blocks, statements, walk_scope

RESULT, RETURNED = f"{PREFIX}result", f"{PREFIX}returned"


@dataclass(frozen=True)
class _Loop:
    broke: str
    skipping: str
    """The rest of this trip is skipped."""


def _jumps(statement: ast.stmt, kinds: tuple[type, ...] = (ast.Break, ast.Continue, ast.Return)) -> bool:
    """Whether a jump of these kinds can leave `statement`."""
    if isinstance(statement, kinds):
        return True
    for owner, name in blocks(statement):
        is_loop_body = isinstance(statement, (ast.For, ast.While)) and name == "body"
        leaving = tuple(kind for kind in kinds if kind is ast.Return or not is_loop_body)
        if any(_jumps(inner, leaving) for inner in getattr(owner, name)):
            return True
    return False


def _never_ends(body: list[ast.stmt]) -> bool:
    """Whether control cannot reach the end of `body`."""
    for statement in body:
        if isinstance(statement, (ast.Break, ast.Continue, ast.Return, ast.Raise)):
            return True
        if isinstance(statement, ast.If) and _never_ends(statement.body) and _never_ends(statement.orelse):
            return True
        is_endless = isinstance(statement, ast.While) and getattr(statement.test, "value", None) in (True,)
        if is_endless and not any(_jumps(inner, (ast.Break,)) for inner in statement.body):  # type: ignore[attr-defined]
            return True
    return False


class JumpRemoval:
    """Afterwards no loop has an `else`, and each `while` tests one variable, which its body ends by assigning."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.flags: dict[ast.AST, str] = {}
        """For an `if`, the flag that a jump in it sets. For a `for`, the flag that ends it."""
        self._numbers = itertools.count()
        body, last = function.body, function.body[-1]
        early = (node for node in walk_scope(body) if isinstance(node, ast.Return) and node is not last)
        if not any(early):
            ending = [body.pop()] if isinstance(last, ast.Return) else []
            function.body = self._block(body, ()) + ending
            return
        if not _never_ends(body):
            body = body + statements("return", last)
        template = f"{RESULT} = {RUNTIME}.ANYTHING\n{RETURNED} = False\nBODY\nreturn {RESULT}"
        function.body = statements(template, function, BODY=self._block(body, ()))

    def _block(self, body: list[ast.stmt], loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for place, statement in enumerate(body):
            if not _jumps(statement):
                done += self._statement(statement, loops)
                continue
            rest = [] if _never_ends([statement]) else body[place + 1 :]
            if isinstance(statement, ast.If) and _never_ends(statement.body):
                statement.orelse, rest = statement.orelse + rest, []
            elif isinstance(statement, ast.If) and _never_ends(statement.orelse):
                statement.body, rest = statement.body + rest, []
            done += self._statement(statement, loops)
            return done + self._unless(loops[-1].skipping if loops else RETURNED, self._block(rest, loops))
        return done

    def _unless(self, flag: str, body: list[ast.stmt], is_jump: bool = True) -> list[ast.stmt]:
        if not body:
            return []
        guard = statements(f"if {flag}: pass\nelse: BODY", body[0], BODY=body)
        if is_jump:
            self.flags[guard[0]] = flag
        return guard

    def _statement(self, statement: ast.stmt, loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        if isinstance(statement, ast.Continue):
            return statements(f"{loops[-1].skipping} = True", statement)
        if isinstance(statement, ast.Break):
            return statements(f"{loops[-1].skipping} = {loops[-1].broke} = True", statement)
        if isinstance(statement, ast.Return):
            flags = " = ".join([RETURNED, *(flag for loop in loops for flag in (loop.skipping, loop.broke))])
            value = statement.value or ast.Constant(None)
            return statements(f"{RESULT} = VALUE\n{flags} = True", statement, VALUE=value)
        if isinstance(statement, (ast.For, ast.While)):
            return self._loop(statement, loops)
        flag, can_jump = loops[-1].skipping if loops else RETURNED, _jumps(statement)
        if isinstance(statement, ast.If) and can_jump:
            self.flags[statement] = flag
        for owner, name in () if isinstance(statement, SCOPES) else list(blocks(statement)):
            setattr(owner, name, self._block(getattr(owner, name), loops))
        if isinstance(statement, ast.Try) and can_jump:
            statement.orelse = self._unless(flag, statement.orelse)
        return [statement]

    def _loop(self, statement: ast.For | ast.While, loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        number = next(self._numbers)
        loop = _Loop(f"{PREFIX}broke{number}", f"{PREFIX}skipping{number}")
        before = statements(f"{loop.broke} = False", statement)
        body = statements(f"{loop.skipping} = False", statement) + self._block(statement.body, (*loops, loop))
        if isinstance(statement, ast.While):
            going = f"{PREFIX}going{number}"
            test = f"{going} = True if TEST else False"
            before += statements(test, statement, TEST=copy.deepcopy(statement.test))
            body += statements(f"if {loop.broke}: {going} = False\nelse: {test}", statement, TEST=statement.test)
            statement.test = ast.copy_location(ast.Name(going, ast.Load()), statement)
        else:
            self.flags[statement] = loop.broke
            body = statements(loop.broke, statement) + body  # the loop reads it before each trip, so it is live
        orelse, statement.body, statement.orelse = statement.orelse, body, []
        return [*before, statement, *self._unless(loop.broke, self._block(orelse, loops), is_jump=False)]
