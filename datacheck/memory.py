"""What a run may take of the machine, or of the container that it runs in."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

from datacheck.errors import UsageError
from datacheck.limits import MIB
from datacheck.records import record

BATCH_BYTES = 16 * MIB  # of decoded rows
_BATCHES_A_THREAD = 12  # a thread also holds a batch's marks, its bad rows, and the pages that it came from
_COPIES_OF_A_ROW = 5  # while one huge row is decoded, judged and written
_LEAST_MIB = 16
_USABLE_SHARE = 0.8  # of a limit, which must also hold Python and the vocabularies

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@record
class Memory:
    """What a scan may hold on the host. Without a limit, that is most of what the process can get."""

    limit: int | None = None

    @classmethod
    def of_mib(cls, mib: int | None) -> Memory:
        if mib is not None and mib < _LEAST_MIB:
            raise UsageError(f"--memory is in MiB, and must be {_LEAST_MIB} or more, not {mib}.")
        return cls(mib and mib * MIB)

    @property
    def total(self) -> int:
        return self.limit or int(_USABLE_SHARE * available_memory())

    @property
    def batch_bytes(self) -> int:
        """It does not depend on the threads, so that their number changes no result."""
        return min(BATCH_BYTES, self.limit // _BATCHES_A_THREAD) if self.limit else BATCH_BYTES

    def threads(self, asked: int | None, *, feed_a_gpu: bool = False) -> int:
        """Enough for the cores, as far as they fit. A number that was asked for yields only to a limit."""
        if asked is not None and (self.limit is None or asked < 1):
            return asked
        wanted = asked or (threads_to_feed_a_gpu(available_cores()) if feed_a_gpu else available_cores())
        return min(wanted, max(1, self.total // (_BATCHES_A_THREAD * self.batch_bytes)))

    def refuse_row(self, file: object, row: int, size: float) -> None:
        """Raise if a row of so many decoded bytes cannot fit."""
        if (needed := _COPIES_OF_A_ROW * size) > self.total:
            raise UsageError(
                f"Row {row:,} of {file} decodes to about {size / MIB:,.0f} MiB. Checking it takes about "
                f"{math.ceil(needed / MIB):,} MiB, and {self.total // MIB:,} may be used. "
                "Raise --memory on a machine that has that much, or split the row where it is written."
            )


def threads_to_feed_a_gpu(cores: int) -> int:
    """A thread sleeps while the GPU screens its row group, and another can then use its core."""
    return max(2 * cores, 4)


def available_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    settings = [*_cgroup_settings("", "memory.max"), *_cgroup_settings("memory", "memory.limit_in_bytes")]
    return min(limits + [int(text) for text in settings if text.isdigit()])


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_1 = zip(
        *(_cgroup_settings("cpu", f"cpu.cfs_{each}_us") for each in ("quota", "period")), strict=False
    )
    quotas = [*(text.split() for text in _cgroup_settings("", "cpu.max")), *version_1]
    return min([cores, *(math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())])


def _cgroup_settings(controller: str, name: str) -> list[str]:
    """Of this process's control group and those above it. Version 2 has no name for its controller."""
    found = []
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents) if controller in controllers.split(",") else ():
                with suppress(OSError):
                    found.append((_CGROUPS / controller / group / name).read_text().strip())
    return found
