"""Small builders for per-thread code."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, llvm, vector

from tileir.dialect.types import dtype_of, element_of

GLOBAL, SHARED = 1, 3
Predicate = arith.CmpIPredicate
_DYNAMIC_INDEX = -(2**31)


def integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def pointer(space: int = 0) -> ir.Type:
    return llvm.PointerType.get(space)


def is_narrow_float(type: ir.Type) -> bool:
    return isinstance(type, ir.FloatType) and type.width < 32


def register_type(type: ir.Type) -> ir.Type:
    """Floats below 32 bits are kept as their bits, so that no target has to know them."""
    element = element_of(type)
    return integer(8 * dtype_of(element).itemsize) if is_narrow_float(element) else element


def constant(type: ir.Type, value: float) -> ir.Value:
    if isinstance(type, ir.IntegerType):
        half = 1 << type.width - 1
        number = ir.IntegerAttr.get(type, (int(value) + half) % (2 * half) - half)
        return ir.Operation.create("arith.constant", [type], None, {"value": number}).result
    if isinstance(type, ir.VectorType):
        return arith.constant(type, ir.DenseElementsAttr.get_splat(type, ir.IntegerAttr.get(type.element_type, value)))
    return arith.constant(type, float(value))


def i32(value: int) -> ir.Value:
    return constant(integer(32), value)


def like(model: ir.Value, value: ir.Value | float) -> ir.Value:
    return value if isinstance(value, ir.Value) else constant(model.type, value)


def resize(value: ir.Value, bits: int, signed: bool = False) -> ir.Value:
    width = value.type.width
    if width == bits:
        return value
    return (arith.trunci if bits < width else arith.extsi if signed else arith.extui)(integer(bits), value)


def bitcast(value: ir.Value, type: ir.Type) -> ir.Value:
    return value if value.type == type else arith.bitcast(type, value)


def bits_of(value: ir.Value) -> ir.Value:
    return bitcast(value, integer(value.type.width))


def _binary(name: str, a: ir.Value, b: ir.Value) -> Int:
    """Half of a kernel's ops come from here and from `constant`, and MLIR's own builders take twice as long."""
    return Int(ir.Operation.create(name, [a.type], [a, b]).result)


class Int:
    """A run-time integer with operators. Shifts and comparisons are unsigned; `signed` gives the other kind."""

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def _other(self, other: Int | ir.Value | int) -> ir.Value:
        return other.value if isinstance(other, Int) else like(self.value, other)

    def __add__(self, other: Int | ir.Value | int) -> Int:
        return self if isinstance(other, int) and not other else _binary("arith.addi", self.value, self._other(other))

    def __sub__(self, other: Int | ir.Value | int) -> Int:
        return _binary("arith.subi", self.value, self._other(other))

    def __mul__(self, other: Int | ir.Value | int) -> Int:
        return _binary("arith.muli", self.value, self._other(other))

    def __and__(self, other: Int | ir.Value | int) -> Int:
        return _binary("arith.andi", self.value, self._other(other))

    def __or__(self, other: Int | ir.Value | int) -> Int:
        return _binary("arith.ori", self.value, self._other(other))

    def __xor__(self, other: Int | ir.Value | int) -> Int:
        return _binary("arith.xori", self.value, self._other(other))

    def __lshift__(self, other: Int | ir.Value | int) -> Int:
        if isinstance(other, int) and other <= 0:
            return self >> -other if other else self
        return _binary("arith.shli", self.value, self._other(other))

    def __rshift__(self, other: Int | ir.Value | int) -> Int:
        return self if isinstance(other, int) and not other else _binary("arith.shrui", self.value, self._other(other))

    def compare(self, predicate: arith.CmpIPredicate, other: Int | ir.Value | int) -> ir.Value:
        return arith.cmpi(predicate, self.value, self._other(other))

    def __lt__(self, other: Int | ir.Value | int) -> ir.Value:
        return self.compare(Predicate.ult, other)

    def __gt__(self, other: Int | ir.Value | int) -> ir.Value:
        return self.compare(Predicate.ugt, other)

    def equals(self, other: Int | ir.Value | int) -> ir.Value:
        return self.compare(Predicate.eq, other)

    def is_negative(self) -> ir.Value:
        return self.compare(Predicate.slt, 0)

    def unless(self, condition: ir.Value, other: Int | ir.Value | int) -> Int:
        """`other` where `condition` holds."""
        return Int(arith.select(condition, self._other(other), self.value))

    def resized(self, bits: int, signed: bool = False) -> Int:
        return Int(resize(self.value, bits, signed))

    def as_index(self) -> ir.Value:
        return arith.index_cast(ir.IndexType.get(), self.value)


def fma(a: ir.Value, b: ir.Value | float, c: ir.Value | float) -> ir.Value:
    return llvm.intr_fma(a, like(a, b), like(a, c))


def negate(condition: ir.Value) -> ir.Value:
    return (Int(condition) ^ 1).value


def both(a: ir.Value | None, b: ir.Value | None) -> ir.Value | None:
    """`None` is true."""
    return b if a is None else a if b is None else arith.andi(a, b)


def advance(address: ir.Value, offset: ir.Value | int) -> ir.Value:
    """A pointer, moved by bytes."""
    if isinstance(offset, int):
        if not offset:
            return address
        offset = constant(integer(64), offset)
    return llvm.getelementptr(address.type, address, [offset], [_DYNAMIC_INDEX], integer(8), llvm.GEPNoWrapFlags.none)


def packed_type(item: ir.Type, count: int) -> ir.Type:
    """What `count` registers travel as: an integer, or a vector of words."""
    word = max(item.width, 32)
    total = item.width * count
    return integer(total) if total <= word else ir.VectorType.get([total // word], integer(word))


def pack(items: Sequence[ir.Value]) -> ir.Value:
    if halves := _rejoined_bytes(items):
        items = halves
    kind, width = packed_type(items[0].type, len(items)), items[0].type.width
    word_bits = element_width(kind)
    count = word_bits // width
    words = [_word(items[start : start + count], word_bits) for start in range(0, len(items), count)]
    return words[0] if len(words) == 1 else vector.from_elements(kind, words)


def _word(items: Sequence[ir.Value], bits: int) -> ir.Value:
    """Most items were cut from one word, in this order, and every op that is not built shortens the compile."""
    shifts, whole = range(0, bits, items[0].type.width), _origin(items[0])[0]
    if whole.type == integer(bits) and [*map(_origin, items)] == [(whole, shift) for shift in shifts]:
        return whole
    if len(items) == 4 and not any(_origin(item)[1] for item in items):  # three `prmt` then join low bytes, unmasked
        return llvm.bitcast(integer(32), vector.from_elements(ir.VectorType.get([4], integer(8)), items))
    word, *others = (Int(bits_of(item)).resized(bits) for item in items)
    for part, shift in zip(others, shifts[1:]):
        word |= part << shift
    return word.value


def _rejoined_bytes(items: Sequence[ir.Value]) -> list[ir.Value]:
    """The 16 bits that each two bytes were cut from, or nothing if some were not. LLVM would mask and shift them."""
    if items[0].type != integer(8) or len(items) % 2:
        return []
    origins = [_origin(item) for item in items]
    if any(high != (word, shift + 8) for (word, shift), high in zip(origins[::2], origins[1::2])):
        return []
    return [(Int(word) >> shift).resized(16).value for word, shift in origins[::2]]


def _origin(item: ir.Value) -> tuple[ir.Value, int]:
    """The word that `unpack` cut an item from, and its first bit there."""
    if not isinstance(item.owner, arith.TruncIOp):
        return item, 0
    word = item.owner.operands[0]
    if isinstance(word.owner, arith.ShRUIOp) and isinstance(word.owner.rhs.owner, arith.ConstantOp):
        return word.owner.lhs, word.owner.rhs.owner.value.value
    return word, 0


def unpack(packed: ir.Value, item: ir.Type) -> list[ir.Value]:
    shifts = range(0, element_width(packed.type), item.width)
    return [
        bitcast((Int(word) >> shift).resized(item.width).value, item) for word in words_of(packed) for shift in shifts
    ]


def words_of(packed: ir.Value) -> list[ir.Value]:
    if not isinstance(packed.type, ir.VectorType):
        return [packed]
    return [vector.extract(packed, [], [place]) for place in range(packed.type.shape[0])]


def element_width(type: ir.Type) -> int:
    return type.element_type.width if isinstance(type, ir.VectorType) else type.width


def byte_size(type: ir.Type) -> int:
    return element_width(type) // 8 * (type.shape[0] if isinstance(type, ir.VectorType) else 1)
