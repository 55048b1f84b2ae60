"""More kinds of serving, training and scientific kernels, each with a Triton twin."""
