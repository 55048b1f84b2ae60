"""The memory at the bottom of a stack."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tileir import arrays, targets
from tileir.arrays import Array
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.facts import ArrayFacts
from tileir.language import tracing
from tileir.language.erased import Erased
from tileir.language.lazy import dialect, ir
from tileir.language.tile import Index, describe, index_scalar
from tileir.language.views.view import View

_OUTSIDE = (
    "an array from outside the kernel cannot be used in it. Pass it as an argument. For a view's function, wrap it "
    "with ti.view on the host first."
)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class HostArray(View):
    """An array on the host. Layers that its strides can express become another array, which TMA can serve."""

    array: Array

    def __init__(self, array: Array) -> None:
        attributes = self.__dict__  # the quick way past `frozen`, as many programs make a view for each launch
        attributes["array"], attributes["shape"] = array, array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    def _why_read_only(self) -> str | None:
        return None if self.array.writable else f"the array is read-only{arrays.copy_note(self.array)}"

    def _emit(self, written: DType | None = None) -> ir.Value:
        raise CompileError(_OUTSIDE)

    def restrided(self, offset: int, shape: Sequence[Any], strides: Sequence[int], writable: bool = True) -> HostArray:
        old = self.array
        address = old.address + offset if all(shape) else old.address
        return HostArray(
            Array(address, tuple(shape), tuple(strides), old.dtype, old.device, old.writable and writable, old)
        )

    def reshaped(self, shape: Sequence[Any]) -> HostArray | None:
        """The same elements under a shape of the same size, if strides can say that."""
        if not all(shape):
            return self.restrided(0, shape, [self.dtype.itemsize] * len(shape))
        axes = [(extent, stride) for extent, stride in zip(self.array.shape, self.array.strides) if extent != 1]
        strides = []
        left, stride = 1, self.dtype.itemsize
        for extent in reversed(shape):
            if left == 1 and extent != 1:
                left, stride = axes.pop()
            while left % extent:
                if not axes or axes[-1][1] != left * stride:
                    return None
                left *= axes.pop()[0]
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return self.restrided(0, shape, strides[::-1])


class Memory(View):
    """A kernel's array argument or shared buffer."""

    def __init__(self, value: ir.Value, dtype: DType, shape: Sequence[Index], facts: ArrayFacts) -> None:
        self._handle = tracing.Traced(value)
        self._dtype = dtype
        self._facts = facts
        self._set_shape(shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    def _emit(self, written: DType | None = None) -> ir.Value:
        trace = tracing.current()
        (trace.memory_read if written is None else trace.memory_written).add(self._alias_class())
        return self._handle._use()

    def _alias_class(self) -> Hashable:
        """Equal for two memories that may share bytes."""
        return self


class Argument(Memory):
    def __init__(
        self, value: ir.Value, dtype: DType, rank: int, facts: ArrayFacts, read_only_reason: str | None
    ) -> None:
        shape = [index_scalar(tracing.build(dialect.dim, value, axis)) for axis in range(rank)]
        if facts.whole_vectors and facts.unit_axis >= 0:
            shape[facts.unit_axis]._divisor = targets.VECTOR_BYTES // math.gcd(dtype.itemsize, targets.VECTOR_BYTES)
        super().__init__(value, dtype, shape, facts)
        self.read_only_reason = read_only_reason

    def _why_read_only(self) -> str | None:
        return self.read_only_reason

    def _alias_class(self) -> Hashable:
        return self._facts.alias_group


class SharedBuffer(Memory):
    _name = "shared buffer"


def view(array: Any) -> View:
    """A view of a NumPy array or any DLPack producer. Nothing is copied, and the view keeps the memory alive."""
    return as_view(array, "ti.view")


def as_view(value: Any, what: str) -> View:
    if isinstance(value, View):
        return value
    if (array := arrays.held_natively(value)) is not None and not tracing.is_tracing():
        return HostArray(array)
    if not arrays.is_array(value):
        remedy = ""
        if isinstance(value, Erased):
            remedy = ". Name its element first, with named(dtype)."
        elif hasattr(type(value), "decoded"):
            remedy = ". Packed values have no elements to address: use decoded()."
        raise tracing.refusal(f"{what} takes a view or an array, not {describe(value)}{remedy}")
    if tracing.is_tracing():
        raise CompileError(f"{what}: {_OUTSIDE}")
    array = arrays.held(value)
    if array.ndim > targets.MAX_RANK:
        raise tracing.refusal(f"{what}: a view has at most {targets.MAX_RANK} axes, and the array has {array.ndim}")
    return HostArray(array)
