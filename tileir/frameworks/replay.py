"""Repeats an op's allocations and launches, without its checks and planning, when its arguments look as before.

An op marked `@replay.op` launches only kernels marked `@replay.kernel`, and makes arrays only through `frameworks`.
What it does may depend on its arguments' signatures and on how they overlap, and on nothing else.
"""

from __future__ import annotations

import copy
import functools
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import tileir as ti
from tileir import arrays
from tileir.language import arguments
from tileir.runtime import _native
from tileir.runtime.eager import eager
from tileir.runtime.guards import Watch, roots_in_structure

F = TypeVar("F", bound=Callable[..., Any])
_MAX_PLANS = 1024
_PLAIN = frozenset((type(None), bool, int, float, str))


class _Plan(NamedTuple):
    """A call's values are its arguments, their reading and tensors, `constants`, and what each step gives."""

    constants: list[Any]
    steps: list[tuple[Callable[..., Any], Callable[[list[Any]], Sequence[Any]]]]
    result: int
    guards: _native.Guards
    """On what the views' functions read, which may decide their element types."""
    named: list[object]
    """The objects whose addresses are in the plan's key."""


class _Recording:
    def __init__(self, values: list[Any]) -> None:
        self._values = values
        self._named: list[object] = []
        signature = _native.op_signature(values, self._named)
        parts: list[Any] = signature[1] if signature else [None]
        self.reading, self._tensors = parts[0], parts[1:]
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = []
        structure: Any = arguments.flatten(tuple(view for view in values if isinstance(view, ti.View)))[0]
        self._watch = Watch(roots_in_structure(structure))

    def plan(self, result: Any) -> _Plan | None:
        """`None` if a step took something that no step made."""
        if self.reading is None:  # another thread has changed an argument
            return None
        constants = [arg for _, args, _ in self.steps for arg in args if type(arg) in _PLAIN]
        known = [*self._values, self.reading, *self._tensors, *constants, *(made for _, _, made in self.steps)]
        places = {id(value): place for place, value in reversed(list(enumerate(known)))}
        try:
            steps = [(step, _picker([places[id(arg)] for arg in args])) for step, args, _ in self.steps]
            return _Plan(constants, steps, places[id(result)], self._watch.guards_of_result(), self._named)
        except KeyError:
            return None


class _ThreadState(threading.local):
    recording: _Recording | None = None


_thread = _ThreadState()


def step(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, which a replay calls again on its own arrays."""
    made = function(*args)
    if _thread.recording is not None:
        _thread.recording.steps.append((function, args, made))
    return made


class _Kernel(ti.Kernel):
    def __getitem__(self, grid: int | tuple[int, ...]) -> Callable[..., None]:
        if (recording := _thread.recording) is None:
            return super().__getitem__(grid)
        return lambda *args, **constants: step(self._launch_step(grid, constants), recording.reading, *args)

    def _launch_step(self, grid: int | tuple[int, ...], constants: dict[str, object]) -> Callable[..., None]:
        def launch(reading: _native.Reading | None, *args: object) -> None:
            if not self._launch_warm(grid, args, constants, reading):
                self._launch(grid, args, constants)

        return launch


def kernel(function: Callable[..., object]) -> ti.Kernel:
    """`ti.kernel`, whose launches are steps."""
    plain = ti.kernel(function)
    result = _Kernel(plain._program, plain._options)
    functools.update_wrapper(result, function, updated=())
    return result


def op(function: F) -> F:
    """Marks an op that returns one array. Its calls on torch tensors, and on views of them, are replayed."""
    plans: dict[Hashable, _Plan | None] = {}

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        values = [*args, *keywords.values()]
        signature = _native.op_signature(values, None)
        if signature is None or _thread.recording is not None:
            return function(*args, **keywords)
        key = signature[0], *keywords
        if (plan := plans.get(key)) is not None and plan.guards.hold():
            values += signature[1]
            values += plan.constants
            for run, pick in plan.steps:
                values.append(run(*pick(values)))
            return values[plan.result]
        if plan is None and key in plans:
            return function(*args, **keywords)
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        result, plan = _record(function, values, tuple(keywords))
        # The key holds the closures of the views' functions, which another thread may have rebound since.
        if (after := _native.op_signature(values, None)) is not None and after[0] == signature[0]:
            plans[key] = plan
        return result

    return eager(call)  # type: ignore[return-value]


def _record(function: Callable[..., Any], values: list[Any], names: tuple[str, ...]) -> tuple[Any, _Plan | None]:
    # Steps find their arguments by identity, so one that is passed twice needs a twin.
    twins = [
        _twin(value) if any(value is other for other in values[:place]) else value for place, value in enumerate(values)
    ]
    count = len(values) - len(names)
    _thread.recording = recording = _Recording(twins)
    try:
        result = function(*twins[:count], **dict(zip(names, twins[count:])))
    finally:
        _thread.recording = None
    returned = next((value for value, twin in zip(values, twins) if twin is result), result)
    return returned, recording.plan(result)


def _twin(value: Any) -> Any:
    return value.detach() if arrays.is_array(value) else copy.copy(value)


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter` gives one item bare, and a slice keeps it in a list."""
    return operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(places[0], places[0] + 1))
