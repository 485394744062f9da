"""Hints for the rules within a row, for checks that look into lists, and for bounds on times."""

from __future__ import annotations

from collections.abc import Callable

from datacheck.check.result import Tally
from datacheck.diagnosis.context import Context
from datacheck.findings import ENOUGH_ROWS, Cause, Reason
from datacheck.rules.evidence import Sign

_USUAL_PADDING = (0, -1, -100)

# What it likely means if every offender shows a sign. Under None stands the advice for other cases.
_ADVICE: dict[Reason, dict[Sign | None, str]] = {
    "unsorted": {
        Sign.REVERSED: "Every bad list is sorted the other way. Reverse it, and the lists beside it.",
        None: "Likely the order was lost in grouping or joining. Sort within each list afterwards.",
    },
    "repeated_element": {
        Sign.BESIDE_ITS_TWIN: "Every repeat follows its twin: likely it was logged twice, or joined twice.",
        None: "If the elements are sampled, draw them without replacement.",
    },
    "shared_element": {
        Sign.AT_END: "It is always the last element: likely the target leaked into its own history. "
        "Cut the history before the target.",
        None: "If these are sampled negatives, draw again where one is a positive.",
    },
    "check": {
        Sign.UNEVEN_LISTS: "In every bad row, lists that the check pairs differ in length. "
        "Declare `same_length_as` to have that told apart.",
        Sign.ON_THE_BOUND: "In every bad row the first bad element equals its bound: likely off by one.",
        Sign.TOO_FEW: "Every bad row has too few: likely truncation cut some off.",
        Sign.IN_ITS_LIST: "If this is a target, it likely leaked into its history. Cut that short of it.",
        Sign.ZERO_NORM: "Every bad vector is all zeros: likely a lookup that failed, or a filled null.",
    },
    "out_of_range": {
        Sign.NEAR_1970: "Every bad time is about the start of 1970: likely a missing time stored as 0, "
        "or a number read in too fine a unit.",
        Sign.NO_TIME: "No bad value is a date or a time in ISO 8601, such as 2026-01-31.",
    },
}


def advice(tally: Tally, context: Context) -> str | None:
    by_sign = _ADVICE[tally.reason]
    shown = (text for sign, text in by_sign.items() if sign and tally.evidence.signs[sign] == tally.values)
    return next(shown, by_sign.get(None))


def _padding(tally: Tally, context: Context) -> str | None:
    span = tally.evidence.span
    if span is None or span[0] != span[1] or span[0] not in _USUAL_PADDING or tally.values < ENOUGH_ROWS:
        return None
    if any((spec := each.schema.column(tally.column)) and spec.padding for each in context.contracts):
        return None
    id = int(span[0])
    return f"Every bad value is {id}: likely undeclared padding. Declare `padding: {{id: {id}}}`."


def _unseen(tally: Tally, context: Context) -> str | None:
    span = tally.evidence.span
    if span is None or not any(
        span[0] in categories.unseen and span[1] in categories.unseen
        for each in context.contracts
        if (categories := each.schema.categories_of(tally.column))
    ):
        return None
    return (
        "Every bad value is an id for unseen values, and so may stand for different ones. "
        "Put this rule on a column of the raw values instead."
    )


def _advice_on_twins(tally: Tally, context: Context) -> str | None:
    return _unseen(tally, context) or advice(tally, context)


GUESSES: dict[Reason, dict[Cause | None, Callable[[Tally, Context], str | None]]] = {
    "unsorted": {"undeclared_padding": _padding, None: advice},
    "repeated_element": {"undeclared_padding": _padding, None: _advice_on_twins},
    "shared_element": {"undeclared_padding": _padding, None: _advice_on_twins},
    "check": {None: advice},
}
