"""What an adapter consists of, and the draft of a declaration that it fills in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from datacheck.adapters.trainers.facts import Facts
from datacheck.columns.shape import Shape
from datacheck.errors import SchemaError
from datacheck.findings import Cause, Code, Finding, Reason
from datacheck.records import record
from datacheck.schema.declaration import Capacity, Declaration, Keys, is_pattern, matches
from datacheck.schema.names import exact_key
from datacheck.schema.parsing import ReadBy, Spec
from datacheck.schema.values import integer
from datacheck.storage import Location


def _positive(value: Any) -> int:
    if (whole := integer(value)) < 1:
        raise ValueError(f"expected 1 or more, not {whole}")
    return whole


Positive = Annotated[int, ReadBy(_positive, int)]


@record
class Trainer:
    """A module of this package that names one `TRAINER` is an adapter.

    A trainer's own file or object is only another way to write its `model:` keys: `read` turns it into
    those, and `declare` sees nothing else. So `datacheck import` can print whatever was read.
    """

    kinds: tuple[str, ...]
    settings: type[Spec]
    declare: Callable[[Any, Draft], None]
    recognises: Callable[[Any], bool] = lambda configuration: False
    read: Callable[[Any, Location], Keys] = lambda configuration, folder: {}


@record
class _Absent:
    """Columns that the trainer would read but the first file lacks. No later file may bring them."""

    source: str
    columns: tuple[str, ...]  # names and patterns
    known: tuple[str, ...]  # the columns of the first file that the patterns match
    description = "the same columns in every file"

    def declare(self, shapes: Sequence[Shape]) -> Declaration:
        message = f"{self.source} reads this column, but the first file lacks it. Validate the two apart."
        new = [shape.name for shape in shapes if shape.name not in self.known]
        met = [name for name in new if any(matches(key, name) for key in self.columns)]
        findings = tuple(Finding.error("missing_column", message, column=name) for name in met)
        return Declaration.parse({}, self.source, findings=findings)


@dataclass
class Draft:
    source: str  # names the trainer's declaration in messages
    facts: Facts
    columns: dict[str, Keys] = field(default_factory=dict)  # as in a schema, so odd names are escaped
    checks: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    causes: dict[tuple[str, str], Cause] = field(default_factory=dict)
    capacities: list[Capacity] = field(default_factory=list)
    depends_on_data: str = ""  # why `columns` may turn out otherwise once there is data
    looks_up_all: set[str] = field(default_factory=set)  # the columns where `allow` excuses no id
    _absent: set[str] = field(default_factory=set)
    _matched: list[str] = field(default_factory=list)

    def finds(self, name: str) -> bool:
        """For a column that the trainer reads if it is there."""
        if not (is_there := self.facts.has(name)):
            self._absent.add(name)
        return is_there

    def finds_all(self, keys: Sequence[str]) -> list[str]:
        """As `finds`, for names and patterns."""
        names = dict.fromkeys([*self.facts.shapes, *self.facts.schema.names])
        found = [name for name in names if any(matches(key, name) for key in keys)]
        self._absent.update(key for key in keys if is_pattern(key) or key not in found)
        self._matched += found
        return found

    def column(self, name: str, **keys: Any) -> None:
        self.columns.setdefault(exact_key(name), {}).update(present(keys))

    def ids(self, name: str, rows: int, consequence: str, *, first: int = 0) -> None:
        """The column is looked up in a table. Of two tables, the rows that both have hold."""
        last = first + rows
        if other := self.columns.get(exact_key(name), {}).get("vocabulary"):
            start = other.get("first", 0)
            first, last = max(first, start), min(last, start + other["size"])
        self.column(name, vocabulary={"size": last - first} | ({"first": first} if first else {}))
        own = self.facts.schema.vocabulary_of(name)
        # An id that only the schema's narrower vocabulary refuses does the trainer no harm.
        if not (
            own and own.ids and own.size < last - first and first <= own.ids.start < own.ids.stop <= last
        ):
            self.note(name, consequence, "out_of_vocabulary")

    def refuse_allow(self, name: str, rows: int, trainer: str) -> None:
        """For a trainer that reads the files itself, so that no code of the user's can mask an id."""
        self.looks_up_all.add(name)
        spec = self.facts.schema.column(name)
        allowed = (spec.allow if spec else None) or ()
        if outside := [id for id in allowed if isinstance(id, int) and not 0 <= id < rows]:
            self.fail(
                f"{self.facts.schema.source} has {some(outside)} under `allow`, as never looked up. "
                f"But {trainer} looks up every id, and takes only 0..{rows - 1}.",
                name,
            )

    def note(self, name: str, consequence: str, *reasons: Reason, cause: Cause | None = None) -> None:
        """What the trainer would have done with the fault, for the hint. A `cause` replaces our guesses."""
        self.causes.update({(name, reason): cause for reason in reasons if cause})
        self.notes.update({(name, reason): consequence for reason in reasons})

    def fail(self, message: str, column: str | None = None, code: Code = "model_mismatch") -> None:
        self.findings.append(Finding.error(code, message, column=column))

    def warn(self, message: str, column: str | None = None) -> None:
        self.findings.append(Finding.warning("ambiguous_declaration", message, column=column))

    def mistake(self, key: str, problem: str) -> SchemaError:
        return SchemaError(f"{self.source}: model.{key}: {problem}")

    def declaration(self) -> Declaration:
        may_meet_them = self._absent and self.facts.shapes and len(self.facts.files) > 1
        absent = _Absent(self.source, tuple(sorted(self._absent)), tuple(self._matched))
        return Declaration.parse(
            {"columns": self.columns} | ({"checks": self.checks} if self.checks else {}),
            self.source,
            findings=tuple(self.findings),
            notes=self.notes,
            causes=self.causes,
            tokenizer=self.facts.tokenizer,
            capacities=tuple(self.capacities),
            looks_up_all=frozenset(self.looks_up_all),
            deferred=(absent,) if may_meet_them else (),
        ).checked()


def present(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def some(names: Any) -> str:
    """The first few, for a message."""
    names = [str(name) for name in names]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
