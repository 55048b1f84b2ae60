"""A kernel from IR that passes have run on. Its facts and options are compiled in, so a launch must keep to them."""

from __future__ import annotations

from tileir.errors import LaunchError
from tileir.facts import Options
from tileir.runtime.arguments import Call, Facts
from tileir.runtime.programs import IrProgram
from tileir.runtime.signature import Parameter, Signature

_REMEDY = "Compile its tile IR, which each launch specialises."


class LoweredProgram(IrProgram):
    def __init__(self, text: str, target: str) -> None:
        super().__init__(text)
        self.can_repeat = False  # every call is checked
        self._target = target
        parameters = [
            Parameter(
                f"argument {n}", "scalar" if p.shape is None else "array", p.dtype, p.shape or (), p.writable, facts
            )
            for n, (p, facts) in enumerate(zip(self._parameters, self._own_facts()))
        ]
        self._signature = _Assumptions(self.name, parameters)

    def bind(self, args: tuple, keywords: dict[str, object]) -> Call:
        call = super().bind(args, keywords)
        self._signature.check_facts(call)
        return call

    def assumed_facts(self, of_call: tuple[Facts, ...]) -> tuple[Facts, ...]:
        return self._own_facts()

    def tile_ir(self, call: Call | None, facts: tuple[Facts, ...], options: Options) -> str:
        for name, value in vars(options).items():
            if value != getattr(Options(target=self._target), name):
                raise LaunchError(f"the IR is already lowered for {self._target}, so {name} cannot be set. {_REMEDY}")
        return self._text

    def _own_facts(self) -> tuple[Facts, ...]:
        return tuple(p.facts if p.shape is not None or p.dtype.is_integer else None for p in self._parameters)


class _Assumptions(Signature):
    def _refusal(self, actual: str, fact: str, rule: str) -> LaunchError:
        return LaunchError(f"{actual}, which breaks the fact `{fact}` that the IR was lowered with: {rule}. {_REMEDY}")
