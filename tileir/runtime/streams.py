"""Which stream a launch goes on, and its order with frameworks that show no stream, such as JAX."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from tileir.arrays import Array, current_stream, hidden_stream_producer, order_before
from tileir.runtime import _native, cuda
from tileir.runtime.arguments import Call
from tileir.runtime.locks import new_lock

_DEFAULT_STREAM = 0

_lock = new_lock()
_borrowed: collections.deque[tuple[cuda.Gpu, Any, list[Array]]] = collections.deque()
"""Arrays that queued launches use, each list with the event that follows its launch."""


def launch(launcher: _native.Launcher, gpu: cuda.Gpu, grid: list[int], call: Call, chosen: int | None) -> None:
    """Launch on the `chosen` stream, or else on the current one of the first array whose framework has one."""
    arrays = call.arrays()
    stream = _first_current_stream(arrays) if chosen is None else chosen
    producers = [producer for array in arrays if (producer := hidden_stream_producer(array)) is not None]
    if stream != _DEFAULT_STREAM:  # reading the array ordered it before that one
        for producer in producers:
            order_before(producer, stream)
    launcher.launch(grid, call.packed, stream)
    if producers:  # the arrays hold the exports too, which may be copies
        _borrow(gpu, stream, [array for array in arrays if hidden_stream_producer(array) is not None])


def _first_current_stream(arrays: Sequence[Array]) -> int:
    return next((stream for stream in map(current_stream, arrays) if stream is not None), _DEFAULT_STREAM)


def _borrow(gpu: cuda.Gpu, stream: int, arrays: list[Array]) -> None:
    """Keep the arrays until the launch ends. Their framework would hand a dropped one's memory to its next result."""
    with gpu.current():
        if int(cuda._call("cuStreamIsCapturing", stream)):  # a graph's arrays are the caller's to keep
            return
        event = cuda._call("cuEventCreate", int(cuda._driver().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        cuda._call("cuEventRecord", event, stream)
    _borrowed.append((gpu, event, arrays))
    release_finished()


def release_finished() -> None:
    with _lock:
        while _borrowed:
            gpu, event, _ = _borrowed[0]
            driver = cuda._driver()
            with gpu.current():
                if driver.cuEventQuery(event)[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
                    return
                driver.cuEventDestroy(event)
            _borrowed.popleft()
