"""A forked process for each case. They compile side by side, and then time one after another.

The parent must not start CUDA, which does not survive a fork.
"""

import multiprocessing
import time
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait

import torch

from field.measuring import Measurement, Row, Settings

_TIMING_SECONDS = 10
_CASES_THAT_FIT = 16  # with their arrays and oracles, in a card's 80 GB


def _serve(name: str, settings: Settings, parent: Connection, parents_end: Connection) -> None:
    parents_end.close()  # so that this process ends if the parent is killed
    measurement = Measurement(name, settings)
    measurement.check(lambda step: parent.send(("step", step)))
    parent.send(("device", "the CPU model" if settings.small else torch.cuda.get_device_name()))
    parent.send(("rows", measurement.rows))
    parent.recv()
    measurement.time()
    parent.send(("rows", measurement.rows))
    parent.recv()  # ending would free the card's memory while the next case is timed


class Worker:
    def __init__(self, name: str, settings: Settings, seconds: float) -> None:
        self.name = name
        self.device = ""
        self.rows: list[Row] = []
        self.is_lost = False
        self._begin("its setup", seconds)
        context = multiprocessing.get_context("fork")
        self.connection, workers_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(name, settings, workers_end, self.connection), daemon=True)
        self._process.start()
        workers_end.close()

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def poll(self) -> None:
        """Takes the messages that have come, and gives up on a process that has died or is late."""
        try:
            while self.is_busy and self.connection.poll():
                match self.connection.recv():
                    case "step", step:
                        self._step = step
                    case "device", device:
                        self.device = device
                    case "rows", rows:
                        self.rows, self.is_busy = rows, False
        except (EOFError, ConnectionError):
            self._lose("died")
        if self.is_busy and not self.seconds_left:
            self._lose("ran out of time")

    def time(self, seconds: float) -> None:
        self._begin("timing", seconds)
        try:
            self.connection.send("time")
        except ConnectionError:
            self._lose("died")
        while self.is_busy:
            self.connection.poll(self.seconds_left)
            self.poll()

    def kill(self) -> None:
        self._process.kill()

    def join(self) -> None:
        self._process.join()

    def _begin(self, step: str, seconds: float) -> None:
        self._step, self._deadline, self.is_busy = step, time.monotonic() + seconds, True

    def _lose(self, how: str) -> None:
        self.kill()
        self.join()
        self.rows.append(Row(self.name, "process", "", fault=f"{how} in {self._step}"))
        self.is_busy, self.is_lost = False, True


def measure(names: list[str], settings: Settings, at_once: int, seconds: float) -> Iterator[Worker]:
    """Gives each case's worker once its rows are final. A case has `seconds` to compile and pass its checks."""
    for start in range(0, len(names), _CASES_THAT_FIT):
        yield from _measure_together(names[start:][:_CASES_THAT_FIT], settings, at_once, seconds)


def _measure_together(names: list[str], settings: Settings, at_once: int, seconds: float) -> Iterator[Worker]:
    waiting, workers = deque(names), []
    try:
        while (busy := [worker for worker in workers if worker.is_busy]) or waiting:
            if waiting and len(busy) < at_once:
                workers.append(Worker(waiting.popleft(), settings, seconds))
                continue
            wait([worker.connection for worker in busy], min(worker.seconds_left for worker in busy))
            for worker in busy:
                worker.poll()
        for worker in workers:
            if not (worker.is_lost or settings.first_call):
                worker.time(seconds if settings.small else _TIMING_SECONDS)
            yield worker
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
