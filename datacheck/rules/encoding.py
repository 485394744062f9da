"""`encodes`: each id is the one that the mapping gives the raw value beside it."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import NO_ITEMS, Array, Column, Columns, Indices
from datacheck.columns.lists import runs_of, sum_lists
from datacheck.columns.shape import Shape, is_text, number_type, stored_type
from datacheck.columns.texts import values_as_text
from datacheck.findings import Finding
from datacheck.records import record
from datacheck.rules.base import Marks, Rule
from datacheck.rules.binding import Binding, Side, missing_column
from datacheck.rules.evidence import Evidence, span_of
from datacheck.rules.lengths import SameLength
from datacheck.schema.encoder import Encoder, encoder_of
from datacheck.schema.mapping import ABSENT, as_text

# The signs of a wrong id, beside those of `evidence.Sign`.
UNKNOWN_VALUE, STORED_AS_UNSEEN = "unknown_value", "stored_as_unseen"

_SHOWN_OF_A_VALUE = 60  # characters


@record
class _BesideRaw(Rule):
    """A list of ids may be longer than its list of raw values, by padding at one end."""

    raw: str
    padding: int | None
    side: Side | None

    @property
    def reads(self) -> tuple[str, ...]:
        return self.column, self.raw

    def _starts(self, ids: Column, raw: Column) -> tuple[Indices, Array]:
        """Where the ids of each row's raw values start, and whether the rest of the row is padding."""
        starts, excess = ids.offsets[0][:-1].astype(np.int64), ids.lengths() - raw.lengths()
        fits, longer = excess == 0, np.flatnonzero(excess > 0)
        is_padding = ids.values == self.padding
        if ids.valid[1] is not None:
            is_padding &= ids.valid[1]

        def is_padded_from(firsts: Array) -> Array:
            items, bounds = runs_of(firsts, excess[longer])
            return sum_lists(is_padding[items], bounds) == excess[longer]

        on_right = is_padded_from(ids.offsets[0][longer + 1] - excess[longer]) & (self.side != "left")
        on_left = is_padded_from(starts[longer]) & (self.side != "right") & ~on_right
        fits[longer] = on_right | on_left
        starts[longer] += excess[longer] * on_left
        return starts, fits


@record
class PaddedLength(_BesideRaw):
    """Marks rows whose ids are not as many as their raw values, even without the padding."""

    def offenders(self, columns: Columns) -> Indices:
        ids, raw = columns[self.column], columns[self.raw]
        is_bad = ~self._starts(ids, raw)[1]
        for valid in ids.valid[0], raw.valid[0]:
            is_bad &= True if valid is None else valid
        return np.flatnonzero(is_bad)

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return from_numpy(columns[self.column].lengths()[marks.rows]).cast(pa.string())


@record
class WrongId(_BesideRaw):
    """Marks ids that are not their raw value's. It abstains outside the vocabulary and on uneven lists."""

    encoder: Encoder
    passes_over: int | None  # the declared padding of a list

    def offenders(self, columns: Columns) -> Indices:
        ids, raw = columns[self.column], columns[self.raw]
        stored, values, has_value = ids.values, raw.values, raw.valid[-1]
        if pairs := self._pairs(ids, raw):
            stored, values = stored[pairs[0]], _take(values, pairs[1])
            has_value = None if has_value is None else has_value[pairs[1]]
        if not len(stored):
            return NO_ITEMS
        with np.errstate(invalid="ignore"):
            is_sound = self.encoder.mapping.confirms(values, stored.astype(np.int64, copy=False))
        doubted = np.flatnonzero(~is_sound if has_value is None else ~(is_sound & has_value))
        items, partners = (pairs[0][doubted], pairs[1][doubted]) if pairs else (doubted, doubted)
        is_judged = self._is_judged(ids, items)
        items, partners = items[is_judged], partners[is_judged]
        if not len(items):
            return NO_ITEMS
        is_right = self.encoder.accepts(_texts(raw, partners), ids.values[items].astype(np.int64))
        return np.compress(~is_right, items)

    def _is_judged(self, ids: Column, items: Indices) -> Array:
        stored = ids.values[items]
        is_judged = self.encoder.is_member(stored)
        if ids.valid[-1] is not None:
            is_judged &= ids.valid[-1][items]
        return is_judged if self.passes_over is None else is_judged & (stored != self.passes_over)

    def _pairs(self, ids: Column, raw: Column) -> tuple[Indices, Indices] | None:
        """The ids that have a raw value, and those values. None if they all line up."""
        if all(map(np.array_equal, ids.offsets, raw.offsets)):
            return None
        ours = theirs = np.arange(ids.rows)
        for depth in range(ids.depth):
            counts = raw.lengths(depth)[theirs]
            if self.padding is None:
                starts, fits = ids.offsets[depth][ours], ids.lengths(depth)[ours] == counts
            else:
                starts, fits = self._starts(ids, raw)
            ours = runs_of(starts[fits], counts[fits])[0]
            theirs = runs_of(raw.offsets[depth][theirs[fits]], counts[fits])[0]
        return ours, theirs

    def _raw_values(self, items: Indices, columns: Columns) -> pa.Array:
        pairs = self._pairs(columns[self.column], columns[self.raw])
        return _texts(columns[self.raw], pairs[1][np.searchsorted(pairs[0], items)] if pairs else items)

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        values, mapping = self._raw_values(marks.items, columns), self.encoder.mapping
        stored = values_as_text(columns[self.column], marks.items).to_pylist()
        shown = []
        for id, value, place in zip(stored, values.to_pylist(), mapping.places_of(values), strict=True):
            if value is None:
                shown.append(f"{id} for null")
                continue
            right = "is not mapped" if place == ABSENT else f"has {mapping.ids[place]}"
            shown.append(f"{id} for {value.decode(errors='replace')[:_SHOWN_OF_A_VALUE]!r}, which {right}")
        return pa.array(shown, pa.string())

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        """Its span is that of the stored ids less the right ones."""
        items, mapping = self.all_marked(marks, columns), self.encoder.mapping
        places = mapping.places_of(self._raw_values(items, columns))
        stored = columns[self.column].values[items].astype(np.int64)[places != ABSENT]
        unseen = int(np.count_nonzero(self.encoder.is_unseen(stored)))
        signs = Counter({UNKNOWN_VALUE: len(items) - len(stored), STORED_AS_UNSEEN: unseen})
        return Evidence(span=span_of(stored - mapping.ids[places[places != ABSENT]]), signs=+signs)


def _take(values: Array, items: Indices) -> Array:
    return values[items] if isinstance(values, np.ndarray) else values.take(from_numpy(items))


def _texts(raw: Column, items: Indices) -> pa.Array:
    values, valid = _take(raw.values, items), raw.valid[-1]
    if valid is None:
        return as_text(values)
    return as_text(values).take(from_numpy(np.arange(len(items)), ~valid[items]))


def bind(column: Binding) -> None:
    name, shape = column.spec.encodes, column.shape
    if not name:
        return
    if name not in column.shapes:
        column.findings.append(missing_column(name, column.shapes, f", which {shape.name!r} encodes,"))
        return
    raw = column.shapes[name]
    if not column.has_values or number_type(shape.type) is None:  # The vocabulary refuses other types.
        return
    if pa.types.is_null(raw.type) and raw.depth != shape.depth:
        return
    if raw.depth != shape.depth or not _can_be_raw(raw):
        message = (
            f"It is stored as {stored_type(raw)}, but {shape.name!r}, which encodes it, "
            f"is {stored_type(shape)}. Each id needs one string, number or date beside it."
        )
        column.findings.append(Finding.error("wrong_type", message, column=name))
        return
    declaration = next(each for each in column.declarations if each.source == column.source)
    encoder = encoder_of(declaration, shape.name, of_numbers=number_type(raw.type) is not None)

    declared = column.spec.padding
    passes_over = declared.id if declared and isinstance(declared.id, int) and shape.depth else None
    padding = next(iter(encoder.categories.padding), None) if passes_over is None else passes_over
    beside = {"raw": name, "padding": padding if shape.depth == 1 else None}
    beside["side"] = declared.side if declared else None
    if beside["padding"] is not None:
        column.add(PaddedLength, "length_mismatch", 0, f"as long as {name}, but for padding", **beside)
    else:
        for depth in range(shape.depth):
            column.add(SameLength, "length_mismatch", depth, f"as long as {name}", other=name)
    words = f"the id that {encoder.file.name} gives {name}"
    column.add(WrongId, "wrong_id", shape.depth, words, encoder=encoder, passes_over=passes_over, **beside)


def _can_be_raw(raw: Shape) -> bool:
    others = pa.types.is_date, pa.types.is_timestamp, pa.types.is_decimal, pa.types.is_null
    return is_text(raw.type) or number_type(raw.type) is not None or any(test(raw.type) for test in others)
