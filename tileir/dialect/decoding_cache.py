"""Remembers what was read from MLIR's types and attributes, which never change and are slow to take apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Decoder = TypeVar("Decoder", bound=Callable[..., Any])
_caches: list[Any] = []


def remembered(decode: Decoder) -> Decoder:
    """For a pure function of types and attributes, whose result nobody changes."""
    _caches.append(cached := functools.lru_cache(maxsize=1024)(decode))
    return cast(Decoder, cached)


def forget() -> None:
    """A key keeps its whole context alive, so this is called whenever the work moves to a new one."""
    for cache in _caches:
        cache.cache_clear()
