"""The dialect in IRDL, for installs without the compiled one. Its ops have no traits, and only the generic form."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from mlir import ir

from tileir.dialect.declaration import OPS, AttributeField, Op, OperandField, ResultField
from tileir.dialect.types import HANDLE_TYPES

_TYPES = [
    'irdl.type @view { %0 = irdl.base "!builtin.tensor" %1 = irdl.is "const" %2 = irdl.is "mut" %3 = irdl.is "shared"'
    " %4 = irdl.any_of(%1, %2, %3) irdl.parameters(cells: %0, access: %4) }",
    "irdl.type @list { %0 = irdl.base @tile::@view irdl.parameters(member: %0) }",
    *(f"irdl.type @{name} {{ }}" for name in HANDLE_TYPES),
    "irdl.attribute @registers { %0 = irdl.any %1 = irdl.any %2 = irdl.any"
    " irdl.parameters(registers: %0, lanes: %1, warps: %2) }",
    "irdl.attribute @panels { %0 = irdl.any %1 = irdl.any irdl.parameters(padded: %0, inner_panel_swizzle: %1) }",
]


def of_op(op: type[Op]) -> str:
    lines, attribute_list = [], []
    operand_list: list[str] = []
    result_list: list[str] = []
    for name, field in op.fields.items():
        if isinstance(field, (OperandField, ResultField)):
            lines.append(f"%{name} = {field.constraint.irdl}")
            (operand_list if isinstance(field, OperandField) else result_list).append(f"{name}: {field.arity} %{name}")
        elif isinstance(field, AttributeField) and field.required:
            lines.append(f"%{name} = irdl.any")
            attribute_list.append(f'"{name}" = %{name}')
    lines += [f"irdl.operands({', '.join(operand_list)})", f"irdl.results({', '.join(result_list)})"]
    if attribute_list:
        lines.append(f"irdl.attributes {{{', '.join(attribute_list)}}}")
    return f"irdl.operation @{op.OPERATION_NAME.removeprefix('tile.')} {{ {' '.join(lines)} }}"


@functools.cache
def _own_ops() -> tuple[str, ...]:
    return tuple(of_op(op) for op in OPS.values() if not op.is_from_plugin())


def of_dialect(plugin_ops: Iterable[str]) -> str:
    return "\n  ".join(["irdl.dialect @tile {", *_TYPES, *_own_ops(), *plugin_ops]) + "\n}"


def load(context: ir.Context, plugin_ops: Iterable[str]) -> None:
    from mlir.dialects import irdl  # slow to import, and seldom needed

    irdl.load_dialects(ir.Module.parse(of_dialect(plugin_ops), context))
