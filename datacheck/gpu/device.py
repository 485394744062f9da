"""One GPU: its kernels, its streams and the vocabularies kept on it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from datacheck.errors import RetryableError, UsageError
from datacheck.gpu.builds import Build
from datacheck.gpu.precompiled import find_precompiled
from datacheck.gpu.source import OPTIONS
from datacheck.gpu.transfer import MemoryMap, MemoryPool, Workspace

if TYPE_CHECKING:
    from datacheck.schema.members import IntegerSet


def _errors_of(cupy: Any) -> tuple[type[Exception], ...]:
    cuda = cupy.cuda
    return cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, cuda.memory.OutOfMemoryError


@contextmanager
def made_current(cupy: Any, index: int) -> Iterator[None]:
    """Every use of a device is inside this, so that a full or failing one raises `RetryableError`."""
    try:
        with cupy.cuda.Device(index):
            yield
    except _errors_of(cupy) as error:
        raise RetryableError(f"GPU {index} failed: {error}") from error


class Device:
    """Apart from `current`, its methods are for use inside `with device.current():`."""

    def __init__(self, cupy: Any, index: int, memory: int | None) -> None:
        self.index = index
        self._cupy = cupy
        cuda = cupy.cuda
        self._errors = _errors_of(cupy)
        self._modules: dict[Build, Any] = {}
        self._kernels: dict[tuple[Build, str], Any] = {}
        self._thread = threading.local()
        self._lock = threading.Lock()
        with self.current():
            runtime = cuda.runtime
            self._properties = runtime.getDeviceProperties(index)
            self.processors: int = self._properties["multiProcessorCount"]
            self.budget = MemoryPool(cuda, runtime.memGetInfo()[0] // 2 if memory is None else memory)

    def current(self) -> AbstractContextManager[None]:
        return made_current(self._cupy, self.index)

    def stream(self, number: int = 0) -> Any:
        """One of the calling thread's own streams."""
        streams = vars(self._thread).setdefault("streams", {})
        if number not in streams:
            streams[number] = self._cupy.cuda.Stream(non_blocking=True)
        return streams[number]

    def kernel(self, build: Build, name: str) -> Any:
        """It takes a grid, a block and ints, which arrive as 64 bits, and runs on the current stream."""
        if (build, name) not in self._kernels:
            try:
                with self._lock:
                    if build not in self._modules:
                        self._modules[build] = self._module(build)
                    self._kernels[build, name] = self._modules[build].get_function(name)
            except self._errors:
                raise
            except Exception as error:  # CuPy has many ways to say that NVRTC is missing or unfit.
                raise UsageError(f"The kernels could not be built for GPU {self.index}. {error}") from error
        return self._kernels[build, name]

    def _module(self, build: Build) -> Any:
        if path := find_precompiled(build, self._properties):
            return self._cupy.RawModule(path=str(path))
        return self._cupy.RawModule(code=build.source, options=OPTIONS)

    @contextmanager
    def workspace(self, layout: MemoryMap, pinned: int, *streams: Any) -> Iterator[Workspace]:
        """The first stream is current meanwhile. The caller synchronises them all before it leaves."""
        before = self._cupy.cuda.get_current_stream()
        work = self.budget.borrow(layout, pinned)
        try:
            streams[0].use()  # Leaving `with stream:` would undo a `use()` of the user's.
            yield work
        except BaseException:
            for stream in streams:
                with suppress(*self._errors):
                    stream.synchronize()
            raise
        finally:
            self.budget.give_back(work)
            before.use()

    def address_of(self, members: IntegerSet) -> int:
        """Where the set's slots lie. They are sent once, and stay for as long as the set lives."""
        return self.budget.keep(members, members.table.slots, self.stream())
