"""Python kernels for NVIDIA GPUs, in which views carry the indexing and the bounds."""
