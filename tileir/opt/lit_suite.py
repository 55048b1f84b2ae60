"""Sets up a lit suite, tileir's own or one outside the tree. Its `lit.cfg.py` calls `configure(config)`."""

from __future__ import annotations

import os
import shlex
import sys
from importlib import resources
from typing import Any

import lit.formats


def configure(config: Any) -> None:
    """Run the `.mlir` and `.test` files under the configuration's folder, with the tools of the Python that runs lit.

    `RUN` lines may use `tileir-opt`, `tileir-run` and `%python`, and LLVM's `FileCheck`, `count` and `split-file`.
    """
    config.suffixes = [".mlir", ".test"]
    config.excludes = ["Inputs"]
    config.test_format = lit.formats.ShTest()
    python = f"{shlex.quote(sys.executable)} -P"  # -P keeps the working folder off the path
    config.substitutions += [
        (r"(?<![\w/-])tileir-opt(?![\w:])", f"{python} -m tileir.opt"),
        (r"(?<![\w/-])tileir-run(?![\w:])", f"{python} -m tileir.opt.runner"),
        ("%python", python),
    ]
    # lit starts the tests with only a few variables.
    config.environment |= {name: value for name, value in os.environ.items() if name.startswith(("TILEIR_", "PYTHON"))}
    config.environment["PATH"] = os.pathsep.join([str(resources.files("llvm") / "bin"), config.environment["PATH"]])
