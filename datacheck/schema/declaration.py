"""A declaration: layers of keys from one or more files, and what they add up to for each column."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, Protocol

from datacheck.errors import SchemaError, did_you_mean
from datacheck.findings import Cause, Finding
from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.schema import contradictions
from datacheck.schema.categorify import Categories
from datacheck.schema.document import check_size
from datacheck.schema.parsing import parse
from datacheck.schema.spec import ColumnSpec, SchemaSpec
from datacheck.schema.vocabulary import Vocabularies, Vocabulary
from datacheck.storage import Location, locate

if TYPE_CHECKING:
    from datacheck.schema.mapping import IdMapping
    from datacheck.tokens.tokenizer import Tokenizer

Keys = dict[str, Any]


@record
class Capacity:
    """An embedding table that gives each distinct key a row, and so limits how many there may be."""

    table: str
    columns: tuple[str, ...]
    shifts: tuple[int, ...]  # for each column, what the trainer adds to an id to make it a key
    rows_per_gpu: tuple[int, ...]
    placement: Literal["by_key", "by_slot"]  # a key lives on GPU key % GPUs, or on its column's index % GPUs


@record
class ForeignCheck:
    """Another library's row-wise check, run as it is on each batch."""

    columns: tuple[str, ...]
    passes: Callable[[Any], Any]  # from a pyarrow table of those columns to a NumPy bool for each row
    description: str


class Deferred(Protocol):
    """What can be declared only once the columns are known. Its repr changes whenever its meaning does."""

    @property
    def description(self) -> str: ...

    def declare(self, shapes: Sequence[Any]) -> Declaration:
        """For the `Shape`s of one layout. The result's `findings` are that layout's."""


@record(eq=False)
class Declaration:
    source: str  # names it in messages
    settings: Keys  # the top-level keys but `columns`
    entries: tuple[tuple[str, Keys | None], ...]  # names and patterns, in the order in which they apply
    folder: Location  # what relative paths start from
    layers: tuple[Keys, ...] = ()  # each file's own settings, from the one that the others extend

    # What an adapter knows beyond the keys of a schema.
    findings: tuple[Finding, ...] = ()
    notes: Mapping[tuple[str, str], str] = field(default_factory=dict)  # for hints, by column and reason
    causes: Mapping[tuple[str, str], Cause] = field(default_factory=dict)  # where such a note names one
    categories: Mapping[str, Categories] = field(default_factory=dict)
    capacities: tuple[Capacity, ...] = ()
    looks_up_all: frozenset[str] = (
        frozenset()
    )  # a trainer's columns in which no code of the user's can mask an id
    foreign_checks: Mapping[str, ForeignCheck] = field(default_factory=dict)
    deferred: tuple[Deferred, ...] = ()
    merlin_file: Location | None = None
    tokenizer: Tokenizer | None = None  # of the columns that have `special`

    vocabularies: Vocabularies = field(default_factory=Vocabularies, repr=False)

    @classmethod
    def parse(cls, document: Any, source: str, folder: Location | None = None, **known: Any) -> Declaration:
        """One layer, in the form of our YAML. Call `checked` once all layers are merged."""
        if not isinstance(document, dict):
            raise SchemaError(f"{source} is not a schema: it needs keys such as `version` and `columns`.")
        parse(SchemaSpec, check_size(document, source), source)
        folder = folder or locate(".")
        settings = {key: value for key, value in document.items() if key != "columns"}
        if named := settings.get("vocabularies"):
            settings["vocabularies"] = {str(name): _anchored(keys, folder) for name, keys in named.items()}
        entries = [
            (
                str(name),
                {**keys, "vocabulary": _anchored(keys["vocabulary"], folder)}
                if "vocabulary" in (keys or ())
                else keys,
            )
            for name, keys in (document.get("columns") or {}).items()
        ]
        entries = [implied for entry in entries for implied in _implied_by_keyed(*entry)] + entries
        entries.sort(key=lambda entry: not is_pattern(entry[0]))
        layer = settings | ({"columns": None} if document.get("columns", {}) is None else {})
        return cls(source, settings, tuple(entries), folder, (layer,), **known)

    def extending(self, base: Declaration) -> Declaration:
        own = {key: value for key, value in self.settings.items() if key != "extends"}
        return replace(
            base,
            source=self.source,
            settings=_merged(base.settings, own),
            layers=base.layers + self.layers,
            entries=base.entries + self.entries,
            folder=self.folder if "model" in own else base.folder,
            vocabularies=self.vocabularies,
        )

    def checked(self) -> Declaration:
        """Itself, if the layers add up to something whole and free of contradictions."""
        spec = self.spec
        self._refuse("", contradictions.in_warn(spec.warn, [*self.checks, *self.foreign_checks]))
        self._refuse("", contradictions.in_range("rows", spec.rows))
        for name, vocabulary in (spec.vocabularies or {}).items():
            self._refuse(
                f"vocabularies.{name}", contradictions.in_vocabulary(vocabulary) if vocabulary else ()
            )
        for name, partition in (spec.partitions or {}).items():
            self._refuse(f"partitions.{name}", contradictions.in_partition(partition) if partition else ())
        for key in "unique", "disjoint":
            self._refuse("", [(key, "a key needs at least one column.")] if getattr(spec, key) == () else ())
        for name, sql in self.checks.items():
            from datacheck.schema.conditions import parse_condition

            try:
                parse_condition(sql)
            except ValueError as error:
                self._refuse(f"checks.{name}", [("", str(error))])
        for index, (name, keys) in enumerate(self.entries):
            if keys is None and not any(
                matches(key, name) or matches(name, key) for key, _ in self.entries[:index]
            ):
                self._refuse(
                    f"columns.{name}",
                    [("", "null unsets a column, but nothing declares it. Write {} to declare it.")],
                )
        for name in self.standalone_keys:
            self.column(name)
        return self

    @cached_property
    def spec(self) -> SchemaSpec:
        return parse(SchemaSpec, _without_nulls(self.settings), self.source)

    @property
    def checks(self) -> dict[str, str]:
        return {name: sql for name, sql in (self.spec.checks or {}).items() if sql is not None}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns declared by their exact names."""
        exact = dict.fromkeys(key for key, _ in self.entries if not is_pattern(key))
        return tuple(name for name in exact if self.keys_of(name) is not None)

    @cached_property
    def patterns(self) -> tuple[str, ...]:
        return tuple(key for key, keys in dict(self.entries).items() if is_pattern(key) and keys is not None)

    @cached_property
    def standalone_keys(self) -> tuple[str, ...]:
        """Names, and the patterns that no name adds to, which must therefore be whole by themselves."""
        alone = [key for key in self.patterns if not any(matches(key, name) for name in self.names)]
        return *self.names, *(key for key in alone if self.keys_of(key) is not None)

    @cached_property
    def _places(self) -> dict[str | None, list[int]]:
        """Where each exact name stands among the entries, and under None where the patterns do."""
        places: dict[str | None, list[int]] = {None: []}
        for index, (key, _) in enumerate(self.entries):
            places.setdefault(None if is_pattern(key) else key, []).append(index)
        return places

    def keys_of(self, name: str) -> Keys | None:
        """All that is declared of a column, merged, or None if it is not declared."""
        merged: Keys | None = None
        for index in sorted(self._places[None] + self._places.get(name, [])):
            key, keys = self.entries[index]
            if matches(key, name):
                merged = None if keys is None else self._merged_column(merged or {}, keys, key)
        return None if merged is None else _without_nulls(merged)

    def _merged_column(self, earlier: Keys, keys: Keys, key: str) -> Keys:
        if isinstance(name := keys.get("vocabulary"), str):
            named = _without_nulls(self.settings.get("vocabularies") or {})
            if name not in named:
                self._refuse(
                    f"columns.{key}",
                    [("vocabulary", f"{name!r} is not under `vocabularies`.{did_you_mean(name, named)}")],
                )
            return _merged(earlier, keys) | {"vocabulary": named[name]}
        return _merged(earlier, keys)

    @cached_property
    def _columns(self) -> dict[str, ColumnSpec | None]:
        return {}

    def column(self, name: str) -> ColumnSpec | None:
        if name not in self._columns:
            keys = self.keys_of(name)
            spec = None if keys is None else parse(ColumnSpec, keys, self.source, f"columns.{name}")
            self._refuse(f"columns.{name}", contradictions.in_column(name, spec) if spec else ())
            self._columns[name] = spec
        return self._columns[name]

    def may_read(self, field: str) -> bool:
        """False only if no rule can read this top-level field, nor any field within it."""
        if self.deferred or field in self._mentioned:
            return True
        for key in self._mentioned_in_part:
            before_wildcard = re.split(r"[*?[]", key)[0]
            if before_wildcard.startswith(f"{field}.") or (
                is_pattern(key) and field.startswith(before_wildcard)
            ):
                return True
        return False

    @cached_property
    def columns_of_checks(self) -> dict[str, tuple[str, ...]]:
        """The columns that each of `checks` reads."""
        if not self.checks:
            return {}
        from datacheck.schema.conditions import parse_condition

        return {
            name: tuple(dict.fromkeys(parse_condition(sql).columns())) for name, sql in self.checks.items()
        }

    @cached_property
    def _mentioned(self) -> set[str]:
        """Any text among a column's keys may be another column's name."""
        names = {*self.names, *self.patterns, *(text for _, keys in self.entries for text in _texts(keys))}
        names.update(*self.columns_of_checks.values())
        names.update(self.spec.unique or (), self.spec.disjoint or ())
        return names.union(*(check.columns for check in self.foreign_checks.values()))

    @cached_property
    def _mentioned_in_part(self) -> list[str]:
        return [key for key in self._mentioned if "." in key or is_pattern(key)]

    def vocabulary_of(self, name: str) -> Vocabulary | None:
        spec = self.column(name)
        return self.vocabularies.load(spec.vocabulary) if spec and spec.vocabulary else None

    def categories_of(self, name: str) -> Categories | None:
        vocabulary = self.vocabulary_of(name)
        return (vocabulary.categories if vocabulary else None) or self.categories.get(name)

    def mapping_file_of(self, name: str) -> Location | None:
        """The file that says which raw value each id stands for."""
        vocabulary, categories = self.vocabulary_of(name), self.categories_of(name)
        if vocabulary and vocabulary.mapping:
            return vocabulary.file
        return categories.file if categories else None

    def mapping_of(self, name: str) -> IdMapping | None:
        vocabulary, categories = self.vocabulary_of(name), self.categories_of(name)
        if vocabulary and vocabulary.mapping:
            return vocabulary.mapping
        return self.vocabularies.load_categories(categories) if categories and categories.file else None

    @property
    def beyond_keys(self) -> list[str]:
        """What it demands that `to_dict` has no keys for."""
        return [*(each.description for each in self.deferred), *self.foreign_checks]

    def to_dict(self) -> Keys:
        """One layer that declares the same, with paths made absolute."""
        settings = _without_nulls(self.settings)
        named = settings.get("vocabularies", {})
        patterns: Keys = {}
        for key, keys in self.entries:
            if is_pattern(key):
                # A pattern that comes again after others must keep both places, and ** means the same as *.
                while "*" in key and key in patterns and key != next(reversed(patterns)):
                    key = key.replace("*", "**", 1)
                patterns[key] = None if keys is None else _merged(patterns.pop(key, None) or {}, keys)
        by_patterns = replace(self, entries=tuple(patterns.items()))
        columns = {key: keys for key, keys in patterns.items() if keys is not None or len(self.patterns)}
        for name in dict.fromkeys(key for key, _ in self.entries if not is_pattern(key)):
            keys, inherited = self.keys_of(name), by_patterns.keys_of(name)
            if keys is not None:
                columns[name] = keys = _unsetting(inherited or {}, keys)
                if known_as := [alias for alias, same in named.items() if same == keys.get("vocabulary")]:
                    keys["vocabulary"] = known_as[0]
                if (keys.get("share") or {}).get("of") == "unseen" and name in self.categories:
                    keys["share"] = keys["share"] | {"of": list(self.categories[name].unseen)}
            elif inherited is not None:
                columns[name] = None
        first: Keys = {key: settings[key] for key in ("extends", "vocabularies") if key in settings}
        return dict(_as_plain_data({"version": 1, **first, "columns": columns} | settings))

    def _refuse(self, at: str, problems: Iterable[tuple[str, str]]) -> None:
        for key, problem in problems:
            raise SchemaError(f"{self.source}: {'.'.join(filter(None, [at, key]))}: {problem}")


def is_pattern(key: str) -> bool:
    return any(sign in key for sign in "*?[")


def matches(key: str, name: str) -> bool:
    return key == name or (is_pattern(key) and fnmatchcase(name, key))


def _implied_by_keyed(name: str, keys: Keys | None) -> list[tuple[str, Keys]]:
    """The columns that describe a stored KeyedJaggedTensor are declared along with it."""
    keyed = (keys or {}).get("keyed") or {}
    implied: dict[str, Keys] = {
        "lengths": {"lengths": {"of": name}},
        "offsets": {"offsets": {"of": name, "include_last": True}},
    }
    return [
        (str(keyed[key]), implied.get(key, {})) for key in ("lengths", "offsets", "names") if keyed.get(key)
    ]


def _texts(keys: Any) -> Iterator[str]:
    if isinstance(keys, str):
        yield keys
    elif isinstance(keys, dict):
        yield from (text for inner in keys.values() for text in _texts(inner))


def _anchored(vocabulary: Any, folder: Location) -> Any:
    if not isinstance(vocabulary, dict):
        return vocabulary
    paths = {
        key: vocabulary[key]
        for key in ("file", "categorify", "mapping")
        if isinstance(vocabulary.get(key), str | os.PathLike)
    }
    return vocabulary | {key: folder.refer_to(os.fspath(path)) for key, path in paths.items()}


def _merged(earlier: Keys, later: Keys) -> Keys:
    """Key by key. A vocabulary of another kind replaces the earlier one, as the two cannot be combined."""
    kinds = [
        {kind for kind in contradictions.VOCABULARY_KINDS if not isinstance(keys.get(kind), dict | None)}
        for keys in (earlier, later)
    ]
    if all(kinds) and kinds[0] != kinds[1]:
        return later
    both = {
        key: _merged(earlier[key], keys)
        for key, keys in later.items()
        if isinstance(keys, dict) and isinstance(earlier.get(key), dict)
    }
    return earlier | later | both


def _without_nulls(keys: Keys) -> Keys:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in keys.items()
        if value is not None
    }


def _unsetting(inherited: Keys, keys: Keys) -> Keys:
    """`keys`, with a null for whatever would otherwise be inherited."""
    inner = {
        key: _unsetting(inherited[key], value)
        for key, value in keys.items()
        if isinstance(value, dict) and isinstance(inherited.get(key), dict)
    }
    return dict.fromkeys(inherited) | keys | inner


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_plain_data(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_as_plain_data(inner) for inner in value]
    if isinstance(value, Location | os.PathLike):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value
