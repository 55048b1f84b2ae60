"""What the hardware reorders unless it is told not to: copies against loads, and products against atomics."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matmul import matmul

import tileir as ti
from tileir import experimental as tx

from support.chips import needs_hopper


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@ti.kernel
def sum_by_ring(a: ti.View, c: ti.ViewMut):
    i, j = ti.block_id(0) * 32, ti.block_id(1) * 32
    ring = tx.ring(tx.buffer((32, 32), a.dtype), stages=2)

    def producer():
        for k in range(0, a.shape[1], 32):
            ring.fill(a.read_checked((i, k), (32, 32)))

    def consumer():
        total = ti.zeros((32, 32))
        for _ in range(0, a.shape[1], 32):
            (stage,) = ring.receive()
            total += stage.read((0, 0), (32, 32))
            ring.release()
        c.write_checked((i, j), total)

    tx.split_roles(producer, consumer, warpgroups=1, persistent=True)


def scattered(device):
    """Slow stores back a GPU's loads up, if there are waves of them. The CPU needs only the checker."""
    size = 4096 if device.name == "cuda" else 64
    return size, np.zeros((size, 8 * size), np.float32)[:, ::8]


def test_a_stage_that_threads_multiply_is_not_refilled_early(device, checker):
    size, c = scattered(device)
    a, b = integers(size, 64), integers(64, size)
    device.run(matmul[size // 32, size // 32], a, b, c, bm=32, bn=32, bk=8)
    np.testing.assert_array_equal(c, a @ b)


@needs_hopper("ti.experimental")
def test_a_stage_of_a_ring_is_not_refilled_early(device, checker):
    size, c = scattered(device)
    a = integers(size, 256)
    device.run(sum_by_ring[size // 32, size // 32], a, c)
    np.testing.assert_array_equal(c, np.tile(a.reshape(size, 8, 32).sum(axis=1), size // 32))


@ti.kernel
def multiply_between_flags(a: ti.View, b: ti.View, c: ti.ViewMut, flags: ti.ViewMut):
    """The flags count the blocks that have started, say that `a` is ready, count those done, and let them go."""
    flags.atomic_add((0,), 1)
    while flags.atomic_add((1,), 0, order="acquire") == 0:
        pass
    i, acc = ti.block_id(0) * 64, ti.zeros((64, 64))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (64, 64)), b.read_checked((k, 0), (64, 64)), acc)
    c.write_checked((i, 0), acc)
    flags.atomic_add((2,), 1, order="release")
    while flags.atomic_add((3,), 0) == 0:
        pass


@ti.kernel
def multiply_and_release(a: ti.View, b: ti.View, c: ti.ViewMut, flags: ti.ViewMut):
    i, acc = ti.block_id(0) * 64, ti.zeros((64, 64))
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (64, 64)), b.read_checked((k, 0), (64, 64)), acc)
    c.write_checked((i, 0), acc)
    flags.atomic_add((2,), 1, order="release")
    while flags.atomic_add((3,), 0) == 0:
        pass


def await_flag(flags, number):
    deadline = time.monotonic() + 300
    while not flags[number] and time.monotonic() < deadline:
        time.sleep(0.01)


@pytest.mark.parametrize("depth", [128, 127], ids=["by TMA", "by threads"])
@pytest.mark.parametrize("kernel", [multiply_between_flags, multiply_and_release])
def test_acquire_and_release_cover_a_product_on_the_cpu(kernel, depth):
    fresh, b = integers(64, depth, dtype=np.float16), integers(depth, 64, dtype=np.float16)
    acquires = kernel is multiply_between_flags
    a, c, flags = fresh * (not acquires), np.zeros((64, 64), np.float32), np.zeros(4, np.int32)

    def partner():
        if acquires:
            await_flag(flags, 0)
            time.sleep(0.05)
            a[:] = fresh
            flags[1] = 1
        await_flag(flags, 2)
        seen = c.copy()
        flags[3] = 1
        return seen

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(partner)
        kernel[1](a, b, c, flags)
    np.testing.assert_array_equal(seen.result(), fresh.astype(np.float32) @ b.astype(np.float32))


@ti.kernel
def partner_on_gpu(fresh: ti.View, a: ti.ViewMut, c: ti.ViewMut, seen: ti.ViewMut, flags: ti.ViewMut, blocks: int):
    while flags.atomic_add((0,), 0) < blocks:
        pass
    a.copy_from(fresh)
    flags.atomic_add((1,), 1, order="release")
    while flags.atomic_add((2,), 0, order="acquire") < blocks:
        pass
    seen.copy_from(c)
    flags.atomic_add((3,), 1, order="release")


def test_acquire_and_release_cover_a_product_across_cuda_streams():
    torch = pytest.importorskip("torch")
    if not (ti.has_gpu() and torch.cuda.is_available()):
        pytest.skip("no usable GPU")
    blocks = 64
    fresh, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in ((64 * blocks, 128), (128, 64)))
    a, c, seen = torch.zeros_like(fresh), *(torch.zeros(64 * blocks, 64, device="cuda") for _ in range(2))
    streams = torch.cuda.Stream(), torch.cuda.Stream()
    # Loading a kernel may wait for those that run, so the first round has its flags set, and waits for nothing.
    for flag in (blocks, 0):
        flags = torch.full((4,), flag, dtype=torch.int32, device="cuda")
        for array in (a, c, seen):
            array.zero_()
        torch.cuda.synchronize()
        multiply_between_flags.options(stream=streams[0])[blocks](a, b, c, flags)
        partner_on_gpu.options(stream=streams[1])[1](fresh, a, c, seen, flags, blocks)
        torch.cuda.synchronize()
    assert torch.equal(seen, fresh.float() @ b.float())


@ti.kernel
def last_block_adds_products(a: ti.View, b: ti.View, parts: ti.ViewMut, count: ti.ViewMut, total: ti.ViewMut):
    buffer = ti.shared((64, 64), ti.f32)
    buffer.write((0, 0), ti.dot(a.read((0, 0), (64, 64)), b.read((0, 0), (64, 64))))
    parts.tensor_map_store(buffer, (ti.block_id(0) * 64, 0))
    if count.atomic_add((0,), 1, order="acq_rel") == 1:
        total.write((0, 0), parts.read((0, 0), (64, 64)) + parts.read((64, 0), (64, 64)))


def test_a_release_waits_for_a_tensor_map_store(device, checker):
    a, parts, total = (
        integers(64, 64, dtype=np.float16),
        np.zeros((128, 64), np.float32),
        np.zeros((64, 64), np.float32),
    )
    device.run(last_block_adds_products[2], a, a, parts, np.zeros(1, np.int32), total)
    np.testing.assert_array_equal(total, 2 * a.astype(np.float32) @ a.astype(np.float32))


@ti.kernel
def double_in_place(x: ti.ViewMut):
    buffer = ti.shared((64, 64), ti.f32)
    buffer.write((0, 0), x.read((0, 0), (64, 64)) * 2)
    x.tensor_map_store(buffer, (0, 0)).wait()


def test_a_tensor_map_store_over_cells_that_threads_have_read(device, checker):
    x = integers(64, 64)
    device.run(double_in_place[1], x)
    np.testing.assert_array_equal(x, 2 * integers(64, 64))
