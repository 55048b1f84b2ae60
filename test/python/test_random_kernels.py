"""Generated kernels agree with NumPy, under the checker on the CPU. Set TILEIR_RANDOM_KERNELS to run more of them."""

import os

import pytest
from random_kernels import run_and_compare


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEIR_RANDOM_KERNELS", "40"))))
def test_random_kernel(checker, device, seed):
    run_and_compare(seed, device)
