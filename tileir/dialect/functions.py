"""Kernels, and the functions that ops name where another dialect would give them a region."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import func

from tileir import targets
from tileir.algebra.linear import ceil_pow2, round_up
from tileir.dialect.declaration import FLAG, INT, INTS, TEXT, Codec, Op, error
from tileir.dialect.decoding_cache import remembered
from tileir.dialect.hand_schedule import HandSchedule
from tileir.dialect.types import is_list, is_view
from tileir.facts import ArrayFacts, IntFacts, MemberFacts, Options

FORMAT_VERSION = 1
"""Of tile IR as text. A module without `tile.version` is version 1."""

_CODECS: dict[str, Codec] = {
    "int": INT,
    "int | None": INT,
    "bool": FLAG,
    "bool | None": FLAG,
    "str | None": TEXT,
    "tuple[int, ...]": INTS,
}
_REGISTERS_BESIDE_WGMMA = 32


@dataclasses.dataclass(frozen=True)
class Schedule:
    """What the passes decided about a kernel as a whole."""

    warps: int = 0
    """The warps that run the user's program."""
    producer_warps: int = 0
    producer_registers: int = 0
    """What the producer keeps when it hands registers on. With 0 it hands none on."""
    blocks_per_sm: int = 1
    """The blocks that an SM is meant to hold at once."""
    persistent: bool = False
    cluster: int = 1
    shared_bytes: int = 0
    cluster_axis: int = 0
    """The axis of the grid along which a cluster's blocks are neighbours."""
    pairs_any_grid: bool = False
    """Clusters of two need not divide that axis, as their blocks find out for each tile what they share."""

    @property
    def launch_registers(self) -> int:
        """A thread's, while all have the same. Each of an SM's schedulers has its own share of them."""
        warps = round_up((self.warps + self.producer_warps) * self.blocks_per_sm, targets.SCHEDULERS_PER_SM)
        return targets.REGISTERS_PER_SM // (warps * targets.WARP) // 8 * 8

    @property
    def consumer_registers(self) -> int:
        """A thread's, once the producer has handed over what it does not need."""
        if self.warps % targets.WARPGROUP_WARPS:  # `setmaxnreg` hangs the card in a warpgroup that holds both roles
            return min(self.launch_registers, targets.MOST_HANDED_REGISTERS)
        freed = self.producer_registers and (self.launch_registers - self.producer_registers) * self.producer_warps
        return min((self.launch_registers + max(freed, 0) // self.warps) // 8 * 8, targets.MOST_HANDED_REGISTERS)

    @property
    def widest_wgmma(self) -> int:
        """In columns. ptxas fits an instruction's accumulator and operands into the registers of the launch."""
        room = max(self.launch_registers - _REGISTERS_BESIDE_WGMMA, 4)
        return min(ceil_pow2(2 * room + 1) // 2, targets.WGMMA_MAX_N)


Record = ArrayFacts | IntFacts | Options | Schedule | HandSchedule


def _encode(record: Record) -> ir.Attribute:
    fields = [field for field in dataclasses.fields(record) if getattr(record, field.name) != field.default]
    return ir.DictAttr.get({f.name: _CODECS[str(f.type)].encode(getattr(record, f.name)) for f in fields})


def _codecs(record: type) -> dict[str, Codec]:
    return {field.name: _CODECS[str(field.type)] for field in dataclasses.fields(record)}


@remembered
def _record_in(attribute: ir.Attribute, record: type) -> Record:
    codecs = _codecs(record)
    return record(**{entry.name: codecs[entry.name].decode(entry.attr) for entry in ir.DictAttr(attribute)})


def _decode(kernel: func.FuncOp, record: type, attributes: ir.DictAttr, key: str) -> Record:
    if key not in attributes:
        return record()
    try:
        return _record_in(attributes[key], record)
    except (KeyError, ValueError, TypeError):
        fields = ", ".join(f"{name} ({codec.summary})" for name, codec in _codecs(record).items())
        raise error(kernel, f"`{key}` is a dictionary of {fields}; got {attributes[key]}") from None


def functions(module: ir.Operation) -> list[func.FuncOp]:
    return [op for op in module.regions[0].blocks[0] if isinstance(op, func.FuncOp)]


def kernels(module: ir.Operation) -> list[func.FuncOp]:
    return [op for op in functions(module) if is_kernel(op)]


def is_kernel(function: func.FuncOp) -> bool:
    """Every public function is a kernel."""
    return function.sym_visibility is None or function.sym_visibility.value == "public"


def callee(op: Op, symbol: str) -> func.FuncOp:
    module = op.operation
    while module.name != "builtin.module":
        module = module.parent.operation
    found = [f for f in functions(module) if f.sym_name.value == symbol and not f.is_external]
    op.require(found, f"no function is named @{symbol}")
    return found[0]


def options_of(kernel: func.FuncOp) -> Options:
    options = _decode(kernel, Options, kernel.attributes, "tile.options")
    assert isinstance(options, Options)
    return options


def target_of(kernel: func.FuncOp) -> targets.Target:
    return targets.TARGETS[options_of(kernel).target or targets.HOPPER.name]


def schedule_of(kernel: func.FuncOp) -> Schedule:
    schedule = _decode(kernel, Schedule, kernel.attributes, "tile.schedule")
    assert isinstance(schedule, Schedule)
    return schedule


def set_schedule(kernel: func.FuncOp, schedule: Schedule) -> None:
    kernel.attributes["tile.schedule"] = _encode(schedule)


def update_schedule(kernel: func.FuncOp, **changes: int) -> None:
    set_schedule(kernel, dataclasses.replace(schedule_of(kernel), **changes))  # type: ignore[arg-type]


def hand_schedule_of(kernel: func.FuncOp) -> HandSchedule | None:
    """`None` unless the kernel uses `ti.experimental`."""
    if "tile.by_hand" not in kernel.attributes:
        return None
    schedule = _decode(kernel, HandSchedule, kernel.attributes, "tile.by_hand")
    assert isinstance(schedule, HandSchedule)
    return schedule


def set_hand_schedule(kernel: func.FuncOp, schedule: HandSchedule) -> None:
    kernel.attributes["tile.by_hand"] = _encode(schedule)


def _facts_class(kind: ir.Type) -> type:
    return ArrayFacts if is_view(kind) else MemberFacts if is_list(kind) else IntFacts


def _argument_attributes(kernel: func.FuncOp) -> list[dict[str, ir.Attribute]]:
    if "arg_attrs" not in kernel.attributes:
        return [{} for _ in kernel.arguments]
    return [{named.name: named.attr for named in given} for given in kernel.attributes["arg_attrs"]]


def _update_arguments(kernel: func.FuncOp, name: str, values: Sequence[ir.Attribute | None]) -> None:
    """Give each argument its value of one attribute, or none, and keep its other attributes."""
    updated = [given | {name: value} for given, value in zip(_argument_attributes(kernel), values)]
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [ir.DictAttr.get({key: value for key, value in each.items() if value is not None}) for each in updated]
    )


def unsigned_arguments(kernel: func.FuncOp) -> list[bool]:
    """Whether a launch passes each argument as an unsigned number, which its signless type cannot say."""
    return ["tile.unsigned" in attributes for attributes in _argument_attributes(kernel)]


def set_unsigned_arguments(kernel: func.FuncOp, unsigned: Sequence[bool]) -> None:
    if any(unsigned):
        _update_arguments(kernel, "tile.unsigned", [ir.UnitAttr.get() if each else None for each in unsigned])


def facts_of(kernel: func.FuncOp) -> list[ArrayFacts | IntFacts]:
    """The facts of each argument. One that has none gets those that assume nothing."""
    given = kernel.attributes["arg_attrs"] if "arg_attrs" in kernel.attributes else [{}] * len(kernel.arguments)
    return [
        _decode(kernel, _facts_class(argument.type), attributes, "tile.facts")  # type: ignore[misc]
        for argument, attributes in zip(kernel.arguments, given)
    ]


def specialise(kernel: func.FuncOp, facts: Sequence[ArrayFacts | IntFacts | None], options: Options) -> None:
    """Record what a launch knows of the arguments. Options that it leaves open keep the kernel's own values."""
    if facts:
        _update_arguments(kernel, "tile.facts", [None if known is None else _encode(known) for known in facts])
    chosen = {name: value for name, value in vars(options).items() if value is not None}
    kernel.attributes["tile.options"] = _encode(dataclasses.replace(options_of(kernel), **chosen))
