"""From what was seen of a column to the keys that it most likely deserves, each with its reason."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from datacheck.columns.shape import type_name
from datacheck.drafting.observed import Observed
from datacheck.drafting.padding import USUAL_IDS
from datacheck.drafting.relations import Relation
from datacheck.drafting.suggestions import Line, for_column
from datacheck.drafting.survey import Survey
from datacheck.schema.lint import exact_integers
from datacheck.schema.names import exact_key
from datacheck.schema.values import DTYPES

_ID_WORDS = {"id", "ids", "idx", "index", "token", "tokens"}
_QUANTITY_WORDS = {"count", "cnt", "len", "length", "size", "num", "age", "price", "amount", "duration"}
_QUANTITY_WORDS |= {"time", "times", "timestamp", "timestamps", "ts", "date", "year"}
_MOST_TABLE_ROWS = 2**31
_FAR_FROM_ZERO = 10**8  # encoded ids start near 0; seconds since 1970 do not
_USES_OF_A_CATEGORY = 5  # on average, for a set of strings to count as closed


@dataclass
class Guess:
    name: str
    remark: str = ""
    lines: list[Line] | None = field(default_factory=list)  # None if it cannot be declared
    suggestions: list[Line] = field(default_factory=list)


def guess_columns(survey: Survey) -> list[Guess]:
    obstacles = {name: _obstacle(seen, survey) for name, seen in survey.columns.items()}
    usable = {name: seen for name, seen in survey.columns.items() if not obstacles[name]}
    stored = {name: seen for name, seen in usable.items() if not seen.is_partition}
    relations = _chosen_relations(survey, stored)
    partners = _parallel_lists(stored)
    guesses = [
        _guess(seen, relations.get(name), partners.get(name))
        if name in usable
        else Guess(name, obstacles[name], None)
        for name, seen in survey.columns.items()
    ]
    # Offsets are in order, and lengths are no ids, as their own keys say already.
    free = stored.keys() - relations.keys()
    for guess in guesses:
        if guess.lines is None:
            continue
        if guess.name in free:
            padding = next((value["id"] for key, value, _ in guess.lines if key == "padding"), None)
            keys = survey.within_rows.keys_for(guess.name, padding, free)
            guess.lines += [(key, value, "it holds in every row") for key, value in keys.items()]
            unsure = survey.within_rows.keys_for(guess.name, padding, free, are_sure=False)
            guess.suggestions = [
                *(
                    (key, value, "it holds, but may by chance")
                    for key, value in unsure.items()
                    if key not in keys
                ),
                *for_column(stored[guess.name]),
            ]
        if (files := usable[guess.name].files) < survey.files:
            where = f"it is in only {files:,} of {survey.files:,} files; remove this if all should have it"
            guess.lines.append(("optional", True, where))
    return guesses


def _obstacle(seen: Observed, survey: Survey) -> str:
    shapes = seen.shapes.values()
    if seen.files < survey.files and any(name.startswith(f"{seen.name}.") for name in survey.columns):
        return "it is a struct in some files"
    if seen.is_repeated:
        return "several columns have this name"
    if exact_key(seen.name) != seen.name and exact_key(seen.name) in survey.columns:
        return "its key would also name another column"
    if len(shapes) > 1 and not all(pa.types.is_integer(s.type) and s.depth == seen.depth for s in shapes):
        return f"its type differs between files: {', '.join(seen.shapes)}"
    return ""


def _are_parallel(first: Observed, second: Observed) -> bool:
    return bool(first.depth and second.depth) and all(
        ours.digest.digest() == theirs.digest.digest()
        for ours, theirs in zip(first.levels, second.levels, strict=False)
    )


def _parallel_lists(columns: dict[str, Observed]) -> dict[str, str]:
    """For each list, the first one before it that always has the same length."""
    leaders: list[Observed] = []
    partners = {}
    for seen in columns.values():
        if seen.depth and seen.levels[0].lengths.high > 1:
            if leader := next((each for each in leaders if _are_parallel(each, seen)), None):
                partners[seen.name] = leader.name
            else:
                leaders.append(seen)
    return partners


def _chosen_relations(survey: Survey, columns: dict[str, Observed]) -> dict[str, Relation]:
    """Of those that hold, the ones that are unlikely to hold by chance."""

    def is_telling(relation: Relation) -> bool:
        seen, of = columns.get(relation.column), columns.get(relation.of)
        if not seen or not of or not of.depth or seen.untyped_depths:
            return False
        if not seen.shape or not pa.types.is_integer(seen.shape.type):
            return False
        counts_up = bool(seen.levels) and seen.numbers.high == seen.levels[0].lengths.high - 1
        if relation.kind == "open offsets" and counts_up and not relation.has_empty_bags:
            return False  # positions 0, 1, 2 pass for offsets into any list that is long enough
        return seen.numbers.varies and seen.numbers.low >= 0 and not _are_parallel(seen, of)

    def looseness(relation: Relation) -> tuple[bool, int]:
        """Open offsets fit any list that is long enough, so the shortest is the likeliest."""
        return relation.kind == "open offsets", columns[relation.of].levels[0].elements

    chosen: dict[str, Relation] = {}
    for relation in sorted(filter(is_telling, survey.relations.candidates), key=looseness):
        chosen.setdefault(relation.column, relation)
    return chosen


def _guess(seen: Observed, relation: Relation | None, partner: str | None) -> Guess:
    guess = Guess(seen.name)
    lines: list[Line] = []
    names = list(dict.fromkeys(type_name(shape.type) for shape in seen.shapes.values()))
    if seen.is_partition:
        guess.remark = "a partition: its values come from the folders' names"
    else:
        if len(names) == 1 and names[0] in DTYPES:
            lines.append(("dtype", names[0], ""))
        elif len(names) == 1:
            guess.remark = f"stored as {next(iter(seen.shapes))}"
        if relation:
            lines.append(_relation(relation))
        elif names:
            lines += _values(seen, names[0], guess)
        lines += _lengths(seen, partner, may_be_padded=not relation)
    if len(seen.stored_types) > 1:
        lines.append(
            ("warn", ["type_drift"], f"files store it as {' and '.join(seen.stored_types)}; settle on one")
        )
    if seen.has_nulls:
        lines.append(("nullable", True, "nulls were seen"))
    if seen.has_null_elements:
        lines.append(("nullable_elements", True, "nulls were seen inside lists"))
    if not seen.is_finite:
        lines.append(("finite", False, "NaN or infinity was seen"))
    guess.lines = lines
    return guess


def _relation(relation: Relation) -> Line:
    if relation.kind == "lengths":
        return "lengths", {"of": relation.of}, ""
    is_closed = relation.kind == "closed offsets"
    keys = {"of": relation.of, "include_last": is_closed, "allow_empty": relation.has_empty_bags}
    return "offsets", keys, "the last offset " + ("always ends the list" if is_closed else "starts a bag")


def _lengths(seen: Observed, partner: str | None, *, may_be_padded: bool) -> Iterator[Line]:
    levels = [level.lengths for level in seen.levels[: seen.depth]]
    if partner is not None:
        yield "same_length_as", partner, ""
    if any(each.high > 0 for each in levels) and (partner is None or len(levels) > 1):
        # That no list was shorter than 7 is chance; that none was empty may well be a rule.
        ranges = [
            {"min": min(each.low, 1) if each.varies else each.low, "max": each.high} if each.high > 0 else {}
            for each in levels
        ]
        remark = "the longest seen; use the trainer's limit" if any(each.varies for each in levels) else ""
        yield "length", ranges if len(ranges) > 1 else ranges[0], remark
    # The zeros of a mask are values like its ones.
    may_be_padded = may_be_padded and bool(levels) and seen.numbers.high > 1
    if may_be_padded and (padding := seen.paddings.best(has_one_length=not levels[-1].varies)):
        yield "padding", {"id": padding.id, "side": padding.side}, ""


def _telling_word(name: str) -> str | None:
    """The last one decides: `item_id-count` is a count, and `age_id` an id."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    return next((word for word in reversed(words) if word in _ID_WORDS | _QUANTITY_WORDS), None)


def _values(seen: Observed, dtype: str, guess: Guess) -> Iterator[Line]:
    if dtype == "string":
        yield from _strings(seen)
    if not seen.numbers or dtype == "bool":
        return
    low, high = seen.numbers.low, seen.numbers.high
    telling = _telling_word(seen.name)
    is_named_id, is_float = telling in _ID_WORDS, dtype.startswith("float")
    sentinels = [int(low)] if low in USUAL_IDS and low < 0 and not seen.negatives.varies else []
    fits_a_table = (sentinels or 0 <= low < _FAR_FROM_ZERO) and 0 <= high < _MOST_TABLE_ROWS
    if is_float:
        are_ids = is_named_id and seen.is_whole and seen.is_finite and high < exact_integers(dtype).stop
    else:
        are_ids = is_named_id or (high > 1 and telling is None)

    if are_ids and fits_a_table:
        yield "vocabulary", {"size": int(high) + 1}, f"a lower bound: the highest id seen is {int(high)}"
        if sentinels:
            yield "allow", sentinels, "keep this only if the trainer never looks it up"
        return
    spelled = ".6g" if is_float else "d"
    guess.remark = f"values from {low:{spelled}} to {high:{spelled}}"
    if (low, high) == (0, 1) and seen.is_whole and seen.is_finite:
        yield from (("min", 0, ""), ("max", 1, ""))
    elif not is_float and is_named_id:
        guess.remark += ": raw or hashed keys? Give their `vocabulary` as a `file`"
    elif not is_float and low >= 0:
        yield "min", 0, ""


def _strings(seen: Observed) -> Iterator[Line]:
    if seen.strings and seen.values >= _USES_OF_A_CATEGORY * len(seen.strings):
        try:
            members = sorted(text.decode() for text in seen.strings)
        except UnicodeDecodeError:  # Parquet readers do not check it, and YAML cannot hold it
            return
        yield "vocabulary", {"values": members}, "those seen; the trainer may know more"
