"""One specialisation of a kernel, and what has been built from it."""

from __future__ import annotations

from tileir.errors import CompileError
from tileir.explanation import as_text
from tileir.launch_plan import Access
from tileir.runtime import _native, cuda, host
from tileir.runtime.binary import Binary, DeviceKind, build
from tileir.runtime.locks import compiling

STAGES = ("tile", "gpu", "nvvm")


class Variant:
    def __init__(self, tile_ir: str, target: str) -> None:
        self._tile_ir = tile_ir
        self._target = target
        self._binaries: dict[DeviceKind, Binary] = {}
        self._launchers: dict[int | None, _native.Launcher] = {}
        self._explanation = ""
        self._checked: host.CheckedLauncher | None = None

    def binary(self, kind: DeviceKind) -> Binary:
        with compiling:
            if kind not in self._binaries:
                self._binaries[kind] = build(self._tile_ir, kind)
            return self._binaries[kind]

    def launcher(self, device: int | None) -> _native.Launcher:
        with compiling:
            if device not in self._launchers:
                self._launchers[device] = self._load(device)
            return self._launchers[device]

    def checked_launcher(self) -> host.CheckedLauncher:
        with compiling:
            self._checked = self._checked or host.CheckedLauncher(self.binary("checker"))
            return self._checked

    def _load(self, device: int | None) -> _native.Launcher:
        if device is None:
            return host.load(self.binary("cpu"))
        gpu = cuda.gpu(device)
        gpu.require_target(self._target)
        return gpu.load(self.binary("cuda"))

    def ir(self, stage: str) -> str:
        from tileir import pipeline

        if stage not in STAGES:
            raise CompileError(f"there is no stage {stage!r}. Choose from: {', '.join(STAGES)}.")
        with compiling:
            return pipeline.lower(self._tile_ir, stage)

    def explanation(self) -> str:
        from tileir import pipeline

        with compiling:
            plan = self.binary("cuda").plan
            self._explanation = self._explanation or as_text(plan, pipeline.explain(self._tile_ir))
            return self._explanation


class Inspectable:
    """What a compiled kernel shows of itself. None of it needs a GPU."""

    def _inspected(self) -> Variant:
        raise NotImplementedError

    def ir(self, stage: str = "tile") -> str:
        """The IR at `"tile"`, `"gpu"` or `"nvvm"`."""
        return self._inspected().ir(stage)

    @property
    def ptx(self) -> str:
        return self._inspected().binary("cuda").code.decode()

    @property
    def accesses(self) -> tuple[Access, ...]:
        """How each read and write was compiled, in source order."""
        return self._inspected().binary("cuda").plan.accesses

    def explain(self) -> str:
        """The kernel's use of the chip, each loop, dot and access, and what was given up, with the cures."""
        return self._inspected().explanation()
