"""The cases' Triton kernels. Only the modules of this package import Triton, so the cases load without it."""

import importlib
import pkgutil
from typing import Any


class Twin:
    """A module of this package, imported when one of its kernels is first used."""

    def __init__(self, module: str) -> None:
        self._module = f"{__name__}.{module}"

    def __getattr__(self, kernel: str) -> Any:
        if kernel.startswith("_"):
            raise AttributeError(kernel)
        return getattr(importlib.import_module(self._module), kernel)


def import_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
