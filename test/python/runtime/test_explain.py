"""`explain()`: what it says must be what the PTX does, and its cures must cure."""

import inspect
import re

import numpy as np
import pytest
from matmul import matmul

import tileir as ti

from support.assembler import assemble
from support.matmuls import operands


def zeros(*shape, dtype=np.float16):
    return np.zeros(shape, dtype)


def line(kernel, text):
    """The line of the kernel's source that has `text`, as the report names it."""
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    (number,) = (first + offset for offset, source in enumerate(lines) if text in source)
    return f"{kernel.__wrapped__.__code__.co_filename.rpartition('/')[2]}:{number}"


def table(compiled, head):
    """The rows of the table that has this column, each as a list of its fields."""
    for part in compiled.explain().split("\n\n")[1:]:
        heads, *rows = (re.split(r"  +", row) for row in part.splitlines())
        if head in heads:
            return rows
    return []


def given_up(compiled, where):
    return " ".join(message for at, message in table(compiled, "given up") if at == where)


def test_the_sample_matmul_gives_nothing_up():
    compiled = matmul.compile(*operands(512, 512, 512, dtype=np.float16, out=np.float16))
    assert "sm_90a: 1 block on an SM" in compiled.explain()
    assert table(compiled, "stages") == [[line(matmul, "for k"), "4 of f16[128, 64] and f16[64, 256]"]]
    dot = [line(matmul, "ti.dot"), "f16[128, 64] @ f16[64, 256]", "wgmma m64n256k16", "none"]
    assert table(compiled, "padding") == [dot]
    assert ".m64n256k16." in compiled.ptx
    assert table(compiled, "given up") == []


def test_an_unaligned_operand_is_told_its_cure():
    a, b, c = operands(512, 512, 512, dtype=np.float16, out=np.float16)
    compiled = matmul.compile(a[:, 2:], b[2:], c, bm=64, bn=64)
    assert "TMA needs 16; align its start and pad its rows" in given_up(compiled, line(matmul, "ti.dot"))
    assert [bool(access.reason) for access in compiled.accesses[:2]] == [True, False]


def test_a_chip_without_tma_is_no_complaint():
    compiled = matmul.compile(*operands(512, 512, 512), bm=64, bn=64, target="sm_80")
    assert [(access.path, access.reason) for access in compiled.accesses[:2]] == [("async", "")] * 2
    assert table(compiled, "padding")[0][2:] == ["mma.sync m16n8k16", "none"]


@ti.kernel
def three_dots(a: ti.View, b: ti.View, c: ti.ViewMut, *, tf32: bool):
    few_rows = ti.dot(a.read_checked((0, 0), (4, 24)), b.read_checked((0, 0), (24, 64)))
    x, y = (view.read_checked((0, 0), (64, 16)).astype(ti.f32) for view in (a, b))
    wide = ti.dot(x, y.T, tf32=tf32)
    unused = ti.dot(x.T, y)  # noqa: F841
    c.write_checked((0, 0), few_rows)
    c.write_checked((4, 0), wide)


def test_dots_say_their_padding_and_why_they_missed_the_tensor_cores():
    arguments = zeros(64, 64), zeros(64, 64), zeros(68, 64, dtype=np.float32)
    compiled = three_dots.compile(*arguments, tf32=False)
    few_rows, wide = table(compiled, "padding")
    assert few_rows[2:] == ["mma.sync m16n8k16", "to [16, 32] @ [32, 64]: 18.8% of the work is useful"]  # 4/16 * 24/32
    assert wide == [line(three_dots, "wide ="), "f32[64, 16] @ f32[16, 64]", "FMAs", "none"]
    assert "pass tf32=True" in given_up(compiled, wide[0])
    cured = three_dots.compile(*arguments, tf32=True)
    assert table(cured, "padding")[1][2] == "wgmma m64n64k8" and ".m64n64k8." in cured.ptx
    assert "dot:" not in given_up(cured, wide[0])


def test_a_transposed_dot_says_so():
    compiled = matmul.compile(*operands(64, 512, 512, dtype=np.float16), bm=12, bn=128)
    ((_, written, instruction, padding),) = table(compiled, "padding")
    assert written == "f16[12, 64] @ f16[64, 128]"
    assert instruction == "wgmma m64n16k16, transposed" and ".m64n16k16." in compiled.ptx
    assert padding == "to [16, 64] @ [64, 128]: 75% of the work is useful"


@ti.kernel
def chase(a: ti.View, b: ti.View, c: ti.ViewMut):
    acc, left = ti.zeros((64, 64), ti.f32), a.read_checked((0, 0), (64, 64))
    for _ in range(a.shape[0]):
        start = ti.max(acc).astype(ti.i64)
        acc = ti.dot(left, b.read_checked((start, 0), (64, 64)), acc)
    c.write_checked((0, 0), acc)


def test_a_load_that_cannot_run_ahead_names_what_it_waits_for():
    compiled = chase.options(stages=3, cluster=2).compile(zeros(64, 64), zeros(64, 64), zeros(64, 64))
    assert table(compiled, "stages") == [[line(chase, "for _"), "none"]]
    reduction = line(chase, "ti.max").rpartition(":")[2]
    assert f"depends on a tile that threads compute at line {reduction};" in given_up(compiled, line(chase, "ti.dot"))
    assert "stages=3 has no effect" in compiled.explain() and "cluster=2 has no effect" in compiled.explain()


@ti.kernel
def centre(x: ti.View, scales: ti.View, y: ti.ViewMut, *, width: int):
    row = x.read_checked((ti.block_id(0), 0), (1, width)) * scales.read_checked((ti.block_id(0),), (1,))
    y.write_checked((ti.block_id(0), 0), row - ti.max(row))


def test_rows_at_full_width_are_no_complaint_and_spills_are():
    x = zeros(4, 16384, dtype=np.float32)
    arguments = x, zeros(4, dtype=np.float32), x.copy()
    plain = centre.compile(*arguments, width=4096)
    assert table(plain, "given up") == table(plain, "stages") == table(plain, "padding") == []
    estimate = int(re.search(r"about (\d+) of 255 registers", plain.explain())[1])
    assert 2 / 3 < estimate / assemble(plain.ptx).registers < 3 / 2
    crowded = centre.options(warps=1).compile(*arguments, width=10240)
    assert "may spill; use more warps" in crowded.explain() and assemble(crowded.ptx).spilled_bytes


@ti.kernel
def linear_silu(a: ti.View, b: ti.View, bias: ti.View, c: ti.ViewMut, *, bn: int):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * bn, ti.zeros((128, bn), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, bn)), acc)
    acc += bias.read_checked((j,), (bn,)).astype(ti.f32)[None, :]
    c.write_checked((i, j), acc * ti.sigmoid(acc))


@pytest.mark.parametrize(
    ("target", "bn", "warps", "spills"),
    [("sm_90a", 256, 8, False), ("sm_90a", 256, 4, True), ("sm_80", 128, 4, False), ("sm_80", 256, 4, True)],
)
def test_a_fused_epilogue_is_said_to_spill_only_if_it_does(target, bn, warps, spills):
    a, b, c = (zeros(512, 512) for _ in range(3))
    compiled = linear_silu.options(warps=warps).compile(a, b, zeros(512), c, bn=bn, target=target)
    assert ("may spill" in compiled.explain()) == bool(assemble(compiled.ptx).spilled_bytes) == spills


@ti.kernel
def added_product(a: ti.View, b: ti.View, c: ti.View, out: ti.ViewMut):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * 128, ti.zeros((128, 128), ti.f32)
    for k in range(0, a.shape[1], 64):
        acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, j), (64, 128)), acc)
    out.write_checked((i, j), acc + c.read_checked((i, j), (128, 128)))


def test_a_product_that_is_added_in_place_gives_nothing_up():
    a, b, c, other = (zeros(512, 512) for _ in range(4))
    for out in (c, other):
        text = added_product.compile(a, b, c, out).explain()
        assert "stores deferred" in text and "given up" not in text


@ti.kernel
def hindered(a: ti.View, b: ti.View, c: ti.ViewMut, log: ti.ViewMut, step: int, *, by: str):
    for i in range(ti.block_id(0) * 128, a.shape[0], ti.grid_size(0) * 128):
        acc = ti.zeros((128, 256), ti.f32)
        for k in range(0, a.shape[1], step * 64 if by == "step" else 64):
            acc = ti.dot(a.read_checked((i, k), (128, 64)), b.read_checked((k, 0), (64, 256)), acc)
        c.write_checked((i, 0), acc)
        if by == "log":
            log.write_checked((i,), ti.sum(acc, axis=1))


@pytest.mark.parametrize(("by", "cure"), [("step", "with a constant step"), ("log", "make it the last thing")])
def test_a_store_that_is_not_deferred_is_told_the_cure_that_works(by, cure):
    arguments = *(zeros(512, 512) for _ in range(3)), zeros(512), 1
    assert cure in given_up(hindered.compile(*arguments, by=by), line(hindered, "c.write_checked"))
    assert "stores deferred" in hindered.compile(*arguments, by="nothing").explain()


def test_a_refusal_for_shared_memory_gives_only_cures_that_apply():
    with pytest.raises(ti.CompileError) as refusal:
        matmul.options(stages=16).compile(*operands(512, 512, 512), bk=56)
    assert "along an axis that is not padded, or use fewer stages." in str(refusal.value)
    assert "bf16[128, 56] padded to [128, 64]" in str(refusal.value)


@ti.kernel
def column_sums(x: ti.View, y: ti.ViewMut):
    total = ti.zeros((1, 512), ti.f32)
    for row in range(x.shape[0]):
        total += x.read_checked((row, 0), (1, 512))
    y.write_checked((0, 0), total)


def test_a_loop_without_dots_says_how_it_is_fed():
    compiled = column_sums.compile(zeros(8, 512), zeros(1, 512, dtype=np.float32))
    assert table(compiled, "stages") == [[line(column_sums, "for row"), "loads run ahead in registers"]]


@ti.kernel
def unpacked(words: ti.View, out: ti.ViewMut):
    out.write((0, 0), ti.packed(words, "u4").decoded(dtype=ti.f32).read((0, 0), (16, 512)))


def test_values_that_share_a_word_are_no_complaint():
    compiled = unpacked.compile(zeros(16, 64, dtype=np.int32), zeros(16, 512, dtype=np.float32))
    assert table(compiled, "given up") == []


@ti.kernel
def products(a: ti.View, b: ti.View, c: ti.ViewMut, depths: ti.View, *, form: str):
    x, y, z = (ti.block_id(axis) for axis in range(3))
    matrix, i, j = (x, y * 128, z * 128) if form == "batch first" else (z, x * 128, y * 128)
    if form == "nothing in common":
        matrix, i, j = x, 0, 0
    if form == "triangle" and j > i:
        return
    end = {"ragged": depths.read((x,)), "by row": i, "by column": j}.get(form, a.shape[2])
    acc, right = ti.zeros((128, 128)), b[:, : depths.read((0,))] if form == "cut short" else b
    for k in range(0, end, 64):
        left = a.read_checked((matrix, i, k), (128, 64))
        acc = ti.dot(left, right.read_checked((matrix, k, j), (64, 128)), acc)
    c.write_checked((matrix, i, j), acc)


@ti.kernel
def strided_tiles(a: ti.View, b: ti.View, c: ti.ViewMut, depths: ti.View, *, form: str):
    across, count = ti.cdiv(c.shape[2], 128), 0
    step = depths.read((0,)) if form == "run-time step" else 132
    for t in range(ti.block_id(0), c.shape[1] // 128 * across, step):
        i, j, acc = t // across * 128, t % across * 128, ti.zeros((128, 128))
        for k in range(0, a.shape[2], 64):
            acc = ti.dot(a.read_checked((0, i, k), (128, 64)), b.read_checked((0, k, j), (64, 128)), acc)
        c.write_checked((0, i, j), acc + count)
        if form == "carried":
            count = count * 3 + 1


def about_clusters(kernel, form):
    arrays = [zeros(2, 256, 256) for _ in range(3)]
    text = kernel.compile(*arrays, zeros(2, dtype=np.int64), form=form).explain()
    return " ".join(re.findall(r"clusters of \d|no cluster shares .*", text))


@pytest.mark.parametrize(
    "kernel, form, cause, cured",
    [
        (products, "batch first", "its tile changes with ti.block_id(0); order the grid", "plain"),
        (products, "ragged", "what a block reads decides how many stages it takes; give every tile", "plain"),
        (products, "by row", "take different stages; let another axis decide", "by column"),
        (products, "cut short", "cannot come by TMA; read a plain box", "plain"),
        (strided_tiles, "carried", "cannot walk this loop over tiles together; write", "plain"),
        (strided_tiles, "run-time step", "cannot walk this loop over tiles together; write", "plain"),
    ],
)
def test_a_product_without_clusters_says_why(kernel, form, cause, cured):
    assert cause in about_clusters(kernel, form)
    assert about_clusters(kernel, cured) == "clusters of 2"


@pytest.mark.parametrize(
    "form, options",
    [("nothing in common", {}), ("triangle", {}), ("ragged", {"cluster": 1}), ("ragged", {"target": "sm_120"})],
)
def test_nothing_is_said_of_clusters_that_would_not_help(form, options):
    assert about_clusters(products.options(**options), form) == ""


@ti.kernel
def byte_product(a: ti.View, b: ti.View, c: ti.ViewMut):
    i, j, acc = ti.block_id(0) * 128, ti.block_id(1) * 128, ti.zeros((128, 128), ti.i32)
    for k in range(0, a.shape[1], 128):
        acc = ti.dot(a.read_checked((i, k), (128, 128)), b.read_checked((k, j), (128, 128)), acc)
    c.write_checked((i, j), acc)


def test_a_store_that_waits_on_a_transposed_operand_names_it():
    a, b, c = zeros(256, 256, dtype=np.int8), zeros(256, 256, dtype=np.int8), zeros(256, 256, dtype=np.int32)
    assert "threads rewrite an operand in every trip; store it" in byte_product.compile(a, b, c).explain()
    assert "stores deferred" in byte_product.compile(a, b.T, c).explain()
