"""Reads a program that comes from outside, and checks it before the compiler's own process relies on it."""

from __future__ import annotations

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

from mlir import ir

from tileir.dialect.context import plugin_ops
from tileir.dialect.parser import UNNAMED, decoded, parse_unchecked
from tileir.dialect.verifier import verify
from tileir.errors import CompileError

_FILE_NAME = re.compile(r"[^\n{]*\.mlir(bc)?")
_TRIAL = """
import pickle, sys
from tileir.dialect.context import context_with
from tileir.dialect.parser import ParseError, memory_bounded, parse_unchecked
plugin_ops, source = pickle.load(sys.stdin.buffer)
with context_with(plugin_ops), memory_bounded(source):
    try:
        parse_unchecked(source)
    except ParseError as failure:
        sys.stdout.buffer.write(failure.message.encode())
"""


def screened(given: object) -> ir.Module:
    """A verified module in the current context, of a module in any context, a path, text or bytecode."""
    file = UNNAMED
    if isinstance(given, (ir.Module, ir.Operation, ir.OpView)):
        verify(given)
        return parse_unchecked(given.operation.get_asm(enable_debug_info=True))
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _FILE_NAME.fullmatch(given)):
        file = os.fsdecode(given).encode(errors="replace").decode()
        try:
            given = Path(given).read_bytes()
        except OSError as failure:
            raise CompileError(f"cannot read {file}: {failure.strerror}") from None
    if isinstance(given, str):
        try:
            given = given.encode()
        except UnicodeEncodeError as failure:
            raise CompileError(f"the IR must be Unicode text, and has {failure.object[failure.start]!a}") from None
    if not isinstance(given, bytes):
        raise CompileError(f"expected an MLIR module or its text, bytecode or path, got {type(given).__name__}")
    _try_elsewhere(source := decoded(given, file))
    module = parse_unchecked(source, file)
    verify(module)
    return module


def _try_elsewhere(source: str | bytes) -> None:
    """MLIR's parser fails assertions on some malformed attributes, such as `array<index: 1>`."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path)}
    work = pickle.dumps((plugin_ops(), source))
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL], input=work, env=environment, capture_output=True)
    if isinstance(source, bytes) and (trial.returncode < 0 or trial.stdout):
        raise CompileError(trial.stdout.decode() or "the bytecode is not valid: MLIR's reader crashes on it")
    if trial.returncode < 0:
        raise CompileError("MLIR's parser crashes on this text. Look for an op or an attribute with a wrong type.")
