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


class Item(NamedTuple):
    """A subscript that is a literal. The other kind of step is an attribute's name."""

    key: object


Steps = tuple[str | Item, ...]


class Read(NamedTuple):
    home: Home
    name: str
    steps: Steps


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType) -> tuple[Read, ...]:
    """Those of its inner functions too."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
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


def names_in(code: types.CodeType) -> Iterator[str]:
    """Every global and attribute that it names."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _steps(instructions: Sequence[dis.Instruction], start: int) -> Iterator[str | Item]:
    rest = itertools.islice(instructions, start, None)
    for instruction in rest:
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.argval
        elif instruction.opname == "LOAD_CONST" and next(rest).opname == "BINARY_SUBSCR":
            yield Item(instruction.argval)
        else:
            return
