"""A kernel loaded from a file. Nothing here imports MLIR, so it compiles nothing and refuses what it cannot run."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NoReturn, Self

from tileir.errors import LaunchError
from tileir.runtime import _native, cuda, kernel_file, streams
from tileir.runtime.arguments import bump_versions, check_writable, common_device
from tileir.runtime.check_mode import is_checking
from tileir.runtime.devices import DeviceArray
from tileir.runtime.eager import eager
from tileir.runtime.locks import new_lock
from tileir.runtime.options import stream_handle
from tileir.runtime.signature import Signature
from tileir.targets import TARGETS

_loading = new_lock()


class SavedKernel:
    """The result of `load`. `kernel[grid](*args)` launches it on the GPU of its arrays."""

    def __init__(
        self, contents: kernel_file.Contents, stream: int | None = None, base: SavedKernel | None = None
    ) -> None:
        self._contents = contents
        self._signature = Signature(contents.name, contents.parameters)
        self._stream = stream
        self._warm = _native.WarmLaunches(DeviceArray, stream, is_checking)
        self._launch_warm = self._warm.launch  # torch.compile loses the receiver of a native method that it looks up
        self._launchers: dict[int, _native.Launcher] = base._launchers if base else {}
        self._by_stream: dict[int | None, SavedKernel] = base._by_stream if base else {stream: self}

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self._contents.parameters)
        return f"<saved tileir kernel: {self._contents.name}({names}) for {self._contents.target}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as a function is, so that a model which holds one can be copied

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise LaunchError(f"{self._contents.name} needs a grid. Launch it as kernel[grid](...).")

    def __getitem__(self, grid: int | tuple[int, ...]) -> Callable[..., None]:
        def launch(*args: object, **keywords: object) -> None:
            if keywords:
                raise LaunchError(
                    f"a saved kernel has its constants compiled in, and got {', '.join(keywords)} by keyword: "
                    "pass only its run-time arguments, by position."
                )
            if not self._launch_warm(grid, args, keywords):
                self._launch(grid, args)

        return launch

    __iter__ = None  # or `__getitem__` would make an endless sequence of it

    def options(self, *, stream: object = None, **compiled_in: NoReturn) -> SavedKernel:
        """This kernel on another stream."""
        if compiled_in:
            raise LaunchError(f"a saved kernel's only option is stream: set {min(compiled_in)} before saving it.")
        handle = self._stream if stream is None else stream_handle(stream)
        if handle not in self._by_stream:
            self._by_stream.setdefault(handle, SavedKernel(self._contents, handle, base=self))
        return self._by_stream[handle]

    @eager
    def _launch(self, grid: object, args: tuple) -> None:
        extents = _native.read_grid(grid)
        warm_key = self._warm.key_of(args, {})
        call, guards = self._signature.bind(args)
        device = common_device(call)
        check_writable(call, self._signature.written)
        if 0 in extents:
            return
        can_repeat = self._signature.check_facts(call)
        if device is None:
            raise LaunchError(
                f"the saved {self._contents.name} holds only GPU code, and got host arrays: "
                "move them to a GPU, or launch the kernel's Python source on the CPU."
            )
        gpu = cuda.gpu(device)
        launcher = self._launcher(gpu)
        if can_repeat and warm_key is not None:
            self._warm.remember(warm_key, args, {}, call.packed, launcher, self._signature.written, guards)
        gpu.raise_failure()
        bump_versions(call, self._signature.written)
        streams.launch(launcher, gpu, extents, call, self._stream)

    def _launcher(self, gpu: cuda.Gpu) -> _native.Launcher:
        with _loading:
            if gpu.ordinal not in self._launchers:
                self._require_card(gpu)
                self._launchers[gpu.ordinal] = gpu.load(self._contents.binary)
            return self._launchers[gpu.ordinal]

    def _require_card(self, gpu: cuda.Gpu) -> None:
        name, saved_for = self._contents.name, self._contents.target
        if saved_for not in TARGETS:
            raise LaunchError(f"{name} was saved for {saved_for}, which this release does not know: upgrade tileir.")
        if not TARGETS[saved_for].runs_on(gpu.chip):
            remedy = f"compile it for {gpu.target}, and save that" if gpu.target in TARGETS else "use a newer card"
            raise LaunchError(
                f"{name} was saved for {saved_for}, and cuda:{gpu.ordinal} is an {gpu.chip} GPU: {remedy}."
            )


def load(path: str | os.PathLike[str]) -> SavedKernel:
    """Load what `kernel.compile(...).save(path)` wrote. It is GPU code: load only files that you trust."""
    if not isinstance(path, (str, os.PathLike)):
        given = "a view" if hasattr(type(path), "read_checked") else type(path).__name__
        raise LaunchError(
            f"ti.load takes a path, not {given}, as it opens a saved kernel: to read memory, use a view's read_checked."
        )
    return SavedKernel(kernel_file.read(path))
