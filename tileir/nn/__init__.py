"""Differentiable functions on PyTorch's tensors, with the meanings and defaults of `torch.nn.functional`."""

from tileir.nn.attention import attention
from tileir.nn.cross_entropy import cross_entropy
from tileir.nn.embedding import embedding
from tileir.nn.linear import linear
from tileir.nn.norms import layer_norm, rms_norm
from tileir.nn.rope import rope
from tileir.nn.swiglu import swiglu

__all__ = ["attention", "cross_entropy", "embedding", "layer_norm", "linear", "rms_norm", "rope", "swiglu"]
