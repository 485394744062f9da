"""Arrays on an emulated device, and the `cupy` module that makes them.

NumPy does their arithmetic, on a copy kept on the host. As with CuPy, they refuse to mix with NumPy's arrays
or to turn into them unasked.
"""

from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.gpu.emulation import cuda, process

# Only what CuPy has too, with NumPy's meaning.
FUNCTIONS = """all any append arange ascontiguousarray broadcast_to concatenate copyto count_nonzero cumsum
    diff empty flatnonzero full maximum minimum ones repeat searchsorted sum take tile unpackbits where
    zeros"""
METHODS = """all any astype copy cumsum item max min ravel reshape sum take tolist view __len__ __bool__
    __int__ __getitem__ __setitem__ __add__ __sub__ __mul__ __floordiv__ __mod__ __and__ __or__ __invert__
    __neg__ __radd__ __rsub__ __rmul__ __lshift__ __rshift__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__"""
ATTRIBUTES = "dtype flags itemsize nbytes ndim shape size strides T"


class ndarray:
    __array_ufunc__ = None

    def __init__(self, machine, host, owner=None):
        self._machine, self._host = machine, host
        if owner is None and machine.in_use[machine.thread.device] + host.nbytes > machine.capacity:
            raise cuda.OutOfMemoryError(f"Out of memory allocating {host.nbytes:,} bytes")
        self._owner = owner or SimpleNamespace(host=host, memory=cuda.Memory(machine, host.nbytes))
        self.device = cuda.Device(machine, self._owner.memory.device_id)
        if owner is None:
            self._upload()

    def _upload(self):
        memory, payload = self._owner.memory, self._owner.host.tobytes("A")
        self._machine.devices[memory.device_id].command(
            process.WRITE, memory.ptr, memory.size, payload=payload
        )

    @property
    def data(self):
        start = self._host.ctypes.data - self._owner.host.ctypes.data
        return SimpleNamespace(ptr=self._owner.memory.ptr + start, device_id=self.device.id)

    @property
    def __cuda_array_interface__(self):
        address = self.data.ptr if self.size else 0
        self._machine.offered[address] = self
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (address, False), "version": 3}

    def get(self):
        self._machine.calls["array bytes fetched", self.device.id] += self._host.nbytes
        return self._host.copy()

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, **options):
        """Only the emulated `from_dlpack` can take this."""
        return self


def _apply(machine, function, *args, **options):
    inputs = []

    def on_host(value):
        if isinstance(value, np.ndarray):
            raise TypeError(f"Unsupported type {type(value)}")
        if isinstance(value, ndarray):
            inputs.append(value)
            return value._host
        return type(value)(map(on_host, value)) if isinstance(value, list | tuple) else value

    result = function(*on_host(args), **{name: on_host(value) for name, value in options.items()})
    if result is None or "out" in options:
        for array in inputs:
            array._upload()
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in inputs:
        if np.may_share_memory(result, array._host):
            return ndarray(machine, result, array._owner)
    return ndarray(machine, np.array(result))


def _forward(function):
    return lambda self, *args, **options: _apply(self._machine, function, self, *args, **options)


for _name in METHODS.split():
    setattr(ndarray, _name, _forward(getattr(np.ndarray, _name)))
for _name in ATTRIBUTES.split():
    setattr(ndarray, _name, property(_forward(getattr(np.ndarray, _name).__get__)))


def cupy_module(machine):
    def asarray(array, dtype=None):
        if not isinstance(array, ndarray) and hasattr(array, "__cuda_array_interface__"):
            array = machine.offered[array.__cuda_array_interface__["data"][0]]
            if array.device.id != machine.thread.device:  # As CuPy does, it copies to the current device.
                array = array._host
        if isinstance(array, ndarray):
            return array if dtype is None else array.astype(dtype, copy=False)
        return ndarray(machine, np.array(array, dtype))

    cupy = ModuleType("cupy")
    cupy.cuda = machine.namespace()
    cupy.RawModule = machine.module
    cupy.ndarray = ndarray
    cupy.asarray = asarray
    cupy.asnumpy = lambda array: array.get() if isinstance(array, ndarray) else np.asarray(array)
    cupy.from_dlpack = lambda array: array.__dlpack__()
    for name in FUNCTIONS.split():
        setattr(cupy, name, partial(_apply, machine, getattr(np, name)))
    return cupy
