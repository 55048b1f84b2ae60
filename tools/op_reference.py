"""Writes the op reference at the end of docs/dialect.md, from the declarations. With --check, only compares."""

from __future__ import annotations

import argparse
import ast
import dataclasses
import functools
import inspect
import itertools
import re
import sys
from pathlib import Path

from mlir import ir

from tileir import dialect as tile
from tileir.dialect import functions, tile_ops, view_ops
from tileir.dialect.declaration import OPS, AttributeField, Effect, Field, Op, OperandField, ResultField, source_line
from tileir.dialect.parser import parse_unchecked
from tileir.dialect.verifier import walk
from tileir.facts import ArrayFacts, IntFacts

EXAMPLES = Path(__file__).with_name("op_examples.mlir")
PAGE = Path(__file__).resolve().parents[1] / "docs" / "dialect.md"
MARKER = "<!-- tools/op_reference.py writes the rest of this page. -->"
TITLES = {
    "view_ops": "Views",
    "access_ops": "Accesses and hardware",
    "tile_ops": "Tiles and scalars",
    "order_ops": "Order and choice",
    "folded_ops": "Accesses that passes make",
    "arithmetic_ops": "Arithmetic that passes make",
    "pipe_ops": "Roles, pipes and ping-pong",
    "mailbox_ops": "Messages to the producer",
    "wgmma_ops": "Dots by wgmma",
    "thread_ops": "Per-thread ops",
    "warp_ops": "Warp-wide ops",
    "checker_ops": "The checker's ops",
}
FOR_THE_COMPILER = (
    view_ops.ViewOp,
    view_ops.LayerOp,
    view_ops.CallBackedOp,
    tile_ops.ElementwiseOp,
    tile_ops.RearrangeOp,
)
"""Families whose docstrings tell a reader of the page nothing."""
BUILDERS = {getattr(getattr(tile, name), "__wrapped__", None): name for name in tile.__all__}


def reference() -> str:
    modules = {op.__module__.rpartition(".")[2] for op in OPS.values()}
    if untitled := modules - TITLES.keys():
        raise SystemExit(f"give {min(untitled)} a title in {__file__}")
    text = EXAMPLES.read_text(encoding="utf-8")
    examples, aliases = _examples(text), "\n".join(re.findall(r"^!.*", text, re.MULTILINE))
    sections = [*_facts(), "## Types in the examples", f"```mlir\n{aliases}\n```"]
    for name, title in TITLES.items():
        module = sys.modules[f"tileir.dialect.{name}"]
        ops = [op for op in OPS.values() if op.__module__ == module.__name__]
        sections += [f"## {title}", inspect.cleandoc(module.__doc__ or ""), *_shared_meanings(ops)]
        sections += [_describe(op, examples.get(op)) for op in ops]
    return "\n\n".join(sections) + "\n"


def _examples(text: str) -> dict[type[Op], str]:
    """Each is parsed and verified."""
    lines, found = text.splitlines(), {}
    with tile.new_context(), ir.Location.unknown():
        module = parse_unchecked(text, str(EXAMPLES))
        tile.verify(module)
        for op in walk(module.operation):
            if isinstance(op, Op):
                shown = [lines[source_line(op).line - 1].strip()]
                if "function" in op.attributes and isinstance(op.attributes["function"], ir.FlatSymbolRefAttr):
                    start = source_line(functions.callee(op, op.function)).line - 1
                    shown = [*lines[start : lines.index("}", start) + 1], *shown]
                found.setdefault(type(op), "\n".join(shown))
    return found


def _facts() -> list[str]:
    parts = ["## Facts", "The entries of an argument's `tile.facts`. One that is left out has its default."]
    for record, of in ((ArrayFacts, "a view"), (IntFacts, "an integer")):
        rows = [
            f"| `{field.name}` | `{_spelt(field.default)}` | {_field_docs(record).get(field.name, '')} |"
            for field in dataclasses.fields(record)
        ]
        parts.append("\n".join([f"| Fact of {of} | Default | Meaning |", "|---|---|---|", *rows]))
    return [*parts, inspect.cleandoc(ArrayFacts.__doc__ or "")]


@functools.cache
def _field_docs(kind: type) -> dict[str, str]:
    """The docstrings under a class's own fields, which Python does not keep."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _families(op: type[Op]) -> tuple[type, ...]:
    return op.__mro__[1 : op.__mro__.index(Op)]


def _shared_meanings(ops: list[type[Op]]) -> list[str]:
    """What a family of ops has in common, said once."""
    paragraphs = []
    for family in dict.fromkeys(family for op in ops for family in _families(op)):
        if family.__doc__ and family not in FOR_THE_COMPILER:
            members = ", ".join(f"`{op.OPERATION_NAME}`" for op in ops if issubclass(op, family))
            paragraphs.append(f"**{members}.**\n{inspect.cleandoc(family.__doc__)}")
    return paragraphs


def _describe(op: type[Op], example: str | None) -> str:
    parts = [f"### `{op.OPERATION_NAME}`", inspect.cleandoc(op.__doc__ or "")]
    if op.effect != Effect.NONE:
        parts.append(f"Effect: {op.effect.value}.")
    if example:
        parts.append(f"```mlir\n{example}\n```")
    elif op.syntax:
        parts.append(f"Its text starts `{op.OPERATION_NAME} {op.syntax}`.")
    if op in BUILDERS:
        taken = [field for field in op.fields.values() if not getattr(field, "fixed", False)]
        parameters = [field.name + f"={field.default!r}" * (field.default is not Field.default) for field in taken]
        parts.append(f"Builder: `tile.{BUILDERS[op]}({', '.join(parameters)})`, or the class `tile.{op.__name__}`.")
    if op.fields:
        docs = {name: doc for kind in (*_families(op), op) for name, doc in _field_docs(kind).items()}
        rows = [_row(field, docs.get(name)) for name, field in op.fields.items()]
        parts.append("\n".join(["| Field | Kind | Takes |", "|---|---|---|", *rows]))
    return "\n\n".join(filter(None, parts))


def _row(field: Field, meaning: str | None) -> str:
    if isinstance(field, AttributeField):
        kind, takes = "attribute", field.codec.summary
        if not field.required:
            takes += "; optional" if field.default in (None, (), "") else f"; default `{_spelt(field.default)}`"
    else:
        assert isinstance(field, (OperandField, ResultField))
        noun = "operand" if isinstance(field, OperandField) else "result"
        kind = {"single": noun, "optional": f"optional {noun}", "variadic": f"{noun}s"}[field.arity]
        takes = re.sub(r"![\w.]+", r"`\g<0>`", field.constraint.description or field.constraint.summary)
    takes = re.sub(r"vector<[^>]+>", _as_code, takes)
    return f"| `{field.name}` | {kind} | {f'{takes}. {meaning}' if meaning else takes} |"


def _as_code(match: re.Match[str]) -> str:
    return f"`{match[0]}`"


def _spelt(default: object) -> str:
    return str(list(default) if isinstance(default, tuple) else default).lower()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    present = PAGE.read_text(encoding="utf-8")
    current = f"{present.partition(MARKER)[0]}{MARKER}\n\n{reference()}"
    if not parser.parse_args().check:
        PAGE.write_text(current, encoding="utf-8")
    elif present != current:
        raise SystemExit(f"{PAGE.name} is out of date. Run: python tools/op_reference.py")


if __name__ == "__main__":
    main()
