"""What tests may expect of the target that `--target` chose."""

import os

import pytest

HAS_TMA = os.environ.get("TILEIR_TARGET", "sm_90a") == "sm_90a"


def needs_hopper(reason):
    return pytest.mark.skipif(not HAS_TMA, reason=f"only Hopper has {reason}")


def took(taken, *expected):
    """Whether accesses went by these paths. Without TMA, any other path stands for it."""
    pairs = zip([taken] if isinstance(taken, str) else taken, expected, strict=True)
    return all(path == wanted if HAS_TMA or wanted != "tma" else path != "tma" for path, wanted in pairs)
