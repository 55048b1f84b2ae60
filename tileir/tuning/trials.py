"""Times launches, each from the same contents of the arrays that they write."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import tileir as ti
from tileir.arrays import Array
from tileir.errors import LaunchError
from tileir.frameworks import allocation
from tileir.runtime import cuda
from tileir.tuning.progress import Progress

ROUNDS = 5
_HOPELESS = 3.0
"""A configuration this many times slower than the best is timed no further."""
_FLUSH_BYTES = 128 * 2**20

Launch = Callable[[], None]


class Trial(NamedTuple):
    rehearse: Launch
    """The launch as the user would make it, under the checker if that is on."""
    launch: Launch
    """The same, with the host's work done ahead."""


def time_trials(
    trials: dict[int, Trial], outputs: Sequence[Array], device: int | None, stream: int, progress: Progress
) -> dict[int, float]:
    """Each trial's median seconds. The outputs end as they began, even if a trial fails."""
    with ExitStack() as stack:
        gpu = None if device is None else cuda.gpu(device)
        clock = _host_seconds if gpu is None else stack.enter_context(_gpu_clock(gpu, stream))
        restore = stack.enter_context(_kept(outputs, gpu))
        for trial in trials.values():
            trial.rehearse()
            restore()
            progress.advance()
        times: dict[int, list[float]] = {index: [] for index in trials}
        for _ in range(ROUNDS):  # in turns, since a card's clock drifts
            least = min((min(record) for record in times.values() if record), default=0.0)
            for index, record in times.items():
                if len(record) < 2 or min(record) <= _HOPELESS * least:
                    record.append(clock(trials[index].launch))
                    restore()
                progress.advance()
        return {index: statistics.median(record) for index, record in times.items()}


@contextmanager
def _kept(outputs: Sequence[Array], gpu: cuda.Gpu | None) -> Iterator[Callable[[], None]]:
    """Gives a function that puts back what the arrays hold now. It waits, since the kernel may have its own stream."""
    pairs = [(array, allocation.empty(array, array.shape, array.dtype)) for array in outputs]

    def copy(pairs: Sequence[tuple[object, object]]) -> None:
        if gpu is not None:
            gpu.wait()
            gpu.raise_failure()
        for source, destination in pairs:
            ti.ops.copy(source, destination)
        if gpu is not None:
            gpu.wait()

    def restore() -> None:
        copy([(saved, array) for array, saved in pairs])

    copy(pairs)
    try:
        yield restore
    except BaseException:
        restore()
        raise


def _host_seconds(launch: Launch) -> float:
    start = time.perf_counter()
    launch()
    return time.perf_counter() - start


@contextmanager
def _gpu_clock(gpu: cuda.Gpu, stream: int) -> Iterator[Callable[[Launch], float]]:
    with gpu.current(), ExitStack() as stack:
        if int(cuda._call("cuStreamIsCapturing", stream)):
            raise LaunchError("a kernel cannot be tuned while a CUDA graph is captured. Launch it once before that.")
        flushed = cuda.Allocation(gpu, _FLUSH_BYTES)
        start, end = events = [cuda._call("cuEventCreate", 0) for _ in range(2)]
        for event in events:
            stack.callback(cuda._driver().cuEventDestroy, event)

        def seconds(launch: Launch) -> float:
            # This empties L2, and keeps the card busy while the host launches.
            for _ in range(2):
                cuda._call("cuMemsetD8Async", flushed.address, 0, _FLUSH_BYTES, stream)
            cuda._call("cuEventRecord", start, stream)
            launch()
            cuda._call("cuEventRecord", end, stream)
            cuda._call("cuEventSynchronize", end)
            return cuda.seconds_between(start, end)

        yield seconds
