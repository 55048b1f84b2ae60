"""Checks and times the contenders of one case, in the process that the case has to itself."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from field.harness import CASES, Contest, Run, as_tuple, error
from field.warm_up import warm_up

_ROUNDS = 15
_FLUSH_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Settings:
    sides: tuple[str, ...]
    small: bool
    first_call: bool

    @property
    def device(self) -> str:
        return "cpu" if self.small else "cuda"


@dataclass
class Row:
    """One contender. It has a time or a fault."""

    case: str
    side: str
    label: str
    error: float | None = None
    first_call_ms: float | None = None
    us: float | None = None
    fault: str = ""


class Measurement:
    def __init__(self, name: str, settings: Settings) -> None:
        self.rows: list[Row] = []
        self._name = name
        self._settings = settings
        self._passed: list[tuple[Row, Run]] = []

    def check(self, announce: Callable[[str], None]) -> None:
        """Calls each contender once, which compiles it. `announce` is told of each before it starts."""
        torch.set_num_threads(1)
        if not self._settings.first_call:
            return self._check(announce)
        with tempfile.TemporaryDirectory() as folder:
            for variable in ("TILEIR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
                os.environ[variable] = os.path.join(folder, variable)
            warm_up(self._settings.device, self._settings.sides)
            self._check(announce)

    def time(self) -> None:
        """Contenders take turns, since the card's clock drifts as it heats."""
        small = self._settings.small
        clock = _host_microseconds if small else _gpu_clock()
        rounds = [[clock(run) for _, run in self._passed] for _ in range(1 if small else _ROUNDS)]
        for (row, _), times in zip(self._passed, zip(*rounds)):
            row.us = round(statistics.median(times), 1)

    def _check(self, announce: Callable[[str], None]) -> None:
        torch.manual_seed(0)
        contest = CASES[self._name](self._settings.device, self._settings.small)
        want = [result.clone() for result in as_tuple(contest.expected())]
        for row, run in self._contenders(contest):
            announce(f"{row.side} {row.label!r}")
            self.rows.append(row)
            try:
                self._wait()
                start = time.perf_counter()
                got = run()
                self._wait()
                row.first_call_ms = round((time.perf_counter() - start) * 1e3, 1)
                row.error = error(got, want)
            except Exception as failure:
                row.fault = f"{type(failure).__name__}: {failure}"[:300]
                continue
            if row.error > contest.tolerance:
                row.fault = f"wrong result: the relative error is {row.error:.1e}"
            else:
                self._passed.append((row, run))
        del want
        torch.cuda.empty_cache()  # the other cases need the memory that the oracle used

    def _contenders(self, contest: Contest) -> Iterator[tuple[Row, Run]]:
        for side in self._settings.sides:
            runs = list(getattr(contest, side).items())
            for label, run in runs[:1] if self._settings.first_call else runs:
                yield Row(self._name, side, label), run

    def _wait(self) -> None:
        if not self._settings.small:
            torch.cuda.synchronize()


def _host_microseconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e6


def _gpu_clock() -> Callable[[Run], float]:
    flush = torch.zeros(_FLUSH_BYTES // 4, device="cuda")

    def microseconds(run: Run) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(8):  # empties L2, and lets the host run ahead of the GPU
            flush.max()
        start.record()
        run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e3

    return microseconds
