"""How the values that a variable has on two paths become one.

`snapshot` copies a value as a tree. `merge` makes a plan of two trees: what they share stays a Python value, and each
place where they differ is `Carried`. `carried_values` and `assemble` move a tree into an op and out of it. A view
is a leaf until it meets another, and only then is taken apart.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.language import tracing
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import Strength, Typed, as_number, category, promote
from tileir.language.tile import Shape, Tile, Value, as_value, describe, operand, shape_of, typed
from tileir.language.views import choices
from tileir.language.views.view import View

ANYTHING: Any = object()
"""The value of a variable on a path that will never read it."""
UNBOUND: Any = object()


class Mismatch(Exception):
    """Two values cannot be merged. `first` and `second` describe them."""

    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = _describe(first), _describe(second)
        if self.first == self.second:
            self.second = "another"
        numeric = all(_carried(value) is not None for value in (first, second))
        self.remedy = (
            "Give it one type and shape, with astype or ti.zeros."
            if numeric
            else "Only scalars, tiles and views change at run time: choose an index, or move the use into each path."
        )
        if _is_view(first) and _is_view(second):
            one, other = (choices.structure_of(getattr(view, "model", view)) for view in (first, second))
            self.remedy = (
                f"One is {one}, and the other {other}. They need the same layers, functions, constants, element and "
                "rank, over memory that both paths have."
            )
        if isinstance(first, range) and isinstance(second, range):
            self.remedy = "Put the choice in the bounds of the loop: `for i in range(n if c else m)`."


@dataclasses.dataclass(frozen=True)
class Carried:
    dtype: DType
    shape: Shape
    strength: Strength

    @property
    def type(self) -> ir.Type:
        return dialect.tile_type(self.shape, self.dtype)


@dataclasses.dataclass(eq=False)
class Group:
    """A tuple, list, dict, dataclass or view. `is_original` says that `model` still holds exactly these parts."""

    model: Any
    parts: dict[Any, Any]
    is_original: bool = True


@dataclasses.dataclass(frozen=True)
class _Fixed:
    """A number that is compiled into a view, and so cannot be carried."""

    number: Any


def is_record(value: object) -> bool:
    """A dataclass, other than a view."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and not hasattr(value, "read_checked")


def snapshot(value: Any, inside: tuple[int, ...] = ()) -> Any:
    if id(value) in inside:
        return value
    parts: dict[Any, Any]
    if isinstance(value, (tuple, list)):
        parts = dict(enumerate(value))
    elif isinstance(value, dict):
        parts = value
    elif is_record(value):
        parts = {field.name: getattr(value, field.name, UNBOUND) for field in dataclasses.fields(value)}
    else:
        return value
    return Group(value, {key: snapshot(part, (*inside, id(value))) for key, part in parts.items()})


def _is_view(tree: Any) -> bool:
    return isinstance(tree.model if isinstance(tree, Group) else tree, View)


def _fixed(tree: Any) -> Any:
    if isinstance(tree, Group):
        return Group(tree.model, {key: _fixed(part) for key, part in tree.parts.items()})
    return tree if as_number(tree) is None else _Fixed(tree)


def _opened(tree: Any) -> Any:
    """A view as its parts. It is always made again, since its extents belong to the path that made it."""
    if not isinstance(tree, View):
        return tree
    parts, run_time = choices.parts_of(tree)
    trees = {name: snapshot(part) if name in run_time else _fixed(snapshot(part)) for name, part in parts.items()}
    return Group(tree, trees, False)


def _describe(tree: Any) -> str:
    if _is_view(tree):
        return "a view"
    if isinstance(tree, Group):
        return f"a {type(tree.model).__name__} of {len(tree.parts)}"
    if isinstance(tree, Carried):
        return f"a tile of {tree.dtype} with shape {tree.shape}" if tree.shape else f"a run-time {tree.dtype}"
    return "unassigned" if tree is UNBOUND else repr(tree) if isinstance(tree, (str, DType)) else describe(tree)


def _carried(tree: Any) -> Carried | None:
    if isinstance(tree, Carried):
        return tree
    value = tree if isinstance(tree, Tile) else as_number(tree)
    return None if value is None else Carried(typed(value).dtype, shape_of(value), typed(value).strength)


def _merge_numbers(a: Carried, b: Carried) -> Carried | None:
    weaker, stronger = sorted((a, b), key=lambda carried: carried.strength)
    if weaker.strength > Strength.WEAK:
        return stronger if (a.dtype, a.shape) == (b.dtype, b.shape) else None
    if stronger.strength > Strength.WEAK and category(weaker.dtype) > category(stronger.dtype):
        return None
    dtype, strength = promote([Typed(a.dtype, a.strength), Typed(b.dtype, b.strength)])
    return Carried(dtype, stronger.shape, max(strength, Strength.SCALAR) if dtype == dtypes.bool else strength)


def _is_local(tree: Any) -> bool:
    """Whether it holds a value that may not outlive the branch or the loop that is being merged."""
    if isinstance(tree, View):
        is_local_member = isinstance(tree, choices.Member) and _is_local(tree._handle)
        return is_local_member or any(map(_is_local, tree.shape)) or _is_local(_opened(tree))
    if isinstance(tree, Group):
        return any(map(_is_local, tree.parts.values()))
    if not isinstance(tree, tracing.Traced):
        return False
    region = tree._region
    return not region.is_open or (region is tracing.current().region and region.parent is not None)


def _alone(tree: Any) -> Any:
    """The plan for a value that only one path gives."""
    if isinstance(tree, View) and _is_local(tree):
        tree = _opened(tree)
    if isinstance(tree, Group):
        return _regrouped(tree, {key: _alone(part) for key, part in tree.parts.items()})
    return _carried(tree) if isinstance(tree, Tile) else tree


def _regrouped(group: Group, parts: dict[Any, Any]) -> Group:
    return group if all(parts[key] is group.parts[key] for key in parts) else Group(group.model, parts, False)


def _merge_views(a: Any, b: Any) -> Group:
    first, second = _opened(a), _opened(b)
    if choices.kind_of(first.model) is choices.kind_of(second.model):
        with contextlib.suppress(Mismatch):
            return _regrouped(first, {key: merge(part, second.parts[key]) for key, part in first.parts.items()})
    raise Mismatch(a, b)


def merge(a: Any, b: Any) -> Any:
    """The plan that holds both trees. It is `a` itself if that already does."""
    if a is b:
        return a
    if a is ANYTHING or b is ANYTHING:
        return _alone(b if a is ANYTHING else a)
    if _is_view(a) and _is_view(b):
        return _merge_views(a, b)
    if isinstance(a, choices.Candidates):
        if joined := a.joined(b):
            return joined
    elif isinstance(a, Group) and isinstance(b, Group):
        if a.model is b.model and a.is_original:
            return a  # one object: what changed inside it is merged in place
        if type(a.model) is type(b.model) and a.parts.keys() == b.parts.keys():
            return _regrouped(a, {key: merge(part, b.parts[key]) for key, part in a.parts.items()})
    elif type(a) is type(b) and isinstance(a, (int, float, str, range, slice, _Fixed)) and repr(a) == repr(b):
        return a
    elif (first := _carried(a)) and (second := _carried(b)) and (merged := _merge_numbers(first, second)):
        return a if isinstance(a, Carried) and a == merged else merged
    raise Mismatch(a, b)


def carried_values(plan: Any, tree: Any) -> Iterator[tuple[Carried, Value]]:
    if isinstance(plan, Carried):
        filler = 1 if plan.dtype == dtypes.e8m0 else 0
        yield plan, filler if tree is ANYTHING else as_value(tree, "control flow")
    elif isinstance(plan, Group) and not plan.is_original:
        tree = _opened(tree)
        for key, part in plan.parts.items():
            yield from carried_values(part, tree if tree is ANYTHING else tree.parts[key])


def operands(pairs: list[tuple[Carried, Value]]) -> list[ir.Value]:
    return [operand(value, carried.dtype, carried.shape) for carried, value in pairs]


def assemble(plan: Any, values: Iterator[ir.Value]) -> Any:
    if isinstance(plan, Carried):
        return Tile(next(values), plan.dtype, plan.shape, plan.strength)
    if not isinstance(plan, Group):
        return plan.number if isinstance(plan, _Fixed) else plan
    if plan.is_original:
        return plan.model
    parts = {key: assemble(part, values) for key, part in plan.parts.items()}
    if isinstance(plan.model, View):
        return choices.assembled(plan.model, parts)
    if isinstance(plan.model, (tuple, list)):
        return getattr(plan.model, "_make", type(plan.model))(parts.values())
    made = copy.copy(plan.model)
    for key, part in parts.items():
        if isinstance(made, dict):
            made[key] = part
        elif part is not UNBOUND:
            object.__setattr__(made, key, part)
    return made
