"""`--resume`: each finished file's result, kept for as long as nothing that it depends on changes."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from pydantic import TypeAdapter

from datacheck import limits
from datacheck._version import __version__
from datacheck.check.result import FileResult
from datacheck.inputs.discovery import DataFile
from datacheck.parquet.decoder import identity
from datacheck.run.engine import Job
from datacheck.schema.vocabulary import file_fingerprint
from datacheck.storage import Location, Source

FORMAT = 1
_CHECKSUM = b',"checksum":"'
_OURS = re.compile(r"[0-9a-f]{32}\.(json|[0-9a-f]{16}\.rows)|\.[0-9a-f]{32}\.draft")


@dataclass
class _SavedResult:
    version: int
    scanned: FileResult
    rows_bytes: int  # the size of its quarantine file, kept beside it
    rows_digest: str = ""


@cache
def _entries() -> TypeAdapter[_SavedResult]:
    return TypeAdapter(_SavedResult)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


class State:
    """The saved result of one part."""

    def __init__(self, job: Job, part: DataFile, source: Source) -> None:
        assert job.state is not None
        options = job.profile, job.repair, job.quarantine is not None
        content = [repr(part.format), part.version, source.stamp] if part.format else identity(source)
        self._key = _digest([__version__, job.contracts[part.root].fingerprint, options, part.name, content])
        self._file = job.state / f"{_stem(part)}.json"

    def restore(self, quarantine: Location | None) -> FileResult | None:
        """The result, with its quarantined rows put in place. What is damaged or outdated is scanned anew."""
        if (entry := self._read(checked=True)) is None or entry.scanned.key != self._key:
            return None
        if entry.rows_bytes and quarantine:
            rows = self._rows_file(self._key)
            if rows.info().size != entry.rows_bytes or file_fingerprint(rows) != entry.rows_digest:
                return None
            rows.copy_to(quarantine)
        entry.scanned.resumed = True
        return entry.scanned

    def save(self, scanned: FileResult, quarantine: Location | None) -> None:
        earlier, scanned.key = self._read(checked=False), self._key
        entry = _SavedResult(FORMAT, scanned, 0)
        if quarantine and scanned.result.bad + scanned.result.repaired:
            quarantine.copy_to(self._rows_file(self._key))
            entry.rows_bytes, entry.rows_digest = quarantine.info().size, file_fingerprint(quarantine)
        self._file.write(_with_checksum(_entries().dump_json(entry).removesuffix(b"}")))
        if earlier and earlier.rows_bytes and earlier.scanned.key != self._key:
            self._rows_file(earlier.scanned.key).delete()

    def _read(self, *, checked: bool) -> _SavedResult | None:
        content = self._file.read(limits.SIDE_FILE_BYTES) if self._file.is_file() else b""
        if checked and content != _with_checksum(content.rpartition(_CHECKSUM)[0]):
            return None
        try:
            return _entries().validate_json(content)
        except ValueError:
            return None

    def _rows_file(self, key: str) -> Location:
        return self._file.parent / self._file.name.replace(".json", f".{key[:16]}.rows")


def _with_checksum(unclosed: bytes) -> bytes:
    """Close a JSON object with a last key that holds the digest of all before it."""
    return unclosed + _CHECKSUM + hashlib.sha256(unclosed).hexdigest().encode() + b'"}'


def _stem(part: DataFile) -> str:
    return _digest(str(part.location))


def forget_others(state: Location, parts: Iterable[DataFile]) -> None:
    """Drop the results of files that are no longer part of the data set."""
    stems = set(map(_stem, parts))
    for name in state.files():
        if _OURS.fullmatch(name) and name[:32] not in stems:
            (state / name).delete()
