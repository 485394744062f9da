"""What an adapter consists of, and the draft of a declaration that it fills in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import PlainValidator

from datacheck.adapters.trainers.facts import Facts
from datacheck.errors import SchemaError
from datacheck.findings import Code, Finding, Reason
from datacheck.schema.declaration import Capacity, Declaration, Keys
from datacheck.schema.spec import Spec
from datacheck.schema.values import integer
from datacheck.storage import Location


def _positive(value: Any) -> int:
    if (whole := integer(value)) < 1:
        raise ValueError(f"expected 1 or more, not {whole}")
    return whole


Positive = Annotated[int, PlainValidator(_positive, json_schema_input_type=int)]


@dataclass(frozen=True)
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


@dataclass
class Draft:
    source: str  # names the trainer's declaration in messages
    facts: Facts
    columns: dict[str, Keys] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    capacities: list[Capacity] = field(default_factory=list)
    depends_on_data: str = ""  # why `columns` may turn out otherwise once there is data

    def column(self, name: str, **keys: Any) -> None:
        self.columns.setdefault(name, {}).update({k: v for k, v in keys.items() if v is not None})

    def ids(self, name: str, rows: int, consequence: str, *, first: int = 0) -> None:
        """The column is looked up in a table. Of two tables, the rows that both have hold."""
        last = first + rows
        if other := self.columns.get(name, {}).get("vocabulary"):
            start = other.get("first", 0)
            first, last = max(first, start), min(last, start + other["size"])
        self.column(name, vocabulary={"size": last - first} | ({"first": first} if first else {}))
        own = self.facts.schema.vocabulary_of(name)
        # An id that only the schema's narrower vocabulary refuses does the trainer no harm.
        if not (
            own and own.ids and own.size < last - first and first <= own.ids.start < own.ids.stop <= last
        ):
            self.note(name, consequence, "out_of_vocabulary")

    def note(self, name: str, consequence: str, *reasons: Reason) -> None:
        """What the trainer would have done with the fault, for the violation's hint."""
        self.notes.update({(name, reason): consequence for reason in reasons})

    def fail(self, message: str, column: str | None = None, code: Code = "model_mismatch") -> None:
        self.findings.append(Finding.error(code, message, column=column))

    def warn(self, message: str, column: str | None = None) -> None:
        self.findings.append(Finding.warning("ambiguous_declaration", message, column=column))

    def mistake(self, key: str, problem: str) -> SchemaError:
        return SchemaError(f"{self.source}: model.{key}: {problem}")

    def declaration(self) -> Declaration:
        return Declaration.parse(
            {"columns": self.columns} | ({"checks": self.checks} if self.checks else {}),
            self.source,
            findings=tuple(self.findings),
            notes=self.notes,
            capacities=tuple(self.capacities),
        ).checked()


def present(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def some(names: Any) -> str:
    """The first few, for a message."""
    names = [str(name) for name in names]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def quoted(column: str) -> str:
    """Its name in a check."""
    return '"' + column.replace('"', '""') + '"'
