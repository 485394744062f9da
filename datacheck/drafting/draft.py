"""Guesses, written as YAML with comments."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import yaml

from datacheck.drafting.guess import Guess, guess_columns
from datacheck.drafting.suggestions import for_all
from datacheck.drafting.survey import Survey
from datacheck.errors import UsageError
from datacheck.report.words import counted
from datacheck.schema.document import to_yaml
from datacheck.schema.names import exact_key
from datacheck.text import printable

_LONGEST_PLAIN_KEY = 250  # YAML reads one of up to 1,024 bytes; a longer one follows a question mark
_CAUTION = (
    "Sizes and lengths taken from data are lower bounds: replace them with the trainer's own. "
    "This draft admits whatever the data holds, its faults too, so read it before you rely on it."
)


def write_draft(survey: Survey) -> str:
    guesses = guess_columns(survey)
    if all(guess.lines is None for guess in guesses):
        causes = "".join(f" {guess.name!r}: {guess.remark}." for guess in guesses[:3])
        raise UsageError(f"No column of {survey.subject} can be declared for all its files.{causes}")
    rows, files = counted(survey.rows, "row"), "a frame" if survey.is_frame else counted(survey.files, "file")
    lines = [f"# Drafted by `datacheck infer` from {rows} in {files}."]
    lines += [f"# {line}" for line in textwrap.wrap(_CAUTION, 100)]
    if survey.has_merlin_schema:
        lines.append("# A Merlin schema lies beside the data. It knows the true sizes: see `extends: auto`.")
    lines += ["version: 1", "columns:"]
    for guess in guesses:
        lines += _column(guess)
    if survey.stale:
        lines += [f"# {printable(f'{finding.file}: {finding.message}')}" for finding in survey.stale[:5]]
        lines.append("warn: [stale_metadata]  # remove this once those files are written anew")
    declared = {guess.name for guess in guesses if guess.lines is not None}
    declared -= {name for name, seen in survey.columns.items() if seen.files < survey.files}
    if suggested := list(for_all(survey.rows, survey.key if declared.issuperset(survey.key) else [])):
        lines.append("# Gates and keys to consider:")
        lines += [_commented(f"# {key}: {_inline(value)}", comment) for key, value, comment in suggested]
        lines.append(
            "# To check a loader's batches too, give `optional: true` to the columns that they lack."
        )
    return "\n".join(lines) + "\n"


def _column(guess: Guess) -> Iterator[str]:
    name = _inline(exact_key(guess.name))
    if guess.lines is None:
        yield f"  # {name} is left out, and so goes unchecked: {printable(guess.remark)}"
        return
    if len(name) > _LONGEST_PLAIN_KEY:
        name = f"? {name}\n  "
    yield _commented(f"  {name}:{'' if guess.lines else ' {}'}", guess.remark)
    for key, value, comment in guess.lines:
        yield _commented(f"    {key}: {_inline(value)}", comment)
    for key, value, comment in guess.suggestions:
        yield _commented(f"    # {key}: {_inline(value)}", comment)


def _commented(line: str, comment: str) -> str:
    return f"{line}  # {printable(comment)}" if comment else line


def _inline(value: Any) -> str:
    """On one line, whatever a string holds."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*", value):
        return yaml.safe_dump(
            value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30
        ).strip()
    return to_yaml(value).strip()
