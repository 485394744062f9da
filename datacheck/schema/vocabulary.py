"""A declared vocabulary, loaded."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import to_numpy
from datacheck.errors import SchemaError
from datacheck.lazy import cached_property, fork_safe_lock
from datacheck.schema.categorify import Categories, hashed_ids, parts_of, read_unique_file
from datacheck.schema.spec import VocabularySpec
from datacheck.storage import Location, open_source

if TYPE_CHECKING:
    from datacheck.schema.mapping import IdMapping
    from datacheck.schema.members import IntegerSet, StringSet


@dataclass(eq=False)
class Vocabulary:
    """Integer ids, strings, or both: the lines of a text file may spell integers."""

    ids: range | None = None  # from the lowest id to the highest
    members: IntegerSet | None = None  # where not all of `ids` are members
    lines: pa.ChunkedArray | None = None
    ids_repeat: Sequence[int] = ()
    file: Location | None = None
    categories: Categories | None = None
    not_integers: str = ""  # why a text file cannot serve an integer column
    mapping: IdMapping | None = None
    spec: VocabularySpec | None = None

    @cached_property
    def strings(self) -> StringSet | None:
        if self.lines is None:
            return None
        from datacheck.schema.members import StringSet

        return StringSet(self.lines.cast(pa.large_binary()).combine_chunks())

    @property
    def repeated(self) -> Sequence[int | str]:
        """Some members that are listed twice. In a text file, 01 and 1 are two members."""
        if self.ids is not None and not self.ids_repeat:
            return ()
        return self.strings.repeated if self.strings else self.ids_repeat

    @property
    def size(self) -> int:
        if self.ids is None:
            return self.strings.size if self.strings else 0
        return self.members.size if self.members else self.ids.stop - self.ids.start

    def __contains__(self, value: Any) -> bool:
        if isinstance(value, str):
            return self.strings is not None and value in self.strings
        if self.ids is None or not isinstance(value, int | float) or not float(value).is_integer():
            return False
        return int(value) in (self.members or self.ids)

    def __str__(self) -> str:
        if self.ids is not None and not self.members:
            return f"ids {self.ids.start}..{self.ids.stop - 1}"
        return f"one of {self.size:,} members" + (f" in {self.file.name}" if self.file else "")

    @cached_property
    def fingerprint(self) -> str:
        """Equal for the same members in any order and any file format."""
        if held := self.members or (self.strings if self.ids is None else None):
            return held.fingerprint
        return hashlib.sha256(str(self).encode()).hexdigest()[:16]


def file_fingerprint(location: Location) -> str:
    """Of the bytes: in Categorify's files the order of the rows is the meaning of the ids."""
    digest = hashlib.sha256()
    for part in parts_of(location):
        with open_source(part) as source:
            for offset in range(0, source.size, 8 << 20):
                digest.update(source.read(offset, min(8 << 20, source.size - offset)))
    return digest.hexdigest()[:16]


class Vocabularies:
    """Loads each vocabulary once. It travels to another process empty, and loads again there."""

    def __init__(self) -> None:
        self._loaded: dict[object, Vocabulary] = {}
        self._categories: dict[Categories, IdMapping] = {}
        self._lock = fork_safe_lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabularies, ()

    def load(self, spec: VocabularySpec) -> Vocabulary:
        # `reserved` is a dict, which has no hash.
        key = (replace(spec, reserved=None), *spec.reserved.items()) if spec.reserved is not None else spec
        with self._lock:
            if key not in self._loaded:
                self._loaded[key] = _load(spec)
                self._loaded[key].spec = spec
            return self._loaded[key]

    def load_categories(self, categories: Categories) -> IdMapping:
        """Reads the whole category file, which a check of ranges alone never needs."""
        with self._lock:
            if categories not in self._categories:
                from datacheck.schema.mapping_files import read_categories

                self._categories[categories] = read_categories(categories)
            return self._categories[categories]


def _load(spec: VocabularySpec) -> Vocabulary:
    if spec.mapping is not None:
        return _from_mapping(spec.mapping, spec)
    if spec.size is not None:
        return Vocabulary(range(spec.first or 0, (spec.first or 0) + spec.size))
    if spec.categorify is not None:
        unique = read_unique_file(spec.categorify)
        if unique.start and (spec.start_index or spec.num_buckets):
            raise SchemaError(
                f"{spec.categorify} gives its own first id: drop `start_index` and `num_buckets`."
            )
        if spec.num_buckets and spec.freq_threshold == 0:
            return Vocabulary(hashed_ids(spec.start_index or 0, spec.num_buckets), file=spec.categorify)
        ids, categories = unique.ids(spec.categorify, spec.start_index or 0, spec.num_buckets or 0)
        return Vocabulary(ids, file=spec.categorify, categories=categories)
    if spec.file is not None:
        from datacheck.schema.member_files import read_members

        return of_members(spec.file, read_members(spec.file, spec.column))
    values: Any = spec.values
    if isinstance(values[0], str):
        return Vocabulary(lines=pa.chunked_array([values], pa.large_string()))
    try:
        return _from_integers(np.array(values, np.int64 if min(values) < 0 else np.uint64), None)
    except OverflowError:
        raise SchemaError("The `values` of a vocabulary must all fit int64, or all fit uint64.") from None


def _from_mapping(file: Location, spec: VocabularySpec) -> Vocabulary:
    from datacheck.schema.mapping_files import read_mapping

    (mapping, null), reserved = read_mapping(file, spec), spec.reserved or {}
    ids = np.unique(np.append(mapping.ids, np.array([*null, *reserved.values()], np.int64)))
    padding, declared_null = ((reserved[kind],) if kind in reserved else () for kind in ("padding", "null"))
    unseen = range(reserved["unseen"], reserved["unseen"] + 1) if "unseen" in reserved else range(0)
    categories = Categories(None, 0, padding, tuple(sorted({*null, *declared_null})), unseen)
    return replace(_from_integers(ids, file), mapping=mapping, categories=categories)


def of_members(file: Location, members: pa.ChunkedArray) -> Vocabulary:
    members = members.drop_null()  # older Categorify files start with one
    if not len(members):
        raise SchemaError(f"{file} holds no members.")
    from datacheck.schema.member_files import is_text_file

    if is_text_file(file) and not pa.types.is_integer(members.type):
        return _from_lines(members, file)
    if pa.types.is_floating(members.type):
        try:
            members = members.cast(pa.int64())
        except pa.ArrowInvalid as error:
            raise SchemaError(f"{file} holds floats that are no ids: {error}") from None
    if pa.types.is_integer(members.type):
        return _from_integers(np.concatenate([to_numpy(chunk) for chunk in members.chunks]), file)
    if "string" in str(members.type) or "binary" in str(members.type):
        return Vocabulary(lines=members, file=file)
    raise SchemaError(f"{file} holds {members.type}, and members must be integers or strings.")


def _from_integers(integers: Any, file: Location | None, lines: pa.ChunkedArray | None = None) -> Vocabulary:
    from datacheck.schema.members import IntegerSet

    members = IntegerSet(integers)
    has_gaps = members.size <= members.high - members.low
    ids = range(members.low, members.high + 1)
    return Vocabulary(ids, members if has_gaps else None, lines, members.repeated, file)


def _from_lines(lines: pa.ChunkedArray, file: Location) -> Vocabulary:
    from datacheck.schema.member_texts import SPELLS_INTEGER

    spells_integer = pc.match_substring_regex(lines, SPELLS_INTEGER)
    if not pc.all(spells_integer).as_py():
        odd = lines[pc.index(spells_integer, False).as_py()].as_py()
        return Vocabulary(
            lines=lines, file=file, not_integers=f"the line {odd!r:.60} of {file} is no integer"
        )
    try:
        has_points = pc.any(pc.ends_with(lines, ".0")).as_py()
        digits = pc.replace_substring(lines, ".0", "") if has_points else lines
        integers = digits.cast(pa.int64() if pc.any(pc.starts_with(lines, "-")).as_py() else pa.uint64())
    except pa.ArrowInvalid:
        return Vocabulary(lines=lines, file=file, not_integers=f"the numbers in {file} do not fit 64 bits")
    return _from_integers(integers.to_numpy(), file, lines)
