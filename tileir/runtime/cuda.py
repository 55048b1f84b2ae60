"""GPUs, through the CUDA driver: contexts, memory, loading and failures. Launches themselves are native."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Iterator
from typing import Any

from tileir import user_ptx
from tileir.errors import CompileError, LaunchError, SourceLine
from tileir.launch_plan import STATUS_WORDS, Site
from tileir.runtime import _native, status
from tileir.runtime.binary import Binary
from tileir.runtime.locks import new_reentrant_lock
from tileir.targets import TARGETS, shared_bytes_of, target_name_for

_OLDEST_DRIVER = 12000
_LOG_BYTES = 4096

_lock = new_reentrant_lock()
_gpus: dict[int, Gpu] = {}


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise LaunchError("there is no NVIDIA driver. Install one, or pass host arrays to run on the CPU.") from None


@functools.cache
def _driver() -> Any:
    _library()
    try:
        from cuda.bindings import driver

        (result,) = driver.cuInit(0)
    except (ImportError, RuntimeError) as error:
        raise LaunchError(f"cuda-bindings cannot reach the driver: {error}") from None
    if result != 0:
        raise LaunchError(f"the NVIDIA driver finds no usable GPU ({result.name}). Pass host arrays to run on the CPU.")
    if (version := driver.cuDriverGetVersion()[1]) < _OLDEST_DRIVER:
        raise LaunchError(f"the NVIDIA driver is for CUDA {version // 1000}. Update it to one for CUDA 12 or later.")
    return driver


def _call(function: str, *args: object) -> Any:
    result, *values = getattr(_driver(), function)(*args)
    if result != 0:
        raise LaunchError(f"{function} failed with {result.name}")
    return values[0] if values else None


def seconds_between(start: Any, end: Any) -> float:
    """Of two finished events. cuda-bindings 13 asks for this call as of CUDA 12.8, and every driver has the first."""
    milliseconds, events = ctypes.c_float(), (ctypes.c_void_p(int(event)) for event in (start, end))
    if result := _library().cuEventElapsedTime(ctypes.byref(milliseconds), *events):
        raise LaunchError(f"cuEventElapsedTime failed with {_driver().CUresult(result).name}")
    return milliseconds.value / 1000


def gpu(ordinal: int) -> Gpu:
    with _lock:
        if ordinal not in _gpus:
            if not 0 <= ordinal < (count := _call("cuDeviceGetCount")):
                raise LaunchError(f"there is no cuda:{ordinal}: the driver shows {count} GPUs")
            _gpus[ordinal] = Gpu(ordinal)
        return _gpus[ordinal]


def gpus_in_use() -> list[Gpu]:
    return [found for found in list(_gpus.values()) if found.in_use]


class Gpu:
    """One card. Work goes to its primary context, which the frameworks share, and which is not made until needed."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._device = _call("cuDeviceGet", ordinal)
        self.sm_count = self._attribute("MULTIPROCESSOR_COUNT")
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.chip, self.target = f"sm_{major}{minor}", target_name_for(major, minor)
        self._context: Any = None
        self._status: Any = None
        self._tagged: list[tuple[tuple[Site, ...], SourceLine | None]] = [((), None)]
        """The sites and the caller that each status tag stands for. 0 is no tag."""

    def _attribute(self, name: str) -> int:
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device))

    @property
    def in_use(self) -> bool:
        return self._context is not None

    def require_target(self, wanted: str | None = None) -> None:
        """Refuses a card that tileir has no code for, or that cannot run code for the `wanted` target."""
        if self.target not in TARGETS:
            raise LaunchError(
                f"cuda:{self.ordinal} is an {self.chip} GPU, and tileir needs {next(iter(TARGETS))} or newer: "
                "pass host arrays to run on the CPU."
            )
        if wanted and not (wanted in TARGETS and TARGETS[wanted].runs_on(self.chip)):
            raise LaunchError(
                f"cuda:{self.ordinal} is an {self.chip} GPU, which cannot run code for {wanted}: "
                f"leave the target unset, or make it {self.target}."
            )

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        with _lock:
            if self._context is None:
                self._context = _call("cuDevicePrimaryCtxRetain", self._device)
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent()

    def load(self, binary: Binary) -> _native.Launcher:
        """The module is never unloaded: a queued launch or a captured graph may still refer to it."""
        plan = binary.plan
        if plan.shared_bytes > (limit := shared_bytes_of(self.chip)):
            raise LaunchError(
                f"the kernel needs {plan.shared_bytes} bytes of shared memory, and cuda:{self.ordinal} has {limit}: "
                f"compile it for {self.target}."
            )
        with self.current():
            function = _call("cuModuleGetFunction", _load_module(binary.code), plan.entry.encode())
            shared_limit = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", function, shared_limit, plan.shared_bytes)
            with _lock:
                if self._status is None:
                    self._status = _allocate_status()
        words, new_tag = ctypes.addressof(self._status), functools.partial(self._new_tag, plan.sites)
        launcher = _native.CudaLauncher(plan, int(self._context), int(function), self.sm_count, words, new_tag(None))
        if any(map(status.is_library_assertion, plan.sites)):
            launcher.tag_by_caller(status.library_folders(), status.TagsByCaller(new_tag))
        return launcher

    def _new_tag(self, sites: tuple[Site, ...], caller: SourceLine | None) -> int:
        with _lock:
            self._tagged.append((sites, caller))
            return (len(self._tagged) - 1) * status.TAG_UNIT

    def wait(self) -> None:
        with self.current():
            _call("cuCtxSynchronize")

    def read(self, address: int, size: int, stream: int) -> ctypes.Array[ctypes.c_char]:
        """What the memory holds after the work on `stream`. A graph that is being captured is left undisturbed."""
        copy = ctypes.create_string_buffer(size)
        with self.current(), _relaxed_capture(), contextlib.ExitStack() as stack:
            if int(_call("cuStreamIsCapturing", stream)):
                stream = _call("cuStreamCreate", int(_driver().CUstream_flags.CU_STREAM_NON_BLOCKING))
                stack.callback(_call, "cuStreamDestroy", stream)
            _call("cuMemcpyDtoHAsync", ctypes.addressof(copy), address, size, stream)
            _call("cuStreamSynchronize", stream)
        return copy

    def raise_failure(self) -> None:
        """Raises what an earlier launch reported, once. Costs one read of host memory when nothing failed."""
        if self._status is None or not self._status[0]:
            return
        self.wait()  # the failing thread writes its values after it claims the status
        with _lock:
            words = list(self._status)
            self._status[:] = [0] * STATUS_WORDS
        if words[0]:
            tag = words[0] // status.TAG_UNIT
            sites, caller = self._tagged[tag if 0 <= tag < len(self._tagged) else 0]
            raise status.reported_error(sites, words, caller)


@contextlib.contextmanager
def _relaxed_capture() -> Iterator[None]:
    """While any stream captures, CUDA refuses waits, unless a thread says that they are no part of it."""
    mode = ctypes.c_int(int(_driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    _library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        _library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def _allocate_status() -> Any:
    driver = _driver()
    words = ctypes.c_int64 * STATUS_WORDS
    flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
    mapped = words.from_address(int(_call("cuMemHostAlloc", ctypes.sizeof(words), flags)))
    mapped[:] = [0] * STATUS_WORDS
    return mapped


def _load_module(ptx: bytes) -> Any:
    driver, image = _driver(), ptx + b"\0"
    result, module = driver.cuModuleLoadData(image)
    if result == 0:
        return module
    if result != driver.CUresult.CUDA_ERROR_INVALID_PTX:
        raise LaunchError(f"the driver cannot load the kernel: {result.name}")
    log, option = bytearray(_LOG_BYTES), driver.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    driver.cuModuleLoadDataEx(image, len(options), options, [log, len(log)])
    reason = log.partition(b"\0")[0].decode(errors="replace").strip()
    users_mistake = user_ptx.blamed(ptx.decode(errors="replace"), reason)
    raise users_mistake or CompileError(f"the driver cannot assemble the kernel's PTX: {reason}")


class Allocation:
    """Device memory that lives as long as this object. Copies wait for all work on the card."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.gpu = gpu
        with gpu.current():
            self.address = int(_call("cuMemAlloc", max(size, 1)))
        weakref.finalize(self, _free, gpu, self.address).atexit = False

    def upload(self, host_address: int, size: int, offset: int = 0) -> None:
        self._copy("cuMemcpyHtoD", self.address + offset, host_address, size)

    def download(self, host_address: int, size: int, offset: int = 0) -> None:
        self._copy("cuMemcpyDtoH", host_address, self.address + offset, size)

    def _copy(self, function: str, destination: int, source: int, size: int) -> None:
        # The copy is ordered only against blocking streams, and an upload may return before it lands.
        self.gpu.wait()
        if size:
            with self.gpu.current():
                _call(function, destination, source, size)
            self.gpu.wait()


def _free(gpu: Gpu, address: int) -> None:
    with contextlib.suppress(LaunchError), gpu.current():  # a context that has died took its memory with it
        _call("cuMemFree", address)
