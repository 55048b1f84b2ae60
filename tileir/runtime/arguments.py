"""The run-time arguments of one call: their checks, and the facts that they give the compiler."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from tileir.arrays import Array, ArrayList, _is_instance, arrays_in, copy_note, device_name, original
from tileir.errors import LaunchError
from tileir.facts import ArrayFacts, IntFacts, MemberFacts
from tileir.runtime import _native

Leaf = Array | ArrayList | int | float | bool
Facts = ArrayFacts | IntFacts | None


class Call(NamedTuple):
    """A call, bound to a kernel's parameters. Views are taken apart into `leaves`, and `structure` is the rest."""

    structure: Hashable
    leaves: Sequence[Leaf]
    packed: _native.Arguments
    constants: dict[str, object]
    constants_key: Hashable
    leaf_name: Callable[[int], str]

    def arrays(self, indices: Collection[int] | None = None) -> list[Array]:
        """Those of all leaves or of these, the arrays of lists among them."""
        leaves = self.leaves if indices is None else [self.leaves[index] for index in sorted(indices)]
        return [array for leaf in leaves for array in arrays_in(leaf)]

    def array_names(self, index: int) -> list[str]:
        """One for each array of a leaf."""
        leaf, name = self.leaves[index], self.leaf_name(index)
        return [f"{name}[{place}]" for place in range(len(leaf))] if isinstance(leaf, ArrayList) else [name]


def common_device(call: Call) -> int | None:
    """The one device of the call's arrays. A call with no arrays runs on the CPU."""
    arrays = [(index, leaf) for index, leaf in enumerate(call.leaves) if isinstance(leaf, (Array, ArrayList))]
    if not arrays:
        return None
    first_index, first = arrays[0]
    for index, array in arrays:
        if array.device != first.device:
            raise LaunchError(
                f"{call.leaf_name(first_index)} is on {device_name(first.device)} and {call.leaf_name(index)} is on "
                f"{device_name(array.device)}. Move all arrays of a launch to one device."
            )
    return first.device


def check_writable(call: Call, written: Collection[int]) -> None:
    for index in sorted(written):
        for place, array in enumerate(arrays_in(call.leaves[index])):
            if not array.writable:
                raise LaunchError(
                    f"{call.array_names(index)[place]} is a read-only array{copy_note(array)}, and the kernel takes it "
                    "as a ViewMut. Pass a writable array."
                )


def bump_versions(call: Call, written: Collection[int]) -> None:
    """Tells autograd of the writes, so that it refuses a backward pass which needs what a tensor held before."""
    for array in call.arrays(written):
        owner: Any = original(array).owner
        if _is_instance(owner, "torch", "Tensor") and not owner.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(owner)


def facts_of(leaves: Sequence[Leaf], packed: _native.Arguments, written: Collection[int]) -> tuple[Facts, ...]:
    groups = _alias_groups(len(leaves), packed.overlaps, written)
    facts: list[Facts] = []
    for leaf, found, group in zip(leaves, packed.facts, groups):
        if isinstance(leaf, (Array, ArrayList)):
            facts.append(
                (ArrayFacts if isinstance(leaf, Array) else MemberFacts)(
                    align=found.align,
                    unit_axis=found.unit_axis,
                    whole_vectors=found.whole_vectors,
                    merges=tuple(axis for axis in range(leaf.ndim) if found.merges >> axis & 1),
                    forward=found.forward,
                    nonempty=found.nonempty,
                    small=found.small,
                    alias_group=group,
                )
            )
        else:
            facts.append(IntFacts(found.align, found.small) if type(leaf) is int else None)
    return tuple(facts)


def _alias_groups(count: int, overlaps: list[tuple[int, int]], written: Collection[int]) -> list[int]:
    """Names each group by its first leaf. An overlap joins two groups unless both arrays are only read."""
    groups = list(range(count))
    for a, b in overlaps:
        if a in written or b in written:
            kept, dropped = sorted((groups[a], groups[b]))
            groups = [kept if group == dropped else group for group in groups]
    return groups
