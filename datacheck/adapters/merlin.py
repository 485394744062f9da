"""The schema that NVTabular writes beside its output, in TensorFlow Metadata's text form or as JSON.

What would crash a Merlin trainer or read a wrong row becomes a rule. Whatever merely describes the data that
was fitted on, such as a float's domain, only warns.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from datacheck.errors import SchemaError
from datacheck.findings import Cause, Finding
from datacheck.lazy import cached_property
from datacheck.schema.categorify import Categories, UniqueFile, hashed_ids, read_unique_file
from datacheck.schema.declaration import Declaration, Keys
from datacheck.schema.document import parse_document, read_text
from datacheck.storage import Location
from datacheck.storage.partitions import up_through_partitions

FILE_NAMES = (".merlin/schema.json", "schema.pbtxt", "schema.json")

_TEXT_FORM = re.compile(r"^\s*feature\s*:?\s*\{\s*(#.*\s*)*\w+\s*[:{]", re.MULTILINE)
_WIDTHS = {"INT": (8, 16, 32, 64), "FLOAT": (16, 32, 64)}


def find_schema(folder: Location) -> Location | None:
    """The Merlin schema in a folder or, from a partition, above it."""
    for place in up_through_partitions(folder):
        for candidate in (place / name for name in FILE_NAMES):
            # Other tools leave a schema.json too.
            if candidate.is_file() and (
                candidate != place / "schema.json" or '"feature"' in read_text(candidate)
            ):
                return candidate
    return None


def data_folder(schema: Location) -> Location:
    return schema.parent.parent if schema.parent.name == ".merlin" else schema.parent


def is_text_form(text: str) -> bool:
    return bool(_TEXT_FORM.search(text))


def is_json_form(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("feature"), list)


def read(location: Location) -> Declaration:
    text = read_text(location)
    is_json = location.name.endswith(".json")
    return declare(
        parse_document(text, str(location)) if is_json else parse_text_form(text, location), location
    )


def parse_text_form(text: str, location: Location) -> Keys:
    from google.protobuf import json_format, struct_pb2, text_format  # noqa: F401 - registers Struct
    from tensorflow_metadata.proto.v0 import schema_pb2

    try:
        return json_format.MessageToDict(text_format.Parse(text, schema_pb2.Schema()))
    except Exception as error:  # protobuf's errors share no base class
        raise SchemaError(f"{location} is not a Merlin schema: {error!s:.300}") from None


def declare(document: Any, location: Location) -> Declaration:
    if not is_json_form(document):
        raise SchemaError(f"{location} is not a Merlin schema: it declares no `feature`.")
    reader = _MerlinReader(location)
    columns: dict[str, Keys] = {}
    for index, keys in enumerate(document["feature"]):
        try:
            feature = _MerlinFeature(_camel_case(keys))
            declared = reader.column(feature)
            if columns.setdefault(feature.name, declared) != declared:
                raise ValueError(f"{feature.name!r} is declared twice, and the two disagree")
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise SchemaError(f"{location}: feature {index + 1} is malformed: {error}") from None
    known = {
        "findings": tuple(dict.fromkeys(reader.findings)),
        "notes": reader.notes,
        "causes": reader.causes,
        "categories": reader.categories,
    }
    return Declaration.parse(
        {"columns": columns}, str(location), location.parent, merlin_file=location, **known
    )


def _camel_case(keys: Keys) -> Keys:
    """Protobuf's JSON form allows either spelling of a field."""
    return {re.sub(r"_(\w)", lambda letter: letter[1].upper(), key): value for key, value in keys.items()}


@dataclass
class _MerlinFeature:
    keys: Keys

    @property
    def name(self) -> str:
        if "name" not in self.keys:
            raise ValueError("it has no name")
        return str(self.keys["name"])

    def part(self, key: str) -> Keys:
        return _camel_case(self.keys.get(key) or {})

    @cached_property
    def extra(self) -> Keys:
        extra: Keys = {}
        for comment in self.part("annotation").get("comment", []):
            if comment.lstrip().startswith("{"):
                extra |= json.loads(comment)
        given = self.part("annotation").get("extraMetadata", [])
        for entry in given if isinstance(given, list) else [given]:
            extra |= entry.get("value", {}) if "@type" in entry else entry
        return extra

    @property
    def is_categorical(self) -> bool:
        tagged = "categorical" in self.part("annotation").get("tag", [])
        return self.keys.get("type") != "BYTES" and (
            tagged or bool(self.part("intDomain").get("isCategorical"))
        )

    def dtypes(self) -> list[str]:
        """Signedness is not recorded, and booleans are declared as integers."""
        kind, bits = self.keys.get("type", ""), self.extra.get("dtype_item_size")
        widths = [width for width in _WIDTHS.get(kind, ()) if bits in (None, width)]
        if kind == "FLOAT":
            return [f"float{width}" for width in widths]
        return [f"{sign}int{width}" for width in widths for sign in ("", "u")] + ["bool"] * (8 in widths)

    def lengths(self) -> Iterator[Keys]:
        """One entry a level. Merlin reads `_dims` before the older fields."""
        if "_dims" in self.extra:
            levels = [axis if isinstance(axis, list) else (axis, axis) for axis in self.extra["_dims"][1:]]
        elif "valueCount" in self.keys:
            levels = [(self.part("valueCount").get("min"), self.part("valueCount").get("max"))]
        else:
            levels = [(axis.get("size"), axis.get("size")) for axis in self.part("shape").get("dim", [])]
        for fewest, most in levels:
            yield {key: int(bound) for key, bound in (("min", fewest), ("max", most)) if int(bound or 0) > 0}


@dataclass
class _MerlinReader:
    location: Location
    findings: list[Finding] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    causes: dict[tuple[str, str], Cause] = field(default_factory=dict)
    categories: dict[str, Categories] = field(default_factory=dict)

    def column(self, feature: _MerlinFeature) -> Keys:
        keys: Keys = {}
        if feature.is_categorical:
            keys |= self._ids(feature)
        elif bounds := self._domain(feature):
            keys |= bounds | {"warn": ["out_of_range"]}
        if any(levels := list(feature.lengths())):
            keys["length"] = levels if len(levels) > 1 else levels[0]
            self._note_lengths(feature.name, levels[0])
        if dtypes := feature.dtypes():
            keys["expected_dtype"] = dtypes
        return keys

    def _domain(self, feature: _MerlinFeature) -> Keys:
        domain, number = (
            (feature.part("intDomain"), int)
            if "intDomain" in feature.keys
            else (feature.part("floatDomain"), float)
        )
        bounds: Keys = {side: number(domain[side]) for side in ("min", "max") if side in domain}
        if len(bounds) == 2 and not bounds["min"] <= bounds["max"]:
            self._warn(feature.name, f"Its domain {bounds['min']}..{bounds['max']} is empty, and is ignored.")
            return {}
        return bounds

    def _ids(self, feature: _MerlinFeature) -> Keys:
        name, domain = feature.name, feature.part("intDomain")
        first = int(domain.get("min", 0))
        if first == 1:
            first = 0
            self._warn(
                name,
                "Its domain starts at 1, but Merlin's tables have a row 0 and pad with it, "
                "so id 0 is admitted.",
            )
        by_domain = int(domain.get("max", 0)) + 1 if int(domain.get("max", 0)) else None
        by_cardinality = int((feature.extra.get("embedding_sizes") or {}).get("cardinality") or 0) or None
        # Up to NVTabular 1.3.3 the maximum is the cardinality itself, which is no disagreement.
        if by_domain and by_cardinality and by_domain - by_cardinality not in (0, 1):
            self._warn(
                name,
                f"Its domain gives a table of {by_domain:,} rows and its cardinality one of "
                f"{by_cardinality:,}. "
                "Trainers use either, so the smaller holds.",
                "sizes_differ",
            )
        if name == f"{domain.get('name')}-count":
            self.notes[name, "out_of_vocabulary"] = (
                "Groupby gave this count the domain of the column it counts. Unless the model embeds it, "
                "unset its vocabulary."
            )
        by_file = self._categories(feature)
        rows = min(filter(None, (by_domain, by_cardinality)), default=by_file)
        if hashed := self._hashed_rows(feature):
            rows = min(rows or hashed, hashed)
        if rows is None:
            return {"min": first}
        return {"vocabulary": {"size": rows - first} | ({"first": first} if first else {})}

    def _hashed_rows(self, feature: _MerlinFeature) -> int | None:
        """Where Categorify hashed every value. Only versions up to 23.05 do, which record `start_index`."""
        extra = feature.extra
        keeps_values = extra.get("freq_threshold") != 0 or extra.get("max_size")
        if "start_index" not in extra or keeps_values or not extra.get("num_buckets"):
            return None
        return hashed_ids(int(extra["start_index"] or 0), int(extra["num_buckets"])).stop

    def _categories(self, feature: _MerlinFeature) -> int | None:
        """Record how Categorify encoded the column. Returns the table rows that its file implies."""
        extra = feature.extra
        if not extra.get("cat_path") or self._hashed_rows(feature):
            return None
        file, unique = self._unique_file(feature)
        buckets, start_index = int(extra.get("num_buckets") or 0), int(extra.get("start_index") or 0)
        if "start_index" in extra or (unique and not unique.start):
            self.categories[feature.name] = Categories.until_23_05(file, start_index)
            return start_index + unique.rows + buckets if unique else None
        self.categories[feature.name] = categories = Categories.since_23_06(file, buckets or 1)
        if unique and unique.start > categories.first:
            note = (
                "The likely cause is Categorify's single_table=True, "
                "which shifts the ids but not the schema: "
                f"the category file numbers this column {unique.start}..{unique.start + unique.rows - 1}."
            )
            self.notes[feature.name, "out_of_vocabulary"] = note
            self.causes[feature.name, "out_of_vocabulary"] = "single_table"
            self._warn(feature.name, note, "single_table")
        return unique.start + unique.rows if unique else None

    def _unique_file(self, feature: _MerlinFeature) -> tuple[Location | None, UniqueFile | None]:
        """`cat_path` is relative to wherever the fit ran, so only its last part is of use."""
        file = self._category_files.get(posixpath.basename(feature.extra["cat_path"]))
        try:
            return file, read_unique_file(file) if file else None
        except SchemaError as error:
            self._warn(feature.name, f"{error} It is left out.")
            return None, None

    @cached_property
    def _category_files(self) -> dict[str, Location]:
        folder = data_folder(self.location)
        places = [
            place / inner for place in (folder, folder.parent) for inner in ("workflow", "workflow_etl", ".")
        ]
        found = [place / "categories" for place in places if (place / "categories").is_folder()]
        return {file.name: file for place in reversed(found) for file in place.children()}

    def _note_lengths(self, name: str, level: Keys) -> None:
        if level.get("min") == level.get("max"):
            self.notes[name, "too_short"] = (
                "The Merlin loader reshapes a column of fixed length without looking. "
                "On the CPU, ListSlice(pad=True) skips the padding after Categorify."
            )
        else:
            note = "If ValueCount recorded this limit, it is only what was seen while fitting."
            self.notes[name, "too_short"] = self.notes[name, "too_long"] = note

    def _warn(self, column: str, message: str, cause: Cause | None = None) -> None:
        self.findings.append(Finding.warning("ambiguous_declaration", message, column=column, cause=cause))
