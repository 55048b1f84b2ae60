"""Inlines `func.call`. MLIR's own inliner moves only the ops of dialects that implement its interface in C++."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import func

from tileir.dialect import functions
from tileir.dialect.declaration import error
from tileir.dialect.structure import terminator
from tileir.dialect.verifier import walk

MAX_CALL_DEPTH = 64
MAX_INLINED_OPS = 20_000


class Inliner:
    def __init__(self) -> None:
        self._sizes: dict[func.FuncOp, int] = {}

    def flatten(self, function: func.FuncOp, callers: tuple[func.FuncOp, ...] = ()) -> int:
        """Inline every call in `function`, and give the number of ops that it then has."""
        if function not in self._sizes:
            ops, added = list(walk(function)), 0
            for call in (op for op in ops if isinstance(op, func.CallOp)):
                callee = _callee(call, (*callers, function))
                added += self.flatten(callee, (*callers, function))
                if added > MAX_INLINED_OPS:
                    raise error(call, f"inlining the calls adds more than {MAX_INLINED_OPS} ops. Use a loop.")
                _inline(call, callee)
            self._sizes[function] = len(ops) + added
        return self._sizes[function]


def _callee(call: func.CallOp, callers: tuple[func.FuncOp, ...]) -> func.FuncOp:
    name = call.callee.value
    callee = next(f for f in functions.functions(callers[0].parent) if f.sym_name.value == name)
    if len(callee.body.blocks) != 1:
        problem = "has no body" if callee.is_external else "has several blocks. Branch with scf.if"
        raise error(call, f"func.call: calls are inlined, and @{name} {problem}")
    if functions.is_kernel(callee):
        raise error(call, f"func.call: @{name} is public, so it is a kernel. Only a private function can be called.")
    if callee in callers:
        raise error(call, f"func.call: calls are inlined, and @{name} is recursive. Use a loop.")
    if len(callers) > MAX_CALL_DEPTH:
        raise error(call, f"func.call: calls nest more than {MAX_CALL_DEPTH} deep")
    return callee


def _inline(call: func.CallOp, callee: func.FuncOp) -> None:
    copy = callee.operation.clone(ip=False).opview
    for op in walk(copy):
        op.location = ir.Location.callsite(op.location, [call.location])
    for parameter, argument in zip(copy.arguments, call.operands):
        parameter.replace_all_uses_with(argument)
    for old, new in zip(call.results, terminator(copy.entry_block).operands):
        old.replace_all_uses_with(new)
    for op in list(copy.entry_block)[:-1]:
        op.move_before(call)
    copy.erase()
    call.erase()
