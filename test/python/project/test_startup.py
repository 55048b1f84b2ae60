"""What a first call loads, and the table that spares it a slow import."""

import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from tileir import dtypes
from tileir.language.promotion import FLOAT_RANGES

from support.paths import ROOT

SCRIPT = """
import sys
import numpy as np
import tileir as ti

@ti.kernel
def scale(x: ti.ViewMut):
    x.write((0,), x.read_masked((0,), (4,), fill=1.5).astype(ti.bf16) * -2.5)

scale[1](x := np.arange(4, dtype=np.float16))
assert x.tolist() == [0, -2.5, -5, -7.5], x
assert "ml_dtypes" not in sys.modules
"""


def test_a_kernel_on_numpys_own_types_does_not_import_ml_dtypes(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.ALL if dtype.is_float], ids=str)
def test_the_ranges_of_floats_are_numpys(dtype):
    info = ml_dtypes.finfo(np.dtype(dtype.numpy_name))
    assert FLOAT_RANGES[dtype] == (float(info.max), info.nmant)


def test_the_language_names_only_modules_that_the_dialect_imports():
    """Another is there once a first kernel has compiled, so only a program's first kernel would fail on it."""
    source = "".join(path.read_text() for path in (ROOT / "tileir" / "language").rglob("*.py"))
    named = sorted(set(re.findall(r"(?<![\w.])dialect\.(\w+)\.\w", source)))
    script = f"from tileir import dialect; print([name for name in {named} if not hasattr(dialect, name)])"
    assert named and subprocess.check_output([sys.executable, "-P", "-c", script], text=True, timeout=120) == "[]\n"
