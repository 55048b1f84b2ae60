"""`--load-pass-plugin`: a Python file whose passes and ops register themselves when it runs."""

from __future__ import annotations

import sys
import traceback
import types
from collections.abc import Sequence
from pathlib import Path

from mlir import ir

from tileir.dialect import new_context
from tileir.dialect.declaration import OPS
from tileir.opt.diagnostics import Diagnostic, Position, describe
from tileir.opt.supervisor import Activity
from tileir.passes.base import PASSES


def load_all(paths: Sequence[str], activity: Activity) -> None:
    for path in paths:
        activity.begin(Position(path), "loading this plugin")
        with new_context(), ir.Location.unknown():  # it may make types as it loads
            _load(path)


def _load(path: str) -> None:
    try:
        source = Path(path).read_bytes()
    except OSError as failure:
        raise Diagnostic(Position(path), f"cannot read the plugin: {failure.strerror}") from None
    known, known_ops = dict(PASSES), dict(OPS)
    module = types.ModuleType(f"tileir_plugin_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as failure:
        raise Diagnostic(_position(failure, path), f"the plugin failed to load: {describe(failure)}") from None
    if taken := [name for name, kind in known.items() if PASSES[name] is not kind]:
        PASSES.update(known)
        raise Diagnostic(Position(path), f"there is already a pass named {taken[0]}. Give this one another name.")
    if known == PASSES and known_ops == OPS:
        remedy = 'Subclass tileir.passes.Pass with a name, as in `class Mine(Pass, name="mine")`.'
        raise Diagnostic(Position(path), f"the plugin declares no pass and no op. {remedy}")


def _position(failure: BaseException, path: str) -> Position:
    if isinstance(failure, SyntaxError) and failure.filename == path:
        return Position(path, failure.lineno or 1, max(failure.offset or 1, 1))
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == path]
    return Position(path, frames[-1].lineno or 1, (frames[-1].colno or 0) + 1) if frames else Position(path)
