"""The CPU model of Hopper, driven by the kernels in model_kernels.cpp."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from tileir.errors import DeadlockError, LaunchError, OutOfBoundsError, RaceError, TileError
from tileir.launch_plan import Step, TensorMapPlan

SWIZZLES = [0, 32, 64, 128]


def aligned(array):
    """A dense copy that starts on a multiple of 16 bytes."""
    raw = np.empty(array.nbytes + 16, np.uint8)
    copy = raw[-raw.ctypes.data % 16 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def swizzle(array, width, offset=0):
    """The bytes of `array` as they lie at `offset`: in the nth line of 128 bytes, chunk c moves to c ^ n."""
    chunks = np.ascontiguousarray(array).view(np.uint8).reshape(-1, 16)
    index = np.arange(len(chunks))
    return chunks[index ^ (index // 8 + offset // 128) % max(width // 16, 1)].ravel()


def map_of(tensor, first_slot, box, width):
    """The tensor map of the array argument whose slots start at `first_slot`. `box` is in NumPy's order."""
    extents = range(first_slot + 1, first_slot + 1 + tensor.ndim)
    strides = range(extents.stop, extents.stop + tensor.ndim - 1)
    return TensorMapPlan(tensor.itemsize, first_slot, tuple(extents[::-1]), tuple(strides[::-1]), box[::-1], width)


@pytest.mark.parametrize("threads", [32, 128, 1024])
def test_shuffles_and_barriers_sum_rows(handwritten, threads):
    x = np.random.default_rng(0).integers(-99, 99, (7, threads), np.int32)
    out = np.zeros_like(x)
    handwritten("row_sums", 7, x, out, 1, threads=threads)
    np.testing.assert_array_equal(out, np.broadcast_to(x.sum(1, keepdims=True), x.shape))


def test_launches_from_several_threads(handwritten):
    def total(value):
        x, out = np.full((64, 128), value, np.int32), np.zeros((64, 128), np.int32)
        handwritten("row_sums", 64, x, out, 4, threads=128)
        return set(out.flat)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(16))) == [{128 * value} for value in range(16)]


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(("load_transposed", "store_transposed"), [(0, 0), (1, 0), (0, 1)])
def test_ldmatrix_and_stmatrix(handwritten, count, load_transposed, store_transposed):
    cells = np.arange(count * 64, dtype=np.uint16).reshape(count, 8, 8)
    registers, stored = np.zeros((32, count), np.int32), np.zeros_like(cells)
    handwritten("matrices", 1, cells, registers, stored, load_transposed, store_transposed)
    held = cells.mT if load_transposed else cells
    np.testing.assert_array_equal(
        registers.view(np.uint16).reshape(32, count, 2), held.reshape(-1, 32, 2).swapaxes(0, 1)
    )
    np.testing.assert_array_equal(stored, held.mT if store_transposed else held)


def tma(handwritten, kernel, tensor, image, corner, box, width=0, offset=0, wait=True):
    corner = np.array([*corner[::-1], 7, 7, 7, 7][:5], np.int32)  # coordinates past the rank are ignored
    maps = (map_of(tensor, 8, box, width),)
    handwritten(kernel, 1, image, corner, offset, wait, tensor, tensor_maps=maps, shared_bytes=32768)


@pytest.mark.parametrize("width", SWIZZLES)
@pytest.mark.parametrize("offset", [0, 384])
@pytest.mark.parametrize("corner", [(0, 0), (-3, -8), (15, 88), (40, 200)])
def test_tma_load_fills_with_zeros_and_swizzles(handwritten, width, offset, corner):
    tensor = aligned(np.arange(1, 20 * 104 + 1, dtype=np.uint16).reshape(20, 104))[:, :99]
    box = (16, width // 2 or 24)
    image = np.zeros(2 * box[0] * box[1], np.uint8)
    tma(handwritten, "tma_load", tensor, image, corner, box, width, offset)
    expected = np.pad(tensor, 200)[200 + corner[0] :, 200 + corner[1] :][: box[0], : box[1]]
    np.testing.assert_array_equal(image, swizzle(expected, width, offset))


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_tma_load_of_each_rank(handwritten, rank):
    shape, corner, box = (3, 4, 2, 5, 12)[-rank:], (1, -1, 0, 3, 4)[-rank:], (3, 2, 2, 4, 12)[-rank:]
    tensor = aligned(np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape))
    image = np.zeros(4 * np.prod(box), np.uint8)
    tma(handwritten, "tma_load", tensor, image, corner, box)
    expected = np.pad(tensor, 4)[tuple(slice(4 + at, 4 + at + edge) for at, edge in zip(corner, box))]
    np.testing.assert_array_equal(image.view(np.float32).reshape(box), expected)


def test_tma_load_lands_only_when_awaited(handwritten):
    image = np.zeros(64, np.uint8)
    tma(handwritten, "tma_load", aligned(np.ones((4, 4), np.float32)), image, (0, 0), (4, 4), wait=False)
    assert np.isnan(image.view(np.float32)).all()


@pytest.mark.parametrize("width", SWIZZLES)
def test_tma_store_overruns_to_the_next_16_bytes(handwritten, width):
    memory = aligned(np.zeros((12, 320), np.uint16))
    tile = np.arange(1, 8 * (width // 2 or 24) + 1, dtype=np.uint16).reshape(8, -1)
    tma(handwritten, "tma_store", memory[:10, :250], swizzle(tile, width), (4, 240), tile.shape, width)
    expected = np.zeros_like(memory)
    expected[4:10, 240:256] = tile[:6, :16]
    np.testing.assert_array_equal(memory, expected)


def test_tma_store_reads_its_source_late(handwritten):
    tensor = aligned(np.zeros((2, 16), np.uint8))
    tma(handwritten, "tma_store", tensor, np.ones(32, np.uint8), (0, 0), (2, 16), wait=False)
    assert (tensor == 0x55).all()


@pytest.mark.parametrize(
    ("kernel", "corner", "offset", "error", "message"),
    [
        ("tma_load", (0, 1), 0, OutOfBoundsError, "multiple of 16 bytes"),
        ("tma_store", (0, 2), 0, OutOfBoundsError, "multiple of 16 bytes"),
        ("tma_store", (-1, 0), 0, OutOfBoundsError, "negative"),
        ("tma_load", (0, 0), 64, TileError, "multiple of 128"),
        ("tma_load", (0, 0), 31744, OutOfBoundsError, "of shared memory"),
    ],
)
def test_tma_faults(handwritten, kernel, corner, offset, error, message):
    tensor = aligned(np.zeros((8, 8), np.float32))
    with pytest.raises(error, match=f"kernel.py:11: .*{message}"):
        tma(handwritten, kernel, tensor, np.zeros(64, np.uint8), corner, (4, 4), offset=offset)


@pytest.mark.parametrize(
    ("row", "columns", "box", "message"),
    [
        (9, slice(8), (4, 4), "stride on axis 1 is 36"),
        (8, slice(1, 8), (4, 4), "base is 4 bytes past"),
        (8, slice(0), (4, 4), "extent on axis 0 is 0"),
        (8, slice(8), (257, 4), "box on axis 1 is 257"),
        (8, slice(8), (4, 3), "box row is 12 bytes"),
    ],
)
def test_illegal_tensor_maps_are_refused(handwritten, row, columns, box, message):
    tensor = aligned(np.zeros((8, row), np.float32))[:, columns]
    with pytest.raises(LaunchError, match=message):
        tma(handwritten, "tma_load", tensor, np.zeros(64, np.uint8), (0, 0), box)


@pytest.mark.parametrize("mode", ["no wait", "wait_all", "mbarrier"])
def test_cp_async(handwritten, mode):
    x = aligned(np.random.default_rng(0).integers(1, 100, (32, 16), np.uint8))
    out = np.zeros_like(x)
    handwritten("cp_async", 1, x, out, ["no wait", "wait_all", "mbarrier"].index(mode))
    if mode == "no wait":
        assert np.isnan(out.view(np.float16)).all()
    else:
        np.testing.assert_array_equal(out, np.where(np.arange(16) < np.arange(32)[:, None] % 17, x, 0))


WGMMA_TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
WGMMA_TYPES += [np.int8, np.uint8]


def operand_image(matrix, width, transposed, start):
    """The shared bytes and the descriptor of a (rows, k) operand, in the PTX ISA's canonical layouts."""
    rows = len(matrix)
    if transposed:
        panel = width // 2 or 8
        atoms = matrix.T.reshape(2, 8, rows // panel, panel).transpose(2, 0, 1, 3)  # panel, k / 8, k % 8, row
        leading, stride = (16 * width, 8 * width) if width else (128, 256)
    elif width:
        atoms = np.pad(np.ascontiguousarray(matrix).view(np.uint8), ((0, 0), (0, width - 32)))
        leading, stride = 16, 8 * width
    else:
        atoms = matrix.reshape(rows // 8, 8, 2, -1).transpose(0, 2, 1, 3)  # row / 8, half, row % 8, k
        leading, stride = 128, 256
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[width]
    return swizzle(atoms, width), start // 16 | leading // 16 << 16 | stride // 16 << 32 | mode << 62


def fragments(words, per_thread):
    """The registers of a warpgroup for a 64-row matrix of 32-bit words, `per_thread` of them adjacent in a row."""
    return words.reshape(4, 2, 8, -1, 4, per_thread).transpose(0, 2, 4, 3, 1, 5).reshape(128, -1).copy()


def wgmma(handwritten, a, b, c, width=128, transposed=(0, 0), a_in_registers=False, accumulate=1, pending=0):
    image_a, desc_a = operand_image(a, width, transposed[0], 0)
    image_b, desc_b = operand_image(b, width, transposed[1], len(image_a))
    image, acc = np.concatenate([image_a, image_b]), fragments(c, 2)
    registers = fragments(a.view(np.int32), 1)[: 128 * a_in_registers]
    modes = WGMMA_TYPES.index(a.dtype), *transposed, accumulate, pending
    descriptors = np.array([desc_a, desc_b], np.uint64)
    handwritten("wgmma", 1, image, acc, registers, descriptors, *modes, threads=128, shared_bytes=len(image))
    return acc


def operands(dtype, n):
    rng, k = np.random.default_rng(0), 32 // np.dtype(dtype).itemsize
    if np.issubdtype(dtype, np.integer):
        a, b = (rng.integers(0, 256, (rows, k)).astype(dtype) for rows in (64, n))
        return a, b, rng.integers(-(2**30), 2**30, (64, n), np.int32)
    a, b = (rng.integers(-7, 8, (rows, k)).astype(dtype) for rows in (64, n))
    return a, b, rng.integers(-99, 99, (64, n)).astype(np.float32)


def product(a, b, c):
    return fragments((a.astype(np.float64) @ b.astype(np.float64).T + c).astype(c.dtype), 2)


@pytest.mark.parametrize("dtype", WGMMA_TYPES)
@pytest.mark.parametrize("a_in_registers", [False, True])
def test_wgmma_of_each_type(handwritten, dtype, a_in_registers):
    a, b, c = operands(dtype, 24)
    np.testing.assert_array_equal(wgmma(handwritten, a, b, c, a_in_registers=a_in_registers), product(a, b, c))


@pytest.mark.parametrize("width", SWIZZLES)
@pytest.mark.parametrize("transposed", [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_wgmma_of_each_layout(handwritten, width, transposed):
    a, b, c = operands(np.float16, 256)
    np.testing.assert_array_equal(wgmma(handwritten, a, b, c, width, transposed), product(a, b, c))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_wgmma_decodes_special_values(handwritten, dtype):
    size = np.dtype(dtype).itemsize
    a, b = np.zeros((64, 32 // size), dtype), np.zeros((256, 32 // size), dtype)
    codes = np.arange(256) if size == 1 else np.r_[0, 1, 0x3FF, 0x7BFF, 0x7C00, 0xFC00, 0x7F80, np.arange(249) * 263]
    a[:, 0], b[:, 0] = 1, codes.astype(f"u{size}").view(dtype)
    result = wgmma(handwritten, a, b, np.full((64, 256), np.nan, np.float32), accumulate=0)
    np.testing.assert_array_equal(result, fragments(np.tile(b[:, 0].astype(np.float32), (64, 1)), 2))


def test_tf32_truncates(handwritten):
    a, b = np.full((64, 8), 1 + 2**-10 + 3 * 2**-12, np.float32), np.ones((8, 8), np.float32)
    assert (wgmma(handwritten, a, b, np.zeros((64, 8), np.float32)) == 8 + 2**-7).all()


def test_wgmma_runs_only_when_awaited(handwritten):
    a, b, c = operands(np.float16, 8)
    np.testing.assert_array_equal(wgmma(handwritten, a, b, c, pending=1), fragments(c, 2))


def test_wgmma_refuses_what_hopper_has_not(handwritten):
    with pytest.raises(TileError, match=r"kernel.py:11: wgmma has n = 40"):
        wgmma(handwritten, *operands(np.int8, 40))


def matmul(handwritten, a, b, cluster):
    """`b` is (k, n), stored either way round."""
    c = np.zeros((len(a), b.shape[1]), np.float32)
    k_major = b.strides[0] == b.itemsize
    stored = b.T if k_major else b
    plan = {"threads": 384, "shared_bytes": 4 * 49152 + 64, "persistent": True, "cluster": cluster}
    maps = map_of(a, 0, (128, 64), 128), map_of(stored, 5, (64, 64), 128)
    handwritten("matmul", (-(-len(a) // 128), -(-c.shape[1] // 256)), a, stored, c, k_major, tensor_maps=maps, **plan)
    return c


@pytest.mark.parametrize("cluster", [1, 2, 4])
@pytest.mark.parametrize("k_major", [False, True])
def test_pipelined_matmul(handwritten, cluster, k_major):
    rng = np.random.default_rng(0)
    a, b = (aligned(rng.integers(-4, 5, shape).astype(np.float16)) for shape in [(500, 328), (328, 600)])
    b = aligned(b.T).T if k_major else b
    np.testing.assert_array_equal(matmul(handwritten, a, b, cluster), a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (0, DeadlockError, "phase 0 of an mbarrier, which is owed 1 of its 2 arrivals and 4096 bytes"),
        (1, DeadlockError, "owed 32 of its 64 threads. 32 of the block's threads have exited"),
        (2, DeadlockError, "shuffle.*warp barrier|warp barrier.*shuffle"),
        (3, RaceError, "not initialised"),
        (4, RaceError, "more than its 2 arrivals"),
        (5, OutOfBoundsError, "bytes 1024 to 1040 of shared memory, which has 1024"),
        (6, TileError, "stmatrix is at byte 24"),
        (7, TileError, "no block 1 in a cluster of 1"),
    ],
)
def test_mistakes_are_errors_at_their_line(handwritten, mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        handwritten("mistake", 5, mistake, threads=64)
    assert caught.value.where == ("kernel.py", 11)
    test_shuffles_and_barriers_sum_rows(handwritten, 128)


def test_ctrl_c_stops_an_endless_kernel(handwritten):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            handwritten("mistake", 2**30, 8)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_status_and_output(handwritten, capfd):
    with pytest.raises(OutOfBoundsError, match=r"kernel.py:11: position -5 of 8"):
        handwritten("report_and_print", 1)
    assert capfd.readouterr().out == "no newline"


def test_slots_and_derived_steps(handwritten):
    out = np.zeros(22, np.int64)
    steps = [("const", 5), ("add", 3, 4), ("mul", 3, 4), ("min", 3, 4), ("max", 3, 4), ("div", 3, 4), ("div", 3, 11)]
    steps += [("shift", 15), ("multiplier", 15), ("mul", 5, 5)]
    handwritten("echo_slots", (1, 1, 1), out, -7, 2, 1.5, True, derived=tuple(Step(*step) for step in steps))
    assert list(out[:10]) == [-7, 2, np.float64(1.5).view(np.int64), 1, 1, 1, 1, 0, 0, 0]
    assert list(out[12:]) == [5, -5, -14, -7, 2, -4, 0, 3, -(-(2**66) // 5) - 2**64, 0]


@pytest.mark.parametrize("grid", [(3, 4, 5), (1, 70000, 1), (2, 1, 65536), (4, 0, 2)])
def test_every_block_runs_once(handwritten, grid):
    visits = np.zeros(np.prod(grid) + 1, np.int32)
    handwritten("count_visits", grid, visits)
    assert (visits[:-1] == 1).all() and visits[-1] == 0


@pytest.mark.parametrize(("grid", "cluster"), [((4, 1000), 2), ((3, 1000), 1), ((2, 1), 2)])
def test_persistent_grids_are_one_short_row(handwritten, grid, cluster):
    out = np.zeros((4000, 5), np.int32)
    handwritten("hardware_grid", grid, out, persistent=True, cluster=2)
    blocks = out[0, 0]
    assert blocks == min(np.prod(grid), len(os.sched_getaffinity(0)) * cluster)
    assert out[:blocks].tolist() == [[blocks, 1, 1, block % cluster, cluster] for block in range(blocks)]
    assert not out[blocks:].any()
