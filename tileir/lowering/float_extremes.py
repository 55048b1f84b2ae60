"""Atomic maxima and minima of f32 and f64, by the hardware's atomics on integers.

Floats without a sign are in the order of their bits as signed integers, and those with one in the opposite order as
unsigned. So -0 is below +0, a NaN without a sign wins every maximum, and one with a sign every minimum. A NaN of the
other sign would lose. So each element is read first, and left alone if it is NaN or would not change. If such a NaN
arrives after that read, the atomic gives it as its old value, and a NaN is put back.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, llvm

from tileir.analysis.indices import Indices
from tileir.dialect.folded_ops import AtomicRmwOp
from tileir.dialect.structure import ops_of, users
from tileir.dialect.thread_ops import AtomicIfOp
from tileir.dialect.types import ViewType
from tileir.lowering.scalars import Int, bitcast, bits_of, constant, integer, negate
from tileir.lowering.thread import Thread

_GROUP = 8
"""Elements whose reads and atomics are in flight together."""


class Update(NamedTuple):
    condition: ir.Value
    address: ir.Value
    value: ir.Value


def suits_integer_atomics(op: AtomicRmwOp, indices: Indices) -> bool:
    """Only an atomic of another kind or order brings a NaN that is lost for a moment. Then none may see that."""
    dtype = ViewType.of(op.array).dtype
    if op.kind not in ("max", "min") or not dtype.is_float or dtype.bits < 32 or op.order != "relaxed":
        return False

    def memory(array: ir.Value) -> int | None:
        return indices.facts(array).alias_group if indices.is_argument(array) else None

    atomics = [other for other in ops_of(indices.kernel, AtomicRmwOp) if memory(other.array) == memory(op.array)]
    if {(other.kind, other.order, ViewType.of(other.array).dtype) for other in atomics} == {(op.kind, op.order, dtype)}:
        return True
    return not any(
        other.kind not in ("max", "min", "add") or users(other.result) or ViewType.of(other.array).dtype != dtype
        for other in atomics
    )


def update_extremes(thread: Thread, kind: str, updates: Iterator[Update]) -> list[ir.Value]:
    """Gives the old values, or 0 where the condition fails."""
    olds = []
    while group := list(itertools.islice(updates, _GROUP)):
        seen = [_read(thread, update) for update in group]
        applied = [_apply(kind, update, before) for update, before in zip(group, seen)]
        for update, before, (changes, *parts) in zip(group, seen, applied):  # only now does a thread wait for them
            old = bitcast(arith.ori(*parts), before.type)
            nan, element = _winning_nan(kind, old.type), f"{'i' if kind == 'max' else 'u'}{old.type.width}"
            AtomicIfOp([], _is_nan(old), update.address, nan, "max", element)
            olds.append(arith.select(changes, old, before))
    return olds


def _read(thread: Thread, update: Update) -> ir.Value:
    word = integer(update.value.type.width)
    (bits,) = thread.choose(
        update.condition, [word], lambda: [llvm.load(word, update.address, volatile_=True)], lambda: [constant(word, 0)]
    )
    return bitcast(bits, update.value.type)


def _apply(kind: str, update: Update, seen: ir.Value) -> list[ir.Value]:
    """Whether an atomic runs, and the old bits from the one for each sign. One that does not run gives 0."""
    value, width = update.value, update.value.type.width
    bits = arith.select(_is_nan(value), _winning_nan(kind, value.type), bits_of(value))
    wanted = (arith.maximumf if kind == "max" else arith.minimumf)(seen, value)
    stays = arith.ori(_is_nan(seen), Int(bits_of(wanted)).equals(bits_of(seen)))
    changes = arith.andi(update.condition, negate(stays))
    has_sign = arith.cmpi(arith.CmpIPredicate.slt, bits, constant(bits.type, 0))
    ways = (negate(has_sign), kind, f"i{width}"), (has_sign, "min" if kind == "max" else "max", f"u{width}")
    olds = (
        AtomicIfOp([bits.type], arith.andi(changes, suits), update.address, bits, way, element).result
        for suits, way, element in ways
    )
    return [changes, *olds]


def _winning_nan(kind: str, like: ir.Type) -> ir.Value:
    return constant(integer(like.width), 2 ** (like.width - 1) - 1 if kind == "max" else -1)


def _is_nan(value: ir.Value) -> ir.Value:
    return arith.cmpf(arith.CmpFPredicate.UNO, value, value)
