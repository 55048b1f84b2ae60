"""The field benchmark on the CPU: each case's first form against its oracle, and the runner."""

import json
import math
import multiprocessing
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

from support.assembler import assemble, find_ptxas
from support.paths import ROOT

torch = pytest.importorskip("torch")
sys.path.append(str(ROOT / "tools"))

from field import tables, workers  # noqa: E402
from field.compiling import compile_form  # noqa: E402
from field.core.mla_decode import mla_split  # noqa: E402
from field.harness import CASES, Contest, error, load_cases  # noqa: E402
from field.measuring import Row, Settings  # noqa: E402
from field.report import report  # noqa: E402


@pytest.mark.parametrize("name", load_cases())
def test_first_form(name):
    torch.manual_seed(0)
    contest = CASES[name]("cpu", True)
    want, first = contest.expected(), next(iter(contest.ours.values()))
    assert error(first(), want) <= contest.tolerance


# For each kernel with dots: how many of its accesses go by TMA, and the blocks that an SM holds.
SCHEDULES = {
    "block_sparse": [(3, 3)],
    "flash_backward_d128": [(6, 2), (4, 2)],
    "flash_forward_d64": [(4, 4)],
    "fp8_blockwise_gemm": [(4, 1)],
    "mla_decode": [(4, 1)],
    "multi_lora_segments": [(5, 3)],
    "swiglu_gate_up": [(4, 1)],
    "tf32_matmul_nn": [(2, 1)],
    "triangle_attention": [(6, 4)],
    "varlen_attention": [(4, 2)],
    "weight_grad": [(3, 1)],
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_paths_waits_and_spills_of_a_first_form(name):
    found = []
    for launch in compile_form(name):
        if "wgmma" in (ptx := launch.compiled.ptx):
            assembled = assemble(ptx)
            assert (assembled.spilled_bytes, assembled.serialised) == (0, False), assembled.text
            by_tma = sum(access.path == "tma" for access in launch.plan.accesses)
            found.append((by_tma, int(re.search(r"minnctapersm (\d)", ptx)[1])))
    assert found == SCHEDULES[name]


@pytest.mark.parametrize("heads", [16, 32])
def test_mla_with_few_heads_to_a_block(heads):
    q, cache = torch.randn(1, heads, 576).half(), torch.randn(2, 64, 576).half()
    table, lengths = torch.tensor([[1, 0]], dtype=torch.int32), torch.tensor([100], dtype=torch.int32)
    part, lse = torch.zeros(1, heads, 1, 512), torch.zeros(1, heads, 1)
    mla_split[1](q, cache, table, lengths, part, lse, 0.1 * math.log2(math.e), page=64, bh=heads, bn=64, reread=False)
    keys = cache.flip(0).flatten(0, 1)[:100].float()
    assert error(part, (q[0].float() @ keys.T * 0.1).softmax(-1) @ keys[:, :512]) < 2e-3


def test_error_is_that_of_the_worst_result():
    want = torch.tensor([3.0, 4.0])
    assert error((want, torch.tensor([3.0, 5.0])), (want, want)) == pytest.approx(0.2)
    assert error((want, want * torch.nan), (want, want)) == float("inf")


def test_a_form_compiles_at_its_real_size():
    (launch,) = compile_form("accumulating_gemm", "128x128")
    assert (launch.name, launch.grid) == ("add_matmul", (64, 32))
    assert ".target sm_90a" in launch.compiled.ptx and "f32.bf16.bf16" in launch.compiled.ptx

    find_ptxas()
    heading, kernel, *accesses = report("accumulating_gemm", slice(1, 2))
    assert heading == "accumulating_gemm, 128x128"
    assert f"{launch.plan.threads} threads, {launch.plan.shared_bytes} bytes of shared memory" in kernel
    assert len(accesses) == 4 and accesses[0].endswith("read_checked: tma")


def measure_faulty_cases():
    def one():
        return torch.ones(1)

    forms = {
        "dead": {"exits": lambda: os._exit(1)},
        "hung": {"sleeps": lambda: time.sleep(600)},
        "mixed": {"wrong": lambda: one() * 2, "raises": lambda: 1 / 0, "right": one},
    }
    for name, ours in forms.items():
        CASES[name] = lambda dev, small, ours=ours: Contest(one, ours)
    done = workers.measure(list(forms), Settings(("ours",), small=True, first_call=False), at_once=2, seconds=5)
    return [(row.fault, row.us is not None) for worker in done for row in worker.rows]


def test_faults_are_reported_and_the_rest_is_timed():
    # The runner forks, which is not safe among the threads that other tests have started.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        outcomes = fresh.submit(measure_faulty_cases).result()
    assert outcomes == [
        ("died in ours 'exits'", False),
        ("ran out of time in ours 'sleeps'", False),
        ("wrong result: the relative error is 1.0e+00", False),
        ("ZeroDivisionError: division by zero", False),
        ("", True),
    ]


def test_ratios_and_their_means():
    times = {
        "stencil_3d": {"ours": [400, 100], "triton": [300, 200]},
        "nbody_forces": {"ours": [None, 50], "triton": [400]},
        "mla_decode": {"ours": [10], "triton": [30]},
        "view_paged": {"ours": [10], "torch": [5]},
    }
    rows = [
        Row(name, side, "form", us=us, fault="" if us else "refused")
        for name, sides in times.items()
        for side, values in sides.items()
        for us in values
    ]
    _, core, extra, views, faults = tables.markdown("Title", rows, first_call=False).split("## ")
    assert "Triton / first: geometric mean 3.00 over 1 of 1 cases" in core
    assert "Triton / first: geometric mean 0.50 over 1 of 2 cases" in extra
    assert "Triton / best: geometric mean 4.00 over 2 of 2 cases, least 2.00 (stencil_3d)" in extra
    assert "PyTorch / best: geometric mean 0.50" in views and "Triton" not in views
    assert "nbody_forces, ours form: refused" in faults


def test_the_command_times_a_first_call_with_an_empty_cache(tmp_path):
    command = [sys.executable, ROOT / "tools" / "benchmark_field.py", "--small", "--first-call", "-k", "stencil"]
    environment = os.environ | {"TILEIR_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([*command, "--sides", "ours", "--out", tmp_path], check=True, env=environment)
    (row,) = json.loads((tmp_path / "first_call.json").read_text())["rows"]
    assert (row["case"], row["label"], row["fault"]) == ("stencil_3d", "4x8x64", "")
    assert f"| stencil_3d | {row['first_call_ms']:.0f} " in (tmp_path / "first_call.md").read_text()
    assert not (tmp_path / "cache").exists()
