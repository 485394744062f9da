"""All that one DATA is held to: its schema and, if there is one, its trainer's own declaration."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

from datacheck.findings import NOT_SCANNED, Cause, Finding, Severity
from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.rules.binding import Side
from datacheck.schema import lint
from datacheck.schema.declaration import Declaration
from datacheck.schema.vocabulary import Vocabulary

if TYPE_CHECKING:
    from datacheck.schema.growth import GrowingVocabulary
    from datacheck.tokens.passages import TextSource
    from datacheck.tokens.tokenizer import Tokenizer


@record
class Habits:
    """What a sample of token data has shown, and every row is then held to."""

    padded_sides: Mapping[str, Side] = field(default_factory=dict)  # the usual one of each mask
    without_targets: tuple[str, ...] = ()  # the labels in which no row had anything to learn


@record(eq=False)
class Contract:
    schema: Declaration
    trainer: Declaration | None = None
    habits: Habits = field(default_factory=Habits)
    # With a tokenizer: opens each part by its name, so that the report can quote the text of its examples.
    parts: Mapping[str | None, Callable[[], Any]] = field(default_factory=dict, repr=False)
    texts: Mapping[str, TextSource] = field(default_factory=dict)  # by the column that may have an example

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parts": {}, "_growing": {}}  # A cluster's workers write no report.

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self.trainer.tokenizer if self.trainer else None

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        return (self.schema, self.trainer) if self.trainer else (self.schema,)

    @property
    def declares_tokens(self) -> bool:
        entries = (keys or {} for each in self.declarations for _, keys in each.entries)
        return any(keys.keys() & {"special", "mask_of", "labels_of"} for keys in entries)

    def lint(self) -> Iterator[Finding]:
        for declaration in self.declarations:
            yield from lint.lint(declaration)
        if self.trainer:
            yield from lint.disagreements_with_trainer(self.schema, self.trainer)

    def severity(self, declaration: Declaration, column: str, reason: str) -> Severity:
        """The schema's top-level `warn` covers the trainer's rules too; a column's covers only its own."""
        own = spec.warn if reason != "check" and (spec := declaration.column(column)) else None
        warned = {*(self.schema.spec.warn or ()), *(declaration.spec.warn or ()), *(own or ())}
        return "warning" if reason in warned or (reason == "check" and column in warned) else "error"

    def excused(self, finding: Finding) -> Finding:
        if finding.code in NOT_SCANNED:
            return finding
        spec = self.schema.column(finding.column) if finding.column is not None else None
        warned = {*(self.schema.spec.warn or ()), *((spec.warn or ()) if spec else ())}
        return replace(finding, severity="warning") if finding.code in warned else finding

    def may_allow(self, column: str) -> bool:
        """Whether an id of this column can be kept from the trainer's table, as `allow` says of it."""
        return not (self.trainer and column in self.trainer.looks_up_all)

    def declares_text(self, column: str) -> bool:
        spec, vocabulary = self.schema.column(column), self.schema.vocabulary_of(column)
        return bool(spec and spec.dtype == ("string",)) or bool(vocabulary and vocabulary.ids is None)

    def declares_integers(self, column: str) -> bool:
        for each in self.declarations:
            spec = each.column(column)
            if spec and ("float64" not in spec.dtype if spec.dtype else each.vocabulary_of(column)):
                return True
        return False

    def notes(self, column: str, reason: str) -> list[str]:
        keys = (column, reason), ("*", reason)
        return [each.notes[key] for each in self.declarations for key in keys if key in each.notes]

    def known_cause(self, column: str, reason: str) -> Cause | None:
        """What an adapter can tell from the declaration alone."""
        return next(filter(None, (each.causes.get((column, reason)) for each in self.declarations)), None)

    def vocabularies(self) -> Iterator[tuple[str, Vocabulary]]:
        for declaration in self.declarations:
            for name in declaration.standalone_keys:
                if vocabulary := declaration.vocabulary_of(name):
                    yield name, vocabulary

    def growing(self, column: str) -> list[GrowingVocabulary | None]:
        """The column's vocabulary in each declaration."""
        if column not in self._growing:
            found = ((each, each.vocabulary_of(column)) for each in self.declarations)
            from datacheck.schema.growth import GrowingVocabulary

            growing = [
                GrowingVocabulary(each, column, vocabulary) if vocabulary else None
                for each, vocabulary in found
            ]
            self._growing.setdefault(column, growing)
        return self._growing[column]

    @cached_property
    def _growing(self) -> dict[str, list[GrowingVocabulary | None]]:
        return {}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with whatever could change a file's result, but for the vocabularies, which may grow."""
        keys: list[dict[str, Any]] = [
            each.to_dict() | dict.fromkeys(["vocabularies", "max_bad", "rows"]) for each in self.declarations
        ]
        for each in keys:
            for name, own in each["columns"].items():
                each["columns"][name] = None if own is None else own | {"vocabulary": None}
        encoded = [
            [(name, replace(found, file=None)) for name in each.names if (found := each.categories_of(name))]
            for each in self.declarations
        ]
        capacities = [(each.capacities, each.foreign_checks, each.deferred) for each in self.declarations]
        return hashlib.sha256(
            json.dumps([keys, encoded, capacities, self.habits], default=repr).encode()
        ).hexdigest()
