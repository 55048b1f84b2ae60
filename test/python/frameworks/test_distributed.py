"""examples/tensor_parallel.py under torchrun, over loopback."""

import os
import re
import subprocess
import sys

import pytest

import tileir as ti
from tileir.runtime import disk_cache

from support.paths import ROOT

torch = pytest.importorskip("torch")

EXAMPLE = ROOT / "examples" / "tensor_parallel.py"


def run_ranks(count, cache, **environment):
    """The device of each rank. Every one must agree with the unsplit layers."""
    command = [sys.executable, "-P", "-m", "torch.distributed.run", f"--nproc-per-node={count}", "--nnodes=1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", EXAMPLE]
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "TILEIR_CACHE_DIR": str(cache)}
    child = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stdout + child.stderr
    reports = sorted(re.findall(rf"rank (\d) of {count} on (\S+): relative error (\S+)", child.stdout))
    assert all(float(error) < 1e-3 for _, _, error in reports)
    return [device for _, device, _ in reports]


def test_two_ranks_on_gloo_share_a_cache(tmp_path, monkeypatch):
    assert run_ranks(2, tmp_path, CUDA_VISIBLE_DEVICES="") == ["cpu", "cpu"]
    # Both ranks compiled the same kernels at once, and must leave whole entries and nothing else.
    monkeypatch.setenv("TILEIR_CACHE_DIR", str(tmp_path))
    entries = list(tmp_path.iterdir())
    assert entries and all(entry.suffix == ".entry" and disk_cache.load(entry.stem) for entry in entries)


def test_a_gpu_for_each_rank(tmp_path):
    if not (ti.has_gpu() and torch.cuda.is_available() and torch.distributed.is_nccl_available()):
        pytest.skip("no usable GPU, or torch has no NCCL")
    count = min(torch.cuda.device_count(), 2)
    assert run_ranks(count, tmp_path) == [f"cuda:{rank}" for rank in range(count)]
