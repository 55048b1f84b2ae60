"""Views and register layouts as SVG."""

from __future__ import annotations

from tileir.algebra import layout_picture
from tileir.algebra.register_layout import RegisterLayout
from tileir.drawing import registers, views
from tileir.errors import LaunchError
from tileir.runtime import Kernel
from tileir.runtime.saved import SavedKernel
from tileir.runtime.variant import Inspectable
from tileir.svg import SHOWN, Drawing, render

__all__ = ["Drawing", "draw"]

_MAX_EDGE = 128


def draw(subject: object, *, title: str = "", rows: int = SHOWN, columns: int = SHOWN) -> Drawing:
    """Draw a view, a register layout, or the register layouts of a compiled kernel.

    Each grid shows its first `rows` and `columns`. Leading axes go down the rows.
    """
    for name, limit in (("rows", rows), ("columns", columns)):
        if type(limit) is not int or not 1 <= limit <= _MAX_EDGE:
            raise LaunchError(f"draw: {name} is {limit!r}, and must be 1 to {_MAX_EDGE}. Slice a view to see more.")
    if isinstance(subject, RegisterLayout):
        return render(str(title), [layout_picture.panel(subject, "registers", rows, columns)], layout_picture.LEGEND)
    if isinstance(subject, Inspectable):
        return render(str(title), registers.panels_of_kernel(subject, rows, columns), layout_picture.LEGEND)
    if isinstance(subject, (Kernel, SavedKernel)):
        raise LaunchError("draw: a kernel's layouts are chosen when it compiles, so draw kernel.compile(*args).")
    return render(str(title), views.panels(subject, rows, columns), views.LEGEND)
