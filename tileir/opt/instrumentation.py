"""What the tool shows of the passes as they run: dumps of the IR, and times. All of it goes to standard error."""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from tileir.passes.stages import STAGE


def text_of(module: ir.Operation, options: argparse.Namespace, *, may_be_invalid: bool = False) -> str:
    text = module.get_asm(
        enable_debug_info=options.mlir_print_debuginfo,
        print_generic_op_form=options.mlir_print_op_generic or may_be_invalid,
        use_name_loc_as_prefix=True,
    )
    return text.rstrip("\n") + "\n"


@contextmanager
def dumping(name: str, module: ir.Operation, options: argparse.Namespace) -> Iterator[None]:
    """Print the IR around the pass `name`, as the `--mlir-print-ir` options say."""

    def dump(title: str, *, may_be_invalid: bool = False) -> None:
        text = text_of(module, options, may_be_invalid=may_be_invalid)
        print(f"// -----// IR Dump {title} //----- //\n{text}", file=sys.stderr)

    if options.mlir_print_ir_before_all or name in options.mlir_print_ir_before:
        dump(f"Before {name}")
    on_change, named = options.mlir_print_ir_after_change, options.mlir_print_ir_after
    chosen = options.mlir_print_ir_after_all or name in named or (on_change and not named)
    earlier = _without_stage(module) if chosen and on_change else None
    try:
        yield
    except Exception:
        if options.mlir_print_ir_after_failure:
            dump(f"After {name} Failed", may_be_invalid=True)
        raise
    if chosen and not (on_change and _without_stage(module) == earlier):
        dump(f"After {name}")


def _without_stage(module: ir.Operation) -> list[str]:
    """All but the stage, which moves on whether or not a pass found anything to do."""
    attributes = [f"{name} = {module.attributes[name]}" for name in module.attributes if name != STAGE]
    return attributes + [op.get_asm(use_local_scope=True) for op in module.regions[0].blocks[0]]


class Timing:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._began = time.perf_counter()

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += time.perf_counter() - began

    def report(self) -> str:
        """In the layout of `mlir-opt`'s. A pass that ran several times has one row."""
        total = time.perf_counter() - self._began
        rows = self._seconds | {"Rest": total - sum(self._seconds.values()), "Total": total}
        rule = f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(len(rule)).rstrip(), rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", "", "  ----Wall Time----  ----Name----"]
        lines += [f"  {seconds:8.4f} ({seconds / total:6.1%})  {name}" for name, seconds in rows.items()]
        return "\n".join(lines)
