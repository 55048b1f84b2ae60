"""Better words for the usual mistakes in an op's text. MLIR's parser says only which token it expected."""

from __future__ import annotations

import re

from tileir.dialect.declaration import OPS, Field
from tileir.dialect.verifier import START_AGAIN

OP_IN_OWN_SYNTAX = re.compile(r"^ *(?:%[^=\n]*= *)?(tile\.\w+)", re.MULTILINE)
ONLY_GENERIC = (
    "tileir was installed without MLIR's headers, so it reads tile ops only in the generic form. Install it with "
    "pip's build isolation, or convert the text elsewhere with `tileir-opt --mlir-print-op-generic`."
)
_MADE_BY_EARLIER_PASSES = re.compile(r"\btile\.(update|new_turns|take_turn|pass_turn|turns)\b")


def explained(message: str, line: str, column: int) -> str:
    """`message` is about that column of `line`, counted in bytes from 1."""
    if gone := _MADE_BY_EARLIER_PASSES.search(line):
        return f"{message}. Only an earlier release's passes made {gone[0]}. {START_AGAIN}"
    named = OP_IN_OWN_SYNTAX.match(line)
    if named is None or named[1] not in OPS:
        return message
    op, rest = OPS[named[1]], line.encode()[max(column - 1, 0) :].decode(errors="ignore").lstrip()
    if message == "expected operation name in quotes" and rest.startswith(":"):
        return f"{named[1]} takes no type here. Only a result has one, and only where it is not fixed."
    if message in ("expected ']'", "expected SSA operand") and re.match(r"-?\d", rest):
        return "a value belongs here, such as one from arith.constant, and not a number"
    word = re.match(r"[a-z_]\w*(?![\w.<])", rest)
    if word and (message == "expected ':'" or f"custom op '{word[0]}' is unknown" in message):
        optional = ", ".join(name for name, field in op.fields.items() if field.default is not Field.default)
        if optional and not op.is_from_plugin():
            return f"`{word[0]}` cannot stand here in {named[1]}. Before its type, it may have: {optional}"
    return message
