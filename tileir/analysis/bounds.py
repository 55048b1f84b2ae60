"""Reasoning about masks: conjunctions of bounds tests over a tile's coordinates."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from tileir.algebra.expr import Atom, Axis, Division, Expr, Extremum, Less, Var, at_least, less, maximum, product

Spans = Mapping[Var, tuple[Expr, Expr]]
"""The least and the greatest value of each variable."""


def within(coords: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    return product(at_least(coord, 0) * less(coord, extent) for coord, extent in zip(coords, shape))


def tests_of(mask: Expr) -> list[Expr]:
    """The factors of a conjunction."""
    if len(mask.terms) != 1 or 1 not in mask.terms.values():
        return [mask]
    return [atom.expr for atom in mask.atoms()]


def as_limit(test: Expr) -> tuple[Expr, Expr] | None:
    """A test as `varying + uniform < 0`, where only the first part differs between lanes."""
    atom = test.atom
    if not (isinstance(atom, Less) and atom.args[1] == 0 and atom.args[0].exact):
        return None
    uniform = atom.args[0].part(lambda term: not term.axes)
    return (atom.args[0] - uniform, uniform) if uniform.exact else None


def merged(mask: Expr) -> Expr:
    """Tests that limit the same varying part become one, against the tightest limit."""
    limits: dict[Expr, list[Expr]] = {}
    others = []
    for test in tests_of(mask):
        if limit := as_limit(test):
            limits.setdefault(limit[0], []).append(limit[1])
        else:
            others.append(test)
    tightest = {varying: functools.reduce(maximum, sorted(found, key=repr)) for varying, found in limits.items()}
    return product([*others, *(less(varying + uniform, 0) for varying, uniform in tightest.items())])


def holds_everywhere(mask: Expr) -> Expr | None:
    """A scalar condition under which every lane passes, if corners can tell."""
    return holds_over(mask, {axis: (Expr.of(0), Expr.of(axis.extent - 1)) for axis in mask.axes})


def holds_over(mask: Expr, spans: Spans) -> Expr | None:
    """A condition without these variables, under which `mask` holds for all their values."""
    conditions = []
    for test in tests_of(mask):
        if test.variables.isdisjoint(spans):
            conditions.append(test)
            continue
        if not isinstance(test.atom, Less):
            return None
        left, right = ranges = [_range(side, spans) for side in test.atom.args]
        if left is None or right is None:
            return None
        conditions.append(less(left[1], right[0]))
        for side, ends in zip(test.atom.args, ranges):
            if ends and not side.exact:  # it must not wrap between the corners
                conditions.append(at_least(ends[1], ends[0]))
    return product(conditions)


def is_linear_along(mask: Expr, axis: Axis) -> bool:
    """Then each test turns at most once along the axis, so the two ends of a run speak for all of it."""
    tests = [test.atom for test in tests_of(mask) if axis in test.variables]
    return all(isinstance(test, Less) and all(side.slope(axis) is not None for side in test.args) for test in tests)


def _range(expr: Expr, spans: Spans) -> tuple[Expr, Expr] | None:
    """The least and the greatest value, or bounds on them."""
    low = high = expr.part(lambda term: term.variables.isdisjoint(spans))
    varying_part = expr - low
    if not varying_part.within(-(2**62), 2**62):
        return None
    for monomial, coefficient in varying_part.terms.items():
        (varying, *more) = [atom for atom in monomial if not atom.expr.variables.isdisjoint(spans)]
        scale = Expr({tuple(atom for atom in monomial if atom != varying): coefficient})
        ends = _atom_range(varying, spans)
        if more or ends is None or scale.bounds[0] < 0 < scale.bounds[1]:
            return None
        least, most = ends if scale.bounds[0] >= 0 else ends[::-1]
        low, high = low + scale * least, high + scale * most
    return low, high


def _atom_range(atom: Atom, spans: Spans) -> tuple[Expr, Expr] | None:
    if isinstance(atom, Var):
        return spans.get(atom)
    if isinstance(atom, Division) and atom.remainder and (atom.args[1].constant or 0) > 0:
        return Expr.of(0), atom.args[1] - 1
    rising = isinstance(atom, Division) and not atom.remainder and (atom.args[1].constant or 0) > 0
    if (rising or isinstance(atom, Extremum)) and all(arg.exact for arg in atom.args):
        a, b = (_range(arg, spans) for arg in atom.args)
        if a and b:
            return atom.rebuilt((a[0], b[0])), atom.rebuilt((a[1], b[1]))
    return None
