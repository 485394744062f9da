"""`--resume`: each finished file's result, kept for as long as nothing that it depends on changes."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter

from datacheck import limits
from datacheck._version import __version__
from datacheck.check.result import FileResult
from datacheck.inputs.discovery import DataFile
from datacheck.parquet.decoder import identity
from datacheck.plan.contract import Contract
from datacheck.run.engine import Job
from datacheck.run.growth import Extents, extents_of, still_stands
from datacheck.schema.vocabulary import file_fingerprint
from datacheck.storage import Location, Source

FORMAT = 1
_CHECKSUM = b',"checksum":"'
_LARGEST_PACK = 64 * limits.MIB
_OURS = re.compile(r"[0-9a-f]{32}\.(json|all|[0-9a-f]{16}\.rows)|\.[0-9a-f]{32}\.draft")


@dataclass
class _SavedResult:
    version: int
    scanned: FileResult
    rows_bytes: int  # the size of its quarantine file, kept beside it
    rows_digest: str = ""
    vocabularies: Extents = field(default_factory=dict)  # as they were when it was scanned

    def serves(self, key: str, contract: Contract) -> bool:
        is_of_key = self.scanned.key == _result_key(key, self.vocabularies)
        return is_of_key and still_stands(self.scanned, self.vocabularies, contract)


def _result_key(key: str, vocabularies: Extents) -> str:
    """A file that is scanned again after growth has another key, so its earlier output does not stay."""
    return _digest([key, repr(vocabularies)]) if vocabularies else key


@cache
def _entries() -> TypeAdapter[_SavedResult]:
    return TypeAdapter(_SavedResult)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def listed_key(job: Job, part: DataFile) -> str | None:
    """What a result depends on, where the listing or a table's log tells that without a request."""
    if part.location.is_local or not (part.location.lists_etags or part.is_of_table):
        return None
    return _key(job, part, [_reading(part), part.size, part.version])


def opened_key(job: Job, part: DataFile, source: Source) -> str:
    if part.format:
        return _key(job, part, [_reading(part), part.version, source.stamp])
    return _key(job, part, identity(source))


def _reading(part: DataFile) -> str:
    """All that says how the file is read."""
    return repr(part.format)


def _key(job: Job, part: DataFile, content: object) -> str:
    repeats = [(key.reason, hashlib.sha256(key.repeats).hexdigest()) for key in part.repeats]
    options = job.profile, job.repair, job.quarantine is not None, repeats
    return _digest([__version__, job.contracts[part.root].fingerprint, options, part.name, content])


class State:
    """The saved result of one part."""

    def __init__(self, job: Job, part: DataFile, key: str, listed: Container[str] | None = None) -> None:
        """`listed` has the names in the state's folder, which saves asking for one that is not there."""
        assert job.state is not None
        self._key, self._file = key, job.state / f"{_stem(part)}.json"
        self._contract = job.contracts[part.root]
        may_be_there = listed is None or self._file.name in listed
        self._content = self._file.read_if_there(limits.SIDE_FILE_BYTES) if may_be_there else b""

    def restore(self, quarantine: Location | None) -> FileResult | None:
        """The result, with its quarantined rows put in place. What is damaged or outdated is scanned anew."""
        entry = _parsed(self._content, checked=True)
        if entry is None or not entry.serves(self._key, self._contract):
            return None
        if entry.rows_bytes and quarantine:
            rows = self._rows_file(entry.scanned.key)
            if rows.info().size != entry.rows_bytes or file_fingerprint(rows) != entry.rows_digest:
                return None
            rows.copy_to(quarantine)
        entry.scanned.resumed = True
        return entry.scanned

    def save(self, scanned: FileResult, quarantine: Location | None) -> None:
        earlier, vocabularies = (
            _parsed(self._content, checked=False),
            extents_of(self._contract, scanned.types),
        )
        scanned.key = _result_key(self._key, vocabularies)
        entry = _SavedResult(FORMAT, scanned, 0, vocabularies=vocabularies)
        if quarantine and scanned.result.bad + scanned.result.repaired:
            quarantine.copy_to(self._rows_file(scanned.key))
            entry.rows_bytes, entry.rows_digest = quarantine.info().size, file_fingerprint(quarantine)
        self._file.write(_serialized(entry))
        if earlier and earlier.rows_bytes and earlier.scanned.key != scanned.key:
            self._rows_file(earlier.scanned.key).delete()

    def _rows_file(self, key: str) -> Location:
        return self._file.parent / self._file.name.replace(".json", f".{key[:16]}.rows")


class Pack:
    """A copy of a data set's saved results in one file, for a store where each read is a slow request.

    It is written when a scan ends. A result that it lacks is looked for in the part's own file.
    """

    def __init__(self, job: Job, data: Sequence[Location]) -> None:
        assert job.state is not None
        self._job, self.file = job, job.state / f"{_digest(sorted(map(str, data)))}.all"
        lines = self.file.read_if_there(limits.SIDE_FILE_BYTES).splitlines()
        self._earlier = {
            key.decode("latin-1"): rest for key, _, rest in (each.partition(b" ") for each in lines)
        }
        self._kept: dict[str, bytes] = {}
        self._kept_bytes = 0
        self._served: dict[str, Extents] = {}

    def result_of(self, part: DataFile) -> FileResult | None:
        """Its quarantined rows are not put in place."""
        key = listed_key(self._job, part) or ""
        entry = _parsed(self._earlier.get(key, b""), checked=True)
        if entry is None or not entry.serves(key, self._job.contracts[part.root]):
            return None
        self._served[key] = entry.vocabularies
        return replace(entry.scanned, resumed=True)

    def keep(self, part: DataFile, scanned: FileResult) -> None:
        if (key := listed_key(self._job, part)) is None:
            return
        served = self._served.get(key) if scanned.resumed else None
        vocabularies = served or extents_of(self._job.contracts[part.root], scanned.types)
        if scanned.key == _result_key(key, vocabularies):
            line = _serialized(_SavedResult(FORMAT, replace(scanned, resumed=False), 0, "", vocabularies))
            if self._kept_bytes + len(line) <= _LARGEST_PACK:
                self._kept[key] = line
                self._kept_bytes += len(line)

    def save(self) -> None:
        if self._kept != self._earlier:
            self.file.write(b"\n".join(b"%s %s" % (key.encode(), line) for key, line in self._kept.items()))


def _serialized(entry: _SavedResult) -> bytes:
    return _with_checksum(_entries().dump_json(entry).removesuffix(b"}"))


def _parsed(content: bytes, *, checked: bool) -> _SavedResult | None:
    if not content or (checked and content != _with_checksum(content.rpartition(_CHECKSUM)[0])):
        return None
    try:
        return _entries().validate_json(content)
    except ValueError:
        return None


def _with_checksum(unclosed: bytes) -> bytes:
    """Close a JSON object with a last key that holds the digest of all before it."""
    return unclosed + _CHECKSUM + hashlib.sha256(unclosed).hexdigest().encode() + b'"}'


def _stem(part: DataFile) -> str:
    return _digest(str(part.location))


def others_in(state: Location, parts: Iterable[DataFile], pack: Pack | None) -> list[Location]:
    """The results of files that are no longer part of the data set."""
    stems = {*map(_stem, parts), *([pack.file.name[:32]] if pack else [])}
    return [state / name for name in state.files() if _OURS.fullmatch(name) and name[:32] not in stems]
