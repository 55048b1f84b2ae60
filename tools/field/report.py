"""What a case's kernels use of the chip, from the compiler and ptxas."""

from collections.abc import Iterator
from pathlib import Path

import tileir as ti
from field.compiling import Launch, compile_form, form_labels

from support.assembler import assemble


def report(name: str, forms: slice) -> Iterator[str]:
    for label in form_labels(name)[forms]:
        yield f"{name}, {label}"
        try:
            launches = compile_form(name, label)
        except ti.CompileError as refusal:
            yield f"  refused: {refusal}"
            continue
        for launch in launches:
            yield from _describe(launch)


def _describe(launch: Launch) -> Iterator[str]:
    plan, ptx = launch.plan, launch.compiled.ptx
    assembled = assemble(ptx)
    facts = [f"grid {launch.grid}", f"{plan.threads} threads", f"{plan.shared_bytes} bytes of shared memory"]
    facts += [f"{assembled.registers} registers", f"{assembled.spilled_bytes} bytes of spills"]
    if "wgmma.mma_async" in ptx:
        facts.append("wgmma SERIALISED" if assembled.serialised else "wgmma not serialised")
    facts += ["persistent"] * plan.persistent + [f"clusters of {plan.cluster}"] * (plan.cluster > 1)
    yield f"  {launch.name}: {', '.join(facts)}"
    for access in plan.accesses:
        edges = f", {access.edge_path} at the edges" if access.edge_path not in (None, access.path) else ""
        yield f"    {Path(access.file).name}:{access.line} {access.kind}: {access.path}{edges}"
