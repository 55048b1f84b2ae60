"""What one binary demands of its arguments, as plain data. A saved kernel cannot recompile, so it checks these."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from tileir import dtypes, targets
from tileir.arrays import Array, ArrayList, arrays_in, is_array
from tileir.dtypes import DType
from tileir.errors import LaunchError
from tileir.facts import ArrayFacts, IntFacts
from tileir.runtime import _native, programs
from tileir.runtime.arguments import Call, Facts, Leaf, facts_of
from tileir.runtime.guards import Watch, roots_in_structure

_ELEMENTS = {dtype.name: dtype for dtype in dtypes.ALL}
_SCALARS: dict[type, DType] = {int: dtypes.i64, np.uint64: dtypes.u64, float: dtypes.f64, bool: dtypes.bool}


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["array", "scalar", "none", "view", "list"]
    """A `"view"` has layers that were built on the host. A `"list"` cannot be saved."""
    dtype: DType = dtypes.bool
    shape: tuple[int | None, ...] = ()
    written: bool = False
    facts: Facts = None
    structure: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """Of a view, as `structures.describe` gives it."""
    leaves: tuple[Parameter, ...] = ()
    """The arrays and numbers of a view."""

    def to_fields(self) -> dict[str, Any]:
        leaves = [leaf.to_fields() for leaf in self.leaves]
        return vars(self) | {"dtype": self.dtype.name, "facts": self.facts and vars(self.facts), "leaves": leaves}

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> Parameter:
        facts = fields["facts"]
        if facts is not None and fields["kind"] == "array":
            facts = ArrayFacts(**facts | {"merges": tuple(facts["merges"])})
        elif facts is not None:
            facts = IntFacts(**facts)
        dtype, shape = _ELEMENTS[fields["dtype"]], tuple(fields["shape"])
        # Version 1 has no views.
        structure, leaves = dict(fields.get("structure", {})), map(Parameter.from_fields, fields.get("leaves", ()))
        return Parameter(fields["name"], fields["kind"], dtype, shape, fields["written"], facts, structure, (*leaves,))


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
    values, leaves = program._values(args, keywords), iter(of_leaves)
    return tuple(_parameter(name, values[name], node, leaves) for name, node in zip(program._run_time, call.structure))


def _parameter(name: str, value: object, node: Any, leaves: Iterator[Parameter]) -> Parameter:
    from tileir.runtime import structures

    if isinstance(node, str):
        return next(leaves)
    if value is None or isinstance(value, (list, tuple)):
        return Parameter(name, "none" if value is None else "list")
    structure, paths = structures.describe(name, node)
    own = tuple(dataclasses.replace(next(leaves), name=path) for path in paths)
    return Parameter(name, "view", structure=structure, leaves=own)


def _is_view(value: object) -> bool:
    """No view exists before the language is imported, and a kernel on plain arrays has no need of it."""
    language = sys.modules.get("tileir.language.arguments")
    return language is not None and isinstance(value, language._DESCRIPTIONS)


def _leaf(parameter: Parameter, value: object) -> Leaf:
    if parameter.kind == "array":
        return programs._array(parameter.name, value, parameter.dtype, parameter.shape)
    return programs._scalar(parameter.name, value, parameter.dtype)


class Signature:
    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self.name = name
        self.parameters = parameters
        self._of_leaves = [
            leaf for p in parameters if p.kind != "none" for leaf in (p.leaves if p.kind == "view" else [p])
        ]
        self.written = {index for index, parameter in enumerate(self._of_leaves) if parameter.written}
        self._facts_say_all = all(
            set(p.shape) <= {None} and (p.kind == "array" or p.dtype == dtypes.i64 or not p.dtype.is_integer)
            for p in self._of_leaves
        )
        self._recognised: dict[Hashable, _native.Guards] = {}

    def bind(self, args: tuple) -> tuple[Call, _native.Guards]:
        """The call, and guards that hold for as long as its views' functions are what they were when saved."""
        if len(args) != len(self.parameters):
            names = [parameter.name for parameter in self.parameters]
            raise LaunchError(programs._count_message(self.name, names, len(args)))
        values: list[object] = []
        views: list[tuple[int, Any]] = []
        fine: set[int] = set()
        for place, (parameter, value) in enumerate(zip(self.parameters, args)):
            if parameter.kind == "view" or (parameter.kind == "array" and _is_view(value)):
                from tileir import language

                if not (_is_view(value) or is_array(value)):
                    raise LaunchError(f"{parameter.name} is {type(value).__name__}, and must be a view, as when saved")
                structure: Any
                structure, own, own_fine = language.flatten((value,))
                views.append((place, structure[0]))
                fine.update(len(values) + index for index in own_fine)
                values += own
            elif parameter.kind != "none":
                values.append(value)
            elif value is not None:
                raise LaunchError(f"{parameter.name} is {type(value).__name__}, and must be None, as it was when saved")
        guards = self._recognise(tuple(views))
        leaves = list(map(_leaf, self._of_leaves, values))
        return Call(None, leaves, _native.Arguments(leaves, fine), {}, (), lambda i: self._of_leaves[i].name), guards

    def _recognise(self, views: tuple[tuple[int, Any], ...]) -> _native.Guards:
        """Refuses a view of another structure. Each comes with its place among the arguments."""
        guards = self._recognised.get(views)
        if guards is not None and guards.hold():
            return guards
        watch = Watch(roots_in_structure([node for _, node in views]) if views else ())
        for place, node in views:
            from tileir.runtime import structures

            parameter = self.parameters[place]
            saved = parameter.structure or {parameter.name: "an array"}
            if difference := structures.difference(saved, structures.describe(parameter.name, node)[0]):
                raise LaunchError(
                    f"{parameter.name} has another structure than the saved {self.name} takes: {difference} when "
                    "saved. Build the view as it was built then, or compile the kernel with this one, and save that."
                )
        guards = self._recognised[views] = watch.guards_of_result()
        return guards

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
