"""Generated kernels agree with NumPy, under the checker on the CPU. Set TILEIR_RANDOM_KERNELS to run more of them."""

import os

import pytest

from support.random_kernels import run_and_compare

# A wgmma too wide for its registers, an abort in LLVM, races in rings, and thin tiles that outgrew shared memory.
ONCE_FAILED = (437, 883, 549, 1174, 1528, 3732, 4719)


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("TILEIR_RANDOM_KERNELS", "30"))), *ONCE_FAILED}))
def test_random_kernel(checker, device, seed):
    run_and_compare(seed, device)
