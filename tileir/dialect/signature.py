"""What a kernel takes. Per-thread code no longer shows that, so it keeps a copy in `tile.signature`."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any

from mlir import ir
from mlir.dialects import func

from tileir import dtypes
from tileir.dialect import functions
from tileir.dialect.declaration import error
from tileir.dialect.types import ViewType, dtype_of, is_view, member_of, without_index
from tileir.dialect.verifier import START_AGAIN
from tileir.dtypes import DType
from tileir.facts import ArrayFacts, IntFacts, MemberFacts

SIGNATURE = "tile.signature"
_DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}


@dataclass(frozen=True)
class Parameter:
    dtype: DType
    shape: tuple[int | None, ...] | None
    """`None` for a scalar."""
    writable: bool
    facts: ArrayFacts | IntFacts
    is_list: bool = False


def signature_of(kernel: ir.OpView) -> tuple[str, list[Parameter]]:
    """The name and the parameters of a `func.func`, or of the `gpu.module` that it became."""
    if isinstance(kernel, func.FuncOp):
        arguments = kernel.type.inputs, functions.facts_of(kernel), functions.unsigned_arguments(kernel)
        return kernel.sym_name.value, list(map(_parameter, *arguments))
    try:
        fields = json.loads(kernel.attributes[SIGNATURE].value)
        return fields["name"], [_from_fields(**parameter) for parameter in fields["parameters"]]
    except (KeyError, ValueError, TypeError, AttributeError):
        raise error(kernel, f"this gpu.module has no valid `{SIGNATURE}` to say what it takes. {START_AGAIN}") from None


def signature_attribute(kernel: func.FuncOp) -> ir.Attribute:
    name, parameters = signature_of(kernel)
    fields = [vars(each) | {"dtype": each.dtype.name, "facts": asdict(each.facts)} for each in parameters]
    return ir.StringAttr.get(json.dumps({"name": name, "parameters": fields}))


def _parameter(kind: ir.Type, facts: ArrayFacts | IntFacts, is_unsigned: bool) -> Parameter:
    if view := ViewType.of(kind) if is_view(kind) else member_of(kind):
        return Parameter(view.dtype, view.shape, view.access == "mut", facts, is_list=not is_view(kind))
    return Parameter(dtypes.u64 if is_unsigned else dtype_of(without_index(kind)), None, False, facts)


def _from_fields(
    dtype: str, shape: list[int | None] | None, writable: bool, facts: dict[str, Any], is_list: bool = False
) -> Parameter:
    facts = {name: tuple(value) if isinstance(value, list) else value for name, value in facts.items()}
    if shape is None:
        return Parameter(_DTYPES[dtype], None, writable, IntFacts(**facts))
    return Parameter(_DTYPES[dtype], tuple(shape), writable, (MemberFacts if is_list else ArrayFacts)(**facts), is_list)
