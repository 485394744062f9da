"""Declaring which columns a tokenizer made, and what its special ids are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from datacheck.adapters.trainers.base import Draft, present, some
from datacheck.errors import UsageError
from datacheck.schema.tokens import is_list_of_numbers

_NOT_RUN = (
    "The tokenizer of {} was not read, as that needs the 'tokens' extra. So these did not run: the test for "
    "a wrong tokenizer, the count of unknown tokens, the checks of special tokens that only it names, and "
    'decoding. In a clone of datacheck, run: pip install ".[tokens]"'
)


def declare_special_ids(
    draft: Draft, name: str, roles: Mapping[str, int | None], ends: Sequence[int], size: int | None
) -> None:
    """`roles` and `ends` are the model's. The tokenizer made the data, so its own outrank them."""
    ids, tokenizer = present(dict(roles)), draft.facts.tokenizer
    if tokenizer and (codec := tokenizer.codec):
        # A configuration may keep its class's defaults, which are ordinary text to this tokenizer.
        ids = {role: id for role, id in ids.items() if id in codec.added} | dict(tokenizer.roles)
    ends = list(dict.fromkeys([*ends, *([ids["eos"]] if "eos" in ids else [])]))
    draft.column(
        name, special=present({"start": ids.get("bos"), "end": ends or None, "unknown": ids.get("unk")})
    )
    if "pad" in ids and 0 <= ids["pad"] < (size or 2**63):  # One outside the table is told where it occurs.
        draft.column(name, padding={"id": ids["pad"]})


def apply_tokenizer(draft: Draft) -> None:
    """After the trainer's adapter, which may have said itself which columns hold text."""
    if (tokenizer := draft.facts.tokenizer) is None:
        return
    if tokenizer.codec is None:
        draft.warn(_NOT_RUN.format(tokenizer.source))
    if (
        any("special" in keys for keys in draft.columns.values())
        or tokenizer is not draft.facts.schema.tokenizer
    ):
        return
    for name in _text_columns(draft):
        vocabulary = draft.facts.schema.vocabulary_of(name)
        size = draft.columns.get(name, {}).get("vocabulary", {}).get("size")
        declare_special_ids(draft, name, {}, (), size)
        if tokenizer.codec and not (vocabulary or size):
            draft.ids(name, tokenizer.codec.size, f"The tokenizer of {tokenizer.source} has no such token.")


def _text_columns(draft: Draft) -> list[str]:
    facts, schema = draft.facts, draft.facts.schema
    specs = {name: spec for name in (*schema.names, *facts.shapes) if (spec := schema.column(name))}
    told = [name for name, spec in specs.items() if spec.special]
    told += [name for spec in specs.values() for name in spec.token_columns]
    looked_up = [
        name
        for name in dict.fromkeys([*specs, *draft.columns])
        if schema.vocabulary_of(name) or name in draft.columns
    ]
    if len(looked_up) > 1:
        looked_up = [name for name in looked_up if is_list_of_numbers(facts.shapes.get(name))]
    if told or facts.has("input_ids") or not looked_up:
        return list(dict.fromkeys(told)) or ["input_ids"]
    if len(looked_up) > 1:
        raise UsageError(
            f"It is unclear which of {some(looked_up)} the tokenizer made. Give those `special: {{}}`."
        )
    return looked_up
