"""Assembles a kernel that holds a user's PTX as it is compiled, so that a mistake there shows without a GPU."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tileir import user_ptx


def find_ptxas() -> str | None:
    """That of NVIDIA's wheels, or else of a CUDA toolkit."""
    wheels = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/bin/ptxas")]
    return str(wheels[0]) if wheels else shutil.which("ptxas")


def check_user_ptx(ptx: str) -> None:
    """Without a ptxas, the driver makes the same complaint at the first launch."""
    if not user_ptx.is_in(ptx) or (ptxas := find_ptxas()) is None:
        return
    chip = ptx.partition(".target ")[2].split()[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [ptxas, "-O0", f"-arch={chip}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if mistake := user_ptx.blamed(ptx, done.stdout + done.stderr):
        raise mistake
