"""What a first call loads, and the work that it is spared."""

import gc
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir import dtypes
from tileir.language.promotion import FLOAT_RANGES
from tileir.runtime import binary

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


@ti.kernel
def product(a: ti.View, b: ti.View, c: ti.ViewMut):
    acc = ti.zeros((128, 128), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read((0, k), (128, 64)), b.read((k, 0), (64, 128)), acc)
    c.write((0, 0), acc)


def compiled_product():
    return product.compile(*np.zeros((3, 128, 128), np.float16), target="sm_90a")


def test_halves_that_were_rounded_in_pairs_are_stored_without_being_taken_apart():
    per_thread = compiled_product().ir("gpu")
    assert "tile.thread_narrow" in per_thread and "i16 to i32" not in per_thread


@pytest.mark.parametrize("young", [100, 0, 2**31 - 1])
def test_a_compile_sets_off_no_collection_of_old_objects_and_restores_the_thresholds(young, tmp_path, monkeypatch):
    tile_ir, usual = compiled_product().ir("tile"), gc.get_threshold()
    monkeypatch.setenv("TILEIR_CACHE_DIR", str(tmp_path))
    gc.collect()
    before = [generation["collections"] for generation in gc.get_stats()[1:]]
    gc.set_threshold(young, *usual[1:])
    try:
        binary.build(tile_ir, "cuda")
        after = [generation["collections"] for generation in gc.get_stats()[1:]]
        with pytest.raises(ti.CompileError):
            binary.build("no IR", "cuda")
        assert (after, gc.get_threshold()) == (before, (young, *usual[1:]))
    finally:
        gc.set_threshold(*usual)
