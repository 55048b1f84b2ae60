"""Checks a program that came as text from outside, before the compiler's own process relies on it."""

from __future__ import annotations

import os
import subprocess
import sys

from mlir import ir

from tileir.dialect.context import new_context
from tileir.dialect.parser import parse_unchecked
from tileir.dialect.verifier import verify, verify_unlowered
from tileir.errors import CompileError

_TRIAL = """
import sys
from tileir.dialect.context import new_context
from tileir.dialect.parser import parse_unchecked
with new_context():
    parse_unchecked(sys.stdin.buffer.read().decode())
"""


def screen(text: str) -> None:
    """Raise a `CompileError` unless `text` is valid tile IR that no pass has run on."""
    try:
        data = text.encode()
    except UnicodeEncodeError as failure:
        raise CompileError(f"the IR must be Unicode text, and has {text[failure.start]!a}") from None
    # MLIR's parser fails assertions on some malformed attributes, such as `array<index: 1>`. Let it try elsewhere.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path)}
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL], input=data, env=environment, capture_output=True)
    if trial.returncode < 0:
        raise CompileError("MLIR's parser crashes on this text. Look for an op or an attribute with a wrong type.")
    with new_context(), ir.Location.unknown():
        module = parse_unchecked(text)
        verify(module)
        verify_unlowered(module.operation)
