"""Checks one result of ours, and times it beside a peer."""

from __future__ import annotations

import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Literal, TypeVar

import torch

import tileir as ti
from benchmarks.results import Result

SMOKE = bool(os.environ.get("TILEIR_BENCHMARK_SMOKE"))
SEED = int(os.environ.get("TILEIR_BENCHMARK_SEED", 0))
DEVICE = "cpu" if SMOKE else "cuda"

_ROUNDS = 1 if SMOKE else 30
_BURST_SECONDS = 8e-3
_SHORT_SECONDS = 2e-4
_MAX_CALLS = 32
_HOST_CALLS = 2 if SMOKE else 200
_BEYOND_L2_BYTES = 256 * 2**20

Name = TypeVar("Name")
Contender = Callable[[int], object]
"""Does the work once, on the copy of the inputs that has this number."""
Rows = Iterator[tuple[str, Callable[[], "Contest | Result"]]]
"""Each row's name, and a function that allocates it only when its turn comes."""


@dataclass(frozen=True)
class Contest:
    ours: Contender
    peer_name: str
    peer: Contender
    result: torch.Tensor
    """What `ours` writes."""
    expected: torch.Tensor
    """From copy 0 of the inputs."""
    tolerance: float
    goal: float | None = None
    amount: float | None = None
    unit: str = ""
    group: str = ""
    copies: int = 1
    clock: Literal["events", "graph", "host"] = "events"
    """Work of tens of microseconds needs a graph, or the host's launches would set the pace."""


def size(extent: int) -> int:
    """A smoke run shrinks each extent, and keeps its remainder."""
    return extent // 1024 * 16 + extent % 16 if SMOKE and extent >= 1024 else extent


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=torch.bfloat16).to(dtype)


def between(draw: Random, least: int, most: int) -> int:
    """Each doubling is as likely as another."""
    return round(math.exp(draw.uniform(math.log(least), math.log(most))))


def copies_beyond_l2(nbytes: int) -> int:
    """How many copies of an input must take turns, for each to come from memory."""
    return 2 if SMOKE else -(-_BEYOND_L2_BYTES // nbytes)


def synchronize() -> None:
    if not SMOKE:
        torch.cuda.synchronize()
    ti.synchronize()


def flops(count: float) -> dict[str, Any]:
    return {"amount": count / 1e12, "unit": "TFLOP/s"}


def traffic(nbytes: float) -> dict[str, Any]:
    return {"amount": nbytes / 1e9, "unit": "GB/s"}


def errors(result: torch.Tensor, expected: torch.Tensor) -> tuple[float, float]:
    """The relative error of the whole, and of the worst cell against the largest."""
    expected = expected.float()
    wrong = result.float() - expected
    return (wrong.norm() / expected.norm()).item(), (wrong.abs().max() / expected.abs().max()).item()


def measure(work: str, contest: Contest) -> Result:
    contest.result.fill_(float("nan") if contest.result.is_floating_point() else -1)
    contest.ours(0)
    synchronize()
    error, worst = errors(contest.result, contest.expected)
    if not (error <= contest.tolerance and worst <= 4 * contest.tolerance):
        return Result(work, f"wrong, by {error:.1e} in all and {worst:.1e} in one cell")
    contenders = contest.ours, contest.peer
    ours, theirs = _by_turns([_timer(contender, contest) for contender in contenders], _ROUNDS)
    shown = {name: getattr(contest, name) for name in ("peer_name", "amount", "unit", "goal", "group")}
    if contest.clock == "graph" and not SMOKE and min(ours, theirs) < _SHORT_SECONDS:
        ours_alone, theirs_alone = _by_turns([*map(_timer_alone, contenders)], _ROUNDS // 2)
        shown["ratio_alone"] = theirs_alone / ours_alone
    return Result(work, seconds=ours, peer_seconds=theirs, error=error, **shown)


def _by_turns(timers: list[Callable[[], float]], rounds: int) -> list[float]:
    """Each one's median. The card's clock drifts as it heats, so they take turns, and take turns at going first."""
    times: list[list[float]] = [[] for _ in timers]
    for turn in range(rounds):
        for timer, record in list(zip(timers, times))[:: -1 if turn % 2 else 1]:
            record.append(timer())
    synchronize()
    return [statistics.median(record) for record in times]


def fastest(contenders: dict[Name, Contender]) -> Name:
    """By turns, and for long enough that the card throttles, as it will when the winner is timed."""
    if SMOKE:
        next(iter(contenders.values()))(0)
        return next(iter(contenders))

    def seconds(contender: Contender) -> float:
        return _device_seconds(lambda: contender(0), lambda: [contender(0) for _ in range(16)])

    times = _by_turns([partial(seconds, contender) for contender in contenders.values()], _ROUNDS // 3)
    return list(contenders)[times.index(min(times))]


def _timer(contender: Contender, contest: Contest) -> Callable[[], float]:
    """A function that gives the seconds of one call, from a burst of them."""

    def burst(calls: int) -> None:
        for call in range(calls):
            contender(call % contest.copies)

    burst(contest.copies)  # compiles, and lets libraries choose their kernels
    if SMOKE or contest.clock == "host":
        calls = _HOST_CALLS if contest.clock == "host" else 1
        return lambda: _host_seconds(lambda: burst(calls)) / calls
    once = _device_seconds(lambda: contender(0), lambda: contender(0))
    calls = max(min(int(_BURST_SECONDS / once), _MAX_CALLS), 2)
    calls += -calls % contest.copies
    if contest.clock == "events":
        return lambda: _device_seconds(lambda: contender(contest.copies - 1), lambda: burst(calls)) / calls
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        burst(calls)
    return lambda: _device_seconds(graph.replay, graph.replay) / calls


def _timer_alone(contender: Contender) -> Callable[[], float]:
    """One call in a graph of its own, after work that empties L2."""
    flush, graph = torch.zeros(_BEYOND_L2_BYTES // 4, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        contender(0)
    return lambda: _device_seconds(lambda: [flush.max() for _ in range(2)], graph.replay)


def _device_seconds(lead_in: Callable[[], object], timed: Callable[[], object]) -> float:
    """`lead_in` keeps the card busy while the first timed call is launched."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    lead_in()
    start.record()
    timed()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def _host_seconds(timed: Callable[[], object]) -> float:
    synchronize()
    start = time.perf_counter()
    timed()
    return time.perf_counter() - start
