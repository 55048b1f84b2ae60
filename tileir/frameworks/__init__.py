"""PyTorch, JAX and CuPy: their arrays as an op's operands, new arrays of their kind, and custom ops."""
