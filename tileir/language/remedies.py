"""What to tell a user whose Python asks a run-time value for something that only a compile-time one has."""

from __future__ import annotations

import ast
import itertools
import linecache
from types import FrameType

import tileir
from tileir.language import tracing

_TRUTH = "It can steer `if` and `while` in a kernel, or in a helper marked @ti.function; elsewhere, use ti.where."
_ASSERT = "`assert` can test it in a kernel, or in a helper marked @ti.function."
_INTEGER = "Make it a keyword-only parameter, or the index of a ti.static_range loop."
_FLOAT = "Use astype and the functions of tileir."
_RANGE = (
    "The range of a run-time value works only written out as `for i in range(...):`, in a kernel or a helper marked "
    "@ti.function. Put a choice in its bounds, as in `range(n if c else m)`, reverse it with a step of -1, and compute "
    "from `i` what enumerate or zip would give. A list or a comprehension needs compile-time bounds."
)
PRINTING = (
    'To print a run-time value, pass it by itself: `ti.print("n is", n)`. In a kernel or a @ti.function helper, an '
    "f-string that is itself an argument of ti.print works too."
)


def _source_at(frame: FrameType, instruction: int) -> tuple[bytes, bytes]:
    """The source of what an instruction evaluates, and first what precedes it on its line."""
    first, last, start, end = next(itertools.islice(frame.f_code.co_positions(), instruction // 2, None))
    if first is None or last is None or start is None:
        return b"", b""
    name = frame.f_code.co_filename
    lines = [linecache.getline(name, number, frame.f_globals).encode() for number in range(first, last + 1)]
    lines[-1] = lines[-1][:end]
    return lines[0][:start], b"".join(lines)[start:]


def expression_at(frame: FrameType, instruction: int) -> ast.expr | None:
    _, source = _source_at(frame, instruction)
    try:
        return ast.parse(b"(" + source + b")", mode="eval").body if source else None
    except (SyntaxError, ValueError):  # a statement
        return None


def _running_expression() -> ast.expr | None:
    frame = tracing.user_frame()
    return expression_at(frame, frame.f_lasti)


def _no_source() -> str | None:
    reason = tracing.current().no_source.get(tracing.user_frame().f_code)
    return reason and f"Run-time control flow needs the function's source, and {reason}."


def for_truth() -> str:
    frame = tracing.user_frame()
    if b"".join(_source_at(frame, frame.f_lasti)).lstrip().startswith((b"assert ", b"assert(")):
        return _no_source() or _ASSERT
    match _running_expression():
        case ast.Call(func=ast.Name(id="any" | "all" | "sorted" as name)):
            return f"For the elements of a tile, use ti.{name.removesuffix('ed')}. {_no_source() or _TRUTH}"
    return _no_source() or _TRUTH


def for_integer() -> str:
    match _running_expression():
        case ast.Call(func=ast.Name(id="range") | ast.Attribute(attr="range")):
            return f"{_RANGE} {_no_source() or ''}".rstrip()
        case ast.BinOp(op=ast.Mod()):  # a tile's own `%` asks for no number, so this one formats text
            return PRINTING
        case ast.Subscript():
            return f"A list of tiles takes a run-time index once ti.stack has made it a tile. {_INTEGER}"
        case None:
            return _no_source() or f"{_INTEGER} {_RANGE}"
    return f"{_INTEGER} {_no_source() or ''}".rstrip()


def for_float() -> str:
    match _running_expression():
        case ast.BinOp(op=ast.Mod()):
            return PRINTING
        case ast.Call(func=ast.Attribute(value=ast.Name(id="math"), attr=name)) if name in tileir.__all__:
            return f"Use ti.{name}."
    return _FLOAT
