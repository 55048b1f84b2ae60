"""Habits from Triton, NumPy and PyTorch: each error gives tileir's spelling, at the user's line."""

import math
import re
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import tileir as ti

from support.paths import ROOT

X = np.arange(8, dtype=np.float32)
READ = "Read a tile from it first"


@ti.kernel
def use(x: ti.ViewMut, *, body):
    body(x, x.read((0,), (8,)))


def refusal(body, error=ti.CompileError):
    with pytest.raises(error) as caught:
        use[1](X.copy(), body=body)
    assert caught.value.where == (__file__, body.__code__.co_firstlineno)
    assert not re.search(r"Strided|Argument|TypeError", caught.value.message)
    return caught.value.message


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (lambda x, t: x[0:8] + 1, f"`+` takes tiles and numbers, not a view. {READ}"),
        (lambda x, t: np.float32(2) * x, READ),
        (lambda x, t: -x, READ),
        (lambda x, t: x @ x, READ),
        (lambda x, t: x[0] & 1, READ),
        (lambda x, t: x[0] < 1, READ),
        (lambda x, t: x[0] == 0, READ),
        (lambda x, t: x[0] != 0, READ),
        (lambda x, t: float(x[0]), READ),
        (lambda x, t: range(x[0]), READ),
        (lambda x, t: 1 if x[0] else 2, "Read the cell first"),
        (lambda x, t: len(x), "shape[0]"),
        (lambda x, t: x[0:8].sum(), "a view has no `sum`: read a tile"),
        (lambda x, t: x.astype(ti.f16), "read a tile"),
        (lambda x, t: x.stride(0), "its own strides"),
        (lambda x, t: x.read_chekced(), "use .read_checked."),
        (lambda x, t: x.dtype.element_ty, "type of its elements"),
        (lambda x, t: np.exp(x[0:8]), "NumPy cannot compute with a view: read a tile"),
        (lambda x, t: np.exp(t), "NumPy cannot compute with a run-time value: use ti.exp."),
        (lambda x, t: np.sum(t), "use ti.sum."),
        (lambda x, t: np.where(t > 0, t, 0), "use ti.where."),
        (lambda x, t: np.arctanh(t), "the functions of tileir"),
        (lambda x, t: np.sort(t), "NumPy cannot compute with a run-time value: use ti.sort."),
        (lambda x, t: np.argsort(t), "use ti.argsort."),
        (lambda x, t: np.clip(t, 0, 1), "use ti.clip."),
        (lambda x, t: np.mean(t), "use ti.mean."),
        (lambda x, t: np.round(t), "use ti.round."),
        (lambda x, t: math.log1p(t[0]), "Use ti.log1p."),
        (lambda x, t: math.trunc(t[0]), "Use ti.trunc."),
        (lambda x, t: math.gamma(t[0]), "the functions of tileir"),
        (lambda x, t: sorted(t), "use ti.sort."),
        (lambda x, t: all(t > 0), "use ti.all."),
        (lambda x, t: 1 if t > 0 else 2, "ti.any and ti.all"),
        (lambda x, t: ti.sort(t, reverse=True), "use `descending`"),
        (lambda x, t: ti.bincount(t, minlength=4), "use `bins`"),
        (lambda x, t: ti.bincount(t, 4, mask=t > 0), "ti.where(mask, x, -1)"),
        (lambda x, t: ti.atomic_or(x, t), "use a view's atomic_or."),
        (lambda x, t: ti.device_assert(t > 0), "use assert."),
        (lambda x, t: np.float16(t), "astype"),
        (lambda x, t: t.to(ti.f16), "a tile has no `to`: use .astype(dtype)"),
        (lambda x, t: t.half(), "use .astype(ti.f16)."),
        (lambda x, t: t.sum(), "a tile has no `sum`: use ti.sum."),
        (lambda x, t: t.sigmoid(), "use ti.sigmoid."),
        (lambda x, t: t.size(0), ".shape[axis]"),
        (lambda x, t: t.write((0,), t), "belongs to views"),
        (lambda x, t: t.nonsense, "choose from T, astype"),
        (lambda x, t: round(t), "use ti.round"),
        (lambda x, t: x.read((0,), (8,), boundary_check=(0,)), "takes no `boundary_check`: read_checked tests"),
        (lambda x, t: x.write((0,), t, boundary_check=(0,)), "write_checked tests"),
        (lambda x, t: x.read_checked((0,), (8,), other=1), "use read_masked(pos, shape, fill=...)"),
        (lambda x, t: x.read_masked((0,), (8,), other=1), "use `fill`"),
        (lambda x, t: x.atomic_add((0,), t, sem="relaxed"), "use `order`"),
        (lambda x, t: x.read((0,), (8,), cache_modifier=".ca"), "use `cache`"),
        (lambda x, t: x.read((0,), (8,), volatile=True), "its parameters are pos, shape, mask, cache."),
        (lambda x, t: ti.sum(t, dim=0), "use `axis`"),
        (lambda x, t: ti.load(x, mask=t > 0), "read_checked"),
        (lambda x, t: ti.program_id(0), "use ti.block_id."),
    ],
)
def test_the_error_has_a_remedy(body, remedy):
    assert remedy in refusal(body)


def test_load_is_not_tritons():
    assert re.search("not a view.*read_checked", refusal(lambda x, t: ti.load(x), ti.LaunchError))


def test_pytorchs_functions():
    torch = pytest.importorskip("torch")
    assert refusal(lambda x, t: torch.exp(t)) == "PyTorch cannot compute with a run-time value: use ti.exp."
    assert "read a tile" in refusal(lambda x, t: torch.exp(x))


def test_under_run_time_control_flow():
    @ti.kernel
    def run(x: ti.View, n: int):
        for i in range(n):
            if i > 1:
                np.exp(x.read((i,)))

    with pytest.raises(ti.CompileError, match=r"use ti\.exp\.") as caught:
        run[1](X, 3)
    assert caught.value.where == (__file__, run.__wrapped__.__code__.co_firstlineno + 4)


def test_other_errors_keep_their_words():
    def sum(t):
        return t

    for body, words in [
        (lambda x, t: sum(t, dim=0), "unexpected keyword argument 'dim'"),
        (lambda x, t: np.zeros(-1), "ValueError: negative dimensions"),
        (lambda x, t: [].sum(), "'list' object has no attribute 'sum'"),
    ]:
        with pytest.raises(ti.CompileError, match=words):
            use[1](X.copy(), body=body)


def test_views_are_still_objects():
    @ti.kernel
    def run(x: ti.ViewMut):
        assert x and x[0:4] and x == x and x != x[0:4] and x not in (None, "none") and {x: 1}[x]
        assert not hasattr(x, "sum")
        x.write((0,), np.prod(x.shape) * np.exp2(1.0))

    run[1](x := X.copy())
    assert x[0] == 16


@pytest.mark.parametrize(
    ("name", "ours"),
    [("float32", "ti.f32"), ("jit", "@ti.kernel"), ("constexpr", "keyword-only"), ("store", "write_checked")],
)
def test_the_module_names_its_own_spelling(name, ours):
    with pytest.raises(AttributeError, match=f"has no attribute '{name}': use .*{ours}"):
        getattr(ti, name)


def test_spellings_name_only_what_exists():
    assert not ti._SPELLINGS.keys() & set(ti.__all__)
    assert set(re.findall(r"\bti\.(\w+)", " ".join(ti._SPELLINGS.values()))) <= set(ti.__all__)


def test_the_version_of_a_checkout():
    assert ti.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_version_of_an_installation_beside_another_project(tmp_path):
    (tmp_path / "tileir").mkdir()
    for name in ("__init__.py", "dtypes.py", "errors.py"):
        shutil.copy(ROOT / "tileir" / name, tmp_path / "tileir")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "other"\nversion = "1"\n')
    (tmp_path / "tileir-7.8.dist-info").mkdir()
    (tmp_path / "tileir-7.8.dist-info/METADATA").write_text("Name: tileir\nVersion: 7.8\n")
    command = [sys.executable, "-c", "import tileir; print(tileir.__version__)"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "7.8\n"
