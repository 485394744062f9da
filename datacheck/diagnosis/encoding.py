"""Why ids are not those of their raw values."""

from __future__ import annotations

from datacheck.check.result import Tally
from datacheck.diagnosis.context import Context
from datacheck.findings import ENOUGH_ROWS, Cause
from datacheck.rules.encoding import STORED_AS_UNSEEN, UNKNOWN_VALUE


def _is_most(tally: Tally, context: Context) -> bool:
    return tally.rows >= ENOUGH_ROWS and 2 * tally.rows > context.result.rows


def _shifted(tally: Tally, context: Context) -> str | None:
    span, signs = tally.evidence.span, tally.evidence.signs
    known = tally.values - signs[UNKNOWN_VALUE]
    if not (span and span[0] == span[1] and _is_most(tally, context)) or signs[STORED_AS_UNSEEN] == known:
        return None
    return (
        f"Every wrong id is {abs(int(span[0]))} {'above' if span[0] > 0 else 'below'} its value's: likely "
        "the encoder counts from another first id, as when only one side leaves room for reserved ids."
    )


def _older_mapping(tally: Tally, context: Context) -> str | None:
    if tally.evidence.signs[STORED_AS_UNSEEN] != tally.values:
        return None
    return (
        "Every wrong id is the one for unseen values, though the mapping has the value: likely the data was "
        "encoded before the mapping grew, or 7 was looked up among keys such as '7'. Encode it again."
    )


def _unknown_values(tally: Tally, context: Context) -> str | None:
    if tally.evidence.signs[UNKNOWN_VALUE] != tally.values:
        return None
    return (
        "The mapping has none of these raw values: likely they are spelt otherwise there, `encodes` names "
        "another column, or the id that the encoder gives to new values is not `reserved` as `unseen`."
    )


def diagnose_wrong_ids(tally: Tally, context: Context) -> tuple[Cause | None, str]:
    if hint := _shifted(tally, context):
        return "off_by_one", hint
    if hint := _older_mapping(tally, context) or _unknown_values(tally, context):
        return None, hint
    if _is_most(tally, context):
        return "another_run", (
            "Most rows have the ids of other values: likely the data was encoded with another fit of the "
            "mapping, or the two columns were put in different orders."
        )
    return (
        None,
        "These are not their values' ids: likely the rows were encoded with another fit of the mapping.",
    )
