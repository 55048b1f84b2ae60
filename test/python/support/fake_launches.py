"""Launches on the fake driver, with fake frameworks."""

import sys

import pytest

from support.fake_frameworks import MODULES


@pytest.fixture
def frameworks(monkeypatch):
    for name, module in MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)


def launches(fake, *keys):
    return [tuple(event[key] for key in keys) for event in fake.events() if "grid" in event]
