"""The task for several small files. Opening one with pyarrow takes longer than screening all its pages.

So pyarrow opens only the first, and the screen reads those whose footers differ from its own only in their
row groups. A file that the screen does not clear whole is then scanned as usual.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby

import pyarrow as pa

from datacheck.check.result import FileResult
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.side_files import Footprint
from datacheck.parquet.decoder import Unreadable
from datacheck.run.engine import Engine
from datacheck.run.files import scan_part, stored_types
from datacheck.storage import open_source
from datacheck.storage.partitions import typed
from datacheck.storage.source import local_stamp

_FEWEST_ALIKE = 3  # with fewer, opening the first costs more than the others save


def scan_parts(engine: Engine, parts: Sequence[DataFile]) -> list[FileResult]:
    results = []
    for _, group in groupby(parts, partial(_kind_of, engine)):
        alike, cleared = list(group), {}
        if len(alike) >= _FEWEST_ALIKE and _may_be_cleared(engine, alike[0]):
            with suppress(Unreadable, FileNotFoundError):  # The usual scan reports those.
                cleared = _cleared(engine, alike)
        results += [cleared.get(part.name) or scan_part(engine, part) for part in alike]
    return results


def _kind_of(engine: Engine, part: DataFile) -> object:
    """Files with the same footer have the same plan only if they are equal in this too."""
    is_text = engine.job.contracts[part.root].declares_text
    partition = [(key, _type_of(text, is_text(key))) for key, text in part.partition]
    return part.root, partition, _may_be_cleared(engine, part)


@lru_cache(1 << 10)
def _type_of(text: str | None, is_text: bool) -> pa.DataType:
    return typed(text, as_text=is_text).type


def _may_be_cleared(engine: Engine, part: DataFile) -> bool:
    is_plain = part.format is None and part.location.is_local and not part.repeats
    return is_plain and bool(part.version) and engine.job.state is None


def _cleared(engine: Engine, alike: Sequence[DataFile]) -> dict[str, FileResult]:
    """The results of the cleared files, by name.

    A file that has changed since it was listed is noticed when DATA is listed again.
    """
    engine.watch.check()
    with open_source(alike[0].location) as source, engine.open(alike[0], source) as first:
        assert isinstance(first, ParquetPart)
        names = tuple(first.file.names)
        if not first.rows or any(key in names for key, _ in alike[0].partition):
            return {}
        scanner = engine.scanner_for(alike[0], first)
        answers = scanner.clear_files(first, {part.location.path: part.size for part in alike})
    types, cleared = stored_types(scanner.plan), {}
    for part, answer in zip(alike, answers, strict=True):
        if answer:
            result, group_rows = answer
            footprint, stamp = Footprint(tuple(group_rows), names), local_stamp(part.size, *part.version[:2])
            cleared[part.name] = FileResult(result, scanner.findings, types, footprint, stamp)
            engine.watch.on_rows(part.name, result.rows, 0, 1.0)
    return cleared
