"""tileir as users get it: in clean environments, outside the checkout. These build it, so they need `--installs`."""

import os
import subprocess
import sys

import pytest

import tileir as ti

from support.paths import ROOT
from support.samples import script_of


@pytest.fixture(scope="module", autouse=True)
def asked_for(request):
    if not request.config.getoption("--installs"):
        pytest.skip("it takes minutes and a package index: pass --installs")


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    child = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def installed(folder, *commands):
    """The `bin` of a new environment, after `pip install` with each list of arguments."""
    run(folder.parent, sys.executable, "-m", "venv", folder)
    for arguments in commands:
        run(folder, folder / "bin/pip", "install", "--no-compile", *arguments)
    return folder / "bin"


def assert_works(programs, folder):
    home = run(folder, programs / "python", "-c", "import tileir.runtime._native as n; print(n.__file__)")
    assert home.startswith(str(programs.parent))
    assert list(programs.parent.glob("lib/*/site-packages/tileir/py.typed"))
    assert list(programs.parent.glob("lib/*/site-packages/tileir-*/licenses/LICENSE"))
    assert run(folder, programs / "python", "-c", "import tileir; print(tileir.__version__)").strip() == ti.__version__
    for page in ("README.md", "docs/deployment.md"):
        (folder / "page.py").write_text(script_of(ROOT / page), encoding="utf-8")
        run(folder, programs / "python", "page.py")
    assert "against NumPy" in run(folder, programs / "python", ROOT / "examples/matmul.py")
    assert "tile.read %a[" in run(folder, programs / "tileir-opt", ROOT / "test/lit/Inputs/matmul.mlir")
    assert ".entry" in run(folder, programs / "tileir-opt", ROOT / "test/lit/Inputs/matmul.mlir", "--emit=ptx")
    assert "--grid" in run(folder, programs / "tileir-run", "--help")


def test_a_wheel_with_and_without_the_compiler(tmp_path):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("tileir-*.whl")
    assert_works(installed(tmp_path / "whole", [wheel]), tmp_path)

    server = installed(tmp_path / "server", ["numpy", "ml_dtypes", "cuda-bindings"], ["--no-deps", wheel])
    loaded = run(tmp_path, server / "python", "-c", "import tileir as ti; print(ti.load('scale.tileir'))")
    assert "scale(x, y, factor) for sm_90a" in loaded


def test_a_git_url(tmp_path):
    """It installs the last commit."""
    assert_works(installed(tmp_path / "whole", [f"git+{ROOT.as_uri()}"]), tmp_path)
