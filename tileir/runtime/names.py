"""What a function's bytecode reads from outside itself: `config.sizes["m"]` is a name, and two steps from it."""

from __future__ import annotations

import dis
import functools
import itertools
import types
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Home = Literal["global", "cell", "import"]

_HOMES: dict[str, Home] = dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global")
_HOMES |= dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "cell")

_CALLS = ("PRECALL", "CALL")
_ASSIGNMENTS = frozenset(f"{verb}_{place}" for verb in ("STORE", "DELETE") for place in ("GLOBAL", "DEREF", "ATTR"))
_CHANGES_OF_CONTENTS = frozenset(("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"))
_MUTATORS = frozenset(
    ("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft", "clear", "setattr")
)


class Item(NamedTuple):
    """A literal subscript, or a literal key of `get`. The other kind of step is an attribute's name."""

    key: object


CALL = "()"
"""The step of a call with no arguments, or with literal ones."""
Steps = tuple[str | Item, ...]


class Read(NamedTuple):
    home: Home
    name: str
    steps: Steps


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType) -> tuple[Read, ...]:
    """Those of its inner functions too."""
    instructions = _instructions(code)
    reads = []
    for place, instruction in enumerate(instructions):
        if instruction.opname in _HOMES:
            reads.append(Read(_HOMES[instruction.opname], instruction.argval, tuple(_steps(instructions, place + 1))))
        elif instruction.opname == "IMPORT_NAME":
            reads.append(Read("import", "." * instructions[place - 2].argval + instruction.argval, ()))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            reads += reads_of(constant)
    return tuple(dict.fromkeys(read for read in reads if read.home != "cell" or read.name in code.co_freevars))


@functools.lru_cache(maxsize=4096)
def reads_of_self(code: types.CodeType) -> tuple[Steps, ...]:
    """What a method reads of its first argument. No steps stand for all of it."""
    if not code.co_argcount or "__class__" in code.co_freevars or "locals" in code.co_names:  # `super()` takes it
        return ((),)
    instructions, name = _instructions(code), code.co_varnames[0]
    return tuple(
        tuple(_steps(instructions, place + 1)) if each.argval == name and each.opname.startswith("LOAD_FAST") else ()
        for place, each in enumerate(instructions)
        if (each.opcode in dis.haslocal or each.opcode in dis.hasfree)
        and name in (each.argval if isinstance(each.argval, tuple) else (each.argval,))
    )


@functools.lru_cache(maxsize=4096)
def writes_of(code: types.CodeType) -> frozenset[str | None]:
    """The globals, cells and attributes that it assigns, and `None` if it may change what some object holds."""
    instructions = _instructions(code)
    writes = {each.argval for each in instructions if each.opname in _ASSIGNMENTS}
    if any(each.opname in _CHANGES_OF_CONTENTS for each in instructions) or not _MUTATORS.isdisjoint(code.co_names):
        writes.add(None)
    return frozenset(writes).union(*(writes_of(each) for each in code.co_consts if isinstance(each, types.CodeType)))


def names_in(code: types.CodeType) -> Iterator[str]:
    """Every global and attribute that it names."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def _past_call(instructions: Sequence[dis.Instruction], start: int) -> int | None:
    """The place after a call of the value just loaded, if its arguments are all literals."""
    count = next(count for count in itertools.count() if instructions[start + count].opname != "LOAD_CONST")
    call = instructions[start + count]
    if call.opname not in _CALLS or call.arg != count:
        return None
    return start + count + 1 + (call.opname == "PRECALL")


def _steps(instructions: Sequence[dis.Instruction], place: int) -> Iterator[str | Item]:
    while True:
        instruction = instructions[place]
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            key = instructions[place + 1]
            if instruction.argval == "get" and key.opname == "LOAD_CONST" and _past_call(instructions, place + 1):
                yield Item(key.argval)
                return
            yield instruction.argval
            place += 1
        elif instruction.opname == "LOAD_CONST" and instructions[place + 1].opname == "BINARY_SUBSCR":
            yield Item(instruction.argval)
            place += 2
        elif (following := _past_call(instructions, place)) is not None:
            yield CALL
            place = following
        else:
            return
