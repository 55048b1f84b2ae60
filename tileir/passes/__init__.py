"""Passes from tile IR to tile IR, one to a file. `tileir.pipeline` gives their order."""

from tileir.passes.base import Pass

__all__ = ["Pass"]
