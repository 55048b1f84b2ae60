"""Common serving and training kernels, each with a Triton twin."""
