"""The CPU model is the hardware.

The `cpu` half of each test holds the model against NumPy. The `cuda` half does that too, and then runs the same
inputs on a Hopper and compares the two.
"""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir import dtypes, pipeline
from tileir.dialect import new_context
from tileir.dialect.structure import ops_of
from tileir.dialect.thread_ops import WgmmaOp
from tileir.launch_plan import TensorMapPlan

from support.assembler import assemble
from support.chips import needs_hopper
from support.per_thread import Warp


def aligned(array):
    """A dense copy that starts on a multiple of 16 bytes, in an allocation of its own."""
    raw = np.empty(array.nbytes + 16, np.uint8)
    copy = raw[-raw.ctypes.data % 16 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def bits(array):
    return np.ascontiguousarray(array).view(f"u{array.itemsize}")


def same_bits(chip, model):
    np.testing.assert_array_equal(bits(chip), bits(model))


@pytest.fixture
def conform(device):
    """`conform(launch, *arrays)` launches on copies, and gives them as the model left them. The GPU's must agree.

    `arguments` makes the launch's arguments of the copies, which lets a test keep guard cells around a view.
    `agree` compares the last array in place of `same_bits`.
    """

    def run(launch, *arrays, arguments=lambda *copies: copies, agree=None):
        on_model = [*map(aligned, arrays)]
        launch(*arguments(*on_model))
        if device.name == "cuda":
            on_chip = [*map(aligned, arrays)]
            device.run(launch, *arguments(*on_chip))
            (agree or same_bits)(on_chip[-1], on_model[-1])
            for chip, model in zip(on_chip[:-1], on_model):
                same_bits(chip, model)
        return on_model

    return run


def copy_words(source, destination, count):
    """IR in which the warp copies `count` words. Both ends are a pointer and its address space."""
    (start, from_space), (end, to_space) = source, destination
    return f"""
      %step_{end} = arith.constant 32 : i32
      %count_{end} = arith.constant {count} : i32
      scf.for %i = %lane to %count_{end} step %step_{end} : i32 {{
        %from = llvm.getelementptr %{start}[%i] : (!llvm.ptr<{from_space}>, i32) -> !llvm.ptr<{from_space}>, i32
        %to = llvm.getelementptr %{end}[%i] : (!llvm.ptr<{to_space}>, i32) -> !llvm.ptr<{to_space}>, i32
        %word = llvm.load %from : !llvm.ptr<{from_space}> -> i32
        llvm.store %word, %to : i32, !llvm.ptr<{to_space}>
      }}"""


SHARED, IMAGE = ("shared", 3), ("image", 1)
GROUP = "!nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>"


def tma_warp(loads, box, itemsize, width, offset):
    """`warp(image, tensor, *corner)` moves one box between the tensor and `offset` in an image of shared memory."""
    rank, size = len(box), math.prod(box) * itemsize
    cells = f"memref<{'x'.join(map(str, box))}xi{8 * itemsize}, 3>"
    swizzle = f"swizzle_{width}b" if width else "none"
    kind = f"!nvgpu.tensormap.descriptor<tensor = {cells}, swizzle = {swizzle}, l2promo = none, oob = zero, "
    kind += "interleave = none>"
    corner = ", ".join(f"%at{axis}" for axis in reversed(range(rank)))
    load = f"""
      nvgpu.mbarrier.arrive.expect_tx %barrier[%zero], %size : {GROUP}
      nvgpu.tma.async.load %map[{corner}], %barrier[%zero] to %box : {kind}, {GROUP} -> {cells}
      nvgpu.mbarrier.try_wait.parity %barrier[%zero], %even, %size : {GROUP}"""
    store = f"""
      nvgpu.tma.async.store %box to %map[{corner}] : {cells} -> {kind}
      nvvm.cp.async.bulk.commit.group
      nvvm.cp.async.bulk.wait_group 0"""
    constants = {"zero": 0, "one": 1, "size": size, "offset": offset, "end": 8192}
    body = "".join(f"%{name} = arith.constant {value} : index\n" for name, value in constants.items())
    body += "".join(f"%at{axis} = arith.index_cast %corner{axis} : i64 to index\n" for axis in range(rank))
    body += f"""
      %even = arith.constant false
      %is_leader = arith.cmpi eq, %thread, %zero : index
      %box = memref.view %arena[%offset][] : memref<0xi8, 3> to {cells}
      %cell = memref.view %arena[%end][] : memref<0xi8, 3> to memref<1xi64, 3>
      %barrier = builtin.unrealized_conversion_cast %cell : memref<1xi64, 3> to {GROUP}
      %map = builtin.unrealized_conversion_cast %map0 : !llvm.ptr to {kind}
      scf.if %is_leader {{
        nvgpu.mbarrier.init %barrier[%zero], %one : {GROUP}
      }}
      {copy_words(IMAGE, SHARED, 2048)}
      nvvm.fence.proxy {{kind = #nvvm.proxy_kind<async>}}
      gpu.barrier
      scf.if %is_leader {{
        {load if loads else store}
      }}
      gpu.barrier
      {copy_words(SHARED, IMAGE, 2048)}"""
    extents = range(4, 4 + rank)
    strides = range(extents.stop, extents.stop + rank - 1)
    plan = TensorMapPlan(itemsize, 3, tuple(extents[::-1]), tuple(strides[::-1]), box[::-1], width)
    return Warp(body, {"image": 1, "tensor": rank} | {f"corner{axis}": None for axis in range(rank)}, (plan,))


def places_in_image(size, width, offset):
    """Where a box's bytes lie: in the nth line of 128 bytes, the 16-byte chunk c moves to c ^ n."""
    plain = offset + np.arange(size)
    return plain ^ (plain // 128 % max(width // 16, 1) * 16)


# Without a swizzle and with each, at each rank and element size. A box at 384 starts partway through the pattern.
TMA_CASES = [(2, 2, width, offset) for width in (0, 32, 64, 128) for offset in (0, 384)]
TMA_CASES += [(1, 4, 0, 0), (3, 1, 32, 0), (3, 8, 128, 0), (4, 4, 64, 0), (5, 2, 128, 0), (5, 1, 0, 128)]


@pytest.mark.parametrize(("rank", "itemsize", "width", "offset"), TMA_CASES)
@pytest.mark.parametrize("loads", [True, False], ids=["load", "store"])
def test_tma(conform, loads, rank, itemsize, width, offset):
    step, random = 16 // itemsize, np.random.default_rng(0)
    box = (*(2, 1, 2, 8)[5 - rank :], (width or 48) // itemsize)
    # Rows end one element past a multiple of 16 bytes, and the memory goes on beyond them on every axis.
    shape = (*(3, 2, 3, 11)[5 - rank :], 10 * step + 1)
    whole = (*(extent + 1 for extent in shape[:-1]), 12 * step)
    memory = random.integers(1, 256, math.prod(whole) * itemsize, np.uint8).view(f"u{itemsize}").reshape(whole)
    image, warp = random.integers(0, 256, 8192, np.uint8), tma_warp(loads, box, itemsize, width, offset)
    places = places_in_image(math.prod(box) * itemsize, width, offset)

    inside = (0,) * (rank - 1) + (step,)
    corners = [inside, (*(extent - 1 for extent in shape[:-1]), 9 * step), (*inside[:-1], 40 * step)]
    corners += [(*inside[:axis], shape[axis] - 1, *inside[axis + 1 :]) for axis in range(rank)]
    corners += [(*(-1,) * (rank - 1), -step), (*inside[:-1], -40 * step)] * loads
    for corner in corners:
        new_image, new_memory = conform(
            warp, image, memory, arguments=lambda i, m, at=corner: (i, m[tuple(map(slice, shape))], *at)
        )
        cells = np.indices(box).reshape(rank, -1) + np.array(corner)[:, None]
        # A store goes on past the last column to a multiple of 16 bytes.
        ends = np.array(shape if loads else (*shape[:-1], 11 * step))
        exists = ((cells >= 0) & (cells < ends[:, None])).all(axis=0)
        expected_image, expected_memory = image.copy(), memory.copy()
        if loads:
            values = np.zeros(len(exists), memory.dtype)
            values[exists] = memory[tuple(cells[:, exists])]
            expected_image[places] = values.view(np.uint8)
        else:
            expected_memory[tuple(cells[:, exists])] = image[places].view(memory.dtype)[exists]
        np.testing.assert_array_equal(new_image, expected_image, f"at {corner}")
        np.testing.assert_array_equal(new_memory, expected_memory, f"at {corner}")


def matrix_warp(loads, count, transposed):
    """`warp(image, registers, rows)`: lane `l` has `registers[l]`, and points at the `rows[l]`th 16 bytes."""
    words = "i32" if count == 1 else f"!llvm.struct<({', '.join(['i32'] * count)})>"
    how = f"layout = #nvvm.mma_layout<{'col' if transposed else 'row'}>, eltType = #nvvm.ld_st_matrix_elt_type<b16>, "
    how += "shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>"
    load = f"""
      %words = nvvm.ldmatrix %row {{num = {count} : i32, {how}}} : (!llvm.ptr<3>) -> {words}
      llvm.store %words, %own : {words}, !llvm.ptr<1>"""
    store = "".join(
        f"""
      %place{n} = llvm.getelementptr %own[{n}] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
      %word{n} = llvm.load %place{n} : !llvm.ptr<1> -> i32"""
        for n in range(count)
    )
    store += f"\nnvvm.stmatrix %row{''.join(f', %word{n}' for n in range(count))} {{{how}}} : !llvm.ptr<3>"
    store += ", i32" * count
    body = f"""
      %own = llvm.getelementptr %registers[%lane] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {words}
      %entry = llvm.getelementptr %rows[%lane] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %number = llvm.load %entry : !llvm.ptr<1> -> i32
      %row = llvm.getelementptr %shared[%number] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i128
      {copy_words(IMAGE, SHARED, 256)}
      gpu.barrier
      {load if loads else store}
      gpu.barrier
      {copy_words(SHARED, IMAGE, 256)}"""
    return Warp(body, {"image": 2, "registers": 3, "rows": 1})


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("loads", [True, False], ids=["ldmatrix", "stmatrix"])
def test_matrix_moves(conform, loads, transposed, count):
    random = np.random.default_rng(0)
    image, registers = (random.integers(0, 2**16, shape, np.uint16) for shape in ((64, 8), (32, count, 2)))
    rows = random.permutation(64)[:32].astype(np.int32)
    new_image, new_registers, _ = conform(matrix_warp(loads, count, transposed), image, registers, rows)
    # Each four lanes hold a row of each matrix, or a column if it is transposed.
    matrices = new_image[rows[: 8 * count]].reshape(count, 8, 8)
    held = new_registers.transpose(1, 0, 2).reshape(count, 8, 8)
    np.testing.assert_array_equal(held, matrices.transpose(0, 2, 1) if transposed else matrices)
    untouched = np.setdiff1d(np.arange(64), [] if loads else rows[: 8 * count])
    np.testing.assert_array_equal(new_image[untouched], image[untouched])
    assert loads or np.array_equal(new_registers, registers)


def shuffle_warp(mode):
    """`warp(values, choices, out)`: in round `r`, lane `l` shuffles `values[l]` by `choices[r, l]`."""
    body = f"""
      %width = arith.constant 32 : i32
      %end = arith.constant 2048 : i32
      %own = llvm.getelementptr %values[%lane] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %value = llvm.load %own : !llvm.ptr<1> -> i32
      scf.for %i = %lane to %end step %width : i32 {{
        %from = llvm.getelementptr %choices[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
        %to = llvm.getelementptr %out[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
        %choice = llvm.load %from : !llvm.ptr<1> -> i32
        %moved, %valid = gpu.shuffle {mode} %value, %choice, %width : i32
        llvm.store %moved, %to : i32, !llvm.ptr<1>
      }}"""
    return Warp(body, {"values": 1, "choices": 2, "out": 2})


@pytest.mark.parametrize("mode", ["xor", "idx"])
def test_shuffles(conform, mode):
    random = np.random.default_rng(0)
    values = random.integers(-(2**31), 2**31, 32, np.int32)
    choices = np.vstack([np.indices((32, 32))[0], random.integers(0, 32, (32, 32))]).astype(np.int32)
    *_, out = conform(shuffle_warp(mode), values, choices, np.zeros_like(choices))
    np.testing.assert_array_equal(out, values[choices ^ np.arange(32) if mode == "xor" else choices])


@pytest.mark.parametrize(
    ("warp", "instruction"),
    [
        (tma_warp(True, (2, 1, 2, 8, 64), 2, 128, 0), "cp.async.bulk.tensor.5d.shared"),
        (tma_warp(False, (12,), 4, 0, 0), "cp.async.bulk.tensor.1d.global"),
        (matrix_warp(True, 2, True), "ldmatrix.sync.aligned.m8n8.x2.trans"),
        (matrix_warp(False, 1, False), "stmatrix.sync.aligned.m8n8.x1.shared"),
        (shuffle_warp("idx"), "shfl.sync.idx"),
    ],
)
def test_the_gpu_halves_assemble(warp, instruction):
    assert instruction in warp.ptx and assemble(warp.ptx).registers


def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name))


def every_value(dtype):
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(numpy_type(dtype))


NARROW_FLOATS = [dtype for dtype in dtypes.ALL if dtype.is_float and dtype.bits < 32]


def hard_numbers():
    """Each float format's ties, near zero, one and its largest value, and each integer type's ends."""
    numbers = {Fraction(sign * (2**power + nudge)) for power in range(65) for nudge in (-1, 0, 1) for sign in (1, -1)}
    for info in (ml_dtypes.finfo(numpy_type(dtype)) for dtype in dtypes.ALL if dtype.is_float):
        tiniest, largest = Fraction(float(info.smallest_subnormal)), Fraction(float(info.max))
        ties = [tiniest * k / 2 for k in range(8)] + [Fraction(float(info.smallest_normal)) - tiniest / 2]
        ties += [largest + k * Fraction(2) ** (info.maxexp - 2 - info.nmant) for k in (-1, 0, 1, 2)]
        ties += [(1 + Fraction(k, 2 ** (info.nmant + 1))) * 2**power for k in (1, 3) for power in (0, 8, 14, 30, 62)]
        numbers |= {sign * tie for tie in ties for sign in (1, -1)}
    return sorted(number for number in numbers if abs(number) < 2**1000)


def cast_inputs(dtype):
    kind, random = numpy_type(dtype), np.random.default_rng(0)
    if dtype == dtypes.bool:
        return np.array([False, True])
    if dtype.itemsize <= 2:
        return every_value(dtype)
    if dtype.is_float:
        specials = [np.inf, -np.inf, np.nan, -np.nan, -0.0, np.finfo(kind).max]
        hard = np.array([*map(float, hard_numbers()), *specials]).astype(kind)
    else:
        hard = np.array([int(n) for n in hard_numbers() if np.iinfo(kind).min <= n <= np.iinfo(kind).max], kind)
    # The neighbours of a tie tell rounding once from rounding twice. Those of an infinity are signalling NaNs.
    noise = random.integers(0, 256, 1024 * dtype.itemsize, np.uint8).view(kind)
    return np.concatenate([hard, (bits(hard) + 1).view(kind), (bits(hard) - 1).view(kind), noise])


def to_narrow_float(exact, dtype):
    """By a search among all the format's values, in long doubles, which hold every input exactly."""
    table = every_value(dtype).astype(np.float64)
    table = table[: 255 if dtype == dtypes.e8m0 else len(table) // 2]
    table = table[np.isfinite(table)].astype(np.longdouble)
    if dtype.bits == 16:  # infinity is the next value, where fp8 saturates
        table = np.append(table, 2 * table[-1] - table[-2])
    middles, size = (table[1:] + table[:-1]) / 2, np.abs(exact)
    below, above = np.searchsorted(middles, size, "left"), np.searchsorted(middles, size, "right")
    code = above if dtype == dtypes.e8m0 else np.where(below % 2, above, below)
    rounded = every_value(dtype)[code].astype(np.float64)
    signed = np.where(exact < 0, np.nan, rounded) if dtype == dtypes.e8m0 else np.copysign(rounded, exact)
    return np.where(np.isnan(exact), np.nan, signed).astype(np.float64)


def expected_cast(x, source, result):
    exact, kind = (x.astype(np.float64) if source.is_float else x).astype(np.longdouble), numpy_type(result)
    if result in NARROW_FLOATS and result != source:
        return to_narrow_float(exact, result).astype(kind)
    if source.is_float and result.is_integer:
        low, high = np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind).astype(np.longdouble)
        return np.clip(np.trunc(np.where(np.isnan(exact), 0, exact)), low, high).astype(kind)
    return (exact if source.is_float and result != source else x).astype(kind)


@ti.kernel
def cast_to_all(x: ti.View, out: ti.ViewMut):
    """Row `n` gets the bits of each element as the `n`th type."""
    at = ti.block_id(0) * 256
    value = x.read_checked((at,), (256,))
    for row, dtype in enumerate(dtypes.ALL):
        cast = value.astype(dtype)
        out.write_checked((row, at), cast if dtype == ti.bool else cast.bitcast(getattr(ti, f"u{dtype.bits}")))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", dtypes.ALL, ids=str)
def test_casts(conform, source):
    x = cast_inputs(source)

    def agree(chip, model):
        differences = [
            f"{dtypes.ALL[row]} of {bits(x)[at]:#x}: GPU {chip[row, at]:#x}, model {model[row, at]:#x}"
            for row, wrong in enumerate(chip != model)
            for at in np.flatnonzero(wrong)[:3]
        ]
        assert not differences, "\n".join(differences)

    _, out = conform(cast_to_all[ti.cdiv(len(x), 256)], x, np.zeros((16, len(x)), np.uint64), agree=agree)
    for result, words in zip(dtypes.ALL, out):
        expected, actual = expected_cast(x, source, result), words.astype(f"u{result.itemsize}")
        is_nan = np.isnan(expected.astype(np.float64))
        assert np.isnan(actual[is_nan].view(expected.dtype).astype(np.float64)).all(), f"to {result}"
        np.testing.assert_array_equal(actual[~is_nan], bits(expected)[~is_nan], f"to {result}")


@ti.kernel
def product(a: ti.View, b: ti.View, c: ti.ViewMut, *, k: int, from_registers: bool):
    left, right = a.read((0, 0), (64, k)), b.read((0, 0), (k, 48))
    if from_registers:  # a product's result stays in registers for the next
        identity = ti.arange(k)[:, None] == ti.arange(k)[None, :]
        left = ti.dot(left, identity.astype(a.dtype)).astype(a.dtype)
    c.write((0, 0), ti.dot(left, right, tf32=a.dtype == ti.f32))


WGMMA_CASES = [(dtype, orders, 64) for dtype in (ti.f16, ti.bf16) for orders in ("CF", "CC", "FF", "FC")]
WGMMA_CASES += [(ti.f16, "CF", 16), (ti.bf16, "FC", 32), (ti.f16, "RF", 64), (ti.bf16, "RC", 64)]
WGMMA_CASES += [(dtype, "CF", 64) for dtype in (ti.f32, ti.e4m3, ti.e5m2, ti.i8, ti.u8)]


@needs_hopper("wgmma")
@pytest.mark.parametrize(("dtype", "orders", "k"), WGMMA_CASES, ids=str)
def test_wgmma(conform, dtype, orders, k):
    """An operand is in C or Fortran order, or in registers. Only 16-bit ones have a choice in shared memory."""
    random, kind = np.random.default_rng(0), numpy_type(dtype)
    a, b = (
        (random.standard_normal(shape) if dtype.is_float else random.integers(-128, 128, shape)).astype(kind)
        for shape in ((64, k), (k, 48))
    )
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    scale = np.abs(wide_a) @ np.abs(wide_b)
    # Hopper keeps about 14 bits of a sum of fp8 products.
    between_devices = scale * (0 if dtype.is_integer else 2**-11 if dtype.bits == 8 else 2**-20)
    from_exact = scale * (0 if dtype.is_integer else 2**-9 if dtype == ti.f32 else 2**-20)

    def arguments(a, b, c):
        return a.T if orders[0] == "F" else a, b.T if orders[1] == "F" else b, c

    def agree(chip, model):
        assert (np.abs(chip.astype(np.float64) - model) <= between_devices).all()

    kernel, constants = product.options(warps=4), {"k": k, "from_registers": orders[0] == "R"}
    stored = arguments(a, b, np.zeros((64, 48), np.float32 if dtype.is_float else np.int32))
    compiled = kernel.compile(*arguments(*map(aligned, stored)), **constants)
    with new_context():
        module = pipeline.parse(compiled.ir("gpu"))
        last = ops_of(module.operation, WgmmaOp)[-1]
        modes = [last.transpose_a, last.transpose_b, last.a_in_registers]
    assert modes == [orders[0] == "F", orders[1] == "C", orders[0] == "R"]
    *_, c = conform(compiled[1], *stored, arguments=arguments, agree=agree)
    assert (np.abs(c - wide_a @ wide_b) <= from_exact).all()
