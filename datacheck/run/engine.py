"""A job, which can be sent to another machine, and the engine that each process builds to work on it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from datacheck.check.scanner import Layout
from datacheck.errors import UsageError
from datacheck.inputs.discovery import DataFile
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.plan.contract import Contract
from datacheck.rules.backend import Backend, CpuBackend
from datacheck.screen.base import Screen
from datacheck.storage import Location
from datacheck.storage.partitions import typed
from datacheck.threads import Threads

Device = Literal["auto", "cpu", "gpu"]

_MOST_LAYOUTS = 64


@dataclass(frozen=True)
class Job:
    contracts: tuple[Contract, ...]  # one for each DATA
    device: Device = "auto"
    gpu_memory: int | None = None
    screen: bool = True
    profile: bool = False
    repair: bool = False
    quarantine: Location | None = None  # where its files are staged
    state: Location | None = None


@dataclass
class Watch:
    """How a run follows its scans, and stops them."""

    on_rows: Callable[[DataFile, int, int, float], None] = lambda part, rows, bad, share_of_file: None
    halt: threading.Event = field(default_factory=threading.Event)  # end each file with what it has so far
    settled: set[str] = field(default_factory=set)  # the keys of measures that need no more data


def check_device(device: Device) -> None:
    if device not in ("auto", "cpu", "gpu"):
        raise UsageError(f"The device is auto, cpu or gpu, not {device!r}.")


def choose_backend(device: Device, gpu_memory: int | None = None) -> tuple[Backend, str]:
    """For data in host memory or in files: the backend, and why it is that one."""
    check_device(device)
    if device == "gpu":
        from datacheck.gpu import open_backend

        backend = open_backend(gpu_memory)
        return backend, f"asked for; {backend.description}"
    if device == "cpu":
        return CpuBackend(), "asked for"
    return (
        CpuBackend(),
        "auto takes a GPU only where it is measured to win, which for files and frames it is not yet",
    )


class Engine:
    """Safe to use from several threads."""

    def __init__(self, job: Job, threads: Threads, watch: Watch | None = None) -> None:
        self.job, self.threads, self.watch = job, threads, watch or Watch()
        self.backend, self.why = choose_backend(job.device, job.gpu_memory)
        self.screen = self._screen() if job.screen else None
        self._layouts: list[tuple[object, Layout]] = []
        self._lock = threading.Lock()

    def _screen(self) -> Screen | None:
        if self.backend.name == "gpu":
            from datacheck.gpu.screen import gpu_screen

            return gpu_screen(self.backend)  # type: ignore[arg-type]
        from datacheck.screen.host import host_screen

        return host_screen()

    def layout_of(self, part: DataFile, file: ParquetDecoder) -> tuple[Layout, list[pa.Scalar]]:
        """The plan for a file, and the values of the partition columns that follow its own."""
        contract = self.job.contracts[part.root]
        constants = {
            key: typed(text, as_text=_is_text(contract, key))
            for key, text in part.partition
            if key not in file.names
        }
        added = [pa.field(key, value.type) for key, value in constants.items()]
        # Comparing is far cheaper than hashing a schema, and a data set has few layouts.
        key = contract, added, file.schema, file.footer.schema
        with self._lock:
            layout = next((layout for known, layout in self._layouts if known == key), None)
            if layout is None:
                layout = Layout(
                    contract, file, added, self.screen, profile=self.job.profile, repair=self.job.repair
                )
                self._layouts = [(key, layout), *self._layouts[:_MOST_LAYOUTS]]
        return layout, list(constants.values())


def _is_text(contract: Contract, name: str) -> bool:
    spec, vocabulary = contract.schema.column(name), contract.schema.vocabulary_of(name)
    return bool(spec and spec.dtype == ("string",)) or bool(vocabulary and vocabulary.ids is None)
