"""What the ops know on the host of the arrays and views that they are given."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import tileir as ti
from tileir import arrays, targets
from tileir.arrays import Array
from tileir.dtypes import DType
from tileir.errors import LaunchError
from tileir.frameworks import allocation, replay
from tileir.frameworks.spans import meeting_distances
from tileir.language import arguments
from tileir.language.views.base import stack_of
from tileir.language.views.calls import Elementwise
from tileir.language.views.layers import Window
from tileir.language.views.packed import Decoded
from tileir.language.views.sources import HostArray
from tileir.language.views.strided import Strided

Shape = tuple[int, ...]
_ROW_ALIGNMENT, LONG_ROW_BYTES = 128, 4096
_sm_counts: dict[int | None, int] = {}
_targets: dict[int | None, str] = {}


class Operand:
    """`value` is what a kernel is passed. `array` is its memory, or `None` for a view that strides cannot express."""

    __slots__ = ("array", "dtype", "memory", "shape", "value", "written")

    def __init__(self, value: Any, what: str = "an operand") -> None:
        self.value = value
        self.array: Array | None = None
        self.memory: Sequence[Array]
        self.written: Sequence[Array]
        if isinstance(value, HostArray):
            self.array = arrays.for_launch(value.array)
        elif arrays.is_array(value):
            self.array = arrays.as_array(value)
        elif not isinstance(value, ti.View):
            remedy = ". Use its decoded(...) view." if hasattr(type(value), "decoded") else ""
            raise LaunchError(f"{what} must be an array or a view, not {type(value).__name__}{remedy}")
        described: Any = self.array or value
        self.shape: Shape = described.shape
        self.dtype: DType = described.dtype
        if self.array is not None:
            self.memory = self.written = (self.array,)
        else:
            (structure,), leaves, _ = arguments.flatten((value,))  # type: ignore[misc]
            kinds = zip(leaves, arguments.leaf_kinds(structure))  # type: ignore[has-type]
            found = [(leaf, kind) for leaf, kind in kinds if isinstance(leaf, Array)]
            self.memory = [leaf for leaf, _ in found]
            self.written = [leaf for leaf, kind in found if kind == arguments.ARRAY]

    @property
    def view(self) -> ti.View:
        return ti.view(self.array or self.value)

    def layered(self, method: str, *args: Any) -> Operand:
        """The view that this method of `view` gives. A replay builds it again, on its own arrays."""
        layer = operator.methodcaller(method, *args)
        is_replayed = isinstance(self.value, ti.View) or arrays._is_instance(self.value, "torch", "Tensor")
        return Operand(replay.step(lambda value: layer(ti.view(value)), self.value if is_replayed else self.array))

    @property
    def nbytes(self) -> int:
        """Of the memory under it."""
        return sum(math.prod(array.shape) * array.dtype.itemsize for array in self.memory)

    @property
    def unit_axis(self) -> int | None:
        """The axis whose elements are adjacent in memory, counted from the end, if one is known to be."""
        if self.array is not None:
            for axis in range(-1, -len(self.shape) - 1, -1):
                if self.array.strides[axis] == self.dtype.itemsize and self.shape[axis] > 1:
                    return axis
        return None

    @property
    def closest_axis(self) -> int:
        """The axis, counted from the end, along which a view's elements lie closest. The last, if layers hide it."""
        view, axes = self.view, {axis: axis - len(self.shape) for axis in range(len(self.shape))}
        while isinstance(view, (Strided, Window, Elementwise, Decoded)):
            if isinstance(view, Strided):
                axes = {view.axes[axis]: top for axis, top in axes.items() if view.axes[axis] >= 0}
            view = view.source
        if not isinstance(view, HostArray):
            return axes.get(view.ndim - 1, -1)
        strides = view.array.strides
        moving = [(abs(strides[axis]), top) for axis, top in axes.items() if strides[axis] and self.shape[top] > 1]
        return min(moving, default=(0, -1))[1]

    @property
    def is_decoded(self) -> bool:
        return self.array is None and any(isinstance(layer, Decoded) for layer in stack_of(self.value))

    def is_array_of(self, dtype: DType) -> bool:
        return self.array is not None and self.dtype == dtype

    def suits_tma(self, unit_axis: int) -> bool:
        """Whether it is an array with adjacent elements along `unit_axis`, and all else on 16 bytes."""
        if self.array is None or self.array.address % targets.TMA_ALIGN:
            return False
        for axis, (extent, stride) in enumerate(zip(self.shape, self.array.strides), -len(self.shape)):
            fits = stride == self.dtype.itemsize if axis == unit_axis else stride > 0 and not stride % targets.TMA_ALIGN
            if extent > 1 and not fits:
                return False
        return True

    def restrided(self, shape: Sequence[int], strides: Sequence[int]) -> Operand:
        assert self.array is not None
        if tuple(shape) == self.shape and tuple(strides) == self.array.strides:
            return self
        return Operand(allocation.restrided(self.value, self.array, tuple(shape), tuple(strides)))

    def cut(self, axis: int, place: int) -> tuple[Operand, Operand]:
        assert self.array is not None
        head = allocation.narrowed(self.value, self.array, axis, 0, place)
        tail = allocation.narrowed(self.value, self.array, axis, place, self.shape[axis] - place)
        return Operand(head), Operand(tail)

    def reshaped(self, shape: Shape) -> Operand:
        if shape == self.shape:
            return self
        strides = None if self.array is None else _reshaped_strides(self.shape, self.array.strides, self.dtype, shape)
        return self.layered("reshape", shape) if strides is None else self.restrided(shape, strides)

    def permuted(self, axes: Sequence[int]) -> Operand:
        if self.array is None:
            return self if list(axes) == sorted(axes) else self.layered("permute", *axes)
        return self.restrided([self.shape[axis] for axis in axes], [self.array.strides[axis] for axis in axes])


@functools.lru_cache(maxsize=1024)
def _reshaped_strides(old: Shape, strides: Shape, dtype: DType, shape: Shape) -> Shape | None:
    result = HostArray(Array(0, old, strides, dtype)).reshaped(shape)
    return None if result is None else result.array.strides


class Call:
    """One call of an op: where its arrays are made, which stream it uses, and what it returns.

    Every array is given to `input` or `output` before the first scratch or launch.
    """

    __slots__ = ("_home", "_inputs", "_outputs", "_stream_choice", "copied_bytes", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self.copied_bytes = 0
        """Of the inputs that were copied because they overlap an output."""
        self._home: Array | None = None
        self._inputs: list[Array] = []
        self._outputs: list[tuple[Any, bool]] = []
        self._stream_choice: tuple[Array | None, int | None] | None = None

    def refusal(self, message: str) -> LaunchError:
        return LaunchError(f"{self.name}: {message}")

    def input(self, name: str, value: Any) -> Operand:
        operand = Operand(value, f"{self.name}: `{name}`")
        if self._home is None and operand.memory:
            self._home = operand.memory[0]
        self._inputs += operand.memory
        return operand

    def writable(self, name: str, value: Any, shape: Shape) -> Operand:
        operand = self.input(name, value)
        if operand.shape != shape:
            raise self.refusal(f"`{name}` has the shape {operand.shape}, and the result has {shape}")
        array = operand.array
        if not (isinstance(value, ti.ViewMut) if array is None else array.writable):
            cause = arrays.copy_note(operand.memory[0]) if operand.memory else ""
            raise self.refusal(f"`{name}` is read-only{cause}. Pass a writable array or view, or leave it out.")
        if array is not None and 0 in array.strides and all(shape):
            for axis, (extent, stride) in enumerate(zip(shape, array.strides)):
                if extent > 1 and not stride:
                    raise self.refusal(f"`{name}` has a stride of 0 on axis {axis}, so its cells share memory")
        if array is None:
            self._check_side_inputs(name, operand)
        return operand

    def _check_side_inputs(self, name: str, out: Operand) -> None:
        """An epilogue may read the element that it is about to write. Any other element belongs to another block."""
        for side in (array for array in out.memory if array not in out.written):
            if any(_overlap(side, array) and not is_same_array(side, array) for array in out.written):
                raise self.refusal(f"`{name}` reads other cells of the memory that it writes. Pass it a copy of them.")

    def output(self, value: Any, shape: Shape, dtype: DType, name: str = "out") -> Operand:
        """`value`, or a new array if that is `None`."""
        is_new = value is None
        operand = Operand(allocation.empty(self._home, shape, dtype)) if is_new else self.writable(name, value, shape)
        self._outputs.append((operand.value, is_new))
        return operand

    def result(self, number: int = 0) -> Any:
        value, is_new = self._outputs[number]
        return allocation.finished(self._home, value) if is_new else value

    def results(self) -> tuple[Any, ...]:
        """Every output. The tuple is made by a step, so that a replay can make it too."""
        return replay.step(lambda *values: values, *map(self.result, range(len(self._outputs))))

    def scratch(self, shape: Shape, dtype: DType) -> Operand:
        """From the framework whose stream the call uses, as its allocator reuses memory in that stream's order."""
        leader, _ = self._stream()
        return Operand(allocation.empty(leader, shape, dtype))

    def on_stream(self, kernel: ti.Kernel) -> ti.Kernel:
        """`kernel` on the call's stream. Left alone, each launch would choose one by its own arrays."""
        _, stream = self._stream()
        return kernel if stream is None else kernel.options(stream=stream)

    def _stream(self) -> tuple[Array | None, int | None]:
        """The first array whose framework shows a stream, and that stream if the launches must be told it.

        With one framework they need not, so a replay follows the stream that is current then.
        """
        if self._stream_choice is None:
            self._stream_choice = self._home, None
            if len(set(map(arrays.stream_framework, self._inputs))) > 1:
                leader = next(filter(arrays.stream_framework, self._inputs))
                self._stream_choice = leader, arrays.current_stream(leader)
        return self._stream_choice

    def padded_scratch(self, shape: Shape, dtype: DType, unit_axis: int = -1) -> Operand:
        """Scratch that TMA can serve, with adjacent elements along `unit_axis`."""
        order = sorted(range(-len(shape), 0), key=unit_axis.__eq__)
        pitch = _padded_extent(shape[unit_axis], dtype)
        dense = self.scratch((*(shape[axis] for axis in order[:-1]), pitch), dtype)
        assert dense.array is not None
        strides = dict(zip(order, dense.array.strides))
        return dense.restrided(shape, [strides[axis] for axis in sorted(order)])

    @property
    def sm_count(self) -> int:
        return sm_count(self._home)

    @property
    def target(self) -> targets.Target:
        ordinal = None if self._home is None else self._home.device
        if ordinal not in _targets:
            _targets[ordinal] = ti.device(self._home or Array(0, (), (), ti.u8)).target
        return targets.TARGETS.get(_targets[ordinal], targets.HOPPER)  # the launch refuses any other


def sm_count(array: Array | None) -> int:
    ordinal = None if array is None else array.device
    if ordinal not in _sm_counts:
        _sm_counts[ordinal] = ti.device(array or Array(0, (), (), ti.u8)).sm_count
    return _sm_counts[ordinal]


def _padded_extent(extent: int, dtype: DType) -> int:
    """Long rows start on cache lines. Short ones would grow too much, and get only what TMA needs."""
    alignment = _ROW_ALIGNMENT if extent * dtype.itemsize >= LONG_ROW_BYTES else targets.TMA_ALIGN
    return extent + -extent % (alignment // dtype.itemsize)


def _overlap(a: Array, b: Array) -> bool:
    return b.address - a.address in meeting_distances(a, b)


def overlaps(read: Operand, out: Operand) -> bool:
    """Whether the address ranges of what is read and what is written meet."""
    for a in read.memory:
        for b in out.written:
            if _overlap(a, b):
                return True
    return False


def is_same_array(a: Array | None, b: Array | None) -> bool:
    """Whether each element of one lies exactly on that element of the other."""
    if a is None or b is None:
        return False
    return (a.address, a.shape, a.strides, a.dtype.itemsize) == (b.address, b.shape, b.strides, b.dtype.itemsize)
