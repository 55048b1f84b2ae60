"""Which target a card gets, and the targets that have TMA and no wgmma. Of these, a Hopper card can run sm_90."""

import re

import ml_dtypes
import numpy as np
import pytest
from matmul import grid, matmul

import tileir as ti
from tileir import targets

from support.assembler import assemble
from support.matmuls import multiply, operands, tma_copy

bf16 = ml_dtypes.bfloat16


@pytest.fixture(autouse=True)
def checked():
    with ti.checking():
        yield


@pytest.mark.parametrize(
    ("capability", "name"),
    [
        ((7, 5), "sm_75"),
        ((8, 0), "sm_80"),
        ((8, 6), "sm_86"),
        ((8, 7), "sm_87"),
        ((8, 9), "sm_89"),
        ((9, 0), "sm_90a"),
        ((10, 0), "sm_100"),
        ((10, 3), "sm_100"),
        ((11, 0), "sm_100"),
        ((12, 0), "sm_120"),
        ((12, 1), "sm_120"),
        ((15, 1), "sm_120"),
    ],
)
def test_a_card_gets_a_target_that_it_can_run(capability, name):
    assert targets.target_name_for(*capability) == name


@pytest.mark.parametrize(
    ("target", "chips"),
    [
        ("sm_86", ["sm_86", "sm_90", "sm_100", "sm_120"]),
        ("sm_90", ["sm_90", "sm_100", "sm_120"]),
        ("sm_90a", ["sm_90"]),
        ("sm_120", ["sm_120"]),
    ],
)
def test_code_runs_on_newer_chips_unless_it_uses_wgmma(target, chips):
    known = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
    assert [chip for chip in known if targets.TARGETS[target].runs_on(chip)] == chips


@pytest.mark.parametrize(
    ("target", "version", "kib", "multicasts"),
    [("sm_90", "8.0", 227, True), ("sm_100", "8.6", 227, True), ("sm_120", "8.7", 99, False)],
)
def test_the_sample_matmul_takes_tma_and_mma_sync(target, version, kib, multicasts):
    compiled = matmul.options(cluster=2).compile(*operands(512, 512, 512, out=bf16), target=target)
    ptx = compiled.ptx
    assert f".version {version}\n.target {target}\n" in ptx
    assert [access.path for access in compiled.accesses[:2]] == ["tma", "tma"]
    assert "mma.sync" in ptx and "wgmma" not in ptx and "setmaxnreg" not in ptx
    assert ("multicast" in ptx) == ("shared::cluster" in ptx) == multicasts
    shared = int(re.search(r"(\d+) bytes of shared memory", compiled.explain())[1])
    assert (kib - 48) * 1024 < shared <= kib * 1024  # no room is left for another stage
    report = assemble(ptx)
    assert (report.spilled_bytes, report.stack_bytes) == (0, 0), report.text


def test_a_ragged_matmul_in_clusters(device):
    multiply(device, *operands(248, 520, 328, out=bf16), kernel=matmul.options(target="sm_90"))


def test_a_convolution_on_the_smallest_blackwell():
    """TMA's im2col mode, and its plain mode for the weights."""
    random = np.random.default_rng(0)
    x, w = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((2, 9, 8, 64), (576, 64)))
    image, c = ti.view(x).im2col(3, padding=1), np.zeros((144, 64), np.float32)
    kernel, tile = matmul.options(target="sm_120"), {"bm": 64, "bn": 64}
    kernel[grid(*c.shape, 64, 64)](image, w, c, **tile)
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
    expected = np.einsum("nhwcrs,rsck->nhwk", patches.astype(np.float32), w.reshape(3, 3, 64, 64).astype(np.float32))
    np.testing.assert_array_equal(c, expected.reshape(c.shape))
    ptx = kernel.compile(image, w, c, **tile).ptx
    assert "shared::cta.global.im2col" in ptx and "shared::cluster" not in ptx
    assert assemble(ptx).stack_bytes == 0


def test_copies_by_hand_use_tma(device):
    kernel, source = tma_copy.options(target="sm_90"), np.arange(100 * 16, dtype=np.float16).reshape(100, 16)
    device.run(kernel[2], source, destination := np.zeros_like(source))
    np.testing.assert_array_equal(destination, source)
    for target in ("sm_90", "sm_120"):
        compiled = kernel.compile(source, destination, target=target)
        assert [access.path for access in compiled.accesses] == ["tma", "tma"]
        assemble(compiled.ptx)


@ti.kernel
def fp8_dots(a: ti.View, b: ti.View, c: ti.ViewMut):
    left, right = a.read_checked((0, 0), (32, 64)), b.read_checked((0, 0), (64, 64))
    c.write_checked((0, 0), short := ti.dot(left, right))
    c.write_checked((32, 0), ti.dot(left, right, short * 0, fast_accum=True))
    c.write_checked((64, 0), ti.dot(left, right, short * 0))


@pytest.mark.parametrize(("dtype", "name"), [(ml_dtypes.float8_e4m3fn, "e4m3"), (ml_dtypes.float8_e5m2, "e5m2")])
def test_mma_sync_takes_fp8_where_the_sum_is_short_or_may_be_rough(device, dtype, name):
    """`a` has every finite code, and `b` picks one of them for each result, so any order of summing is exact."""
    random = np.random.default_rng(0)
    a = random.permutation(np.arange(32 * 64).astype(np.uint8)).view(dtype).reshape(32, 64)
    a[~np.isfinite(a.astype(np.float32))] = 0
    b = (np.eye(64)[random.permutation(64)] * random.choice([-2, 0.5, 1.5], 64)).astype(dtype, order="F")
    kernel, c = fp8_dots.options(target="sm_90"), np.zeros((96, 64), np.float32)
    device.run(kernel[1], a, b, c)
    np.testing.assert_array_equal(c, np.tile(a.astype(np.float32) @ b.astype(np.float32), (3, 1)))
    compiled = kernel.compile(a, b, c, target="sm_90" if name == "e4m3" else "sm_120")
    # For each warp of four, a dot is 8 instructions on bytes, or 16 on halves.
    assert compiled.ptx.count(f"m16n8k32.row.col.f32.{name}.{name}.f32") == 16
    assert compiled.ptx.count("m16n8k16.row.col.f32.f16.f16.f32") == 16
    assert compiled.explain().count("pass fast_accum=True") == 1
    assemble(compiled.ptx)
