"""Correctly rounded f32 division and square roots of many registers at once.

A reciprocal, a multiplication and two fmas round correctly unless a step overflows or underflows (Brisebarre, Muller
and Raina, 2004). `div.rn` does just that, but finds the reciprocal, tests and branches for each element. Here a
divisor has one reciprocal, and one branch serves many elements. The same goes for `sqrt.rn`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from mlir import ir
from mlir.dialects import arith, llvm, scf
from mlir.dialects import math as math_ops

from tileir.dialect.thread_ops import DivideOp
from tileir.dialect.tile_ops import ApproximateOp
from tileir.lowering.scalars import Int, bits_of, constant, fma, integer, like

Pairs = Sequence[tuple[ir.Value, ir.Value]]
"""Dividends and their divisors."""

_Compare = arith.CmpFPredicate
_RANGE = 62
"""Operands from 2^-62 to 2^62 have a normal quotient, and an exact remainder."""
_LEAST_WITH_EXACT_REMAINDER = 2.0**-100
_LEAST_ROOT = 2.0**-50
_GROUP = 8
"""Quotients that are tested together after the fact. Their operands stay in registers until then."""
_CHAINS = 4


def divide(dividends: Sequence[ir.Value], divisors: Sequence[ir.Value], flushing: bool) -> list[ir.Value]:
    """With `flushing`, a quotient below 2^-36 need only be about as small, and of the right sign."""
    wanted = list(zip(dividends, divisors))
    pairs = list(dict.fromkeys(wanted))
    if len(pairs) == 1 or all(map(_is_power_of_two, set(divisors))):
        quotients = [arith.divf(a, b) for a, b in pairs]
    elif 2 * len(set(divisors)) <= len(pairs):
        quotients = _by_shared_divisors(pairs, flushing)
    else:
        quotients = [q for start in range(0, len(pairs), _GROUP) for q in _by_own_divisors(pairs[start:][:_GROUP])]
    found = dict(zip(pairs, quotients))
    return [found[pair] for pair in wanted]


def square_roots(values: Sequence[ir.Value]) -> list[ir.Value]:
    distinct = list(dict.fromkeys(values))
    groups = (distinct[start:][:_GROUP] for start in range(0, len(distinct), _GROUP))
    found = dict(zip(distinct, (root for group in groups for root in _roots(group))))
    return [found[value] for value in values]


def exact_root(value: ir.Value) -> ir.Value:
    """Upstream would call libdevice, whose f32 root is an approximation."""
    return llvm.call_intrinsic(value.type, "llvm.sqrt", [value], [], [])


def _roots(values: Sequence[ir.Value]) -> list[ir.Value]:
    """By the very steps of `sqrt.rn`. A zero, a subnormal, an infinity or a negative number gives NaN or -inf."""
    roots = []
    for value in values:
        inverse = math_ops.absf(ApproximateOp(value.type, value, "rsqrt").result)
        guess = arith.mulf(value, inverse)
        roots.append(fma(fma(arith.negf(guess), guess, value), arith.mulf(inverse, like(value, 0.5)), guess))
    is_safe = arith.cmpf(_Compare.OGE, functools.reduce(arith.minimumf, roots), like(roots[0], _LEAST_ROOT))
    return _mostly(is_safe, len(values), lambda: roots, lambda: [*map(exact_root, values)])


def _is_power_of_two(value: ir.Value) -> bool:
    """LLVM turns a division by such a constant into a multiplication."""
    return isinstance(value.owner, arith.ConstantOp) and abs(math.frexp(value.owner.value.value)[0]) == 0.5


def _reciprocal(b: ir.Value) -> ir.Value:
    guess = ApproximateOp(b.type, b, "rcp").result
    return fma(guess, fma(arith.negf(b), guess, 1.0), guess)


def _quotient(a: ir.Value, minus_b: ir.Value, reciprocal: ir.Value) -> ir.Value:
    guess = arith.mulf(a, reciprocal)
    return fma(fma(minus_b, guess, a), reciprocal, guess)


def _quotient_of_any_zero(a: ir.Value, b: ir.Value, reciprocal: ir.Value, minus_reciprocal: ir.Value) -> ir.Value:
    """With the remainder negated, an exact quotient by a positive `b` is corrected by -0, which changes no sign."""
    guess = arith.mulf(a, reciprocal)
    return fma(fma(b, guess, arith.negf(a)), minus_reciprocal, guess)


def _all(conditions: Iterable[ir.Value]) -> ir.Value:
    return functools.reduce(arith.andi, conditions)


def _mostly(is_safe: ir.Value, count: int, *branches: Callable[[], list[ir.Value]]) -> list[ir.Value]:
    likely = llvm.intr_expect(is_safe, constant(integer(1), 1))
    choice = scf.IfOp(likely, [ir.F32Type.get()] * count, has_else=True)
    for block, branch in zip((choice.then_block, choice.else_block), branches):
        with ir.InsertionPoint(block):
            scf.YieldOp(branch())
    return list(choice.results)


def _or_one_by_one(is_safe: ir.Value, quotients: Callable[[], list[ir.Value]], pairs: Pairs) -> list[ir.Value]:
    return _mostly(is_safe, len(pairs), quotients, lambda: [DivideOp(a, b).result for a, b in pairs])


def _by_own_divisors(pairs: Pairs) -> list[ir.Value]:
    """Whatever overflows gives NaN, and a reciprocal that underflows gives 0. Both fail the test, as a zero does."""
    quotients = [_quotient(a, arith.negf(b), _reciprocal(b)) for a, b in pairs]
    least = like(quotients[0], _LEAST_WITH_EXACT_REMAINDER)
    tested = dict.fromkeys([*(a for a, _ in pairs), *quotients])
    smallest = functools.reduce(arith.minimumf, map(math_ops.absf, tested))
    return _or_one_by_one(arith.cmpf(_Compare.OGE, smallest, least), lambda: quotients, pairs)


def _by_shared_divisors(pairs: Pairs, flushing: bool) -> list[ir.Value]:
    divisors = list(dict.fromkeys(b for _, b in pairs))
    low, high = like(divisors[0], 2.0**-_RANGE), like(divisors[0], 2.0**_RANGE)
    sizes = [math_ops.absf(b) for b in divisors]
    tests = [_all([arith.cmpf(_Compare.OGE, size, low), arith.cmpf(_Compare.OLE, size, high)]) for size in sizes]
    tests.append(_none_is_huge([a for a, _ in pairs]))
    tests += [arith.cmpf(_Compare.OGT, b, like(b, 0)) for b in divisors] if flushing else [_none_is_tiny(pairs)]

    def quotients() -> list[ir.Value]:
        reciprocals = {b: (r := _reciprocal(b), arith.negf(r)) for b in divisors}
        return [_quotient_of_any_zero(a, b, *reciprocals[b]) for a, b in pairs]

    return _or_one_by_one(_all(tests), quotients, pairs)


def _none_is_huge(values: list[ir.Value]) -> ir.Value:
    """Nor NaN. A sum of squares tells, by the instruction that the GPU has most of."""
    sums = [arith.mulf(value, value) for value in values[:_CHAINS]]
    for place, value in enumerate(values[_CHAINS:]):
        sums[place % _CHAINS] = fma(value, value, sums[place % _CHAINS])
    return arith.cmpf(_Compare.OLE, functools.reduce(arith.addf, sums), like(sums[0], 4.0**_RANGE))


def _none_is_tiny(pairs: Pairs) -> ir.Value:
    """A zero passes if its divisor is positive: without its sign, and less one, it is the greatest integer."""
    steps = {b: Int(bits_of(b)) >> 31 for b in dict.fromkeys(b for _, b in pairs)}
    steps = {b: sign - 1 for b, sign in steps.items()}
    least = functools.reduce(arith.minui, [((Int(bits_of(a)) << 1) + steps[b]).value for a, b in pairs])
    return Int(least) > 127 - _RANGE << 24
