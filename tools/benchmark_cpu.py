"""Measures the CPU model: its speed against NumPy, the checker's cost, and a cold compile.

Each time is the best of several runs, with the contenders taking turns. Both wall-clock and processor time are shown,
because only the second means much on a busy machine.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tileir as ti

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from matmul import grid, matmul
from softmax import softmax

Work = Callable[[], object]


def seconds(work: Work) -> np.ndarray:
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    return np.array([time.perf_counter(), time.process_time()]) - start


def compare(title: str, work: Work, baseline: Work, runs: int) -> None:
    def settled(contender: Work) -> np.ndarray:
        time.sleep(0.2)  # BLAS's threads spin for a while after their work, on this process's time
        return seconds(contender)

    work(), baseline()
    ours, theirs = np.min([[settled(work), settled(baseline)] for _ in range(runs)], axis=0)
    cells = (f"{1e3 * a:7.1f} / {1e3 * b:6.1f} ms = {a / b:4.1f}" for a, b in zip(ours, theirs))
    print(f"{title:44}", *cells, sep="   ")


def product(size: int) -> tuple[Work, Work]:
    """The sample matmul in f16, and NumPy's in f32."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    operands = a.astype(np.float16), b.astype(np.float16), np.empty((size, size), np.float16)
    return lambda: matmul[grid(size, size)](*operands), lambda: a @ b


def numpy_softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    os.environ.pop("TILEIR_CHECK", None)

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEIR_CACHE_DIR"] = cache
        wall, processor = seconds(product(256)[0])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"cold first matmul: {wall:.2f} s, {processor:.2f} s of processor time; the process peaks at {peak:.0f} MiB"
        )

        x = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
        y, small = np.empty_like(x), product(512)[0]
        print(f"{f'on {ti.device(x).sm_count} threads':47}{'wall clock':29}processor time")
        compare("matmul 1024^3 f16 / NumPy f32", *product(1024), runs)
        compare(
            "softmax 4096 x 4096 f32 / NumPy", lambda: softmax[4096](x, y, width=4096), lambda: numpy_softmax(x), runs
        )
        compare("matmul 512^3 f16, checked / unchecked", ti.checking()(small), small, runs)


if __name__ == "__main__":
    main()
