"""One description of an array's memory, whichever framework owns it. Nothing here copies memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import LaunchError

_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in dtypes.ALL}
_BY_FRAMEWORK_DTYPE: dict[object, DType] = {}

_DLPACK_KINDS = {"signed": 0, "unsigned": 1, "float": 2, "bool": 6}
_DLPACK_SPECIAL_CODES = {dtypes.bf16: 4, dtypes.e4m3: 10, dtypes.e5m2: 12, dtypes.e8m0: 14}
DLPACK_ELEMENTS = {(_DLPACK_SPECIAL_CODES.get(t, _DLPACK_KINDS[t.kind]), 8 * t.itemsize): t for t in dtypes.ALL}
"""Element types by DLPack's type code and width in bits."""

_DLPACK_HOST_DEVICES = (1, 3)  # pageable and pinned
_DLPACK_CUDA_DEVICES = (2, 13)  # device and managed
_DLPACK_READ_ONLY, _DLPACK_IS_COPIED = 1, 2
_DLPACK_LEGACY_STREAM, _DLPACK_NO_SYNC = 1, -1


class Array:
    """Strided memory. `strides` count bytes, `device` is a CUDA ordinal or `None`, and `owner` keeps it alive."""

    __slots__ = (
        "_export",
        "_is_copy",
        "_storage",
        "address",
        "device",
        "dtype",
        "owner",
        "shape",
        "strides",
        "writable",
    )

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: DType,
        device: int | None = None,
        writable: bool = True,
        owner: object = None,
    ) -> None:
        if len(shape) != len(strides):
            raise LaunchError(f"an array of shape {tuple(shape)} needs {len(shape)} strides, not {len(strides)}")
        self.address = address
        self.shape = tuple(shape)
        self.strides = tuple(strides)
        self.dtype = dtype
        self.device = device
        self.writable = writable
        self.owner = owner
        self._export: object = None
        self._is_copy = False
        self._storage: tuple[Any, int] | None = None

    def __copy__(self) -> Array:
        return Array(self.address, self.shape, self.strides, self.dtype, self.device, self.writable, self)

    def __reduce__(self) -> tuple[Any, ...]:
        from tileir import array_pickling

        return array_pickling.reduced(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        place = device_name(self.device)
        return f"{type(self).__name__}({self.dtype}, shape={self.shape}, strides={self.strides}, {place})"


class ArrayList(tuple[Array, ...]):
    """The arrays of a list argument. There is at least one, and they agree in these properties."""

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self[0].dtype

    @property
    def ndim(self) -> int:
        return self[0].ndim

    @property
    def device(self) -> int | None:
        return self[0].device

    @staticmethod
    def of(name: str, members: Sequence[Array]) -> ArrayList:
        first = members[0]
        for place, member in enumerate(members):
            if member.dtype is not first.dtype:
                given, remedy = (member.dtype.name, first.dtype.name), "one element. Pass a list for each"
            elif member.ndim != first.ndim:
                given, remedy = (f"of shape {member.shape}", f"of shape {first.shape}"), "one rank. Reshape them"
            elif member.device != first.device:
                given, remedy = (f"on {device_name(member.device)}", f"on {device_name(first.device)}"), "one device"
            else:
                continue
            raise LaunchError(
                f"{name}[{place}] is {given[0]} and {name}[0] is {given[1]}: a list's arrays have {remedy}."
            )
        return ArrayList(members)


class StreamOrdered:
    """A DLPack producer whose memory may be used only in the order of one stream, as XLA lends it to a call."""

    def __init__(self, producer: Any, stream: int) -> None:
        self.producer, self.stream = producer, stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.producer.__dlpack_device__()

    def __dlpack__(self, **options: object) -> object:
        return self.producer.__dlpack__(**options)


def on_stream(array: Array, producer: object, stream: int) -> Array:
    """The producer's `array`, such that launches on it go on `stream`."""
    owner = StreamOrdered(producer, stream)
    return Array(array.address, array.shape, array.strides, array.dtype, array.device, array.writable, owner)


def arrays_in(leaf: object) -> Sequence[Array]:
    """Those of one run-time argument: none, itself or a list's."""
    return (leaf,) if isinstance(leaf, Array) else leaf if isinstance(leaf, ArrayList) else ()


def device_name(device: int | None) -> str:
    return "cpu" if device is None else f"cuda:{device}"


def is_array(obj: object) -> bool:
    """Whether `obj` is a kind of object that `as_array` reads. Its element or device may still be refused."""
    return isinstance(obj, (Array, np.ndarray)) or hasattr(type(obj), "__dlpack__")


def as_array(obj: object) -> Array:
    """Describe a NumPy array, a torch tensor or any DLPack producer."""
    if isinstance(obj, Array):
        return obj
    if isinstance(obj, np.ndarray):
        return _from_numpy(obj)
    if _is_instance(obj, "torch", "Tensor"):
        if is_torch_tracing():
            raise _untraceable()
        return _from_torch(obj)
    if is_array(obj):
        return _from_dlpack(obj)
    raise LaunchError(f"expected a NumPy array or a DLPack producer, not {type(obj).__name__}")


def original(array: Array) -> Array:
    """The array as its framework gave it, before any slicing on the host."""
    while isinstance(array.owner, Array):
        array = array.owner
    return array


def byte_offsets(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> range:
    """The offsets from the lowest byte to the highest."""
    moves = [(extent - 1) * stride for extent, stride in zip(shape, strides)]
    low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
    return range(low, high + itemsize) if all(shape) else range(0)


def byte_range(array: Array) -> tuple[int, int]:
    """The address and the size of all that lies from the lowest element to the highest."""
    offsets = byte_offsets(array.shape, array.strides, array.dtype.itemsize)
    return array.address + offsets.start, offsets.stop - offsets.start


def device_of(obj: object) -> int | None:
    """Unlike `as_array`, this may be asked while PyTorch traces."""
    return (_from_torch(obj) if _is_instance(obj, "torch", "Tensor") else as_array(obj)).device


def held(obj: object) -> Array:
    """`as_array`, for use after this call. It keeps a tensor's storage, which the tensor may drop for another."""
    array = as_array(obj)
    if array.owner is obj and _is_instance(obj, "torch", "Tensor"):
        storage = obj.untyped_storage()  # type: ignore[attr-defined]
        array._storage = storage, storage.data_ptr()
    return array


held_natively: Callable[[object], Array | None] = lambda obj: None  # noqa: E731
"""`held` of a plain torch tensor, in a third of the time, or `None`. The runtime sets it, as this lies below it."""


def for_launch(array: Array) -> Array:
    """An array that was `held`, after the checks that may have changed their answer since."""
    if (kept := original(array)._storage) is None:
        return array
    if is_torch_tracing():
        raise _untraceable()
    storage, address = kept
    if storage.data_ptr() != address:
        raise LaunchError(
            "the storage of a view's tensor was freed or moved after ti.view, as by resize_ or share_memory_. "
            "Make the view again."
        )
    return array


def is_torch_tracing() -> bool:
    """Whether PyTorch is recording a graph, which would miss a launch. Inside a custom op it is not."""
    core = sys.modules["torch"]._C
    if core._is_tracing():
        # torch.jit.trace replays an autograd.Function by calling it. Its forward, like inference, has no forward AD.
        return bool(core._is_fwd_grad_enabled() or core.is_inference_mode_enabled())
    if not (core._len_torch_dispatch_stack() or core._is_torch_function_mode_enabled()):
        return False
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return proxies is not None and proxies.get_proxy_mode() is not None


def _untraceable() -> LaunchError:
    return LaunchError(
        "torch.jit.trace, make_fx and torch.export cannot record a launch or a call of ti.ops, so their graph "
        "would leave the result unwritten. Wrap the call in ti.torch_op."
    )


def copy_note(array: Array) -> str:
    """For an error that calls the array read-only: the cause, if it is one that the user cannot see."""
    first = original(array)
    if not first._is_copy:
        return ""
    return f" (the {type(first.owner).__name__} exports a copy through DLPack, so writes would be lost)"


def hidden_stream_producer(array: Array) -> object:
    """The array's DLPack producer if its framework shows no current stream, as JAX does not. Otherwise `None`."""
    first = original(array)
    return None if first._export is None or _is_instance(first.owner, "cupy", "ndarray") else first.owner


def order_before(producer: object, stream: int) -> None:
    """Make `stream` wait for the work that fills the producer's array."""
    _export(producer, stream)


def stream_framework(array: Array) -> str | None:
    """The name of the array's framework, if that shows a current CUDA stream for it."""
    if array.device is None:
        return None
    owner = original(array).owner
    if _is_instance(owner, "torch", "Tensor"):
        return "torch"
    if isinstance(owner, StreamOrdered):
        return "xla"
    return "cupy" if _is_instance(owner, "cupy", "ndarray") else None


def current_stream(array: Array) -> int | None:
    """The handle of the current CUDA stream of the array's framework, or `None` if it shows none."""
    framework = stream_framework(array)
    if framework == "torch":
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    if framework == "cupy":
        return int(sys.modules["cupy"].cuda.get_current_stream(array.device).ptr)
    owner = original(array).owner
    return owner.stream if framework and isinstance(owner, StreamOrdered) else None


def _is_instance(obj: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: an object cannot come from a framework that is not loaded."""
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def _unsupported_element(name: object) -> LaunchError:
    return LaunchError(f"arrays of {name} are not supported. Convert to one of: {', '.join(_BY_NUMPY_NAME)}.")


def _element(framework_dtype: object) -> DType:
    dtype = _BY_FRAMEWORK_DTYPE.get(framework_dtype)
    if dtype is None:
        dtype = _BY_NUMPY_NAME.get(str(framework_dtype).removeprefix("torch."))
        if dtype is None:
            raise _unsupported_element(framework_dtype)
        _BY_FRAMEWORK_DTYPE[framework_dtype] = dtype
    return dtype


def _from_numpy(array: np.ndarray) -> Array:
    if not array.dtype.isnative:
        raise LaunchError(
            f"the array's byte order ({array.dtype.str}) is not this machine's. "
            "Convert it with x.astype(x.dtype.newbyteorder('='))."
        )
    address, read_only = array.__array_interface__["data"]
    return Array(address, array.shape, array.strides, _element(array.dtype), None, not read_only, array)


def _from_torch(tensor: Any) -> Array:
    """Attributes cost less than `__dlpack__`, which also refuses tensors that require grad."""
    dtype = _element(tensor.dtype)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise LaunchError(f"tensors on {tensor.device} are not supported. Move it to the CPU or a CUDA device.")
    if tensor.is_neg():
        raise LaunchError("the tensor is lazily negated, so its memory does not hold its values. Call resolve_neg().")
    try:
        address, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
    except RuntimeError as error:
        raise LaunchError(f"the tensor has no strided memory: {error}") from None
    if address in (0, tensor.storage_offset() * dtype.itemsize) and tensor.numel():  # its storage is at null
        raise LaunchError(
            f"the {type(tensor).__name__} has no memory of its own, being freed, fake or a wrapper such as DTensor: "
            "pass the plain tensor that holds its values."
        )
    device = tensor.get_device() if tensor.is_cuda else None
    return Array(address, shape, tuple([s * dtype.itemsize for s in strides]), dtype, device, True, tensor)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLVersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_capsule_is = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(producer: Any, stream: int = _DLPACK_LEGACY_STREAM) -> object:
    """The producer's capsule, with its pending work ordered before `stream`."""
    try:
        device_type = int(producer.__dlpack_device__()[0])
        keywords = {}
        if device_type in _DLPACK_CUDA_DEVICES:
            keywords["stream"] = _DLPACK_NO_SYNC if _is_instance(producer, "cupy", "ndarray") else stream
        elif device_type not in _DLPACK_HOST_DEVICES:
            raise LaunchError(f"DLPack device type {device_type} is not supported. Use host or CUDA memory.")
        try:
            return producer.__dlpack__(max_version=(1, 1), **keywords)
        except TypeError:  # a producer from before DLPack 1.0
            return producer.__dlpack__(**keywords)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        if _is_instance(producer, "jax.core", "Tracer"):
            raise LaunchError(
                "the array is a JAX tracer, which has no memory: launch outside jax.jit, jax.grad and jax.vmap, "
                "or wrap the launch in ti.jax_op."
            ) from None
        raise LaunchError(f"the {type(producer).__name__} cannot be shared through DLPack: {error}") from None


def _from_dlpack(producer: object) -> Array:
    array = _exported(producer)
    # Not every producer flags a copy. While the first one lives, a second must lie elsewhere.
    if array.writable and all(array.shape) and not _is_instance(producer, "cupy", "ndarray"):
        array._is_copy = array._is_copy or _exported(producer).address != array.address
    array.writable = array.writable and not array._is_copy
    return array


def _exported(producer: object) -> Array:
    capsule, flags = _export(producer), 0
    if _capsule_is(capsule, b"dltensor_versioned"):
        managed = _DLVersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        if managed.major != 1:
            raise LaunchError(f"the array uses DLPack {managed.major}.{managed.minor}, and tileir reads 1.x")
        tensor, flags = managed.tensor, managed.flags
    elif _capsule_is(capsule, b"dltensor"):
        tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    else:
        raise LaunchError(f"{type(producer).__name__}.__dlpack__ did not return a DLPack capsule")

    dtype = DLPACK_ELEMENTS.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
    if dtype is None:
        raise _unsupported_element(f"DLPack type code {tensor.code} with {tensor.lanes} x {tensor.bits} bits")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    if tensor.strides:
        # CuPy divides a negative byte stride as if unsigned. Wrapping the product to 64 bits restores it.
        strides = tuple(ctypes.c_int64(tensor.strides[axis] * dtype.itemsize).value for axis in range(tensor.ndim))
    else:
        strides = _row_major_strides(shape, dtype.itemsize)
    device = tensor.device_id if tensor.device_type in _DLPACK_CUDA_DEVICES else None
    writable = not (flags & _DLPACK_READ_ONLY or _is_instance(producer, "jax", "Array"))
    array = Array((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, device, writable, producer)
    array._export = capsule  # left unconsumed, so that its own destructor releases the export
    array._is_copy = bool(flags & _DLPACK_IS_COPIED)
    return array


def _row_major_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent
    return tuple(reversed(strides))
