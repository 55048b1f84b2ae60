"""The manual's kernels, unchanged, beside PyTorch's call for the same work. They have no Triton twins."""
