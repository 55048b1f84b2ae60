"""Writes the op reference at the end of docs/dialect.md, from the declarations. With --check, only compares."""

from __future__ import annotations

import argparse
import inspect
import re
import sys
from pathlib import Path

from tileir.dialect.declaration import OPS, AttributeField, Effect, Field, Op, OperandField, ResultField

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
    "wgmma_ops": "Dots by wgmma",
    "thread_ops": "Per-thread ops",
    "warp_ops": "Warp-wide ops",
    "checker_ops": "The checker's ops",
}


def reference() -> str:
    modules = {op.__module__.rpartition(".")[2] for op in OPS.values()}
    if untitled := modules - TITLES.keys():
        raise SystemExit(f"give {min(untitled)} a title in {__file__}")
    sections = []
    for name, title in TITLES.items():
        module = sys.modules[f"tileir.dialect.{name}"]
        sections += [f"## {title}", inspect.cleandoc(module.__doc__ or "")]
        sections += [_describe(op) for op in OPS.values() if op.__module__ == module.__name__]
    return "\n\n".join(sections) + "\n"


def _describe(op: type[Op]) -> str:
    """The op's own meaning comes first, then what it shares with its family."""
    family = op.__mro__[: op.__mro__.index(Op)]
    meanings = [inspect.cleandoc(kind.__doc__) for kind in family if kind.__doc__]
    parts = [f"### `{op.OPERATION_NAME}`", *meanings]
    if op.effect != Effect.NONE:
        parts.append(f"Effect: {op.effect.value}.")
    if op.fields:
        parts.append("\n".join(["| Field | Kind | Takes |", "|---|---|---|", *map(_row, op.fields.values())]))
    return "\n\n".join(parts)


def _row(field: Field) -> str:
    if isinstance(field, AttributeField):
        kind, takes = "attribute", field.codec.summary
        if not field.required:
            takes += "; optional" if field.default in (None, (), "") else f"; default `{_spelt(field.default)}`"
    else:
        assert isinstance(field, (OperandField, ResultField))
        noun = "operand" if isinstance(field, OperandField) else "result"
        kind = {"single": noun, "optional": f"optional {noun}", "variadic": f"{noun}s"}[field.arity]
        takes = re.sub(r"![\w.]+", r"`\g<0>`", field.constraint.summary)
    return f"| `{field.name}` | {kind} | {re.sub(r'vector<[^>]+>', _as_code, takes)} |"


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
