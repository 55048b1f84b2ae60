"""Stand-ins for PyTorch and CuPy, with arrays on the fake driver's cards and a current stream for each card."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

import tileir as ti
from tileir import arrays

CUDA = 2  # DLPack's device type

current_streams = {}
"""By card."""


class Producer:
    """A GPU array of a framework that, like JAX, takes a stream to order before and shows none of its own."""

    def __init__(self, host, card=0):
        self.host, self.card, self.streams = host, card, []

    def __dlpack_device__(self):
        return CUDA, self.card

    def __dlpack__(self, stream, **_):
        self.streams.append(stream)
        capsule = self.host.__dlpack__()
        tensor = arrays._DLTensor.from_address(arrays._capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule


class CupyArray(Producer):
    @property
    @contextlib.contextmanager
    def device(self):
        CupyArray.current_card = self.card
        yield


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def _describe(tensor, out):
    tensor.capsule = tensor.__dlpack__(None)  # it owns the shape and the strides
    ctypes.memmove(out, arrays._capsule_pointer(tensor.capsule, b"dltensor"), ctypes.sizeof(arrays._DLTensor))
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def _current_stream(device_type, card, out):
    out[0] = current_streams[card]
    return 0


# dlpack.h's ExchangeApi, of version 1.0.
_API = (ctypes.c_void_p * 7)(1, 0, 0, 0, 0, *(ctypes.cast(f, ctypes.c_void_p) for f in (_describe, _current_stream)))
_API_NAME = b"dlpack_exchange_api"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(Producer):
    """What Python and the native warm path read of a dense f32 `torch.Tensor`."""

    __module__ = "torch"
    __dlpack_c_exchange_api__ = _new_capsule(_API, _API_NAME, None)
    dtype, is_cuda = "torch.float32", True
    _version = 0

    @property
    def shape(self):
        return self.host.shape

    @property
    def device(self):
        return self.card

    def stride(self):
        return tuple(stride // 4 for stride in self.host.strides)

    def data_ptr(self):
        return self.host.ctypes.data

    def storage_offset(self):
        return 0

    def get_device(self):
        return self.card

    def is_neg(self):
        return False

    def untyped_storage(self):
        return self

    def new_empty(self, shape, dtype):
        assert dtype == self.dtype
        return zeros(Tensor, self.card, shape)

    def as_strided(self, shape, steps):
        return Tensor(np.lib.stride_tricks.as_strided(self.host, shape, [4 * step for step in steps]), self.card)

    def is_inference(self):
        return False


def _increment_version(*tensors):
    for tensor in tensors:
        tensor._version += 1


def zeros(kind, card, shape=(64,)):
    host = np.zeros(shape, np.float32)
    return ti.to_device(host, card) if kind is None else kind(host, card)


MODULES = {
    "torch": SimpleNamespace(
        Tensor=Tensor,
        float32=Tensor.dtype,
        nn=SimpleNamespace(Parameter=Tensor),
        _C=SimpleNamespace(
            _is_tracing=bool,
            _len_torch_dispatch_stack=int,
            _is_torch_function_mode_enabled=bool,
            _increment_version=lambda tensors: _increment_version(*tensors),
        ),
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=_increment_version)),
        cuda=SimpleNamespace(current_stream=lambda card: SimpleNamespace(cuda_stream=current_streams[card])),
    ),
    "cupy": SimpleNamespace(
        ndarray=CupyArray,
        empty=lambda shape, dtype: CupyArray(np.zeros(shape, dtype), CupyArray.current_card),
        cuda=SimpleNamespace(get_current_stream=lambda card: SimpleNamespace(ptr=current_streams[card])),
    ),
}
