"""Index expressions: polynomials over variables, divisions, minima and comparisons, kept in a normal form.

The passes prove bounds and find vector widths by letting expressions simplify, and the lowering emits them. An
expression stands for its value wrapped to 64 bits, so a rule that needs true integers first checks `exact`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
Bounds = tuple[int, int]
ANY_INT64: Bounds = (INT64_MIN, INT64_MAX)
T = TypeVar("T")
_text_of = operator.attrgetter("text")


class cached_property(Generic[T]):
    """As that of `functools`, whose lock on Python 3.11 costs more than most of the properties here."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Atom:
    """What a polynomial does not look into. Atoms are equal when their `text` is."""

    text: str
    args: tuple[Expr, ...] = ()
    bounds: Bounds = ANY_INT64
    divisor = 1

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __repr__(self) -> str:
        return self.text

    @property
    def expr(self) -> Expr:
        return Expr({(self,): 1})

    def rebuilt(self, args: tuple[Expr, ...]) -> Expr:
        """The same operation on other arguments, simplified anew."""
        raise NotImplementedError


class Var(Atom):
    """An unknown; with `args`, an unknown function of them. `source` is whatever its maker wants to remember."""

    def __init__(
        self,
        name: str,
        bounds: Bounds = ANY_INT64,
        divisor: int = 1,
        source: object = None,
        args: tuple[Expr, ...] = (),
    ) -> None:
        self.name, self.bounds, self.divisor, self.source, self.args = name, bounds, divisor, source, args
        self.text = f"{name}{list(args)}" if args else name
        self.limits: tuple[Expr, Expr] | None = None
        """Symbolic bounds: the variable is at least the first, and below the second."""

    def rebuilt(self, args: tuple[Expr, ...]) -> Expr:
        return Var(self.name, self.bounds, self.divisor, self.source, args).expr


class Axis(Var):
    """An element's coordinate in its tile."""

    def __init__(self, axis: int, extent: int) -> None:
        super().__init__(f"d{axis}", (0, extent - 1))
        self.axis, self.extent = axis, extent


class Division(Atom):
    """`a // b`, or `a % b`; 0 if `b` is. If `positive`, it is known only where `a >= 0` and `b > 0`."""

    def __init__(self, a: Expr, b: Expr, remainder: bool, positive: bool) -> None:
        self.args, self.remainder, self.positive = (a, b), remainder, positive
        self.text = f"{'mod' if remainder else 'div'}{'+' if positive else ''}({a}, {b})"
        (low, high), (least, most) = a.wrapped_bounds, b.wrapped_bounds
        if positive:
            low, high, least, most = 0, max(high, 0), max(least, 1), max(most, 1)
        if least >= 0 and remainder:
            self.bounds = (0, max(most - math.gcd(a.divisor, b.divisor), 0))
        elif least > 0:
            self.bounds = (min(low // least, low // most), max(high // least, high // most))
        elif least == 0:
            self.bounds = (min(low, 0), max(high, 0))
        if remainder:
            self.divisor = math.gcd(a.divisor, b.divisor)
        elif (step := b.constant or 0) > 0 and a.divisor % step == 0:
            self.divisor = a.divisor // step or 1

    def rebuilt(self, args: tuple[Expr, ...]) -> Expr:
        return divide(args[0], args[1], self.remainder, self.positive)


class Extremum(Atom):
    def __init__(self, a: Expr, b: Expr, largest: bool) -> None:
        self.args, self.largest = (a, b), largest
        self.text = f"{'max' if largest else 'min'}({a}, {b})"
        low, high = map(max if largest else min, a.wrapped_bounds, b.wrapped_bounds)
        self.bounds, self.divisor = (low, high), math.gcd(a.divisor, b.divisor)

    def rebuilt(self, args: tuple[Expr, ...]) -> Expr:
        return (maximum if self.largest else minimum)(*args)


class Less(Atom):
    """1 if `a < b`, else 0. A product of these is a conjunction. Where the difference is exact, `b` is 0."""

    bounds = (0, 1)

    def __init__(self, a: Expr, b: Expr) -> None:
        self.args = (a, b)
        self.text = f"({a} < {b})"

    def rebuilt(self, args: tuple[Expr, ...]) -> Expr:
        return less(*args)


Monomial = tuple[Atom, ...]


class Expr:
    """A sum of terms: each a product of atoms, with its coefficient."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(terms)  # which hashes no monomial anew
        for number in terms.values():
            if not (type(number) is int and number and INT64_MIN <= number <= INT64_MAX):
                wrapped = ((m, (c - INT64_MIN) % 2**64 + INT64_MIN) for m, c in terms.items())
                self.terms = {monomial: coefficient for monomial, coefficient in wrapped if coefficient}
                break

    @staticmethod
    def of(value: Expr | int) -> Expr:
        return value if isinstance(value, Expr) else _constant(value)

    @cached_property
    def text(self) -> str:
        terms = ["*".join([str(c)] * (c != 1 or not m) + [atom.text for atom in m]) for m, c in self.terms.items()]
        return " + ".join(sorted(terms)) or "0"

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return self.constant == other if isinstance(other, int) else isinstance(other, Expr) and self.text == other.text

    def __add__(self, other: Expr | int) -> Expr:
        return self._plus(Expr.of(other), 1)

    def _plus(self, other: Expr, sign: int) -> Expr:
        if not other.terms:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in other.terms.items():
            if total := terms.get(monomial, 0) + sign * coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Expr(terms)

    def __mul__(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return Expr({monomial: coefficient * other for monomial, coefficient in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = left or right
                if left and right:
                    fresh = tuple(atom for atom in right if atom.bounds != (0, 1) or atom not in left)
                    monomial = tuple(sorted(left + fresh, key=_text_of))
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Expr(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self._plus(Expr.of(other), -1)

    def __rsub__(self, other: int) -> Expr:
        return -self + other

    def __floordiv__(self, other: Expr | int) -> Expr:
        return divide(self, Expr.of(other), remainder=False)

    def __mod__(self, other: Expr | int) -> Expr:
        return divide(self, Expr.of(other), remainder=True)

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.offset

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression is, if it is just one."""
        if len(self.terms) != 1:
            return None
        ((monomial, coefficient),) = self.terms.items()
        return monomial[0] if len(monomial) == 1 and coefficient == 1 else None

    @cached_property
    def bounds(self) -> Bounds:
        """Of the true value, which may lie outside 64 bits."""
        total_low = total_high = 0
        for monomial, coefficient in self.terms.items():
            low = high = coefficient
            for atom in monomial:
                least, most = atom.bounds
                corners = low * least, low * most, high * least, high * most
                low, high = min(corners), max(corners)
            total_low, total_high = total_low + low, total_high + high
        return total_low, total_high

    def within(self, low: int, high: int) -> bool:
        return low <= self.bounds[0] and self.bounds[1] <= high

    @cached_property
    def exact(self) -> bool:
        return self.within(INT64_MIN, INT64_MAX)

    @property
    def wrapped_bounds(self) -> Bounds:
        return self.bounds if self.exact else ANY_INT64

    @cached_property
    def divisor(self) -> int:
        """The largest known factor; 0 for the constant 0."""
        factor = math.gcd(*(_term_divisor(*term) for term in self.terms.items()))
        return factor if self.exact else factor & -factor

    @cached_property
    def variables(self) -> frozenset[Var]:
        """At any depth."""
        found: set[Var] = set()
        for monomial in self.terms:
            for atom in monomial:
                if isinstance(atom, Var):
                    found.add(atom)
                for arg in atom.args:
                    found |= arg.variables
        return frozenset(found)

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.terms for atom in monomial)

    def divisions(self) -> set[Division]:
        """At any depth."""
        found: set[Division] = set()
        for atom in self.atoms():
            found.update([atom] if isinstance(atom, Division) else [], *(arg.divisions() for arg in atom.args))
        return found

    @property
    def axes(self) -> list[Axis]:
        """The tile's axes that it varies along."""
        return sorted([variable for variable in self.variables if isinstance(variable, Axis)], key=_text_of)

    @property
    def reads_a_tile(self) -> bool:
        """Whether it takes an element of one, as the position of a gather does."""
        return any(variable.args for variable in self.variables)

    def part(self, keep: Callable[[Expr], object]) -> Expr:
        """The sum of the terms that `keep` accepts."""
        return Expr({monomial: c for monomial, c in self.terms.items() if keep(Expr({monomial: c}))})

    def rewritten(self, rewrite: Callable[[Atom], Expr | None]) -> Expr:
        """Replace the outermost atoms for which `rewrite` gives an expression."""
        terms: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms.items():
            changed = [(atom, rewrite(atom)) for atom in monomial]
            kept = tuple([atom for atom, new in changed if new is None])
            if len(kept) == len(monomial):
                terms[monomial] = terms.get(monomial, 0) + coefficient
                continue
            product = Expr({kept: coefficient})
            for _, new in changed:
                product = product if new is None else product * new
            for key, value in product.terms.items():
                terms[key] = terms.get(key, 0) + value
        return Expr(terms)

    def substitute(self, values: Mapping[Var, Expr]) -> Expr:
        def rewrite(atom: Atom) -> Expr | None:
            if isinstance(atom, Var) and atom in values:
                return values[atom]
            if not atom.args:
                return None
            args = tuple([arg.substitute(values) for arg in atom.args])
            return None if all(new is old for new, old in zip(args, atom.args)) else atom.rebuilt(args)

        return self if self.variables.isdisjoint(values) else self.rewritten(rewrite)

    def slope(self, variable: Var) -> Expr | None:
        """`s` such that the expression is `s * variable` plus something, with neither depending on `variable`."""
        slope = Expr({tuple(a for a in m if a != variable): c for m, c in self.terms.items() if m.count(variable) == 1})
        return None if variable in slope.variables | (self - slope * variable.expr).variables else slope

    def split(self, unit: int) -> tuple[Expr, Expr] | None:
        """A multiple of `unit` and a rest in `[0, unit)`, if the terms fall apart so."""
        rest = Expr({m: c for m, c in self.terms.items() if not m or _term_divisor(m, c) % unit})
        low, high = rest.bounds
        if low // unit != high // unit:
            return None
        rest -= low // unit * unit
        return self - rest, rest


@functools.lru_cache(maxsize=1024, typed=True)
def _constant(value: int) -> Expr:
    return Expr({(): value})


def _term_divisor(monomial: Monomial, coefficient: int) -> int:
    for atom in monomial:
        coefficient *= atom.divisor
    return abs(coefficient)


def _true_sum(*scaled: tuple[Expr | int, int]) -> Expr:
    """A sum of multiples, for proofs. Its coefficients do not wrap, so its bounds are those of the true sum."""
    terms: dict[Monomial, int] = {}
    for expr, scale in scaled:
        if not terms and scale == 1 and isinstance(expr, Expr):
            terms = dict(expr.terms)
            continue
        for monomial, coefficient in expr.terms.items() if isinstance(expr, Expr) else [((), expr)]:
            terms[monomial] = terms.get(monomial, 0) + coefficient * scale
    total = Expr({})
    total.terms = terms if all(terms.values()) else {m: c for m, c in terms.items() if c}
    return total


def _difference(a: Expr | int, b: Expr | int) -> Expr:
    return _true_sum((a, 1), (b, -1))


def _units(*exprs: Expr) -> list[int]:
    """The powers of two at which `split` may separate these terms, largest first."""
    divisors = {_term_divisor(m, c) for expr in exprs for m, c in expr.terms.items() if m}
    return sorted({d & -d for d in divisors if 1 < d & -d < 2**62}, reverse=True)


def product(factors: Iterable[Expr | int]) -> Expr:
    return math.prod(factors, start=Expr.of(1))  # type: ignore[return-value]


def axes_of(shape: Iterable[int]) -> tuple[Expr, ...]:
    """The coordinates of an element in a tile."""
    return tuple([_coordinate(axis, extent) for axis, extent in enumerate(shape)])


@functools.lru_cache(maxsize=1024)
def _coordinate(axis: int, extent: int) -> Expr:
    return Axis(axis, extent).expr if extent > 1 else Expr.of(0)


def divide(a: Expr, b: Expr, remainder: bool, positive: bool = False) -> Expr:
    divisor = b.constant
    if divisor == 0 or a == 0:
        return Expr.of(0)
    if divisor is not None and a.constant is not None:
        return Expr.of(divmod(a.constant, divisor)[remainder])
    if divisor == 1 or (a.bounds[0] >= 0 and b.exact and is_negative(_difference(a, b))):
        return a if remainder != (divisor == 1) else Expr.of(0)
    if remainder and divisor is not None and divisor > 0 and a.divisor % divisor == 0:
        return Expr.of(0)
    if divisor is not None and divisor > 0 and a.exact:
        quotient = Expr({m: c // divisor for m, c in a.terms.items() if not m or c % divisor == 0})
        if quotient != 0 and (rest := a - quotient * divisor).exact:
            return divide(rest, b, remainder) + (0 if remainder else quotient)
        positive = False
    if positive or b.within(1, INT64_MAX):
        for unit in _units(a, b) + ([] if divisor is None else [divisor & -divisor]):
            if b.divisor % unit == 0 and (parts := a.split(unit)) and parts[1] != 0:
                return divide(parts[0], b, remainder, positive) + (parts[1] if remainder else 0)
    return Division(a, b, remainder, positive).expr


def minimum(a: Expr | int, b: Expr | int) -> Expr:
    return _extremum(Expr.of(a), Expr.of(b), largest=False)


def maximum(a: Expr | int, b: Expr | int) -> Expr:
    return _extremum(Expr.of(a), Expr.of(b), largest=True)


def _extremum(a: Expr, b: Expr, largest: bool) -> Expr:
    for low, high in ((a, b), (b, a)):
        if less(high, low) == 0:
            return high if largest else low
    first, second = sorted((a, b), key=repr)
    return Extremum(first, second, largest).expr


def less(a: Expr | int, b: Expr | int) -> Expr:
    a, b = Expr.of(a), Expr.of(b)
    if a.wrapped_bounds[1] < b.wrapped_bounds[0]:
        return Expr.of(1)
    if a.wrapped_bounds[0] >= b.wrapped_bounds[1] or a == b:
        return Expr.of(0)
    if a.exact and b.exact:
        if is_negative(difference := _difference(a, b)):
            return Expr.of(1)
        if is_negative(_difference(-1, difference)):
            return Expr.of(0)
        if difference.within(-(2**62), 2**62):
            a, b = a - b, Expr.of(0)
    for unit in _units(a, b):  # low terms that cannot carry do not decide the comparison
        left, right = a.split(unit), b.split(unit)
        if left and right and (left[1] - right[1]).bounds[0] >= 0 and (left[0], right[0]) != (a, b):
            return Less(left[0], right[0]).expr
    return Less(a, b).expr


def at_least(a: Expr | int, b: Expr | int) -> Expr:
    a, b = Expr.of(a), Expr.of(b)
    return less(b - 1, a) if b.within(INT64_MIN + 1, INT64_MAX) else negation(less(a, b))


def negation(condition: Expr) -> Expr:
    """One atom, where `1 - condition` would double the terms of every conjunction that it joins."""
    return less(condition, 1)


def is_negative(expr: Expr, depth: int = 4) -> bool:
    """A proof that the true value is below 0, by putting symbolic bounds in the place of atoms."""
    low, high = expr.bounds
    if high < 0 or low >= 0 or not depth:
        return high < 0
    for monomial, coefficient in expr.terms.items():
        if len(monomial) == 1:
            for scale, bound in _symbolic_bounds(monomial[0], upper=coefficient > 0):
                bounded = _true_sum((expr, scale), (monomial[0].expr, -coefficient * scale), (bound, coefficient))
                if is_negative(bounded, depth - 1):
                    return True
    return False


def _symbolic_bounds(atom: Atom, upper: bool) -> Iterator[tuple[int, Expr]]:
    """Pairs `(scale, bound)` such that `scale * atom` is at most `bound`, or at least `bound`."""
    if atom.args and not all(arg.exact for arg in atom.args):
        return
    if isinstance(atom, Var) and atom.limits:
        first, end = atom.limits
        if (end if upper else first).exact:
            yield 1, _difference(end, math.gcd(atom.divisor, end.divisor)) if upper else first
    elif isinstance(atom, Extremum) and atom.largest != upper:
        yield from ((1, arg) for arg in atom.args)
    elif isinstance(atom, Division):
        a, b = atom.args
        if atom.remainder and upper and (atom.positive or b.bounds[0] > 0):
            yield 1, _difference(b, math.gcd(atom.divisor, b.divisor))
        elif not atom.remainder and b.constant is not None and 0 < b.constant < 2**16 and a.within(-(2**40), 2**48):
            # The dividend's constant term is rounded off if the rest divides: `cdiv(n, 64) * 64` is then `n`.
            slack = a.offset % math.gcd((a - a.offset).divisor, b.constant)
            yield b.constant, _difference(a, slack if upper else b.constant - 1)
