"""A job, which can be sent to another machine, and the engine that each process builds to work on it."""

from __future__ import annotations

import logging
import threading
from contextlib import AbstractContextManager
from dataclasses import field

import pyarrow as pa

from datacheck.check.scanner import Scanner, Watch
from datacheck.columns.shape import shapes_of
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.opening import FilePart, part_in
from datacheck.inputs.parquet import ParquetPart
from datacheck.memory import Memory
from datacheck.plan.contract import Contract
from datacheck.plan.plan import make_plan
from datacheck.records import record
from datacheck.rules.backend import Backend, CpuBackend, DeviceChoice, check_device
from datacheck.screen import extension
from datacheck.screen.base import Screen
from datacheck.screen.host import host_screen
from datacheck.storage import Location, Source
from datacheck.threads import Threads

_MOST_LAYOUTS = 64


@record
class Job:
    contracts: tuple[Contract, ...]  # one for each DATA
    device: DeviceChoice = "auto"
    gpu_memory: int | None = None
    screen: bool = True
    profile: bool = False
    repair: bool = False
    quarantine: Location | None = None  # where its files are staged
    state: Location | None = None
    memory: Memory = field(default_factory=Memory)


def choose_backend(device: DeviceChoice, gpu_memory: int | None = None) -> tuple[Backend, str]:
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
        self.job, self.threads, self.watch = job, threads, watch or Watch(check=threads.check)
        self.backend, self.why = choose_backend(job.device, job.gpu_memory)
        self._pages = self._page_screen() if job.screen else None
        self._scanners: list[tuple[object, Scanner]] = []
        self._lock = threading.Lock()

    def _page_screen(self) -> Screen | None:
        if self.backend.name == "gpu":
            from datacheck.gpu.screen import gpu_screen

            return gpu_screen(self.backend)  # type: ignore[arg-type]
        return host_screen(self.job.memory)

    def open(
        self, found: DataFile, source: Source, *, in_table_types: bool = False
    ) -> AbstractContextManager[FilePart]:
        job = self.job
        is_text = job.contracts[found.root].declares_text
        return part_in(source, found, is_text, job.memory, repairs=job.repair, in_table_types=in_table_types)

    def scanner_for(self, found: DataFile, part: FilePart) -> Scanner:
        job, stored = self.job, None
        contract = job.contracts[found.root]
        if isinstance(part, ParquetPart):
            part.has_idle_threads = len(part.group_rows) == 1 and self.threads.count >= pa.cpu_count()
            stored = part.file.footer.schema, found.format and part.file.leaves
        # Comparing is far cheaper than hashing a schema, and a data set has few layouts.
        layout = contract, type(part), part.schema, part.unstored, stored
        with self._lock:
            scanner = next((scanner for known, scanner in self._scanners if known == layout), None)
            if scanner is None:
                scanner = Scanner(
                    make_plan(contract, shapes_of(part.schema), part.unstored),
                    part,
                    self.backend,
                    watch=self.watch,
                    pages=self._pages,
                    profile=job.profile,
                    repair=job.repair,
                    keeps_rows=job.quarantine is not None,
                )
                self._scanners = [(layout, scanner), *self._scanners[:_MOST_LAYOUTS]]
        return scanner


def lacks_screen(job: Job) -> bool:
    """Whether the job would use the native screen, but this installation has none."""
    return job.screen and extension.native is None


def warn_of_no_screen(who: str) -> None:
    logging.getLogger("datacheck").warning(
        "%s lacks the native screen, so it decodes every page, which is several times slower. "
        "Install datacheck from a wheel, or with a C++ compiler at hand.",
        who,
    )
