"""Emits index expressions as per-thread code, in 32 bits wherever their ranges allow."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith

from tileir.algebra.expr import (
    INT32_MAX,
    INT32_MIN,
    INT64_MIN,
    Atom,
    Division,
    Expr,
    Extremum,
    Less,
    Monomial,
    Var,
    is_negative,
    maximum,
)
from tileir.algebra.linear import LinearMap, is_pow2
from tileir.launch_plan import Step
from tileir.lowering.launch import Launch
from tileir.lowering.numbers import floor_divide
from tileir.lowering.scalars import Int, Predicate, constant, integer

_SATURATED = 2**30


def fits(*exprs: Expr) -> bool:
    return all(expr.within(INT32_MIN, INT32_MAX) for expr in exprs)


def varies_by_thread(expr: Expr) -> bool:
    return any(isinstance(variable.source, LinearMap) for variable in expr.variables)


def apply_map(linear: LinearMap, x: Int) -> Int:
    result = None
    for mask, shift in linear.masked_shifts():
        part = (x & mask) << shift
        result = part if result is None else result ^ part
    return x & 0 if result is None else result


def _range_test(tests: Monomial) -> tuple[Expr, Expr, Expr] | None:
    """`place`, `extent` and the other tests, if two say `0 <= place < extent` of a gather, as one unsigned test can."""
    gaps = {test: test.args[0] for test in tests if isinstance(test, Less) and test.args[1] == 0}
    for lower, upper in itertools.permutations([test for test in gaps if gaps[test].reads_a_tile], 2):
        place, extent = -gaps[lower] - 1, -gaps[lower] - 1 - gaps[upper]
        if fits(place) and not extent.reads_a_tile and extent.within(0, INT32_MAX) and gaps[upper].exact:
            return place, extent, Expr({tuple(test for test in tests if test not in (lower, upper)): 1})
    return None


class IndexCode:
    def __init__(self, launch: Launch, resolve: Callable[[Var], ir.Value]) -> None:
        self._launch, self._resolve = launch, resolve
        self.made: ChainMap[object, Int] = ChainMap()
        """What dominates the insertion point. Each region that is being filled has its own map."""

    def cached(self, key: object, make: Callable[[], Int]) -> Int:
        if (found := self.made.get(key)) is None:
            found = self.made[key] = make()
        return found

    def integer(self, expr: Expr, bits: int = 64) -> Int:
        """The low `bits` of the value."""
        return self.cached((expr, bits), lambda: self._sum(expr, bits))

    def condition(self, expr: Expr) -> ir.Value:
        return self.integer(expr, 1).value

    def _sum(self, expr: Expr, bits: int) -> Int:
        if expr.constant is not None:
            return Int(constant(integer(bits), expr.constant))
        if expr.atom is not None:
            return self._atom(expr.atom, bits)
        if expr.offset:
            return self.integer(expr - expr.offset, bits) + expr.offset
        if bits == 64 and fits(expr):
            return self.integer(expr, 32).resized(64, signed=True)
        if len(expr.terms) > 1:
            # What threads have in common is summed first, so that it is computed once.
            last = max(reversed(expr.terms.items()), key=lambda term: varies_by_thread(Expr(dict([term]))))
            return self.integer(expr - Expr(dict([last])), bits) + self.integer(Expr(dict([last])), bits)
        ((monomial, coefficient),) = expr.terms.items()
        if coefficient != 1:
            return self.integer(Expr({monomial: 1}), bits) * coefficient
        if bits == 1 and (found := _range_test(monomial)):
            place, extent, others = found
            return self.integer(others, 1) & (self.integer(place, 32) < self.integer(extent, 32))
        first, last_factor = self.integer(Expr({monomial[:-1]: 1}), bits), self.integer(monomial[-1].expr, bits)
        return first & last_factor if bits == 1 else first * last_factor

    def _atom(self, atom: Atom, bits: int) -> Int:
        value = self.cached(atom, lambda: self._compute(atom))
        return value.resized(bits, signed=atom.bounds[0] < 0)

    def _compute(self, atom: Atom) -> Int:
        if isinstance(atom, Var):
            return Int(self._resolve(atom))
        if isinstance(atom, Less):
            return Int(self._less(*atom.args))
        if isinstance(atom, Extremum):
            a, b = (self.integer(arg, 32 if fits(*atom.args) else 64).value for arg in atom.args)
            return Int((arith.maxsi if atom.largest else arith.minsi)(a, b))
        assert isinstance(atom, Division)
        return self._divide(atom)

    def _less(self, a: Expr, b: Expr) -> ir.Value:
        if b == 0 and a.exact and abs(a.offset) < _SATURATED and (rest := a - a.offset).exact:
            own = rest.part(lambda term: term.reads_a_tile)
            if not fits(rest) and own.terms and fits(own, limit := own - a):
                return self.integer(own, 32).compare(Predicate.slt, self.integer(limit, 32))
            # A thread's tests differ in a constant. With the rest saturated, each is one 32-bit comparison.
            if fits(rest) or not varies_by_thread(rest):
                return self.integer(rest, 32 if fits(rest) else 64).compare(Predicate.slt, -a.offset)
            return self.cached((rest, "saturated"), lambda: self._compared(rest)).compare(Predicate.slt, -a.offset)
        bits = 32 if fits(a, b) else 64
        return self.integer(a, bits).compare(Predicate.slt, self.integer(b, bits))

    def _compared(self, expr: Expr) -> Int:
        """An i32 that compares as `expr` does with any number within `_SATURATED` of 0."""
        own = expr.part(varies_by_thread)
        left = own - expr
        # What is left of a loop between two 32-bit ends fits in 32 bits without a sign.
        if own.within(0, _SATURATED // 2) and left.bounds[1] < 2**32 and is_negative(-left):
            most = constant(integer(32), _SATURATED + _SATURATED // 2)
            return self.integer(own, 32) - arith.minui(self.integer(left, 32).value, most)
        return self.saturated(expr, _SATURATED)

    def equal(self, a: Expr, b: Expr) -> ir.Value:
        """As in `_less`, a thread's tests each compare one register with an immediate."""
        difference = a - b
        if abs(offset := difference.offset) >= _SATURATED:
            return self.integer(difference).equals(0)
        rest = difference - offset
        if fits(a, b):  # then their low bits decide, even if the difference wraps
            return self.integer(rest, 32).equals(-offset)
        return self.cached((rest, "saturated"), lambda: self._compared(rest)).equals(-offset)

    def saturated(self, expr: Expr, limit: int) -> Int:
        """The value clamped to `[-limit, limit]`, as an i32."""
        if expr.within(-limit, limit):
            return self.integer(expr, 32)
        value = self.integer(expr).value
        if expr.wrapped_bounds[0] < -limit:
            value = arith.maxsi(value, constant(value.type, -limit))
        return Int(arith.minsi(value, constant(value.type, limit))).resized(32)

    def _divide(self, atom: Division) -> Int:
        dividend, divisor = atom.args
        if atom.remainder and divisor == 2**32:
            return self.integer(dividend, 32)
        bits = 32 if fits(dividend, divisor) and dividend.bounds[0] > INT32_MIN else 64
        a = self.integer(dividend, bits)
        if divisor.constant is not None and is_pow2(divisor.constant):
            shift = constant(a.value.type, divisor.constant.bit_length() - 1)
            return a & divisor.constant - 1 if atom.remainder else Int(arith.shrsi(a.value, shift))
        b = self.integer(divisor, bits)
        if atom.remainder:
            rest = a - self._atom(Division(dividend, divisor, False, atom.positive), bits) * b
            return rest if atom.positive or divisor.wrapped_bounds[0] > 0 else rest.unless(b.equals(0), 0)
        natural = atom.positive or (dividend.wrapped_bounds[0] >= 0 and divisor.wrapped_bounds[0] >= 0)
        negatable = divisor.wrapped_bounds[0] >= 0 or all(x.wrapped_bounds[0] > INT64_MIN for x in atom.args)
        if divisor.constant is None and self._launch.is_known(divisor) and (natural or negatable):
            return self._by_multiplier(dividend, divisor, natural).resized(bits)
        return Int(floor_divide(a.value, b.value, unsigned=natural)[0])

    def _by_multiplier(self, dividend: Expr, divisor: Expr, natural: bool) -> Int:
        """The launch knows the divisor, and prepares a multiplication that stands for it."""
        a, b = self.integer(dividend), self.integer(divisor)
        if not natural and divisor.wrapped_bounds[0] < 0:
            a, divisor = a.unless(b.is_negative(), a * -1), maximum(divisor, -divisor)
        sign = a & 0 if natural else Int(arith.shrsi(a.value, constant(a.value.type, 63)))  # a // b == ~(~a // b)
        multiplier, shift = (self._launch.value(Step(op, self._launch.slot(divisor))) for op in ("multiplier", "shift"))
        quotient = Int(arith.mului_extended(((a ^ sign) << 1).value, multiplier)[1]) >> shift ^ sign
        return quotient if divisor.wrapped_bounds[0] > 0 else quotient.unless(b.equals(0), 0)
