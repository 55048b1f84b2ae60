"""Values held apart from their element type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language.promotion import as_dtype


@dataclass(frozen=True, eq=False, repr=False)
class Erased:
    """A view, shared buffer, tile, tensor map or call, whose element type must be named before it is used."""

    _held: Any

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self._held.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def named(self, dtype: DType) -> Any:
        """The value again, if its element is `dtype`. Nothing is ever reinterpreted."""
        if as_dtype(dtype, "named") != self._held.dtype:
            raise CompileError(
                f"named: the erased value holds {self._held.dtype}, not {dtype}. "
                f"Name it {self._held.dtype}, and convert what you read with astype."
            )
        return self._held

    def erased(self) -> Erased:
        return self

    def free(self) -> None:
        """Frees the shared buffer that is held."""
        if not hasattr(self._held, "free"):
            raise CompileError("free: only a shared buffer can be freed, and this is a tile")
        self._held.free()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"an erased value has no `{name}`. Name its element first, with named(dtype).")

    def __repr__(self) -> str:
        return f"<erased value of rank {self.ndim}>"
