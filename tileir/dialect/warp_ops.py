"""The ops of chips that have no wgmma, on which each warp multiplies by itself."""

from __future__ import annotations

from mlir import ir

from tileir import dtypes, targets
from tileir.algebra.linear import is_pow2
from tileir.dialect.declaration import FLAG, INT, INTS, Effect, Op, attribute, one_of, operand, result
from tileir.dialect.types import ANY, BUFFER, I32, TILE, Constraint, ViewType, dtype_of, is_tile, shape_of

WARP_MMA_ELEMENTS = (dtypes.f16, dtypes.bf16, dtypes.f32, dtypes.f64, dtypes.i8, dtypes.e4m3, dtypes.e5m2)


def _one_of_types(*names: str) -> Constraint:
    return Constraint(" or ".join(names), "irdl.any", lambda type: str(type) in names)


_SHARED_POINTER = Constraint("!llvm.ptr<3>", 'irdl.base "!llvm.ptr"', lambda type: str(type) == "!llvm.ptr<3>")
_ACCUMULATOR = _one_of_types("vector<4xf32>", "vector<4xf64>", "vector<4xi32>")


class WarpMmaOp(Op, mnemonic="warp_mma"):
    """`acc` plus the product of `a` and `b`, by `ldmatrix` and `mma.sync`. f32 is multiplied as tf32.

    `a` is a buffer, or a tile of 16-bit elements. `k_axes` names the summed axis of each. `column_warps` warps share
    out the columns, and the rest the rows.
    """

    effect = Effect.READ
    result_type: ir.Type = result(TILE, like="acc")
    acc: ir.Value = operand(TILE)
    a: ir.Value = operand(ANY)
    b: ir.Value = operand(BUFFER)
    k_axes: tuple[int, ...] = attribute(INTS, default=(1, 0))
    column_warps: int = attribute(INT, default=1)
    unsigned: bool = attribute(FLAG, default=False)

    @property
    def depth(self) -> int:
        """The summed axis's extent, with its padding of zeros."""
        layout = ViewType.of(self.b).layout
        assert layout
        return layout.padded[self.k_axes[1]]

    def check(self) -> None:
        in_registers, axes, shape = is_tile(self.a.type), list(self.k_axes), shape_of(self.acc.type)
        self.expect("a result of type", self.acc.type, self.result_type)
        self.require(in_registers or BUFFER.accepts(self.a.type), f"`a` must be a buffer or a tile, got {self.a.type}")
        self.require(len(axes) == 2 and set(axes) <= {0, 1}, f"`k_axes` must be two of 0 and 1, got {axes}")
        self.require(is_pow2(self.column_warps), f"`column_warps` must be a power of two, got {self.column_warps}")
        is_wide = len(shape) == 2 and shape[1] >= targets.MMA_N
        self.require(is_wide, f"`acc` must be a matrix of {targets.MMA_N} columns or more, got {list(shape)}")
        dtype = ViewType.of(self.b).dtype
        self.require(dtype in WARP_MMA_ELEMENTS, f"mma.sync does not multiply {dtype}")
        self.expect("sums of", dtypes.accumulator_dtype(dtype), dtype_of(self.acc.type))
        self._check_buffer("b", axes[1])
        if in_registers:
            self.require(dtype.itemsize == 2 and axes[0] == 1, "`a` in registers must be of 16 bits, summed along rows")
            self.expect("`a` to have the element", dtype, dtype_of(self.a.type))
            self.expect("`a` to have the shape", (shape[0], self.depth), shape_of(self.a.type))
        else:
            self.expect("`a` to have the element", dtype, ViewType.of(self.a).dtype)
            self._check_buffer("a", axes[0])

    def _check_buffer(self, name: str, k_axis: int) -> None:
        view = ViewType.of(getattr(self, name))
        layout = view.layout
        self.require(view.rank == 2 and layout, f"`{name}` must be a matrix with a layout")
        assert layout
        self.expect(f"the summed axis of `{name}` to be padded to", self.depth, layout.padded[k_axis])
        if view.dtype == dtypes.f64:  # which threads load one by one
            self.require(self.depth * layout.itemsize % targets.MMA_K_BYTES == 0, "K must be a multiple of 4 for f64")
            return
        whole = layout.row_bytes % targets.VECTOR_BYTES == self.depth * layout.itemsize % targets.MMA_K_BYTES == 0
        self.require(whole, f"`{name}` needs rows of whole vectors, and K a multiple of {targets.MMA_K_BYTES} bytes")
        self.require(layout.inner == k_axis or layout.itemsize == 2, "ldmatrix transposes only 16-bit elements")


class MmaSyncOp(Op, mnemonic="thread_mma_sync"):
    """One `mma.sync` of 16 rows, 8 columns and 32 bytes of the summed axis. Each operand is this lane's fragment.

    `in_halves` asks for two instructions of 8 rows, which is all that some chips have for f64.
    """

    effect = Effect.WRITE
    result_type: ir.Type = result(_ACCUMULATOR, like="acc")
    acc: ir.Value = operand(_ACCUMULATOR)
    a: ir.Value = operand(_one_of_types("vector<4xi32>"))
    b: ir.Value = operand(_one_of_types("vector<2xi32>"))
    element: str = attribute(one_of("f16", "bf16", "tf32", "f64", "e4m3", "e5m2", "s8", "u8"))
    in_halves: bool = attribute(FLAG, default=False)

    def check(self) -> None:
        kind = {"s8": "vector<4xi32>", "u8": "vector<4xi32>", "f64": "vector<4xf64>"}.get(self.element, "vector<4xf32>")
        self.require(self.element == "f64" or not self.in_halves, f"only f64 goes in halves, not {self.element}")
        self.expect("sums of type", kind, str(self.acc.type))
        self.expect("a result of type", kind, str(self.result_type))


class PollOp(Op, mnemonic="thread_poll"):
    """Tests an mbarrier until the phase of this `parity` has ended. Only Hopper has a wait that suspends the thread."""

    effect = Effect.WRITE
    address: ir.Value = operand(_SHARED_POINTER)
    parity: ir.Value = operand(I32)
