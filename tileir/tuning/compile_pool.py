"""Fills the disk cache from several processes. The passes are Python, so threads would take turns."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence

from tileir.errors import CompileError, SourceLine
from tileir.runtime import _native, binary

_MAX_WORKERS = 16
# `multiprocessing` would run the user's script again in each worker, or fork a process that holds a CUDA context.
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from tileir.tuning.compile_pool import serve; serve()"


def compile_all(tile_irs: Sequence[str], kind: binary.DeviceKind, done: Callable[[], None]) -> dict[int, CompileError]:
    """Gives the errors by index. What a worker fails to do, the caller's own build does later."""
    count = min(len(tile_irs), _native.host_threads(), _MAX_WORKERS)
    errors: dict[int, CompileError] = {}
    if count < 2 or not sys.executable:
        return errors
    jobs: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    for job in (*range(len(tile_irs)), *[None] * count):
        jobs.put(job)
    lock = threading.Lock()

    def feed(worker: subprocess.Popen[str]) -> None:
        assert worker.stdin is not None and worker.stdout is not None
        with contextlib.suppress(OSError, ValueError), worker:  # a dead worker breaks the pipe, or its answer
            for index in iter(jobs.get, None):
                print(json.dumps([tile_irs[index], kind]), file=worker.stdin, flush=True)
                if failure := json.loads(worker.stdout.readline()):
                    errors[index] = CompileError(failure[0], failure[1] and SourceLine(*failure[1]))
                with lock:
                    done()

    command, pipe = [sys.executable, "-c", _WORKER, *map(os.fspath, sys.path)], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        threads = []
        try:
            for _ in range(count):
                worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
                stack.callback(worker.kill)  # after Ctrl-C
                threads.append(threading.Thread(target=feed, args=(worker,), daemon=True))
                threads[-1].start()
        except OSError:
            pass  # fewer workers will do
        for thread in threads:
            thread.join()
    return errors


def serve() -> None:
    """A worker: builds each request on standard input, and answers with `null` or the error."""
    for line in sys.stdin:
        try:
            binary.build(*json.loads(line))
            failure = None
        except CompileError as error:
            failure = [error.message, error.where]
        print(json.dumps(failure), flush=True)
