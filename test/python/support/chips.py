"""What tests may expect of the target that `--target` chose."""

import os

import pytest

from tileir import targets

CHIP = targets.TARGETS[os.environ.get("TILEIR_TARGET", "sm_90a")]
HAS_TMA = CHIP.has_tma


def needs(feature):
    return pytest.mark.skipif(not getattr(CHIP, f"has_{feature}"), reason=f"{CHIP.name} has no {feature}")


def needs_hopper(reason):
    return pytest.mark.skipif(CHIP != targets.HOPPER, reason=f"only sm_90a has {reason}")


def took(taken, *expected):
    """Whether accesses went by these paths. Without TMA, any other path stands for it."""
    pairs = zip([taken] if isinstance(taken, str) else taken, expected, strict=True)
    return all(path == wanted if HAS_TMA or wanted != "tma" else path != "tma" for path, wanted in pairs)
