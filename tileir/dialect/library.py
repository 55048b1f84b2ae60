"""Loads the compiled dialect, which CMake builds from `native/`."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable
from importlib import resources

from mlir import ir

from tileir.dialect.declaration import capsule_pointer

_FILE = resources.files("tileir.dialect") / "libTileDialect.so"


@functools.cache
def is_built() -> bool:
    """It is not where tileir was installed without MLIR's headers."""
    return _FILE.is_file()


@functools.cache
def _loaded() -> ctypes.PyDLL:
    return ctypes.PyDLL(str(_FILE))


def load(context: ir.Context, plugin_ops: Iterable[str]) -> None:
    handle = ctypes.c_void_p(capsule_pointer(context._CAPIPtr, b"mlir.ir.Context._CAPIPtr"))
    _loaded().tileir_load_dialect(handle)
    for name in plugin_ops:
        if not context.is_registered_operation(name):
            _loaded().tileir_declare_op(handle, name.removeprefix("tile.").encode())
