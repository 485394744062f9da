"""The search for repeated keys. It comes before the scan, which then sets those rows aside."""

from __future__ import annotations

import hashlib
import math
import tempfile
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from datacheck._version import __version__
from datacheck.columns.row_sets import RowBitmap, unpack_rows
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, for_each_file
from datacheck.keys.steps import BUCKETS, Nominations, Spilled
from datacheck.memory import Memory
from datacheck.parquet.row_sizes import runs_within
from datacheck.records import record
from datacheck.rules.keys import RepeatedKey
from datacheck.run.key_tasks import (
    BucketShare,
    Hashed,
    HashTask,
    KeyedPart,
    NominationTask,
    compare_hashes,
    compare_keys,
    hash_part,
    nominate,
)
from datacheck.storage import Location, locate

_BATCHES_A_TASK = 4  # of hashes or keys that one task holds
_FILES_NAMED = 20


# As a run's `workers.map`: each item with the result of the work on it, in any order.
Map = Callable[[Callable[[Any, Any], Any], Iterable[Any]], Iterable[tuple[Any, Any]]]


@record
class KeySearch:
    """`scratch` is for this run alone, and `saved` keeps each file's hashes for the next."""

    map: Map
    memory: Memory
    scratch: Location
    saved: Location | None = None

    def run(self, keys: Sequence[RepeatedKey], parts: Sequence[KeyedPart]) -> KeyResults:
        """`parts` are in the order of their rows."""
        results = KeyResults([[] for _ in parts], [], set())
        for key in keys:
            if key.is_across_data and len({part.data for part in parts}) < 2:
                message = "`disjoint` compares each DATA with those before it, and only one was given."
                results.findings.append(Finding.warning("ambiguous_declaration", message, column=key.column))
                continue
            for index, rows in self._repeats(key, parts, results).items():
                results.rules[index].append(replace(key, repeats=rows.packed()))
        return results

    def _repeats(
        self, key: RepeatedKey, parts: Sequence[KeyedPart], results: KeyResults
    ) -> dict[int, RowBitmap]:
        most_bytes = _BATCHES_A_TASK * self.memory.batch_bytes
        tasks = [
            HashTask(index, part, key, self.memory, *self._hash_file(key, part))
            for index, part in enumerate(parts)
        ]
        results.saved.update(task.file.name for task in tasks if task.is_saved)
        hashed = {task.index: result for task, result in self.map(hash_part, tasks)}
        if findings := list(_findings(key, parts, hashed)):
            results.findings.extend(findings)
            return {}
        spills = [
            Spilled(at, parts[at].data, each.spill) for at, each in sorted(hashed.items()) if each.spill
        ]
        if not spills:
            return {}

        sizes = sum(np.diff(each.spill.bounds).sum(axis=0) for each in spills)
        edges = np.cumsum([0, *runs_within(np.asarray(sizes), most_bytes)]).tolist()
        nominations, noted, repeats = Nominations(), 0, 0
        for _, (prefixes, count) in self.map(
            compare_hashes, (BucketShare.of(spills, key, *ends) for ends in pairwise(edges))
        ):
            nominations.note(prefixes)
            noted, repeats = noted + len(prefixes), repeats + count
        if not noted:
            return {}

        (nominated := self._scratch_file()).write(zlib.compress(nominations.folded(noted).bits.data, 1))
        key_bytes = max(each.key_bytes for each in hashed.values()) + 16  # with its offset and its row
        buckets = min(BUCKETS, math.ceil(4 * repeats * key_bytes / most_bytes))
        second = (
            NominationTask(tasks[each.part], each.spill, nominated, self._scratch_file(), buckets)
            for each in spills
        )
        nominees = sorted(
            (
                Spilled(item.task.index, item.task.part.data, spill)
                for item, spill in self.map(nominate, second)
                if spill
            ),
            key=lambda each: each.part,
        )
        rows: dict[int, RowBitmap] = defaultdict(RowBitmap)
        shares = (BucketShare.of(nominees, key, at, at + 1) for at in range(buckets))
        for _, found in self.map(partial(compare_keys, most_bytes // 2), shares):
            for index, packed in found:
                rows[index].add(unpack_rows(packed))
        return rows

    def _scratch_file(self) -> Location:
        return self.scratch / f"{uuid.uuid4().hex}.keys"

    def _hash_file(self, key: RepeatedKey, part: KeyedPart) -> tuple[Location, bool]:
        if self.saved is None or not isinstance(file := part.source, DataFile):
            return self._scratch_file(), False
        identity = __version__, key.names, key.reason, sorted(part.text_columns), str(file.location)
        digest = hashlib.sha256(repr((identity, file.size, file.version, file.format)).encode()).hexdigest()
        return self.saved / f"{digest[:32]}.keys", True


class KeyResults(NamedTuple):
    rules: list[list[RepeatedKey]]  # for each part, those that it breaks, with its rows in them
    findings: list[Finding]
    saved: set[str]  # the names of the saved files that are still of use


@contextmanager
def scratch_folder(within: Location | None) -> Iterator[Location]:
    """In an output's staging folder, which a cluster shares and which a later run tidies after a kill."""
    if within is None:
        with tempfile.TemporaryDirectory(prefix="datacheck-") as folder:
            yield locate(folder)
    else:
        yield within / "keys"
        (within / "keys").delete_folder()


def _findings(key: RepeatedKey, parts: Sequence[KeyedPart], hashed: dict[int, Hashed]) -> Iterator[Finding]:
    """Those that keep the keys from being compared."""
    files_of: dict[Finding, list[str]] = defaultdict(list)
    first_of: dict[str, dict[str, str | None]] = defaultdict(dict)  # by column and kind
    for index, each in sorted(hashed.items()):
        name = parts[index].name
        for finding in each.findings:
            files_of[finding] += [name] if name else []
        for column, kind in zip(key.names, each.kinds, strict=False):
            first_of[column].setdefault(kind, name)
    for finding, files in files_of.items():
        yield from for_each_file(finding, files, _FILES_NAMED) if files else [finding]
    for column, kinds in first_of.items():
        if len(uses := [f"{kind} in {name}" for kind, name in kinds.items() if kind]) > 1:
            message = f"It holds {', but '.join(uses)}, so the keys cannot be compared."
            yield Finding.error("wrong_type", message, column=column)
