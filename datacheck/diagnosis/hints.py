"""Likely causes, drawn from the evidence. Where nothing fits there is no hint."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from itertools import pairwise

from datacheck.check.result import Tally
from datacheck.diagnosis import encoding, room, tokens, within_rows
from datacheck.diagnosis.context import Context
from datacheck.findings import ENOUGH_ROWS, Cause, Reason
from datacheck.rules.evidence import Sign
from datacheck.schema.document import to_yaml
from datacheck.storage.partitions import is_partition

_BY_CHANCE = 0.2  # what is likelier than this tells nothing
_KEPT_SHARE = 0.999
_MARKERS = (-99, -100, -999, -9999)  # for "missing" or "ignore": chosen by people, not by a hash


def diagnose(tally: Tally, context: Context) -> tuple[Cause | None, str | None]:
    """The likeliest cause, and a hint: that cause, where the rows lie, and what the adapters know."""
    if tokens.rests_on_wrong_tokenizer(tally, context):
        return "wrong_tokenizer", "Likely it comes from the wrong tokenizer. Mend that first."
    contracts, key = context.contracts, (tally.column, tally.reason)
    notes = dict.fromkeys(note for contract in contracts for note in contract.notes(*key))
    cause, sentence = next(filter(None, (contract.known_cause(*key) for contract in contracts)), None), None
    if tally.reason == "wrong_id":
        cause, sentence = encoding.diagnose_wrong_ids(tally, context)
    elif cause is None:
        guesses = ((cause, guess(tally, context)) for cause, guess in _GUESSES.get(tally.reason, {}).items())
        cause, sentence = next((pair for pair in guesses if pair[1]), (None, None))
    if place := _place(tally, context):
        suspicion = "" if cause or sentence or tally.hint else ": likely something went wrong in writing it"
        place = f"All these rows are in {place}{suspicion}."
    return cause, " ".join(filter(None, [tally.hint, sentence, place, *notes])) or None


def _all_show(tally: Tally, sign: Sign) -> bool:
    return tally.evidence.signs[sign] == tally.values


def _constant(tally: Tally) -> int | None:
    """The whole number that every offender is."""
    span = tally.evidence.span
    if span is None or span[0] != span[1] or tally.evidence.signs[Sign.INFINITE]:
        return None
    return int(span[0]) if float(span[0]).is_integer() else None


def _constant_text(tally: Tally) -> str | None:
    """The string that every offender is."""
    return next((text for text, count in tally.evidence.strings.items() if count == tally.values), None)


def _cast_nan(tally: Tally, context: Context) -> str | None:
    if _all_show(tally, Sign.SMALLEST_INTEGER):
        return (
            "Every bad value is the smallest integer of its type: likely a NaN was cast to an integer. "
            "Fill nulls first."
        )
    return None


def _undeclared_padding(tally: Tally, context: Context) -> str | None:
    number, limits = _constant(tally), tally.evidence.limits
    padding = _constant_text(tally) if number is None else number
    sides = [
        side for side, sign in (("right", Sign.AT_END), ("left", Sign.AT_START)) if _all_show(tally, sign)
    ]
    if padding is None or not sides:
        return None
    is_id = tally.reason == "out_of_vocabulary"
    is_next_id = bool(is_id and limits and number == limits[1] + 1)
    # One offender to a list can stand at its end by chance, above all one that is merely off by one.
    is_telling = (number is not None and number <= 0) or (tally.rows >= ENOUGH_ROWS and not is_next_id)
    if tally.values == tally.rows and not (is_telling and len(sides) == 1):
        return None
    keys = {"padding": {"id": padding, "side": sides[0]}, "allow": [padding]}
    line = to_yaml(keys, inline=True).strip().removeprefix("{").removesuffix("}")
    size = number and is_next_id and room.size_that_fits(context.contracts, tally.column, number)
    otherwise = f"a size of {size} would fit" if size else "pad with an id that the table has"
    if room.trainer_refuses(context.contracts, tally.column, padding):
        cure = (
            "The trainer looks up padding too, so pad with an id that its table has."
            if is_id
            else "The trainer reads padding too, so pad with a value that it takes."
        )
    elif is_id:
        cure = f"If the trainer never looks it up, declare `{line}`; otherwise {otherwise}."
    else:
        cure = f"Declare `{line}`."
    end = "end" if sides[0] == "right" else "start"
    return f"Every bad value is {padding!r}, at the {end} of its list: likely undeclared padding. {cure}"


def _off_by_one(tally: Tally, context: Context) -> str | None:
    limits, id = tally.evidence.limits, _constant(tally)
    if limits is None or id is None:
        return None
    first, last = map(int, limits)
    if id != last + 1:
        return None
    seen = "Every bad id equals the size" if first == 0 else f"Every bad id is {id}, one past the last"
    if size := room.size_that_fits(context.contracts, tally.column, id):
        from_one = f", or `first: 1` if the ids run from 1 to {id} and so do the table's rows"
        may_shift = first == 0 and not room.trainer_specs(context.contracts, tally.column)
        cure = f"A size of {size} would fit if the table has that many rows{from_one * may_shift}."
    elif room.trainer_refuses(context.contracts, tally.column, id):
        cure = f"The trainer's table has no row {id}. If the ids count from {first + 1}, subtract 1 from all."
    else:
        cure = f"The vocabulary ends at {last}, so it may be older than the data."
    return f"{seen}: likely off by one. {cure}"


def _swapped(tally: Tally, context: Context) -> str | None:
    """The largest bad id is the very last id of another column, which has no bad ids itself."""
    span, limits = tally.evidence.span, tally.evidence.limits
    if span is None or limits is None or span[0] <= limits[1]:
        return None
    broken = {other.column for other in context.result.tallies.values() if other.reason == tally.reason}
    declarations = [each for contract in context.contracts for each in contract.declarations]
    for name in sorted(context.result.values.keys() - broken):
        for vocabulary in filter(None, (each.vocabulary_of(name) for each in declarations)):
            if vocabulary.ids and vocabulary.ids[-1] == span[1] and vocabulary.ids[0] <= span[0]:
                return (
                    f"The ids reach {int(span[1])}, exactly the last id of {name!r}: "
                    "likely the two columns, or their sizes, are swapped."
                )
    return None


def _counted_from_zero(tally: Tally, context: Context) -> str | None:
    limits = tally.evidence.limits
    if _constant(tally) == 0 and limits and limits[0] == 1:
        return "Every bad id is 0, in a table that starts at 1: likely ids that count from 0, or padding."
    return None


def _signed(tally: Tally, context: Context) -> str | None:
    span, limits, negative = tally.evidence.span, tally.evidence.limits, tally.evidence.signs[Sign.NEGATIVE]
    if (
        span is None
        or negative < ENOUGH_ROWS
        or span[0] in (span[1], *_MARKERS)
        or (limits and limits[0] < 0)
    ):
        return None
    reaches_a_type = any(-(2**bits) <= span[0] <= -(2**bits) // 2 for bits in (7, 15, 31, 63))
    mirrors_the_table = (
        limits is not None and negative == tally.values and -limits[1] - 1 <= span[0] <= -limits[1] / 2
    )
    if (reaches_a_type and negative * 4 >= tally.values) or mirrors_the_table:
        return (
            f"Negative ids reach down to {int(span[0])}: likely a signed hash, "
            "or ids that wrapped in too narrow a type."
        )
    return None


def _single_table(tally: Tally, context: Context) -> str | None:
    """Under single_table each column's ids start where those of the column before end."""
    encoded = context.contracts[0].schema.categories
    spans = sorted(
        other.evidence.span
        for other in context.result.tallies.values()
        if other.reason == "out_of_vocabulary"
        and other.column in encoded
        and other.evidence.span
        and _is_most(other, context)
    )
    if tally.column in encoded and len(spans) > 1 and all(a[1] < b[0] for a, b in pairwise(spans)):
        return (
            "The columns' ids follow on from each other: likely Categorify's single_table=True, "
            "which shifts the ids but not the schema."
        )
    return None


def _is_most(tally: Tally, context: Context) -> bool:
    return tally.rows >= ENOUGH_ROWS and 2 * tally.rows > context.result.rows


def _another_run(tally: Tally, context: Context) -> str | None:
    span, limits = tally.evidence.span, tally.evidence.limits
    # No run's table has rows below 0.
    if not _is_most(tally, context) or (limits and _all_show(tally, Sign.NEGATIVE)):
        return None
    is_above = span and limits and span[0] > limits[1]
    size = span and is_above and room.size_that_fits(context.contracts, tally.column, int(span[1]))
    fit = f" A size of {size} would fit if the table has that many rows." if size else ""
    return f"Most rows are bad: likely the declaration is from another run than the data.{fit}"


def _log_of_zero(tally: Tally, context: Context) -> str | None:
    return (
        "Every bad value is -inf: likely the log of zero. Take log(x + 1)."
        if _all_show(tally, Sign.MINUS_INFINITY)
        else None
    )


def _missing_ids(tally: Tally, context: Context) -> str | None:
    return (
        "Every bad id is NaN: likely nulls, which also turned the ids into floats."
        if _all_show(tally, Sign.NAN)
        else None
    )


def _longer_limit(tally: Tally, context: Context) -> str | None:
    may_lose = int(context.result.rows * (1 - _KEPT_SHARE) + 1e-9)
    if not tally.evidence.lengths or tally.rows <= may_lose:
        return None
    if room.has_fixed_length(context.contracts, tally.column):
        return None
    specs = room.trainer_specs(context.contracts, tally.column)
    if tally.severity == "warning" and any("too_long" in (spec.warn or ()) for spec in specs):
        return f"The longest list has {max(tally.evidence.lengths)} elements."
    most = room.longest_for_trainer(context.contracts, tally.column)
    longest_first = sorted(tally.evidence.lengths.items(), reverse=True)
    for length, rows in longest_first:
        if (may_lose := may_lose - rows) < 0:
            if most is not None and length > most:
                return (
                    f"The trainer takes at most {most} elements, and the longest list has "
                    f"{longest_first[0][0]}. Cut or split the lists."
                )
            return (
                f"A limit of {length} would keep 99.9% of the rows; "
                f"the longest list has {longest_first[0][0]} elements."
            )
    return None


def _really_lengths(tally: Tally, context: Context) -> str | None:
    broken = [
        other
        for other in context.result.tallies.values()
        if other.column == tally.column and other.reason.startswith("offsets")
    ]
    # A right closing offset, as in [0, n], sums to the length too.
    if any(other.reason == "offsets_start" for other in broken) and all(
        other.evidence.signs[Sign.SUMS_LIKE_LENGTHS] == other.rows for other in broken
    ):
        cure = (
            "The trainer takes offsets, so store their running sums."
            if _trainer_reads_offsets(tally, context)
            else "Declare `lengths` instead."
        )
        return f"In every bad row the offsets sum to the number of values: likely they are lengths. {cure}"
    return None


def _other_convention(tally: Tally, context: Context) -> str | None:
    if tally.evidence.signs[Sign.OTHER_CONVENTION] != tally.rows or 2 * tally.rows <= context.result.rows:
        return None
    if tally.reason == "offsets_end":
        seen = "The last offset is always short of the end: likely there is no closing offset."
        setting, in_data = "false", "append one"
    else:
        seen = "The last offset always equals the number of values: likely it closes the last bag."
        setting, in_data = "true", "drop it"
    if _trainer_reads_offsets(tally, context):
        return f"{seen} The trainer is set to the other convention, so {in_data}, or change the trainer."
    return f"{seen} Try `include_last: {setting}`."


def _trainer_reads_offsets(tally: Tally, context: Context) -> bool:
    return any(spec.offsets for spec in room.trainer_specs(context.contracts, tally.column))


def _place(tally: Tally, context: Context) -> str | None:
    """The file or the innermost folder that holds all the bad rows, unless its size alone explains that."""
    files = context.rows_by_file.get(tally.key)
    if not files or tally.rows < ENOUGH_ROWS or not (place := posixpath.commonpath(list(files))):
        return None
    folder, file_rows = f"{place}/", context.file_rows
    rows = file_rows.get(place) or sum(rows for name, rows in file_rows.items() if name.startswith(folder))
    if (rows / context.result.rows) ** tally.rows > _BY_CHANCE:
        return None
    if len(files) == 1:
        return place
    return f"the {'partition' if is_partition(posixpath.basename(place)) else 'folder'} {place}"


# For each reason, the likeliest first. Advice that names no cause stands under None.
_GUESSES: dict[Reason, dict[Cause | None, Callable[[Tally, Context], str | None]]] = {
    "out_of_vocabulary": {
        "cast_nan": _cast_nan,
        "added_tokens": tokens.added_tokens,
        "wrong_tokenizer": tokens.another_tokenizer,
        "shared_labels": tokens.ignored_label_as_input,
        "undeclared_padding": _undeclared_padding,
        "off_by_one": _off_by_one,
        "swapped": _swapped,
        "counted_from_zero": _counted_from_zero,
        "signed_ids": _signed,
        "single_table": _single_table,
        "another_run": _another_run,
    },
    "out_of_range": {
        "cast_nan": _cast_nan,
        "log_of_zero": _log_of_zero,
        "undeclared_padding": _undeclared_padding,
        None: within_rows.advice,
    },
    "not_finite": {"log_of_zero": _log_of_zero},
    "not_integer": {"missing_ids": _missing_ids},
    "too_long": {None: _longer_limit},
    "offsets_start": {"really_lengths": _really_lengths},
    "offsets_order": {"really_lengths": _really_lengths},
    "offsets_end": {"really_lengths": _really_lengths, "other_convention": _other_convention},
    "empty_bag": {"other_convention": _other_convention},
    **tokens.GUESSES,
    **within_rows.GUESSES,
}
