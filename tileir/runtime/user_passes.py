"""A user's passes in the JIT. They rewrite the traced text before it is keyed, so no cache needs to know of them."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tileir.errors import LaunchError
from tileir.runtime.constants import constants_key


@dataclass(frozen=True)
class UserPasses:
    """Equal when the passes have the same classes and fields."""

    key: Hashable = None
    steps: tuple[Any, ...] = field(default=(), compare=False)

    @staticmethod
    def of(passes: object) -> UserPasses:
        from tileir.passes import Pass

        if not isinstance(passes, (list, tuple)) or not all(isinstance(step, Pass) for step in passes):
            raise LaunchError(f"passes is {passes!r}, and must be a list of instances of tileir.passes.Pass")
        if not passes:
            return NO_PASSES
        # They run later, at each new variant, and must still be what the key says.
        return UserPasses(constants_key({"passes": tuple(passes)}), tuple(map(copy.copy, passes)))

    def applied_to(self, tile_ir: str) -> str:
        if not self.steps:
            return tile_ir
        from tileir import pipeline

        return pipeline.run_users_passes(tile_ir, self.steps)


NO_PASSES = UserPasses()
