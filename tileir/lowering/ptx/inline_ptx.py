"""The named per-thread ops, spelled for the GPU. All of tileir's inline PTX is here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import arith, llvm, math, nvvm, vector

from tileir import dtypes, targets, user_ptx
from tileir.dialect.arithmetic_ops import AnchorOp
from tileir.dialect.declaration import source_line
from tileir.dialect.thread_ops import (
    ArriveIfOp,
    AtomicIfOp,
    DivideOp,
    LoadIfOp,
    NarrowOp,
    NibblesOp,
    PairOp,
    PinOp,
    SaturateOp,
    StoreIfOp,
    WgmmaOp,
    WidenOp,
    WidenPairOp,
)
from tileir.dialect.tile_ops import ApproximateOp, InlinePtxOp
from tileir.dialect.warp_ops import MmaSyncOp, PollOp
from tileir.lowering import host_floats
from tileir.lowering.scalars import (
    SHARED,
    Int,
    advance,
    bitcast,
    element_width,
    integer,
    like,
    resize,
    unpack,
    words_of,
)

_CONSTRAINTS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "f32": "f", "f64": "d"}
_CACHE_QUALIFIERS = {
    "streaming": ".cs",
    "l2": ".cg",
    "evict_first": ".L1::evict_first",
    "evict_last": ".L1::evict_last",
}
_SATURATING_CASTS = {"llvm.fptosi.sat": "s", "llvm.fptoui.sat": "u"}
_ROUNDINGS = {math.RoundEvenOp: "rni", math.FloorOp: "rmi", math.CeilOp: "rpi"}
_SIGNS = 0x80008000
_MMA_ITEM_BYTES = {"f16": 2, "bf16": 2, "tf32": 4}
_POLL_NANOSECONDS = 300


def _asm_op(
    text: str, results: Sequence[ir.Type], inputs: Sequence[ir.Value], tied: Sequence[ir.Value], memory: bool
) -> llvm.InlineAsmOp:
    constraints = [f"={_CONSTRAINTS[str(kind)]}" for kind in results]
    constraints += [_CONSTRAINTS[str(value.type)] for value in inputs] + [str(number) for number in range(len(tied))]
    kind = llvm.StructType.get_literal(list(results)) if len(results) > 1 else results[0] if results else None
    return llvm.InlineAsmOp(
        kind, [*inputs, *tied], text, ",".join(constraints + ["~{memory}"] * memory), has_side_effects=memory
    )


def _members(struct: ir.Value, kinds: Sequence[ir.Type]) -> list[ir.Value]:
    return [llvm.extractvalue(kind, struct, [number]) for number, kind in enumerate(kinds)]


def _asm(
    text: str,
    results: Sequence[ir.Type],
    inputs: Sequence[ir.Value],
    tied: Sequence[ir.Value] = (),
    memory: bool = False,
) -> list[ir.Value]:
    """Operands are numbered results first. Each of `tied` is the starting value of a result."""
    op = _asm_op(text, results, inputs, tied, memory)
    return _members(op.result, results) if len(results) > 1 else list(op.results)


def _asm_on_sums(text: str, accumulator: ir.Value, kinds: Sequence[ir.Type], inputs: Sequence[ir.Value]) -> None:
    """Its results replace the sums. One load and one store move them all, which is far fewer ops to compile."""
    sums = _members(llvm.load(llvm.StructType.get_literal(list(kinds)), accumulator), kinds)
    llvm.store(_asm_op(text, kinds, inputs, sums, memory=True).result, accumulator)


def _memory_operands(address: ir.Value, value: ir.Value, first: int) -> tuple[str, str, ir.Value, list[ir.Value]]:
    """An instruction's suffixes, the list of its registers numbered from `first`, the address, and the registers."""
    shared, width = address.type.address_space == SHARED, element_width(value.type)
    words = [resize(word, max(width, 16)) for word in words_of(value)]
    suffix = f"{'shared' if shared else 'global'}{f'.v{len(words)}' * (len(words) > 1)}.b{width}"
    registers = ", ".join(f"${first + number}" for number in range(len(words)))
    return suffix, f"{{{registers}}}", llvm.ptrtoint(integer(32 if shared else 64), address), words


def _with_hint(suffix: str, cache: str | None) -> str:
    return suffix.replace("global", "global" + _CACHE_QUALIFIERS[cache]) if cache else suffix


def _load_if(op: LoadIfOp) -> list[ir.Value]:
    """A branch around each load would make the thread wait for one before it starts the next."""
    suffix, registers, address, words = _memory_operands(op.address, op.otherwise, 0)
    text = f"@${len(words)} ld.{_with_hint(suffix, op.cache)} {registers}, [${len(words) + 1}];"
    loaded = _asm(text, [word.type for word in words], [op.condition, address], words, memory=True)
    return [
        vector.from_elements(op.result_type, loaded) if len(loaded) > 1 else resize(loaded[0], op.result_type.width)
    ]


def _store_if(op: StoreIfOp) -> list[ir.Value]:
    suffix, registers, address, words = _memory_operands(op.address, op.value, 2)
    text = f"@$0 st.{_with_hint(suffix, op.cache)} [$1], {registers};"
    return _asm(text, [], [op.condition, address, *words], memory=True)


def _atomic_if(op: AtomicIfOp) -> list[ir.Value]:
    dtype, shared = getattr(dtypes, op.element), op.address.type.address_space == SHARED
    words, address = words_of(op.value), llvm.ptrtoint(integer(32 if shared else 64), op.address)
    if dtype.is_integer:
        is_signed = dtype.kind != "unsigned" and op.kind != "add"
        type = f"{'b' if op.kind in ('and', 'or', 'xor') else 's' if is_signed else 'u'}{dtype.bits}"
    else:
        type = op.element + "x2" * (dtype.bits < words[0].type.width)
    suffix = f"relaxed.gpu.{'shared' if shared else 'global'}.{op.kind}{'.noftz' * (dtype.bits == 16)}"
    suffix += f"{f'.v{len(words)}' * (len(words) > 1)}.{type}"

    def registers(first: int) -> str:
        names = ", ".join(f"${first + number}" for number in range(len(words)))
        return f"{{{names}}}" if len(words) > 1 else names

    inputs, count = [op.condition, address, *words], len(words)
    if not len(op.results):
        return _asm(f"@$0 red.{suffix} [$1], {registers(2)};", [], inputs, memory=True)
    text = f"@${count} atom.{suffix} {registers(0)}, [${count + 1}], {registers(count + 2)};"
    olds = _asm(text, [word.type for word in words], inputs, [like(word, 0) for word in words], memory=True)
    return [vector.from_elements(op.value.type, olds)] if count > 1 else olds


def _narrow(op: NarrowOp) -> list[ir.Value]:
    saturate = ".satfinite" if op.format in ("e4m3", "e5m2") else ""
    return _asm(f"cvt.rn{saturate}.{op.format}x2.f32 $0, $2, $1;", [op.result_type], op.values)


def _pair(op: PairOp) -> list[ir.Value]:
    """As an fma, since only Hopper has the others for bf16. Multiplying by 1 and adding -0 change nothing."""
    one = 0x3C003C00 if op.format == dtypes.f16.name else 0x3F803F80
    factor, addend = {"add": (one, op.lhs), "sub": (one | _SIGNS, op.lhs), "mul": (op.lhs, _SIGNS)}[op.kind]
    inputs = [op.rhs, like(op.rhs, factor), like(op.rhs, addend)]
    return _asm(f"fma.rn.{op.format}x2 $0, $1, $2, $3;", [op.result_type], inputs)


def _nibbles(op: NibblesOp) -> list[ir.Value]:
    """Each product copies one byte 12 bits up, which puts its high nibble at bit 16. 0x6a is `a & b ^ c`."""
    text = (
        "{ .reg .b32 both, x, y; prmt.b32 both, $2, $3, $4; "
        "dp2a.lo.u32.u32 x, 0x1001, both, 0; dp2a.lo.u32.u32 y, 0x10010000, both, 0; "
        "lop3.b32 $0, x, 0x000f000f, $5, 0x6a; lop3.b32 $1, y, 0x000f000f, $5, 0x6a; }"
    )
    selector, flips = Int(op.byte) * 0x11 + 0x40, like(op.first, op.flip * 0x10001)
    return _asm(text, [integer(32)] * 2, [op.first, op.second, selector.value, flips])


def _widen(op: WidenOp) -> list[ir.Value]:
    bits = op.bits
    if op.format != dtypes.f16.name:
        bits = resize(_asm(f"cvt.rn.f16x2.{op.format}x2 $0, $1;", [integer(32)], [resize(bits, 16)])[0], 16)
    return [arith.extf(op.result_type, bitcast(bits, ir.F16Type.get()))]


def _widen_pair(op: WidenPairOp) -> list[ir.Value]:
    halves = unpack(_asm(f"cvt.rn.f16x2.{op.format}x2 $0, $1;", [integer(32)], [op.bits])[0], integer(16))
    if op.result_types[0] == integer(16):
        return halves
    return [arith.extf(op.result_types[0], bitcast(half, ir.F16Type.get())) for half in halves]


def _approximate(op: ApproximateOp) -> list[ir.Value]:
    name = {"exp2": "ex2", "log2": "lg2"}.get(op.function, op.function)
    return _asm(f"{name}.approx{'.ftz' * (name != 'tanh')}.f32 $0, $1;", [op.result_type], [op.value])


def _saturating_cast(op: llvm.CallIntrinsicOp) -> list[ir.Value] | None:
    """One `cvt` rounds an f32 to a small integer, saturates, and makes NaN 0. LLVM takes an instruction for each."""
    sign = _SATURATING_CASTS.get(op.intrin.value)
    if sign is None or op.args[0].type != ir.F32Type.get() or op.results[0].type.width not in (8, 16, 32):
        return None
    value, bits = op.args[0], op.results[0].type.width
    rounding = _ROUNDINGS.get(type(value.owner))
    text = f"cvt.{rounding or 'rzi'}.{sign}{bits}.f32 $0, $1;"
    return [resize(_asm(text, [integer(32)], [value.owner.operand if rounding else value])[0], bits)]


def _users_own(op: InlinePtxOp) -> list[ir.Value]:
    """The ops for one text's several results become equal here, and are then merged."""
    outputs, waiting = op.output_widths, {bits: iter(values) for bits, values in op.by_width.items()}
    inputs = [next(waiting[bits]) for bits in op.widths[len(outputs) :]]
    text = user_ptx.enclosed(op.text, op.widths, len(outputs), source_line(op))
    return [_asm(text, [integer(bits) for bits in outputs], inputs)[op.output]]


def _wgmma(op: WgmmaOp) -> list[ir.Value]:
    is_integer = op.element in ("s8", "u8")
    registers = llvm.StructType.get_literal([integer(32) if is_integer else ir.F32Type.get()] * (op.n // 2))
    k = targets.WGMMA_K_BYTES // _MMA_ITEM_BYTES.get(op.element, 1)
    if op.a_in_registers:
        return _wgmma_from_registers(op, k)
    element, row, column = nvvm.WGMMATypes[op.element], nvvm.MMALayout.row, nvvm.MMALayout.col
    sums = nvvm.wgmma_mma_async(
        registers,
        llvm.load(registers, op.accumulator),
        op.a,
        op.b,
        ir.Attribute.parse(f"#nvvm.shape<m = {targets.WGMMA_M}, n = {op.n}, k = {k}>"),
        element,
        element,
        nvvm.WGMMATypes.s32 if is_integer else nvvm.WGMMATypes.f32,
        nvvm.WGMMAScaleOut.zero if op.overwrite else nvvm.WGMMAScaleOut.one,
        nvvm.WGMMAScaleIn.one,
        nvvm.WGMMAScaleIn.one,
        column if op.transpose_a else row,
        row if op.transpose_b else column,
    )
    llvm.store(sums, op.accumulator)
    return []


def _wgmma_from_registers(op: WgmmaOp, k: int) -> list[ir.Value]:
    """Upstream's op takes only descriptors."""
    count = op.n // 2
    transpose = "" if op.element == "tf32" else f", {int(op.transpose_b)}"
    words = [llvm.load(integer(32), advance(op.a, 4 * number)) for number in range(4)]
    sums, a = (", ".join(f"${number}" for number in numbers) for numbers in (range(count), range(count, count + 4)))
    text = (
        f"{{ .reg .pred keep; setp.ne.b32 keep, {int(not op.overwrite)}, 0; "
        f"wgmma.mma_async.sync.aligned.m{targets.WGMMA_M}n{op.n}k{k}.f32.{op.element}.{op.element} "
        f"{{{sums}}}, {{{a}}}, ${count + 4}, keep, 1, 1{transpose}; }}"
    )
    _asm_on_sums(text, op.accumulator, [ir.F32Type.get()] * count, [*words, op.b])
    return []


def _pin(op: PinOp) -> list[ir.Value]:
    kind = integer(32) if op.integer else ir.F32Type.get()
    _asm_on_sums("", op.accumulator, [kind] * op.count, [])
    return []


def _arrive_if(op: ArriveIfOp) -> list[ir.Value]:
    inputs = [op.condition, llvm.ptrtoint(integer(32), op.address)]
    if op.rank is None:
        return _asm("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", [], inputs, memory=True)
    kind, size = (".expect_tx", f", {op.expects}") if op.expects else ("", "")
    arrival = f"mbarrier.arrive{kind}.shared::cluster.b64 _, [at]{size}"
    text = f"{{ .reg .b32 at; @$0 mapa.shared::cluster.u32 at, $1, $2; @$0 {arrival}; }}"
    return _asm(text, [], [*inputs, op.rank], memory=True)


def _mma_sync(op: MmaSyncOp) -> list[ir.Value]:
    """Marked as having effects, so that LLVM cannot sink it into a branch that only some lanes take."""
    if op.element == "f64":
        return _mma_sync_f64(op)
    sums, k = words_of(op.acc), targets.MMA_K_BYTES // _MMA_ITEM_BYTES.get(op.element, 1)
    total = "s32" if op.element in ("s8", "u8") else "f32"
    text = (
        f"mma.sync.aligned.m{targets.MMA_M}n{targets.MMA_N}k{k}.row.col.{total}.{op.element}.{op.element}.{total} "
        "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
    )
    made = _asm(text, [word.type for word in sums], [*words_of(op.a), *words_of(op.b), *sums], memory=True)
    return [vector.from_elements(op.result_type, made)]


def _mma_sync_f64(op: MmaSyncOp) -> list[ir.Value]:
    f64 = ir.F64Type.get()
    a, b = words_of(llvm.bitcast(ir.VectorType.get([2], f64), op.a)), llvm.bitcast(f64, op.b)
    if op.in_halves:
        text = (
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$4}, {$6}, {$0, $1}; "
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$2, $3}, {$5}, {$6}, {$2, $3};"
        )
    else:
        text = "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {$0, $1, $2, $3}, {$4, $5}, {$6}, {$0, $1, $2, $3};"
    return [vector.from_elements(op.result_type, _asm(text, [f64] * 4, [*a, b], words_of(op.acc), memory=True))]


def _poll(op: PollOp) -> list[ir.Value]:
    """The nap leaves the scheduler and shared memory to the warps that have work."""
    text = (
        "{ .reg .pred ended; again: mbarrier.test_wait.parity.shared.b64 ended, [$0], $1; "
        f"@!ended nanosleep.u32 {_POLL_NANOSECONDS}; @!ended bra again; }}"
    )
    return _asm(text, [], [llvm.ptrtoint(integer(32), op.address), op.parity], memory=True)


SPELLINGS: dict[type, Callable[[Any], list[ir.Value] | None]] = {
    LoadIfOp: _load_if,
    StoreIfOp: _store_if,
    AtomicIfOp: _atomic_if,
    NarrowOp: _narrow,
    PairOp: _pair,
    NibblesOp: _nibbles,
    WidenOp: _widen,
    WidenPairOp: _widen_pair,
    ApproximateOp: _approximate,
    DivideOp: lambda op: _asm("div.rn.f32 $0, $1, $2;", [op.result_type], [op.lhs, op.rhs]),
    AnchorOp: lambda op: _asm("", [op.result_type], [], [op.value], memory=op.pinned),
    SaturateOp: lambda op: _asm("cvt.sat.f32.f32 $0, $1;", [op.result_type], [op.value]),
    InlinePtxOp: _users_own,
    llvm.CallIntrinsicOp: _saturating_cast,
    WgmmaOp: _wgmma,
    PinOp: _pin,
    ArriveIfOp: _arrive_if,
    MmaSyncOp: _mma_sync,
    PollOp: _poll,
}
SM80_SPELLINGS: dict[type, Callable[[Any], list[ir.Value] | None]] = {
    **SPELLINGS,
    # It has no instructions for fp8.
    NarrowOp: lambda op: (host_floats.narrow if op.format in ("e4m3", "e5m2") else _narrow)(op),
    WidenOp: lambda op: (host_floats.widen if op.format in ("e4m3", "e5m2") else _widen)(op),
    WidenPairOp: host_floats.widen_pair,
}
