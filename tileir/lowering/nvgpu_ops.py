"""`cp.async` and `ldmatrix` by way of nvgpu, whose ops take memrefs where the lowering has swizzled byte addresses."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, builtin, llvm, nvgpu, vector

from tileir.dialect.declaration import error
from tileir.lowering.scalars import Int, integer
from tileir.targets import VECTOR_BYTES


def cp_async(destination: ir.Value, source: ir.Value, size: int, read: ir.Value | None) -> None:
    """Copies `size` bytes, of which those after the first `read` are zeros."""
    first, count = [_first()], None if read is None else Int(read).as_index()
    to, origin = (_memref_at(address, size, integer(8)) for address in (destination, source))
    nvgpu.device_async_copy(to, first, origin, first, size, src_elements=count, bypass_l1=size == VECTOR_BYTES)


def ldmatrix(row: ir.Value, count: int, transposed: bool) -> list[ir.Value]:
    """One word of each of `count` matrices."""
    kind, source = ir.VectorType.get([count, 2], integer(16)), _memref_at(row, VECTOR_BYTES // 2, integer(16))
    pairs = nvgpu.ldmatrix(kind, source, [_first()], transposed, count)
    return [llvm.bitcast(integer(32), vector.extract(pairs, [], [number])) for number in range(count)]


def _first() -> ir.Value:
    return arith.constant(ir.IndexType.get(), 0)


def _memref_at(address: ir.Value, length: int, element: ir.Type) -> ir.Value:
    """A memref of static shape is read through the aligned pointer of its descriptor alone."""
    fields = [address.type, address.type, integer(64), *[ir.Type.parse("!llvm.array<1 x i64>")] * 2]
    descriptor = llvm.insertvalue(llvm.mlir_poison(llvm.StructType.get_literal(fields)), address, [1])
    space = ir.IntegerAttr.get(integer(64), address.type.address_space)
    return builtin.unrealized_conversion_cast([ir.MemRefType.get([length], element, memory_space=space)], [descriptor])


def address_of(op: ir.OpView, memref: ir.Value, indices: ir.OpOperandList, bits: int) -> ir.Value:
    """The address that one of these ops was given, for the CPU model."""
    cast, index = memref.owner, indices[0].owner
    descriptor = cast.inputs[0].owner if isinstance(cast, builtin.UnrealizedConversionCastOp) else None
    at_start = isinstance(index, arith.ConstantOp) and index.literal_value == 0 and len(indices) == 1
    if not (isinstance(descriptor, llvm.InsertValueOp) and at_start and memref.type.element_type == integer(bits)):
        raise error(op, f"the CPU model takes {op.operation.name} only as convert-tile-to-gpu writes it")
    return descriptor.value
