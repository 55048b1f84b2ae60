"""`ti.autotune`. The package has another name, since importing it would otherwise hide the function."""

from tileir.tuning.tuner import autotune

__all__ = ["autotune"]
