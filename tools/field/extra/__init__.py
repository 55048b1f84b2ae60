"""Kernels with ragged work, atomics, branches and long loops, each with a Triton twin."""
