"""ti.ops.copy and quantize, and how every op takes and returns arrays."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import tileir as ti
from tileir.arrays import as_array
from tileir.frameworks import allocation

from support.ops_support import assert_close, bf16, e4m3, e5m2, f16, f32, random, refused, run, softmax, wide
from support.ops_support import checked_on_a_small_card as checked_on_a_small_card


@pytest.mark.parametrize(
    "make",
    [
        lambda: random((70, 130), bf16),
        lambda: random((70, 130), f16).T,
        lambda: random((5000,))[::-1],
        lambda: random((40, 3, 5, 9)).transpose(3, 0, 2, 1)[:, ::2],
        lambda: np.broadcast_to(np.arange(300, dtype=np.int8), (7, 300)),
        lambda: random((3, 5000), e4m3).T,
        lambda: np.array(True),
        lambda: np.ones((4, 0, 3)),
    ],
)
def test_copy(device, make):
    x = make()
    np.testing.assert_array_equal(run(device, ti.ops.copy, x), x, strict=True)


def test_copy_converts_and_stays_inside(device):
    x, memory = random((32, 466)) * 100, np.full((32, 512), 7, np.int8)
    device.run(ti.ops.copy, x, memory[:, :466])
    np.testing.assert_array_equal(memory[:, :466], np.clip(np.trunc(x), -128, 127))
    assert (memory[:, 466:] == 7).all()


def test_copy_of_views(device):
    x = random((30, 70))
    padded = ti.view(device.put(x)).window((-2, -3), (35, 80), boundary="reflect")
    np.testing.assert_array_equal(run(device, ti.ops.copy, padded.T), np.pad(x, ((2, 3), (3, 7)), "reflect").T)
    table = ti.computed((3, 4), ti.i32, lambda i, j: 10 * i + j)
    result = run(device, ti.ops.copy, table, np.empty((4, 3), np.int32).T)
    np.testing.assert_array_equal(result, 10 * np.arange(3)[:, None] + np.arange(4))


def test_copy_onto_itself_shifted(device):
    x = np.arange(10000, dtype=f32)
    device.run(ti.ops.copy, x[:-1], x[1:])
    np.testing.assert_array_equal(x, [0, *range(9999)])


def test_refusals():
    x = np.ones((4, 4), f32)
    with refused("copy", (4, 4), (4, 5)):
        ti.ops.copy(x, np.ones((4, 5), f32))
    with refused("`src`", "list"):
        ti.ops.copy([1.0])
    for out in (np.broadcast_to(x[0].copy(), (4, 4)), ti.view(x.copy()).map(lambda value: value)):
        with refused("read-only"):
            ti.ops.copy(x, out)
    with refused("stride of 0"):
        ti.ops.copy(x, np.lib.stride_tricks.as_strided(x.copy(), strides=(0, 4)))
    with refused("other cells"):
        ti.ops.copy(x.copy(), ti.view(x).on_write(lambda value, other: value + other, x.T))
    with refused("overlaps"):
        ti.ops.sum(ti.view(x).window((0, 0), (4, 400), boundary="wrap"), axis=1, out=x[0])


def test_an_epilogue_may_read_the_cell_that_it_writes(device):
    x, total = random((30, 70)), random((30, 70), seed=1)
    expected, out = x + total, device.put(total)
    ti.ops.copy(device.put(x), ti.view(out).on_write(lambda value, old: value + old, out))
    np.testing.assert_array_equal(device.get(out), expected)


def test_torch_gets_torch(device):
    torch = pytest.importorskip("torch")
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    x = torch.randn(6, 5, 40, dtype=torch.bfloat16, device=device.name, requires_grad=True)
    exact = x.detach().double().cpu().numpy()
    for result, expected in [
        (ti.ops.softmax(x), softmax(exact)),
        (ti.ops.matmul(x[1:], x[0].T), exact[1:] @ exact[0].T),
        (ti.ops.copy(ti.view(x)[::-1]), exact[::-1]),
    ]:
        assert (type(result), result.dtype, result.device) == (torch.Tensor, x.dtype, x.device)
        assert_close(result.double().cpu().numpy(), expected, bf16)


def test_jax_gets_jax(device):
    jax = pytest.importorskip("jax")
    if device.name == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    values = random((6, 40), bf16)
    x = jax.device_put(values, jax.devices(device.name)[0])
    result = ti.ops.softmax(x)
    assert isinstance(result, jax.Array) and (result.dtype, result.devices()) == (x.dtype, x.devices())
    assert_close(np.asarray(result), softmax(wide(values)))
    with refused("read-only"):
        ti.ops.softmax(x, out=result)


def test_cupy_gets_cupy():
    cupy = pytest.importorskip("cupy")
    if not ti.has_gpu():
        pytest.skip("no usable GPU")
    x = random((6, 40), f16)
    result = ti.ops.softmax(cupy.asarray(x))
    assert isinstance(result, cupy.ndarray)
    assert_close(result.get(), softmax(wide(x)))


def test_an_export_keeps_its_memory_for_as_long_as_it_is_used():
    torch = pytest.importorskip("torch")
    x = random((3, 5), bf16)
    expected, alive = wide(x), weakref.ref(x)
    tensor = torch.from_dlpack(allocation.Exported(as_array(x)))
    del x
    gc.collect()
    assert tensor.dtype == torch.bfloat16 and alive() is not None
    np.testing.assert_array_equal(tensor.double().numpy(), expected)
    del tensor
    gc.collect()
    assert alive() is None


def nearest_integer(limit):
    return lambda values: np.clip(np.rint(values), -limit, limit)


def nearest_float(dtype):
    limit = float(ml_dtypes.finfo(dtype).max)
    return lambda values: np.clip(values, -limit, limit).astype(dtype).astype(f32)


@pytest.mark.parametrize(
    ("format", "largest", "nearest", "block", "word_dtype", "scale_dtype"),
    [
        ("i4", 7, nearest_integer(7), 128, ti.i32, ti.bf16),
        ("i8", 127, nearest_integer(127), 24, ti.i8, ti.f32),
        ("i2", 1, nearest_integer(1), 16, ti.u32, ti.f16),
        ("e4m3", 448, nearest_float(e4m3), 32, ti.u8, ti.f32),
        ("e5m2", 57344, nearest_float(e5m2), 512, ti.i32, ti.f32),
        ("e2m1", 6, nearest_float(ml_dtypes.float4_e2m1fn), 32, ti.u8, ti.e8m0),
    ],
)
def test_quantize_is_undone_by_decoding(device, format, largest, nearest, block, word_dtype, scale_dtype):
    x = random((2, 5, 301), bf16)
    x[0, 0] = 0
    words, scales = ti.ops.quantize(device.put(x), format, block=block, word_dtype=word_dtype, scale_dtype=scale_dtype)
    blocks = np.pad(x.astype(f32), ((0, 0), (0, 0), (0, -301 % block))).reshape(2, 5, -1, block)
    exact = np.abs(blocks).max(-1) / f32(largest)
    if scale_dtype == ti.e8m0:
        exact = np.exp2(np.ceil(np.log2(np.maximum(wide(exact), 2.0**-127))))
    scale = exact.astype(scale_dtype.numpy_name).astype(f32)
    np.testing.assert_array_equal(device.get(scales).astype(f32), scale)
    expected = nearest(blocks / np.where(scale == 0, 1, scale)[..., None]) * scale[..., None]
    decoded = run(device, ti.ops.copy, ti.packed(words, format).decoded(scales, block))
    np.testing.assert_array_equal(decoded, expected.reshape(2, 5, -1)[..., : decoded.shape[2]])


def test_quantize_along_the_first_axis(device):
    x = np.array([[7, 1], [-7, 2], [2.5, 3], [3.5, 14]], f32)
    out = device.put(np.zeros((2, 2), np.uint8)), device.put(np.zeros((1, 2), f16))
    words, scales = run(device, ti.ops.quantize, x, "i4", block=4, axis=0, out=out)
    np.testing.assert_array_equal(words, [[0x97, 0x10], [0x42, 0x72]])
    np.testing.assert_array_equal(scales, [[1, 2]])


def test_quantize_refusals():
    x = np.ones((2, 64), f32)
    assert [part.shape for part in ti.ops.quantize(x[:, :0], "i4", block=32)] == [(2, 0), (2, 0)]
    with refused("i3", "e2m1"):
        ti.ops.quantize(x, "i3", block=32)
    with refused("multiple of 8", 12):
        ti.ops.quantize(x, "i4", block=12)
    with refused((2, 4), (2, 8)):
        ti.ops.quantize(x, "i4", block=32, out=(np.ones((2, 4), np.int32), np.ones((2, 2), f32)))
