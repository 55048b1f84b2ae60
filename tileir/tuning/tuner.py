"""A kernel that chooses among configurations by timing them, once for each kind of problem."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

from tileir.arrays import Array, ArrayList
from tileir.errors import CompileError, LaunchError
from tileir.runtime import Kernel, _native, streams
from tileir.runtime.arguments import Call, check_writable, common_device
from tileir.runtime.eager import eager
from tileir.runtime.locks import new_lock
from tileir.runtime.programs import PythonProgram
from tileir.runtime.variant import Variant
from tileir.tuning import compile_pool, records, trials
from tileir.tuning.progress import Progress

Config = Mapping[str, Any]
_OPTIONS = ("warps", "stages", "cluster")


class _Candidate(NamedTuple):
    config: Config
    kernel: Kernel
    """With the configuration's options."""
    constants: dict[str, Any]


class TunedKernel:
    """`tuned[grid](*args, **constants)` launches the best configuration. `grid` may be a function of the constants."""

    def __init__(self, kernel: Kernel, configs: list[Config], key: Callable[..., Hashable] | None) -> None:
        if not isinstance(kernel, Kernel) or not isinstance(kernel._program, PythonProgram):
            raise CompileError(f"ti.autotune goes above @ti.kernel, and it got {kernel!r}")
        self.kernel = kernel
        self._program = kernel._program
        self._key = key
        self._candidates = [self._candidate(config) for config in configs]
        self._tuned_names = frozenset(name for candidate in self._candidates for name in candidate.constants)
        self._choices: dict[Hashable, _Candidate] = {}
        self._lock = new_lock()
        functools.update_wrapper(self, self._program._function, updated=())

    def _candidate(self, config: Config) -> _Candidate:
        known = self._program._constants
        if unknown := [name for name in config if name not in (*known, *_OPTIONS)]:
            raise CompileError(
                f"ti.autotune: {self._program.name} has no constant {unknown[0]}. "
                f"Choose from: {', '.join([*known, *_OPTIONS])}."
            )
        options = {name: value for name, value in config.items() if name not in known}
        constants = {name: value for name, value in config.items() if name in known}
        return _Candidate(config, self.kernel.options(**options), constants)

    def __repr__(self) -> str:
        return f"<tileir kernel: {self._program.name}, tuned over {len(self._candidates)} configurations>"

    def __call__(self, *args: object, **constants: object) -> NoReturn:
        self.kernel(*args, **constants)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: object, **keywords: object) -> None:
            self._launch_best(grid, args, keywords)

        return launch

    __iter__ = None

    @eager
    def best(self, grid: Any, /, *args: object, **keywords: object) -> dict[str, Any]:
        """The configuration that this launch would use. It tunes if need be, and leaves the arrays as they are."""
        return dict(self._choice(grid, args, keywords).config)

    @eager
    def _launch_best(self, grid: Any, args: tuple, keywords: dict[str, object]) -> None:
        self._launch(self._choice(grid, args, keywords), grid, args, keywords)

    def _launch(self, candidate: _Candidate, grid: Any, args: tuple, keywords: dict[str, object]) -> None:
        candidate.kernel[self._grid(candidate, grid, keywords)](*args, **keywords, **candidate.constants)

    def _grid(self, candidate: _Candidate, grid: Any, keywords: dict[str, object]) -> Any:
        if not callable(grid):
            return grid
        return grid({**(self._program._function.__kwdefaults__ or {}), **keywords, **candidate.constants})

    def _choice(self, grid: Any, args: tuple, keywords: dict[str, object]) -> _Candidate:
        if fixed := self._tuned_names & keywords.keys():
            raise LaunchError(f"{min(fixed)} is tuned, and cannot be passed. To fix it, launch the .kernel attribute.")
        call = self._program.bind(args, keywords | self._candidates[0].constants)
        problem = _rough_sizes(call) if self._key is None else self._key(*args, **keywords)
        key = call.structure, call.packed.key, call.constants_key, repr(problem)
        if key not in self._choices:
            with self._lock:
                if key not in self._choices:
                    if 0 in _native.read_grid(self._grid(self._candidates[0], grid, keywords)):
                        return self._candidates[0]  # an empty launch says nothing of the next
                    self._choices[key] = self._candidates[self._tune(call, problem, grid, args, keywords)]
        return self._choices[key]

    def _tune(self, call: Call, problem: object, grid: Any, args: tuple, keywords: dict[str, object]) -> int:
        device, written = common_device(call), self._program.written_leaves(call)
        check_writable(call, written)
        variants: dict[int, Variant] = {}
        errors: dict[int, CompileError] = {}
        for index, candidate in enumerate(self._candidates):
            try:
                variants[index] = candidate.kernel._variant(self._program.bind(args, keywords | candidate.constants))
            except CompileError as error:
                errors[index] = error
        card = records.card_name(device)
        tile_irs = [variants[index]._tile_ir if index in variants else "" for index in range(len(self._candidates))]
        record = records.make_key(card, problem, tile_irs)
        if (best := records.load(record, variants)) is not None:
            return best

        launchers = self._load(variants, device, errors)
        arrays = call.arrays()
        stream = self.kernel._stream if self.kernel._stream is not None else streams._first_current_stream(arrays)
        contenders = {}
        for index, launcher in launchers.items():
            candidate = self._candidates[index]
            extents = _native.read_grid(self._grid(candidate, grid, keywords))
            contenders[index] = trials.Trial(
                functools.partial(self._launch, candidate, grid, args, keywords),
                functools.partial(launcher.launch, extents, call.packed, 0 if device is None else stream),
            )
        outputs = call.arrays(written)
        with Progress(f"Timing {self._program.name}", len(contenders) * (trials.ROUNDS + 1)) as progress:
            seconds = trials.time_trials(contenders, outputs, device, stream, progress)
        best = min(seconds, key=seconds.__getitem__)
        records.store(record, card, best, seconds)
        return best

    def _load(
        self, variants: dict[int, Variant], device: int | None, errors: dict[int, CompileError]
    ) -> dict[int, _native.Launcher]:
        """The launchers of the variants that compile. `errors` has the configurations that tracing refused."""
        indices, launchers = list(variants), {}
        with Progress(f"Compiling {self._program.name}", 2 * len(variants)) as progress:
            tile_irs = [variant._tile_ir for variant in variants.values()]
            failed = compile_pool.compile_all(tile_irs, "cpu" if device is None else "cuda", progress.advance)
            errors = errors | {indices[place]: error for place, error in failed.items()}
            for index, variant in variants.items():
                try:
                    if index not in errors:
                        launchers[index] = variant.launcher(device)
                except CompileError as error:
                    errors[index] = error
                progress.advance()
        if not launchers:
            raise CompileError(
                f"none of the {len(errors)} configurations of {self._program.name} compiles. "
                f"With {dict(self._candidates[0].config)}: {errors[0].message}",
                errors[0].where,
            )
        return launchers


def _rough_sizes(call: Call) -> tuple[tuple[int, ...], ...]:
    """Each array's extents, as the exponents of the powers of two that cover them. A list has its length and size."""
    shapes = [
        leaf.shape if isinstance(leaf, Array) else (len(leaf), sum(math.prod(array.shape) for array in leaf))
        for leaf in call.leaves
        if isinstance(leaf, (Array, ArrayList))
    ]
    return tuple([tuple([(n - 1).bit_length() for n in shape]) for shape in shapes])


def autotune(
    configs: Iterable[Config] | Mapping[str, Iterable[Any]], *, key: Callable[..., Hashable] | None = None
) -> Callable[[Kernel], TunedKernel]:
    """Decorates a kernel, so that a launch uses the fastest of `configs`.

    A configuration is a dict of constants and of the options `warps`, `stages` and `cluster`. A dict of lists stands
    for all their combinations. Launches share a result if their arrays' extents round up to the same powers of two,
    or else if `key(*args, **constants)` has the same `repr`.
    """
    try:
        if isinstance(configs, Mapping):
            listed: list[Config] = [dict(zip(configs, values)) for values in itertools.product(*configs.values())]
        else:
            listed = [dict(config) for config in configs]
    except (TypeError, ValueError):
        listed = []
    if not listed:
        raise CompileError(f"ti.autotune takes a list of dicts, or a dict of lists, and none empty; got {configs!r}")
    if key is not None and not callable(key):
        raise CompileError(f"ti.autotune: `key` must be a function of the launch's arguments, not {key!r}")
    return lambda kernel: TunedKernel(kernel, listed, key)
