"""The errors that datacheck raises. Bad data is not among them: it is reported."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class DatacheckError(Exception):
    """Base of every error of ours."""

    exit_status = 2


class UsageError(DatacheckError):
    """The run cannot start as asked, and trying again will not help."""


class SchemaError(UsageError):
    """A declaration is malformed, contradicts itself or is past a limit."""


class RetryableError(DatacheckError):
    """The run could not finish for storage, disk, device or cluster trouble. Trying again may help."""

    exit_status = 3


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or nothing when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def missing_extra(feature: str, extra: str) -> UsageError:
    return UsageError(
        f'{feature} needs the {extra!r} extra. In a clone of datacheck, run: pip install ".[{extra}]"'
    )
