"""Causes and cures for the faults of tokenized text."""

from __future__ import annotations

from collections.abc import Callable

from datacheck.check.result import Tally
from datacheck.diagnosis import room
from datacheck.diagnosis.context import Context
from datacheck.findings import ENOUGH_ROWS, Cause, Reason
from datacheck.rules.evidence import Sign
from datacheck.schema.spec import ColumnSpec
from datacheck.schema.tokens import IGNORED_LABEL, PAST_ANY_TOKENIZER, LabelColumn

Guess = Callable[[Tally, Context], str | None]

_NEARLY_ALL = 0.9
_ADDED_BY_HAND = 256  # More new tokens than this are likelier another vocabulary.
_RESIZE = "Call `model.resize_token_embeddings(len(tokenizer))`, and save the checkpoint again."
# Read by the wrong tokenizer, ordinary text turns into these.
_OF_WRONG_IDS: frozenset[Reason] = frozenset({"out_of_vocabulary", "mask_mismatch", "repeated_start"})


def _specs(column: str, context: Context) -> list[ColumnSpec]:
    return [spec for each in context.contracts[0].declarations if (spec := each.column(column))]


def _labels(tally: Tally, context: Context) -> LabelColumn:
    spec = next((each.labels_of for each in _specs(tally.column, context) if each.labels_of), None)
    return LabelColumn.of(tally.column, spec) if spec else LabelColumn(tally.column)


def _holds_tokens(column: str, context: Context) -> bool:
    """Whether it holds a tokenizer's ids, as input or as labels."""
    specs = _specs(column, context)
    if any(spec.special for spec in specs):
        return True
    sizes = {spec.vocabulary for spec in specs if spec.vocabulary}
    of_ids = [
        other for spec in specs if spec.labels_of for other in _specs(spec.labels_of.column or "", context)
    ]
    return any(other.special and other.vocabulary in sizes for other in of_ids)


def rests_on_wrong_tokenizer(tally: Tally, context: Context) -> bool:
    if tally.reason not in _OF_WRONG_IDS or not any(f.code == "wrong_tokenizer" for f in context.findings):
        return False
    return tally.reason != "out_of_vocabulary" or _holds_tokens(tally.column, context)


def _past_the_table(tally: Tally, context: Context) -> tuple[int, int] | None:
    """The size of the model's table, and the largest id, where that lies past it."""
    span, trainer = tally.evidence.span, context.contracts[0].trainer
    table = trainer.vocabulary_of(tally.column) if trainer and _holds_tokens(tally.column, context) else None
    return (table.size, int(span[1])) if table and span and span[1] >= table.size else None


def added_tokens(tally: Tally, context: Context) -> str | None:
    if not (found := _past_the_table(tally, context)):
        return None
    (size, largest), tokenizer = found, context.contracts[0].tokenizer
    codec = tokenizer.codec if tokenizer else None
    if codec and largest in codec.added:
        return (
            f"The tokenizer has {codec.size:,} tokens, such as {codec.token(largest)!r}, but the model's "
            f"table has {size:,} rows: tokens were added without resizing it. {_RESIZE}"
        )
    if largest - size < _ADDED_BY_HAND and not (codec and largest < codec.size):
        return (
            f"The ids reach {largest}, just past the table of {size:,} rows: likely tokens such as a padding "
            f"token were added to the tokenizer. {_RESIZE}"
        )
    return None


def another_tokenizer(tally: Tally, context: Context) -> str | None:
    found, span = _past_the_table(tally, context), tally.evidence.span
    if not (found and span) or span[0] == span[1] or tally.rows < ENOUGH_ROWS:
        return None
    if 100 * tally.rows < context.result.rows and tally.values == tally.rows < 100:  # a few stray values
        return None
    if found[1] >= PAST_ANY_TOKENIZER:
        return (
            f"The ids reach {found[1]}, which no tokenizer has: likely the bytes were read in a wider type "
            "than they were written in. For a raw `.bin`, try a narrower --dtype."
        )
    return (
        f"The ids reach {found[1]}, far past the table of {found[0]:,} rows: likely they are from another "
        "model's tokenizer. Tokenize the text again with this model's own."
    )


def ignored_label_as_input(tally: Tally, context: Context) -> str | None:
    specs = _specs(tally.column, context)
    is_input = any(spec.special for spec in specs) and not any(spec.labels_of for spec in specs)
    if is_input and tally.evidence.span == (IGNORED_LABEL, IGNORED_LABEL):
        return (
            f"Every bad id is {IGNORED_LABEL}, which belongs only in labels: likely the labels were masked "
            "in the same list as the ids. Copy the ids first."
        )
    return None


def _shifted(tally: Tally, context: Context) -> str | None:
    signs, shift = tally.evidence.signs, _labels(tally, context).shift
    if signs[Sign.NEXT_ID] >= _NEARLY_ALL * tally.values and not shift:
        ids = next(spec.labels_of.column for spec in _specs(tally.column, context) if spec.labels_of)
        return (
            "Each wrong label is the next token: the labels are shifted already. A Transformers model shifts "
            "them again, and so learns to skip a token. Store them as a copy of the ids. Only if your own "
            f"loss does no shifting, declare `labels_of: {{column: {ids}, shift: 1}}`."
        )
    for sign, way in (Sign.NEXT_ID, "more"), (Sign.PREVIOUS_ID, "less"):
        if signs[sign] >= _NEARLY_ALL * tally.values:
            return (
                f"The labels are shifted by one place {way} than the declared `shift: {shift}`. "
                "Build them again from the ids, and shift them in one place only."
            )
    return None


def _unequal_labels(tally: Tally, context: Context) -> str:
    of_trainer = any(spec.labels_of for spec in room.trainer_specs(context.contracts, tally.column))
    return (
        "Likely the labels were tokenized, cut or padded apart from the ids. A causal model learns each "
        f"row's own tokens, so copy the ids and put {_labels(tally, context).ignore} on what is not learned."
    ) + " If the task is another, give the checkpoint with that head." * of_trainer


def _no_targets(tally: Tally, context: Context) -> str:
    labels = _labels(tally, context)
    if labels.kind == "causal":
        cause = "Likely truncation cut off the answer and left only the masked prompt"
        cure = "Raise the maximum length, shorten the prompts, or drop these rows."
    else:
        cause = "Likely the targets were empty, cut off or all masked"
        cure = "Look at how the labels are made, or drop these rows."
    return f"{cause}. Such a row teaches nothing, and a batch of them has a NaN loss. {cure}"


def _loss_on_padding(tally: Tally, context: Context) -> str:
    return (
        "Likely the labels were padded like the ids, so the model is trained to write padding. "
        f"Set them to {_labels(tally, context).ignore} there."
    )


def _mask_mismatch(tally: Tally, context: Context) -> str:
    empty = tally.evidence.signs[Sign.NOTHING_ATTENDED]
    attended_padding = (
        "The mask attends to padding: likely it was made after the rows were padded, or is inverted. "
        "Take the tokenizer's own mask, which is 0 on padding."
    )
    nothing = "A mask of only 0 is an empty row: likely an empty text was padded. Filter those out first."
    return " ".join([attended_padding] * (empty < tally.rows) + [nothing] * bool(empty))


def mixed_sides(tally: Tally, context: Context) -> str | None:
    if not any(spec.mask_of for spec in _specs(tally.column, context)):
        return None
    return (
        "Left and right padding are mixed: likely `padding_side` changed while the data was made. "
        "Left padding moves the positions of the tokens. Pad on one side, for training usually the right."
    )


def _position_order(tally: Tally, context: Context) -> str:
    if tally.evidence.signs[Sign.RUNS_ON] == tally.values:
        return (
            "The positions do not restart where a packed sequence begins, so the model takes the row for one "
            "text and attends across its parts. Number each sequence from its own start."
        )
    return (
        "The positions jump, or restart inside a sequence: likely the row was cut or joined after they were "
        "made. Make them last, from the lengths of the sequences."
    )


def _repeated_start(tally: Tally, context: Context) -> str:
    return (
        "Likely a chat template wrote the start token, and the tokenizer added another. "
        "Tokenize such text with `add_special_tokens=False`."
    )


GUESSES: dict[Reason, dict[Cause | None, Guess]] = {
    "label_mismatch": {"shifted_labels": _shifted, None: _unequal_labels},
    "no_targets": {None: _no_targets},
    "loss_on_padding": {None: _loss_on_padding},
    "mask_mismatch": {None: _mask_mismatch},
    "misplaced_padding": {None: mixed_sides},
    "position_order": {None: _position_order},
    "repeated_start": {None: _repeated_start},
}
