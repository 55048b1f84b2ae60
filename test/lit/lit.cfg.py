"""Run with `lit test/lit`."""

import atexit
import os
import shutil
import tempfile

from tileir.opt.lit_suite import configure

config = globals()["config"]
config.name = "tileir"
config.test_source_root = os.path.dirname(__file__)

# Keep lit's scratch files out of the checkout. The folder goes when the run ends.
config.test_exec_root = tempfile.mkdtemp(prefix="tileir-lit-")
atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

config.substitutions.append(("%examples", os.path.join(config.test_source_root, os.pardir, os.pardir, "examples")))
configure(config)
