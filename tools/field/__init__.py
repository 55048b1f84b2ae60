"""Kernels as users write them, beside Triton and PyTorch. `benchmark_field.py` runs them."""
