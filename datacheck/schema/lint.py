"""The faults of a declaration that show without any data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from datacheck.errors import SchemaError
from datacheck.findings import Finding
from datacheck.schema.declaration import Declaration
from datacheck.schema.empty_keys import empty_keys
from datacheck.schema.spec import ColumnSpec, RepairSpec
from datacheck.schema.vocabulary import Vocabulary

# A raw value such as <pad>, [UNK] or "" is only a name for its reserved id.
_PLACEHOLDER = re.compile(r"(?i)[<\[_].*[>\]_]|\W*(pad|padding|unk|unknown|unseen|oov|other|null|none)?\W*")


def lint(declaration: Declaration) -> Iterator[Finding]:
    yield from declaration.findings
    yield from empty_keys(declaration)
    for name in declaration.standalone_keys:
        if (spec := declaration.column(name)) is not None:
            yield from lint_column(declaration, name, spec)


def lint_column(declaration: Declaration, name: str, spec: ColumnSpec) -> Iterator[Finding]:
    vocabulary = declaration.vocabulary_of(name)
    _refuse_bad_replacements(declaration.source, name, spec, vocabulary)
    if spec.share and spec.share.of == ("unseen",):
        counted_values(declaration, name, spec)
    # Without data, a stand-in lies beneath `extends: auto`, and it has no category files.
    if spec.encodes and (declaration.merlin_file or name not in declaration.categories):
        from datacheck.schema.encoder import encoder_of

        encoder_of(declaration, name)
    if vocabulary is None:
        return
    yield from _shared_ids(name, vocabulary)
    if spec.vocabulary and spec.vocabulary.num_buckets and spec.vocabulary.freq_threshold is None:
        message = (
            "Give `freq_threshold` beside `num_buckets`. If Categorify had neither it nor max_size, give 0: "
            f"it then hashed every value, and the table has fewer rows than the {vocabulary.size:,} admitted."
        )
        yield Finding.warning("ambiguous_declaration", message, column=name)
    if repeated := vocabulary.repeated:
        where = vocabulary.file.name if vocabulary.file else "its vocabulary"
        message = (
            f"{where} lists {', '.join(map(repr, repeated))} more than once, "
            "so its size is not its number of members."
        )
        yield Finding.error("duplicate_member", message, column=name)
    if spec.padding and spec.padding.id not in vocabulary and spec.padding.id not in (spec.allow or ()):
        message = (
            f"The padding id {spec.padding.id!r} is not in the vocabulary ({vocabulary}). "
            "Give the table a row for it, or list it under `allow` if the trainer never looks it up."
        )
        yield Finding.error("padding_outside_vocabulary", message, column=name)
    yield from _too_narrow_types(name, spec, vocabulary)


def _shared_ids(name: str, vocabulary: Vocabulary) -> Iterator[Finding]:
    """Either may be meant, but a model cannot tell the two apart."""
    mapping, file, spec = vocabulary.mapping, vocabulary.file, vocabulary.spec
    if not (mapping and file and spec):
        return
    reserved, messages = spec.reserved or {}, []
    repeats = np.flatnonzero(mapping.ids[1:] == mapping.ids[:-1])
    if len(repeats := repeats[~np.isin(mapping.ids[repeats], list(reserved.values()))]):
        first, second = mapping.text_at(repeats[0]), mapping.text_at(repeats[0] + 1)
        messages.append(f"gives both {first!r:.60} and {second!r:.60} the id {mapping.ids[repeats[0]]}")
    for kind, id in reserved.items():
        places = np.flatnonzero(mapping.ids == id)
        # Several values under one reserved id are rare ones, put there on purpose.
        if len(places) == 1 and not _PLACEHOLDER.fullmatch(value := mapping.text_at(places[0])):
            messages.append(f"gives {value!r:.60} the id {id}, which is also reserved for {kind}")
    for message in messages:
        message = f"{file.name} {message}, so a model cannot tell them apart."
        yield Finding.warning("duplicate_member", message, column=name)


def _too_narrow_types(name: str, spec: ColumnSpec, vocabulary: Vocabulary) -> Iterator[Finding]:
    # Of several accepted types, a file's own is judged when that file is met.
    if spec.dtype and not any(holds_ids(dtype, vocabulary) for dtype in spec.dtype):
        yield too_narrow(name, f"`dtype` {spec.dtype[-1]}", spec.dtype[-1], vocabulary)
    if spec.cast_to and not holds_ids(spec.cast_to, vocabulary):
        yield too_narrow(name, f"`cast_to` {spec.cast_to}", spec.cast_to, vocabulary)


def counted_values(declaration: Declaration, name: str, spec: ColumnSpec) -> tuple[int | str, ...]:
    """What a column's `share` counts."""
    values = (spec.share.of if spec.share else None) or ()
    if values != ("unseen",):
        return values
    if (categories := declaration.categories_of(name)) and categories.unseen:
        return tuple(categories.unseen)
    if (vocabulary := declaration.vocabulary_of(name)) and "unseen" in vocabulary:
        return values
    raise SchemaError(
        f"{declaration.source}: columns.{name}.share.of: `unseen` needs a Merlin schema, a `categorify` "
        "vocabulary or a `mapping` with `reserved: {unseen: ID}` to say which ids those are. "
        "List the ids instead."
    )


def exact_integers(dtype: str) -> range:
    """The unbroken run of integers that a type holds exactly."""
    if dtype == "bool":
        return range(2)
    if dtype.startswith("float"):
        edge = 2 ** (np.finfo(dtype).nmant + 1)
        return range(-edge, edge + 1)
    return range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1)


def holds_ids(dtype: str, vocabulary: Vocabulary) -> bool:
    if vocabulary.ids is None or dtype in ("string", "binary"):
        return True
    held = exact_integers(dtype)
    return held.start <= vocabulary.ids.start and vocabulary.ids.stop <= held.stop


def too_narrow(name: str, what: str, dtype: str, vocabulary: Vocabulary) -> Finding:
    held, ids = exact_integers(dtype), vocabulary.ids or range(0)
    message = (
        f"{what} holds {held.start}..{held.stop - 1} exactly, but the ids run {ids.start}..{ids.stop - 1}."
    )
    return Finding.error("dtype_too_narrow", message, column=name)


def _refuse_bad_replacements(source: str, name: str, spec: ColumnSpec, vocabulary: Vocabulary | None) -> None:
    for reason, replacement in vars(spec.repair or RepairSpec()).items():
        if (
            replacement is not None
            and reason != "too_long"
            and (fault := _fault_of(replacement, spec, vocabulary))
        ):
            raise SchemaError(
                f"{source}: columns.{name}.repair.{reason}: the replacement {replacement!r} {fault}."
            )


def _fault_of(value: Any, spec: ColumnSpec, vocabulary: Vocabulary | None) -> str | None:
    if isinstance(value, list):
        length = spec.length[0] if spec.length else None
        if length and not (length.min or 0) <= len(value) <= (math.inf if length.max is None else length.max):
            return "breaks `length`"
        return next(filter(None, (_fault_of(inner, spec, vocabulary) for inner in value)), None)
    if not isinstance(value, int | float | str):
        return "is no number, string or list"
    if value in (spec.allow or ()):
        return None
    if vocabulary is not None and value not in vocabulary:
        return f"is not in the vocabulary ({vocabulary})"
    if isinstance(value, str):
        return None
    if not math.isfinite(value) and spec.finite is not False:
        return "is not finite"
    below, above = spec.min is not None and value < spec.min, spec.max is not None and value > spec.max
    return "is outside `min`..`max`" if below or above else None


def disagreements(declarations: Sequence[Declaration]) -> Iterator[Finding]:
    """Between the Merlin schemas of several DATA, which one model will train on."""
    for first, second in combinations(declarations, 2):
        for name in first.names:
            ours, theirs = first.vocabulary_of(name), second.vocabulary_of(name)
            if ours and theirs and ours.fingerprint != theirs.fingerprint:
                message = (
                    f"{first.merlin_file} declares {ours}, but {second.merlin_file} declares {theirs}. "
                    "They come from different fits, so one id means different things."
                )
                yield Finding.error("model_mismatch", message, column=name, cause="sizes_differ")


def disagreements_with_trainer(data: Declaration, trainer: Declaration) -> Iterator[Finding]:
    for name in trainer.names:
        ours, theirs = data.vocabulary_of(name), trainer.vocabulary_of(name)
        if ours and theirs and ours.fingerprint != theirs.fingerprint:
            message = (
                f"{data.source} has {ours.size:,} ids ({ours}), "
                f"but {trainer.source} has {theirs.size:,} rows "
                f"({theirs}). The data is held to both."
            )
            yield Finding.warning("ambiguous_declaration", message, column=name, cause="sizes_differ")
        spec = data.column(name)
        if spec and theirs and not ours:  # A vocabulary of the schema's own says which ids really occur.
            yield from _too_narrow_types(name, spec, theirs)
        if spec and theirs and spec.padding:
            allowed = (own.allow or ()) if (own := trainer.column(name)) else ()
            allowed += () if name in trainer.looks_up_all else spec.allow or ()
            if spec.padding.id not in theirs and spec.padding.id not in allowed:
                message = (
                    f"The padding id {spec.padding.id!r} is no row of the table in {trainer.source} "
                    f"({theirs})."
                )
                yield Finding.error("padding_outside_vocabulary", message, column=name)


def stored_type_against_trainer(
    data: Declaration, trainer: Declaration, name: str, stored: str
) -> Iterator[Finding]:
    """Where the schema accepts several types, of which only some hold the trainer's ids."""
    spec, theirs = data.column(name), trainer.vocabulary_of(name)
    if not (spec and theirs and stored in (spec.dtype or ())) or data.vocabulary_of(name):
        return
    if not holds_ids(stored, theirs) and any(holds_ids(dtype, theirs) for dtype in spec.dtype or ()):
        yield too_narrow(name, f"The stored type {stored}", stored, theirs)


def stored_integers(
    data: Declaration, trainer: Declaration | None, name: str, stored: str
) -> Iterator[Finding]:
    """Ids that did not fit their type have wrapped, and may look sound. A `dtype` is judged elsewhere."""
    ours, theirs = data.vocabulary_of(name), trainer.vocabulary_of(name) if trainer else None
    vocabulary = ours or theirs  # A vocabulary of the schema's own says which ids really occur.
    if vocabulary is None or vocabulary.ids is None:
        return
    if vocabulary.ids.stop <= (held := exact_integers(stored)).stop and vocabulary.ids.start >= held.start:
        return
    spec, of_trainer = data.column(name), trainer.column(name) if trainer else None
    is_judged = bool(spec and spec.dtype) or bool(of_trainer and stored in (of_trainer.dtype or ()))
    # Short rows need no large positions, and a position that wraps breaks their order.
    if is_judged or any(each and each.positions_of for each in (spec, of_trainer)):
        return
    finding = too_narrow(name, f"The stored type {stored}", stored, vocabulary)
    cure = (
        "Any id past that has wrapped, and may look like a sound one. Encode the data again in a wider type."
    )
    is_error = theirs is not None and not holds_ids(stored, theirs)
    yield replace(finding, severity="error" if is_error else "warning", message=f"{finding.message} {cure}")
