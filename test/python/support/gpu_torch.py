"""PyTorch on a GPU, and work that keeps a stream busy."""

import pytest

import tileir as ti

DELAY_CYCLES = 200_000_000  # a tenth of a second, which a launch on the wrong stream would not wait for


def on_gpu(framework):
    if not ti.has_gpu():
        pytest.skip("no usable GPU")
    return pytest.importorskip(framework)


@pytest.fixture
def torch():
    """PyTorch, with a GPU."""
    module = on_gpu("torch")
    if not module.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    return module
