"""One GPU: its kernels, its streams and the vocabularies kept on it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from datacheck.errors import RetryableError, UsageError
from datacheck.gpu.source import OPTIONS, source_of
from datacheck.gpu.transfer import MemoryMap, MemoryPool, Workspace

if TYPE_CHECKING:
    from datacheck.schema.members import IntegerSet


class Device:
    """Apart from `current`, its methods are for use inside `with device.current():`."""

    def __init__(self, cupy: Any, index: int, memory: int | None) -> None:
        self.index = index
        self._cupy = cupy
        cuda = cupy.cuda
        self._errors: tuple[type[Exception], ...] = (
            cuda.runtime.CUDARuntimeError,
            cuda.driver.CUDADriverError,
            cuda.memory.OutOfMemoryError,
        )
        self._modules: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}
        self._thread = threading.local()
        self._lock = threading.Lock()
        with self.current():
            runtime = cuda.runtime
            self.processors: int = runtime.getDeviceProperties(index)["multiProcessorCount"]
            self.budget = MemoryPool(cuda, runtime.memGetInfo()[0] // 2 if memory is None else memory)

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            with self._cupy.cuda.Device(self.index):
                yield
        except self._errors as error:
            raise RetryableError(f"GPU {self.index} failed: {error}") from error

    def stream(self, number: int = 0) -> Any:
        """One of the calling thread's own streams."""
        streams = vars(self._thread).setdefault("streams", {})
        if number not in streams:
            streams[number] = self._cupy.cuda.Stream(non_blocking=True)
        return streams[number]

    def kernel(self, unit: str, name: str) -> Any:
        """It takes a grid, a block and ints, which arrive as 64 bits, and runs on the current stream."""
        if name not in self._kernels:
            try:
                with self._lock:
                    if unit not in self._modules:
                        self._modules[unit] = self._cupy.RawModule(code=source_of(unit), options=OPTIONS)
                    self._kernels[name] = self._modules[unit].get_function(name)
            except self._errors:
                raise
            except Exception as error:  # CuPy has many ways to say that NVRTC is missing or unfit.
                raise UsageError(f"The kernels could not be built for GPU {self.index}. {error}") from error
        return self._kernels[name]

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
