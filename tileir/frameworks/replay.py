"""Repeats an op's allocations and launches, without its checks and planning, when its arguments look as before.

An op marked `@replay.op` launches only kernels marked `@replay.kernel`, and makes arrays only through `frameworks`.
What it does may depend on its arguments' signatures and on how they overlap, and on nothing else.
"""

from __future__ import annotations

import copy
import functools
import itertools
import operator
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import tileir as ti
from tileir import arrays, targets
from tileir.arrays import Array
from tileir.frameworks.spans import meeting_distances
from tileir.language import arguments
from tileir.runtime import _native
from tileir.runtime.eager import eager
from tileir.runtime.guards import guards_of, roots_in_structure

F = TypeVar("F", bound=Callable[..., Any])
_MAX_PLANS = 1024
_PLAIN = frozenset((type(None), bool, int, float, str))


class _Plan(NamedTuple):
    """A call's values are its arguments, then `constants`, then what each step gives."""

    constants: list[Any]
    steps: list[tuple[Callable[..., Any], Callable[[list[Any]], Sequence[Any]]]]
    result: int
    guards: list[tuple[int, int, range, bool]]
    """For two arrays of the arguments: a range, and whether the distance between their addresses must lie in it."""
    view_guards: _native.Guards
    """On what the views' functions read, which may decide their element types."""


class _Recording:
    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = []

    def plan(self, values: Sequence[Any], result: Any) -> _Plan | None:
        """`None` if a step took something that no step made, such as a view built on an argument."""
        constants = [arg for _, args, _ in self.steps for arg in args if type(arg) in _PLAIN]
        known = [*values, *constants, *(made for _, _, made in self.steps)]
        places = {id(value): place for place, value in reversed(list(enumerate(known)))}
        try:
            steps = [(step, _picker([places[id(arg)] for arg in args])) for step, args, _ in self.steps]
            nodes = [arguments.Flattened(value).node for value in values if isinstance(value, ti.View)]
            return _Plan(constants, steps, places[id(result)], _guards(values), guards_of(roots_in_structure(nodes)))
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
        launch = super().__getitem__(grid)
        if _thread.recording is None:
            return launch
        return lambda *args, **constants: step(functools.partial(launch, **constants), *args)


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
        addresses: list[int] = []
        signature = _signature(values, addresses)
        if signature is None or _thread.recording is not None:
            return function(*args, **keywords)
        key = *signature, *keywords
        if (plan := plans.get(key)) is not None and plan.view_guards.hold():
            for first, second, distances, is_inside in plan.guards:
                if (addresses[second] - addresses[first] in distances) is not is_inside:
                    break
            else:
                values += plan.constants
                for run, pick in plan.steps:
                    values.append(run(*pick(values)))
                result = values[plan.result]
                return result.view if type(result) is arguments.Flattened else result
        elif plan is None and key in plans:
            return function(*args, **keywords)
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        result, plans[key] = _record(function, [*args, *keywords.values()], tuple(keywords))
        return result

    return eager(call)  # type: ignore[return-value]


def _record(function: Callable[..., Any], values: list[Any], names: tuple[str, ...]) -> tuple[Any, _Plan | None]:
    # Steps find their arguments by identity, so one that is passed twice needs a twin.
    twins = [
        _twin(value) if any(value is other for other in values[:place]) else value for place, value in enumerate(values)
    ]
    count = len(values) - len(names)
    _thread.recording = recording = _Recording()
    try:
        result = function(*twins[:count], **dict(zip(names, twins[count:])))
    finally:
        _thread.recording = None
    returned = next((value for value, twin in zip(values, twins) if twin is result), result)
    return returned, recording.plan(twins, result)


def _twin(value: Any) -> Any:
    return value.detach() if arrays.is_array(value) else copy.copy(value)


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter` gives one item bare, and a slice keeps it in a list."""
    return operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(places[0], places[0] + 1))


@functools.lru_cache(maxsize=256)
def _is_tensor_type(kind: type) -> bool:
    """Other subclasses of Tensor may hold no memory of their own."""
    torch = sys.modules.get("torch")
    return torch is not None and kind in (torch.Tensor, torch.nn.Parameter)


def _signature(values: list[Any], addresses: list[int]) -> list[Any] | None:
    """All that an op may learn of each value, or `None` if that is not known.

    Adds the address of each array, and leaves each view flattened in `values`, which saves the launches that work.
    """
    signature: list[Any] = []
    for place, value in enumerate(values):
        kind: Any = type(value)
        if kind in _PLAIN:
            signature.append((kind, value))
        elif _is_tensor_type(kind):
            try:
                address = value.data_ptr()
                signature.append((value.shape, value.stride(), value.dtype, value.device, address % targets.TMA_ALIGN))
            except RuntimeError:  # it has no strided memory, as the op will say
                return None
            addresses.append(address)
        elif kind is tuple and all(type(item) is int for item in value):
            signature.append((kind, value))
        elif isinstance(value, ti.View):
            values[place] = parts = arguments.Flattened(value)
            signature.append((parts.node,))
            for leaf in parts.leaves:
                if not isinstance(leaf, Array):
                    signature.append((type(leaf), leaf))
                    continue
                kind = type(arrays.original(leaf).owner)
                if not _is_tensor_type(kind):
                    return None
                skew = leaf.address % targets.TMA_ALIGN
                signature.append((leaf.shape, leaf.strides, leaf.dtype.name, leaf.device, leaf.writable, skew))
                addresses.append(leaf.address)
        else:
            return None
    return signature


def _guards(values: Sequence[Any]) -> list[tuple[int, int, range, bool]]:
    """Arrays that lie apart must stay apart, and those that overlap must do so in the same way."""
    memory = arguments.flatten(tuple(value for value in values if type(value) not in (*_PLAIN, tuple)))[1]
    guards = []
    for (first, a), (second, b) in itertools.combinations(enumerate(m for m in memory if isinstance(m, Array)), 2):
        distance, meeting = b.address - a.address, meeting_distances(a, b)
        is_inside = distance in meeting
        guards.append((first, second, range(distance, distance + 1) if is_inside else meeting, is_inside))
    return guards
