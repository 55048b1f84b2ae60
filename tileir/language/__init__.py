"""The kernel language: Python functions traced into tile IR.

`tile` and `views.view` come first: the modules that their methods call import them back.
"""

import tileir.language.tile
import tileir.language.views.view  # noqa: F401
from tileir.language.arguments import flatten
from tileir.language.kernels import trace, written_leaves

__all__ = ["flatten", "trace", "written_leaves"]
