"""Writes the dialect's ODS, TileOps.td, from the declarations. With --check, only compares."""

from __future__ import annotations

import argparse
import json
import re
import textwrap
from pathlib import Path

from tileir.dialect.declaration import FLAG, OPS, AttributeField, Effect, Field, Op, OperandField, ResultField

FILE = Path(__file__).resolve().parents[1] / "tileir" / "dialect" / "native" / "TileOps.td"
HEADER = '// tools/op_definitions.py writes this file from the Python classes. Do not edit it.\n\ninclude "TileBase.td"'
ODS_OF_IRDL = {
    "irdl.any": "AnyType",
    'irdl.base "!builtin.tensor"': "AnyRankedTensor",
    'irdl.base "!llvm.ptr"': "Tile_AnyPointer",
    "irdl.is !llvm.ptr": "Tile_Pointer",
}
TRAITS = {
    Effect.NONE: ["Pure"],
    Effect.ALLOCATE: [],  # it is on the result
    Effect.READ: ["MemoryEffects<[MemRead]>"],
    Effect.WRITE: ["MemoryEffects<[MemRead, MemWrite]>"],
}
TOKEN = re.compile(r" \[|\$?\w+|\S")


def definitions() -> str:
    return "\n\n".join([HEADER, *map(_definition, OPS.values())]) + "\n"


def _definition(op: type[Op]) -> str:
    base = "Tile_ViewReadOp" if _reads_view(op) else "Tile_Op"
    taken = [f"{_constraint(field)}:${name}" for name, field in op.fields.items() if not isinstance(field, ResultField)]
    lines = [f"let summary = {json.dumps((op.__doc__ or '').partition(chr(10))[0], ensure_ascii=False)};"]
    if taken:
        lines.append(f"let arguments = (ins {', '.join(taken)});")
    if made := _result_of(op):
        kind = f'Res<{_constraint(made)}, "", [MemAlloc]>' if op.effect == Effect.ALLOCATE else _constraint(made)
        lines.append(f"let results = (outs {kind}:{_variable(made)});")
    if op.has_folder:
        lines.append("let hasFolder = 1;")
    lines = [lines[0], *(line for long in lines[1:] for line in _wrapped(long))]
    lines += ["let assemblyFormat = [{", *(f"  {line}" for line in _format(op)), "}];"]
    head = f'def Tile_{op.__name__} : {base}<"{op.OPERATION_NAME.removeprefix("tile.")}", [{_traits(op)}]> {{'
    return "\n".join([*_wrapped(head), *(f"  {line}" for line in lines), "}"])


def _reads_view(op: type[Op]) -> bool:
    return op.effect == Effect.READ and "view" in op.fields


def _traits(op: type[Op]) -> str:
    traits = [] if _reads_view(op) else list(TRAITS[op.effect]) if op.speculatable else ["NoMemoryEffect"]
    if op.segmented:
        traits.append("AttrSizedOperandSegments")
        if singles := [number for number, field in enumerate(op.operand_fields) if field.arity == "single"]:
            traits.append(f"Tile_SingleOperands<{singles}>")
    return ", ".join(traits)


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, 116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _result_of(op: type[Op]) -> ResultField | None:
    return next((field for field in op.fields.values() if isinstance(field, ResultField)), None)


def _variable(made: ResultField) -> str:
    return "$outputs" if made.arity == "variadic" else "$result"


def _constraint(field: Field) -> str:
    if isinstance(field, AttributeField):
        return "AnyAttr" if field.required else "OptionalAttr<AnyAttr>"
    assert isinstance(field, (OperandField, ResultField))
    irdl = field.constraint.irdl
    if irdl in ODS_OF_IRDL:
        kind = ODS_OF_IRDL[irdl]
    elif irdl.startswith("irdl.is "):
        kind = field.constraint.spelling.upper()
    else:
        kind = "Tile_" + irdl.removeprefix("irdl.base @tile::@").title().replace("_", "")
    return {"single": kind, "optional": f"Optional<{kind}>", "variadic": f"Variadic<{kind}>"}[field.arity]


def _is_list(field: Field) -> bool:
    return isinstance(field, OperandField) and field.arity == "variadic"


def _clause(field: Field) -> str:
    return f"{field.name} [${field.name}]" if _is_list(field) else f"{field.name} ${field.name}"


def clauses(op: type[Op]) -> tuple[str, list[Field]]:
    """What the op's text always has, spelt as `Op.syntax` is, and the fields that may follow in any order.

    An op without a `syntax` starts with its leading operands, and shows its lists of operands even when empty.
    """
    leading = [f"${field.name}" for field in op.operand_fields[: op._leading_singles]]
    start = op.syntax or ", ".join(leading)
    named = re.findall(r"\$(\w+)", start)
    rest = [field for name, field in op.fields.items() if name not in named and not isinstance(field, ResultField)]
    always = [field for field in rest if field.default is Field.default and not (op.syntax and _is_list(field))]
    optional = sorted((field for field in rest if field not in always), key=lambda f: isinstance(f, AttributeField))
    return " ".join([start, *map(_clause, always)]).strip(), optional


def _format(op: type[Op]) -> list[str]:
    always, optional = clauses(op)
    lines = _wrapped(_elements(op, always))
    choices = [_elements(op, _clause(field), is_optional_clause=True) for field in optional]
    if choices:
        lines += [f"oilist({choices[0]}", *(f"     | {choice}" for choice in choices[1:])]
        lines[-1] += ")"
    return [*lines, f"attr-dict{_result_types(op)}"]


def _elements(op: type[Op], syntax: str, is_optional_clause: bool = False) -> str:
    def element(token: str) -> str:
        if not token.startswith("$"):
            return "` ` `[`" if token == " [" else f"`{token}`"
        field = op.fields[token[1:]]
        if isinstance(field, OperandField):
            directive = "Values" if _is_list(field) else "Value"
            return token if field.constraint.spelling else f"custom<{directive}>({token}, type({token}))"
        assert isinstance(field, AttributeField)
        if field.codec is FLAG:
            return f"`` custom<Flag>({token})"
        if not (field.required or is_optional_clause):
            return f"(custom<WordIfAny>({token})^)?"
        return f"custom<{'Word' if field.codec.is_word else 'Plain'}>({token})"

    return " ".join(map(element, TOKEN.findall(syntax)))


def _result_types(op: type[Op]) -> str:
    made = _result_of(op)
    if made is None or (made.constraint.spelling and made.arity == "single"):
        return ""
    if made.like:
        return f" `` custom<TypeLike>(ref(type(${made.like})), type({_variable(made)}))"
    return " (`:` type($outputs)^)?" if made.arity == "variadic" else " `:` qualified(type($result))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the file is out of date")
    if not parser.parse_args().check:
        FILE.write_text(definitions(), encoding="utf-8")
    elif FILE.read_text(encoding="utf-8") != definitions():
        raise SystemExit(f"{FILE.name} is out of date. Run: python tools/op_definitions.py")


if __name__ == "__main__":
    main()
