from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import llvm, scf

from tileir import dtypes
from tileir.dialect.builders import inside
from tileir.dialect.checker_ops import TellOp
from tileir.dialect.structure import after, before, ops_of
from tileir.dialect.thread_ops import AtomicIfOp, LoadIfOp, StoreIfOp, WgmmaOp
from tileir.lowering.fork import replace_ops
from tileir.lowering.host.atomics import atomic_if
from tileir.lowering.scalars import GLOBAL, SHARED, byte_size, constant, integer
from tileir.lowering.to_gpu import containers, entry_of
from tileir.passes.base import Pass

_READ, _WRITE, _ATOMIC = range(3)
_SPACES = {GLOBAL: "global", SHARED: "shared"}


@dataclass(frozen=True)
class Instrument(Pass, name="tile-instrument"):
    """Make per-thread code tell the checker of its loads, stores, atomics and fences. The model knows of the rest."""

    def run(self, module: ir.Operation) -> None:
        for container in containers(module):
            entry = entry_of(container)
            replace_ops(entry, {AtomicIfOp: _checked_atomic})
            dots = ops_of(entry, WgmmaOp)
            lent = [op.accumulator for op in dots] + [op.a for op in dots if op.a_in_registers]
            _instrument(entry.body.blocks[0], set(map(_root, lent)))


def _checked_atomic(op: AtomicIfOp) -> list[ir.Value]:
    """The checker sees an atomic for each element, which would not show that a vector is misaligned."""
    if (size := byte_size(op.value.type)) > getattr(dtypes, op.element).itemsize:
        with inside(scf.IfOp(op.condition).then_block):
            _tell(_SPACES[op.address.type.address_space], op.address, size, size, _ATOMIC)
    return atomic_if(op)


def _instrument(block: ir.Block, registers: set[ir.Value]) -> None:
    untold = set(registers)  # one call covers a run of accesses to the same registers of wgmma
    for op in list(block):
        for inner in (inner for region in op.regions for inner in region.blocks):
            _instrument(inner, registers)
        if len(op.regions) or isinstance(op, WgmmaOp) or op.operation.name.startswith("nvvm.wgmma"):
            untold = set(registers)
        elif isinstance(op, (llvm.LoadOp, llvm.StoreOp)) and op.addr.type.address_space not in _SPACES:
            if (root := _root(op.addr)) in untold:
                untold.remove(root)
                with before(op):
                    _tell("accumulator", root, root.owner.arraySize.owner.value.value * 4)
        elif isinstance(op, (llvm.LoadOp, llvm.StoreOp, LoadIfOp, StoreIfOp)):
            with before(op):
                _tell_of_access(op)
        elif isinstance(op, (llvm.AtomicRMWOp, llvm.AtomicCmpXchgOp)):
            _tell_of_atomic(op)
        elif isinstance(op, llvm.FenceOp):
            with before(op):
                _tell("fence")


def _root(address: ir.Value) -> ir.Value:
    while isinstance(address.owner, llvm.GEPOp):
        address = address.owner.base
    return address


def _tell(event: str, *values: ir.Value | int) -> None:
    word = integer(64)
    TellOp(event, [constant(word, x) if isinstance(x, int) else llvm.ptrtoint(word, x) for x in values])


def _tell_of_access(op: ir.OpView) -> None:
    writes = isinstance(op, (llvm.StoreOp, StoreIfOp))
    size, kind = byte_size(op.value.type if writes else op.result.type), _WRITE if writes else _READ
    if isinstance(op, (LoadIfOp, StoreIfOp)):
        with inside(scf.IfOp(op.condition).then_block):
            _tell(_SPACES[op.address.type.address_space], op.address, size, size, kind)
        return
    alignment = op.attributes["alignment"].value if "alignment" in op.attributes else size
    # A volatile load is the first guess of a compare-and-swap loop.
    _tell(_SPACES[op.addr.type.address_space], op.addr, size, alignment, _ATOMIC if op.volatile_ else kind)


def _tell_of_atomic(op: llvm.AtomicRMWOp | llvm.AtomicCmpXchgOp) -> None:
    size, is_shared = byte_size(op.val.type), op.ptr.type.address_space == SHARED
    with before(op):
        if is_shared:
            _tell("shared", op.ptr, size, size, _ATOMIC)
            return
        _tell("atomic", op.ptr, size)
    with after(op):
        _tell("atomic_end")
