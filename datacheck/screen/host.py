"""The screen on the CPU: one call into the extension for each row group."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.counting import sum_of_terms
from datacheck.limits import MIB
from datacheck.memory import BATCH_BYTES, Memory
from datacheck.records import record
from datacheck.screen.base import Bytes, ClearedFile, GateCounts, Left, Outcome, Screen, Suspects, Target
from datacheck.screen.chunks import CODECS, find_chunks, may_be_early_arrow
from datacheck.screen.extension import native
from datacheck.screen.plan import KINDS, ColumnPlan, ScreenPlan, plan_layout
from datacheck.screen.values import TextTest, ValueTest
from datacheck.storage import Source

# In the order of `Side`, `LinkKind`, `Physical` and `Meaning` in native/host/plan.h.
_SIDES = (None, "left", "right")
_LINK_KINDS = ("same_length", "sum", "offsets")
_PHYSICAL = ("BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
_MEANINGS = ("number", "text", "opaque")

_CODEC_NAMES = {number: "lz4_raw" if name == "LZ4" else name for name, number in CODECS.items()}
_KEPT_BATCHES = 4  # a thread that cuts decodes no batches, and keeps pages in their place


def host_screen(memory: Memory | None = None) -> Screen | None:
    """None where the package was installed without a compiler."""
    return None if native is None else HostScreen(kept_bytes=_KEPT_BATCHES * (memory or Memory()).batch_bytes)


def rows_worth_cutting(rows: int) -> int:
    """With more than this many of some rows to take, decoding them all is quicker. See docs/screen.md."""
    return min(max(rows // 10, 16), 1 << 17)


@record
class HostScreen:
    read_size: int = MIB
    waiting_rows: int = 1 << 22  # how far linked columns may get ahead of each other, over all links
    portable: bool = False  # do without the vector instructions that only some processors have
    most_candidates: Callable[[int], int] = rows_worth_cutting  # in a chunk of so many rows
    kept_bytes: int = _KEPT_BATCHES * BATCH_BYTES  # of a dirty row group's expanded pages, for the cut

    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> HostFileScreen:
        return HostFileScreen(self, plan_layout(schema, targets, tests_tokens=True))


class HostFileScreen:
    def __init__(self, settings: HostScreen, layout: ScreenPlan) -> None:
        self._settings = settings
        self._layout = layout
        self._columns = {name: _native_column(column, layout) for name, column in layout.columns.items()}

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        settings = self._settings
        chunks, left = find_chunks(self._layout, footer, group, file, skip)
        results = native.screen_group(
            [self._columns[name] for name in chunks],
            list(chunks.values()),
            native_file(file),
            this_thread.buffers,
            settings.read_size,
            settings.waiting_rows,
            settings.most_candidates(next((chunk.rows for chunk in chunks.values()), 0)),
            settings.kept_bytes,
            settings.portable,
        )
        outcome = Outcome(left=left)
        for name, result in zip(chunks, results, strict=True):
            if result.verdict:
                left[name] = Left.of_verdict(result.verdict)
            else:
                _record(self._layout.columns[name], result, outcome)
        return outcome

    def clear_files(
        self, like: Source, footer: pq.FileMetaData, files: Mapping[str, int]
    ) -> list[ClearedFile]:
        """Of local files, given by path with their sizes, without pyarrow opening them.

        A file can be cleared only if its footer differs from that of `like` in its row groups alone.
        """
        settings, names = self._settings, list(self._columns)
        if self._layout.left or may_be_early_arrow(footer):
            return [[]] * len(files)
        gated = [name for name, column in self._layout.columns.items() if column.question]
        cleared = native.clear_files(
            list(self._columns.values()),
            like.read(like.size - footer.serialized_size - 8, footer.serialized_size),
            footer.num_columns,
            list(map(os.fsencode, files)),
            list(files.values()),
            native_file(like),
            this_thread.buffers,
            settings.read_size,
            settings.waiting_rows,
            settings.portable,
        )

        def outcome_of(items: list[int], counts: list[native.Counts]) -> Outcome:
            answers = dict(zip(gated, map(_gate_counts, counts), strict=True)) if gated else {}
            return Outcome(dict(zip(names, items, strict=True)), counts=answers)

        return [[(rows, outcome_of(items, counts)) for rows, items, counts in groups] for groups in cleared]


def _record(column: ColumnPlan, result: native.Screened, outcome: Outcome) -> None:
    outcome.trails[column.leaf.index] = result
    if candidates := result.candidates:
        rows = np.frombuffer(candidates, np.uint32).astype(np.int64)
        outcome.narrowed[column.name] = Suspects(result.items, rows)
    else:
        outcome.cleared[column.name] = result.items
    # A suspect may be too wide for its type, and was then counted as another number than pyarrow reads.
    if column.question and not (candidates and column.leaf.is_widened):
        outcome.counts[column.name] = _gate_counts(result.counts)


def _gate_counts(counts: native.Counts) -> GateCounts:
    values, matches, finite, terms = counts
    return GateCounts(values, matches, finite, sum_of_terms(terms))


def native_file(file: Bytes) -> native.File:
    """The extension reads a local file itself, so that it need not wait for the GIL."""
    descriptor = file.descriptor if isinstance(file, Source) else None
    return -1 if descriptor is None else descriptor, file.read_into, this_thread.expand


class _ThreadState(threading.local):
    """Kept from one row group to the next, and freed with its thread."""

    def __init__(self) -> None:
        self._codecs: dict[int, pa.Codec] = {}
        if native is not None:
            self.buffers = native.Buffers()

    def expand(self, codec: int, stored: memoryview, size: int) -> memoryview | None:
        """With the very codec that would decode the page, so that both refuse the same streams."""
        try:
            return memoryview(self._codec(codec).decompress(stored, size))
        except (pa.ArrowException, OSError):
            return None

    def compress(self, codec: int, expanded: memoryview) -> bytes:
        stored: bytes = self._codec(codec).compress(expanded, asbytes=True)
        return stored

    def _codec(self, number: int) -> pa.Codec:
        if number not in self._codecs:
            self._codecs[number] = pa.Codec(_CODEC_NAMES[number])
        return self._codecs[number]


this_thread = _ThreadState()


def _native_column(plan: ColumnPlan, layout: ScreenPlan) -> native.Column:
    leaf, values = plan.leaf, plan.values
    column = native.Column(
        leaf=(
            leaf.index,
            _PHYSICAL.index(leaf.physical_type),
            leaf.width,
            leaf.element_levels,
            leaf.value_level,
        ),
        meaning=_MEANINGS.index(leaf.meaning),
        kind=KINDS.index(leaf.kind),
        refused_levels=sum(1 << level for depth in plan.not_null for level in leaf.null_levels(depth)),
        lengths=plan.lengths,
        links=[
            (
                layout.columns[link.other].leaf.index,
                _LINK_KINDS.index(link.kind),
                link.include_last,
                link.allow_empty,
            )
            for link in plan.links
        ],
        fork=plan.fork,
        most_dictionary_entries=leaf.most_dictionary_entries,
    )
    if isinstance(values, TextTest):
        column.test_texts(values.members.arrays, [_bytes_of(text) for text in values.allow])
    elif isinstance(values, ValueTest) and values.can_refuse:
        table = None if values.members is None else values.members.table
        column.test_numbers(
            plan.bits(values.low),
            plan.bits(values.high),
            values.whole,
            values.accepts_nan,
            [plan.bits(value) for value in values.allow],
            None if table is None else (table.slots, table.shift),
        )
    if padding := plan.padding:
        value = padding.value
        number, text = (0, _bytes_of(value)) if isinstance(value, str) else (plan.bits(value), b"")
        column.test_padding(number, text, _SIDES.index(padding.side), padding.least_ids)
    for test in plan.token_tests:
        ids, mask = (layout.columns[name].leaf.index if name else None for name in (test.ids, test.mask))
        column.test_tokens(test.kind, ids or 0, mask, test.token, test.number, test.flag)
    if question := plan.question:
        wanted = set(question.matching)
        numbers = [plan.bits(value) for value in wanted if not isinstance(value, str)]
        column.count(
            numbers, [_bytes_of(value) for value in wanted if isinstance(value, str)], question.total
        )
    return column


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # as `text_scalar` does for the rules
