"""The tasks of the search for repeated keys. Each may run twice, and on any machine."""

from __future__ import annotations

import io
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, Protocol
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from datacheck import limits
from datacheck.columns.shape import Shape, shapes_of
from datacheck.errors import RetryableError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.opening import open_part
from datacheck.inputs.part import Part
from datacheck.inputs.tables.snapshot import TableFile
from datacheck.keys import steps
from datacheck.keys.encoding import kind_of
from datacheck.keys.spill import Spill
from datacheck.keys.steps import BUCKETS, KeyColumns, Nominations, Spilled
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.records import record
from datacheck.rules.binding import missing_column
from datacheck.rules.keys import RepeatedKey
from datacheck.run.files import unreadable
from datacheck.storage import Location
from datacheck.threads import Threads


class _HasThreads(Protocol):
    threads: Threads


@record
class KeyedPart:
    data: int  # the place of its DATA among the arguments
    source: DataFile | Callable[[], Part]  # a file, or what gives rows in memory
    text_columns: frozenset[str] = frozenset()  # of its partition

    @property
    def name(self) -> str | None:
        return self.source.name if isinstance(self.source, DataFile) else None

    def opened(self, memory: Memory, key: RepeatedKey) -> AbstractContextManager[Part]:
        if not isinstance(self.source, DataFile):
            return nullcontext(self.source())
        # A table's files may store one column of times in different units.
        has_times = isinstance(file := self.source.format, TableFile) and any(
            shape.name in key.names and pa.types.is_timestamp(shape.type) for shape in shapes_of(file.schema)
        )
        return open_part(self.source, self.text_columns.__contains__, memory, in_table_types=has_times)


@record
class HashTask:
    index: int
    part: KeyedPart
    key: RepeatedKey
    memory: Memory
    file: Location  # for its hashes
    is_saved: bool


class Hashed(NamedTuple):
    spill: Spill | None = None
    key_bytes: float = 0.0
    kinds: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


@record
class BucketShare:
    """Some buckets of all spills, with no more of their bounds than those need."""

    spills: list[Spilled]
    is_across_data: bool

    @classmethod
    def of(cls, spills: Sequence[Spilled], key: RepeatedKey, start: int, stop: int) -> BucketShare:
        narrowed = (replace(each.spill, bounds=each.spill.bounds[:, [start, stop]]) for each in spills)
        return cls(
            [each._replace(spill=spill) for each, spill in zip(spills, narrowed, strict=True)],
            key.is_across_data,
        )


@record
class NominationTask:
    task: HashTask
    hashes: Spill
    nominations: Location
    file: Location
    buckets: int


def hash_part(engine: _HasThreads, task: HashTask) -> Hashed:
    if task.is_saved and (saved := _restored(task.file)):
        return saved
    try:
        with task.part.opened(task.memory, task.key) as part:
            shapes, findings = _key_shapes(part, task.key)
            if findings or not part.rows:
                return Hashed(findings=findings if part.rows else ())
            copies, piece_bytes = 1 if task.key.is_across_data else 2, 2 * task.memory.batch_bytes
            spill, key_bytes = steps.spill_hashes(
                KeyColumns(part, shapes, engine.threads), task.file, copies, piece_bytes
            )
    except (Unreadable, FileNotFoundError) as error:
        return Hashed(findings=(unreadable(error),))
    kinds = tuple("" if pa.types.is_null(shape.type) else kind_of(shape) for shape in shapes)
    if task.is_saved:
        index = io.BytesIO()
        np.savez(index, bounds=spill.bounds, key_bytes=key_bytes, kinds=kinds, checksum=spill.checksum())
        _index_of(task.file).write(index.getvalue())
    return Hashed(spill, key_bytes, kinds)


def _index_of(file: Location) -> Location:
    return file.parent / f"{file.name}.index"


def _restored(file: Location) -> Hashed | None:
    """None if the hashes were not saved, or are damaged."""
    if (index := _index_of(file)).is_file():
        with suppress(ValueError, LookupError, EOFError, BadZipFile, RetryableError):
            saved = np.load(io.BytesIO(index.read(limits.SIDE_FILE_BYTES)))
            if (spill := Spill(file, saved["bounds"])).checksum() == saved["checksum"]:
                return Hashed(spill, float(saved["key_bytes"]), tuple(saved["kinds"].tolist()))
    return None


def _key_shapes(part: Part, key: RepeatedKey) -> tuple[list[Shape], tuple[Finding, ...]]:
    shapes = {shape.name: shape for shape in shapes_of(part.schema)}
    findings = [
        missing_column(name, shapes, ", which is part of a key,") for name in key.names if name not in shapes
    ]
    found = [shapes[name] for name in key.names if name in shapes]
    for shape in (shape for shape in found if shape.type.num_fields):
        message = f"It holds {shape.type}, which cannot be part of a key. Name its fields instead."
        findings.append(Finding.error("wrong_type", message, column=shape.name))
    return found, tuple(findings)


def compare_hashes(engine: object, share: BucketShare) -> Any:
    return steps.repeated_hashes(share.spills, range(1), share.is_across_data)


def nominate(engine: _HasThreads, item: NominationTask) -> Spill | None:
    task, nominations = item.task, _nominations_in(item.nominations)
    # Saved hashes are quicker to read than the file, of which a nightly run then reads only a few.
    saved = (piece.view(np.uint64) for piece in item.hashes.read(range(BUCKETS)))
    if task.is_saved and not any(len(nominations.among(hashes)) for hashes in saved):
        return None
    try:
        with task.part.opened(task.memory, task.key) as part:
            reading = KeyColumns(part, _key_shapes(part, task.key)[0], engine.threads)
            return steps.spill_nominees(reading, nominations, item.file, item.buckets)
    except (Unreadable, FileNotFoundError) as error:
        raise RetryableError(f"{task.part.name} could be read once, but not again: {error}.") from None


@lru_cache(1)
def _nominations_in(file: Location) -> Nominations:
    return Nominations(np.frombuffer(zlib.decompress(file.read(limits.SIDE_FILE_BYTES)), np.uint8))


def compare_keys(most_bytes: int, engine: object, share: BucketShare) -> Any:
    return steps.repeated_rows(share.spills, 0, share.is_across_data, most_bytes)
