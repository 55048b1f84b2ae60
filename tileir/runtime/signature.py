"""What one binary demands of its arguments, as plain data. A saved kernel cannot recompile, so it checks these."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from tileir import dtypes, targets
from tileir.arrays import Array, ArrayList, arrays_in
from tileir.dtypes import DType
from tileir.errors import LaunchError
from tileir.facts import ArrayFacts, IntFacts
from tileir.runtime import _native, programs
from tileir.runtime.arguments import Call, Facts, Leaf, facts_of

_ELEMENTS = {dtype.name: dtype for dtype in dtypes.ALL}
_SCALARS: dict[type, DType] = {int: dtypes.i64, np.uint64: dtypes.u64, float: dtypes.f64, bool: dtypes.bool}


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["array", "scalar", "none", "view", "list"]
    """A `"view"` has layers that only the language can take apart. Neither it nor a `"list"` can be saved."""
    dtype: DType = dtypes.bool
    shape: tuple[int | None, ...] = ()
    written: bool = False
    facts: Facts = None

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"dtype": self.dtype.name, "facts": self.facts and vars(self.facts)}

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> Parameter:
        facts = fields["facts"]
        if facts is not None and fields["kind"] == "array":
            facts = ArrayFacts(**facts | {"merges": tuple(facts["merges"])})
        elif facts is not None:
            facts = IntFacts(**facts)
        dtype, shape = _ELEMENTS[fields["dtype"]], tuple(fields["shape"])
        return Parameter(fields["name"], fields["kind"], dtype, shape, fields["written"], facts)


def _kind_of(value: object) -> Literal["none", "view", "list"]:
    return "none" if value is None else "list" if isinstance(value, (list, tuple)) else "view"


def parameters_of(program: programs.Program, args: tuple, keywords: dict[str, object]) -> tuple[Parameter, ...]:
    """The parameters of the binary that this call compiles."""
    call = program.bind(args, keywords)
    written = program.written_leaves(call)
    of_leaves = [
        Parameter(call.leaf_name(index), "array", leaf.dtype, (None,) * leaf.ndim, index in written, facts)
        if isinstance(leaf, Array)
        else Parameter(call.leaf_name(index), "list")
        if isinstance(leaf, ArrayList)
        else Parameter(call.leaf_name(index), "scalar", _SCALARS[programs.scalar_type(leaf)], facts=facts)
        for index, (leaf, facts) in enumerate(zip(call.leaves, facts_of(call.leaves, call.packed, written)))
    ]
    if isinstance(program, programs.IrProgram):  # which may fix extents, and narrow its ints
        assumed = program.assumed_facts(tuple(found.facts for found in of_leaves))
        return tuple(
            dataclasses.replace(found, dtype=declared.dtype, shape=declared.shape or (), facts=facts)
            for found, declared, facts in zip(of_leaves, program._parameters, assumed)
        )
    assert isinstance(program, programs.PythonProgram) and isinstance(call.structure, tuple)
    values, by_name = program._values(args, keywords), {found.name: found for found in of_leaves}
    return tuple(
        by_name[name] if isinstance(node, str) else Parameter(name, _kind_of(values[name]))
        for name, node in zip(program._run_time, call.structure)
    )


class Signature:
    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self.name = name
        self.parameters = parameters
        self._of_leaves = [parameter for parameter in parameters if parameter.kind != "none"]
        self.written = {index for index, parameter in enumerate(self._of_leaves) if parameter.written}
        self._facts_say_all = all(
            set(p.shape) <= {None} and (p.kind == "array" or p.dtype == dtypes.i64 or not p.dtype.is_integer)
            for p in self._of_leaves
        )

    def bind(self, args: tuple) -> Call:
        if len(args) != len(self.parameters):
            names = [parameter.name for parameter in self.parameters]
            raise LaunchError(programs._count_message(self.name, names, len(args)))
        leaves: list[Leaf] = []
        for parameter, value in zip(self.parameters, args):
            if parameter.kind == "array":
                leaves.append(programs._array(parameter.name, value, parameter.dtype, parameter.shape))
            elif parameter.kind == "scalar":
                leaves.append(programs._scalar(parameter.name, value, parameter.dtype))
            elif value is not None:
                raise LaunchError(f"{parameter.name} is {type(value).__name__}, and must be None, as it was when saved")
        return Call(None, leaves, _native.Arguments(leaves, ()), {}, (), lambda index: self._of_leaves[index].name)

    def check_facts(self, call: Call) -> bool:
        """Refuses a call that breaks a fact. The result says whether every call with the same facts would pass."""
        is_typical = self._facts_say_all
        for parameter, leaf, found in zip(self._of_leaves, call.leaves, facts_of(call.leaves, call.packed, ())):
            needed = parameter.facts
            if isinstance(leaf, Array) and isinstance(needed, ArrayFacts) and isinstance(found, ArrayFacts):
                is_typical &= set(needed.merges) <= set(found.merges)
                broken = _broken_by_array(needed, found, leaf)
                value = f"shape {leaf.shape} and byte strides {leaf.strides} at {leaf.address:#x}"
            elif isinstance(leaf, ArrayList) and isinstance(needed, ArrayFacts) and isinstance(found, ArrayFacts):
                broken, value = _broken_by_array(needed, found, leaf), "an array"
            elif isinstance(needed, IntFacts) and isinstance(found, IntFacts):
                broken, value = _broken_by_int(needed, found), f"the value {leaf}"
            else:
                continue
            for fact, rule in broken:
                raise self._refusal(f"{parameter.name} has {value}", fact, rule)
        for pair in call.packed.overlaps:
            first, second = (self._of_leaves[index] for index in pair)
            assert isinstance(first.facts, ArrayFacts) and isinstance(second.facts, ArrayFacts)
            if (first.written or second.written) and first.facts.alias_group != second.facts.alias_group:
                raise self._refusal(f"{first.name} and {second.name} overlap", "alias_group", "they share no memory")
        return is_typical

    def _refusal(self, actual: str, fact: str, rule: str) -> LaunchError:
        return LaunchError(
            f"{actual}, which breaks the fact `{fact}` of the saved {self.name}: {rule}. "
            "Compile it with arguments like these, and save that."
        )


def _broken_by_array(needed: ArrayFacts, found: ArrayFacts, array: Array | ArrayList) -> Iterator[tuple[str, str]]:
    if needed.nonempty and not found.nonempty:
        yield "nonempty", "it has an element"
    if needed.unit_axis not in (-1, found.unit_axis):
        yield "unit_axis", f"the elements on axis {needed.unit_axis} are adjacent, and no other axis's are"
    # `align` leaves out the unit axis's stride, so one that the binary does not know of counts against it.
    align = found.align if needed.unit_axis == found.unit_axis else min(found.align, array.dtype.itemsize)
    if align < needed.align:
        yield "align", f"the address and the strides are multiples of {needed.align} bytes"
    if needed.whole_vectors and not found.whole_vectors:
        yield "whole_vectors", f"axis {needed.unit_axis} spans a multiple of {targets.VECTOR_BYTES} bytes"
    if needed.forward and not found.forward:
        yield "forward", "every stride is positive, and below 2**40 bytes"
    if needed.small and not found.small:
        yield "small", f"it has at most {targets.TMA_MAX_EXTENT} elements"
    for axis in needed.merges:
        # A single row has no second row to be wrong about, though the launcher may give it a padded stride.
        if axis not in found.merges and any(math.prod(each.shape[: axis + 1]) != 1 for each in arrays_in(array)):
            yield "merges", f"the stride of axis {axis} is the extent of axis {axis + 1} times its stride"


def _broken_by_int(needed: IntFacts, found: IntFacts) -> Iterator[tuple[str, str]]:
    if found.divisor < needed.divisor:
        yield "divisor", f"it is a multiple of {needed.divisor}"
    if needed.small and not found.small:
        yield "small", "it fits a signed 32-bit integer"
