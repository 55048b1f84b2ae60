"""The page for Triton's users has an answer for every name in `triton.language`."""

import inspect
import re

import pytest

import tileir as ti

from support.paths import ROOT
from support.samples import text_of

TRITON_3_6 = """
    PropagateNan TRITON_MAX_TENSOR_NUMEL abs add advance arange argmax argmin associative_scan assume atomic_add
    atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor bfloat16 bitonic_merge block_type
    broadcast broadcast_to cast cat cdiv ceil clamp condition const constexpr constexpr_type cos cumprod cumsum
    debug_barrier device_assert device_print div_rn dot dot_scaled dtype erf exp exp2 expand_dims extra fdiv flip
    float16 float32 float64 float8e4b15 float8e4b8 float8e4nv float8e5 float8e5b16 floor fma full gather histogram
    inline_asm_elementwise int1 int16 int32 int64 int8 interleave join load load_tensor_descriptor log log2
    make_block_ptr make_tensor_descriptor map_elementwise math max max_constancy max_contiguous maximum min minimum mul
    multiple_of num_programs pair_uniform_to_normal permute philox philox_impl pi32_t pointer_type program_id rand
    rand4x randint randint4x randn randn4x range ravel reduce reduce_or reshape rsqrt sigmoid sin slice
    softmax sort split sqrt sqrt_rn static_assert static_print static_range store store_tensor_descriptor
    str_to_ty sub sum swizzle2d target_info tensor tensor_descriptor tensor_descriptor_type topk trans tuple tuple_type
    uint16 uint32 uint64 uint8 uint_to_uniform_float umulhi view void where xor_sum zeros zeros_like
"""
NAMES = TRITON_3_6.split()


def rows():
    section = text_of(ROOT / "docs" / "triton-users.md").partition("## Every name")[2].partition("\n## ")[0]
    return [re.split(r" \| ", line[2:-2]) for line in section.splitlines() if line.startswith("| `")]


def test_every_name_has_one_row():
    assert sorted(name for theirs, _ in rows() for name in re.findall(r"`tl\.(\w+)", theirs)) == sorted(NAMES)


def test_the_answers_name_what_exists():
    for theirs, ours in rows():
        if ours.startswith("the same name"):
            assert set(re.findall(r"`tl\.(\w+)", theirs)) <= set(ti.__all__), theirs
        for prefix, owner in (("ti", ti), ("t", ti.Tile), ("x", ti.ViewMut)):
            for name in re.findall(rf"\b{prefix}\.(\w+)", ours):
                assert hasattr(owner, name), f"{prefix}.{name}"


def test_the_list_is_tritons():
    triton = pytest.importorskip("triton")
    if not triton.__version__.startswith("3.6."):
        pytest.skip(f"the page is for Triton 3.6, and this is {triton.__version__}")
    found = {name for name, value in vars(triton.language).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert found | set(triton.language.__all__) == set(NAMES)
