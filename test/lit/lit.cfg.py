"""Run with `lit test/lit`. The tools are those of the Python that runs lit, so the PATH does not matter."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile

import lit.formats

config = globals()["config"]
config.name = "tileir"
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)

# Keep lit's scratch files out of the checkout. The folder goes when the run ends.
config.test_exec_root = tempfile.mkdtemp(prefix="tileir-lit-")
atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

# -P keeps the working folder off the path, so that the installed package is the one tested.
_python = f"{shlex.quote(sys.executable)} -P"
config.substitutions += [
    (r"(?<![\w/-])tileir-opt(?![\w:])", f"{_python} -m tileir.opt"),
    (r"\bfilecheck\b", f"{_python} -m filecheck"),
    ("%examples", os.path.join(config.test_source_root, os.pardir, os.pardir, "examples")),
]
if "PYTHONPATH" in os.environ:
    config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
