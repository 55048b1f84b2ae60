"""Runs random kernels under load, and compares every cell with NumPy's exact result.

    python tools/stress.py --kernels 300 --jobs 16
    python tools/stress.py --seed 41 --kernels 1 --show

A race that a quiet test never loses shows when the memory system is backed up. So each kernel runs several times, on
a grid of many waves, often with a strided output, while another stream copies memory. A job needs about 3 GiB of the
GPU's memory. Needs torch.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from stressing.cases import Case, NumpyArrays
from stressing.oracle import TYPE_NAMES

import tileir as ti

TRAFFIC_BYTES = 2**27
Failure = tuple[str, str]
"""Its kind, and one line about it."""


class TorchArrays(NumpyArrays):
    def __init__(self, device: str) -> None:
        import torch  # here, since only the workers need it

        self.torch, self.device = torch, device

    def full(self, shape: tuple[int, int], value: int) -> Any:
        return self.torch.full(shape, float(value), device=self.device)

    def tile(self, pattern: np.ndarray, repeats: tuple[int, ...]) -> Any:
        return self.torch.tensor(pattern.astype(np.float32), device=self.device).tile(repeats)

    def convert(self, array: Any, element: str) -> Any:
        return array.to(getattr(self.torch, TYPE_NAMES[element]))


class Runner:
    """Runs cases in a worker process."""

    def __init__(self, device: str, launches: int, folder: Path) -> None:
        self._arrays, self._launches, self._folder = TorchArrays(device), launches, folder
        self._torch, self._on_gpu = self._arrays.torch, device == "cuda"
        if self._on_gpu:
            self._other_stream = self._torch.cuda.Stream()
            self._traffic = self._torch.zeros((2, TRAFFIC_BYTES // 4), device=device)

    def _start_traffic(self) -> None:
        """Dense and scattered copies, which start when the launch that follows can."""
        self._other_stream.wait_stream(self._torch.cuda.current_stream())
        with self._torch.cuda.stream(self._other_stream):
            for step in (8, 1, 8, 1):
                self._traffic[0, ::step].copy_(self._traffic[1, ::step])

    def run(self, seed: int) -> Failure | None:
        if self._on_gpu:
            self._torch.cuda.empty_cache()
        case = Case(seed, small=not self._on_gpu)
        launch, expected = case.launcher(self._folder), case.expected(self._arrays)
        arguments, output = case.arguments(self._arrays)
        initial, wrong = output.clone(), []
        for number in range(self._launches):
            output.copy_(initial)
            if self._on_gpu and number % 3:  # the first launch compiles, and some races need the whole card
                self._start_traffic()
            launch(*arguments)
            wrong.append(self._torch.count_nonzero(output != expected))
        ti.synchronize()
        counts = [int(count) for count in wrong]
        return ("wrong", f"cells that differ in each launch: {counts}") if any(counts) else None


def serve(connection: Connection, device: str, launches: int, folder: Path) -> None:
    runner = Runner(device, launches, folder)
    connection.send("ready")
    while True:
        seed = connection.recv()
        try:
            connection.send(runner.run(seed))
        except Exception as error:
            kind = "refused" if isinstance(error, ti.CompileError) else "error"
            connection.send((kind, f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"))


def supervise(seeds: Iterator[int], options: argparse.Namespace, folder: Path) -> list[Failure]:
    """Feeds seeds to one worker, and replaces it when it hangs, dies, or may have lost its CUDA context."""
    context, failures, worker = multiprocessing.get_context("spawn"), [], None
    for seed in seeds:
        if worker is None:
            ours, theirs = context.Pipe()
            worker = context.Process(target=serve, args=(theirs, options.device, options.launches, folder), daemon=True)
            worker.start()
            theirs.close()
            ours.recv()
        try:
            ours.send(seed)
            failure = ours.recv() if ours.poll(options.timeout) else ("hang", f"no result in {options.timeout} s")
        except (EOFError, ConnectionError):
            worker.join()
            failure = ("crash", f"the worker exited with {worker.exitcode}")
        if failure:
            failures.append(failure)
            case = Case(seed, small=options.device == "cpu")
            print(f"seed {seed}: {failure[0]}: {failure[1]} ({case})\n", end="", flush=True)
            if failure[0] not in ("wrong", "refused"):
                worker.kill()
                worker = None
    if worker is not None:
        worker.kill()
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernels", type=int, default=300, help="how many, with consecutive seeds")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes")
    parser.add_argument("--seed", type=int, default=0, help="the first kernel's")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="the CPU runs small grids")
    parser.add_argument("--launches", type=int, default=6, help="of each kernel")
    parser.add_argument("--timeout", type=float, default=60, help="seconds before a kernel counts as hung")
    parser.add_argument("--show", action="store_true", help="print the kernels, and run nothing")
    options = parser.parse_args()
    if min(options.kernels, options.jobs, options.launches) < 1 or options.seed < 0:
        parser.error("--kernels, --jobs and --launches must be positive, and --seed must not be negative")
    seeds = range(options.seed, options.seed + options.kernels)
    if options.show:
        for seed in seeds:
            case = Case(seed, small=options.device == "cpu")
            print(f"# seed {seed}: {case}, trips {case.trips}\n{case.program.source}")
        return 0
    if options.device == "cuda" and not ti.has_gpu():
        parser.error("there is no usable GPU. Pass --device cpu to run on the CPU model.")

    start, queue = time.monotonic(), iter(seeds)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        # Nothing here is compiled twice, so it stays out of the user's caches.
        os.environ.update(TILEIR_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1", OMP_NUM_THREADS="1")
        jobs = [pool.submit(supervise, queue, options, Path(folder)) for _ in range(options.jobs)]
        try:
            kinds = [kind for job in jobs for kind, _ in job.result()]
        finally:
            list(queue)  # after Ctrl-C, leave the jobs nothing to start
    tally = "".join(f", {kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))
    print(f"{len(seeds) - len(kinds)} of {len(seeds)} kernels passed{tally}, in {time.monotonic() - start:.0f} s")
    return int(bool(kinds))


if __name__ == "__main__":
    sys.exit(main())
