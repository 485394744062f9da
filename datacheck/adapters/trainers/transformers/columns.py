"""What a Transformers model demands of each column that the data has."""

from __future__ import annotations

import pyarrow as pa

from datacheck.adapters.trainers.base import Draft
from datacheck.adapters.trainers.special_ids import declare_special_ids
from datacheck.adapters.trainers.transformers.settings import Argument, TransformersSettings
from datacheck.records import record
from datacheck.schema.declaration import Keys
from datacheck.schema.tokens import IGNORED_LABEL

_LOOKUP = "raises an IndexError on the CPU, and trips a device-side assert on a GPU"
_BAD_TOKEN = f"Such a token {_LOOKUP}, whatever the attention mask says."
_BAD_POSITION = f"A position past the model's table {_LOOKUP}."
_BAD_LABEL = f"The loss skips only the label {IGNORED_LABEL}. Any other that is no class {_LOOKUP}."
_UNTRAINED = "The model may run on such a sequence, but was never trained that far. Cut it, or split it."
_EMPTY = "An empty row has nothing to learn, and a batch of them crashes the model. Filter out empty texts."
_STALE = "Likely the rows were cut, padded or joined after packing. Pack last, or work the {} out again."
_STOPS_SHORT = "They must end at the length of the row, or flash attention skips tokens or reads past them."

_LABEL_NAMES = "labels", "label", "label_ids"  # of a classifier; its collator renames the last two
_OFFSET_NAMES = "cu_seqlens", "cu_seq_lens", "cu_seq_lens_q", "cu_seq_lens_k"
_LOSS_MASK_NAMES = "completion_mask", "assistant_masks"  # TRL's collator makes the labels from them
_FEATURE_NAMES = "input_features", "input_values"
_OTHER_TEXTS = "*_input_ids", "input_ids_*", "prompt_ids", "chosen_ids", "rejected_ids", "completion_ids"
_OF_OTHER_TABLES = "decoder_input_ids", "qformer_input_ids"
_INDEX_TYPES = ["int32", "int64"]


def declare(settings: TransformersSettings, draft: Draft) -> None:
    model = _TransformersModel(settings, draft)
    main = (settings.columns or {}).get("input_ids", "input_ids")
    others = model.other_texts(main) if settings.inputs == "tokens" else []
    if settings.inputs == "features":
        model.speech()
    elif draft.facts.has(main) or not (others or draft.facts.has("inputs_embeds")):
        model.main_text(main)
    else:
        draft.finds(main)
    for name in others:
        model.other_text(name)
    if decoder_ids := model.find("decoder_input_ids"):
        model.look_up(decoder_ids, model.target_size, _BAD_TOKEN)
        model.limit_target(decoder_ids)
    if labels := model.find("labels", *_LABEL_NAMES[1:] * settings.labels.endswith("classes")):
        model.labels(labels, main if main in draft.looks_up_all else None)
    if not draft.columns and not draft.facts.has_data:
        draft.column("labels")
    draft.depends_on_data = "Labels, token types, masks and positions are checked where the data has them."


@record
class _TransformersModel:
    settings: TransformersSettings
    draft: Draft

    @property
    def target_size(self) -> int:
        return self.settings.target_vocab_size or self.settings.vocab_size

    def find(self, argument: Argument, *other_names: str) -> str | None:
        renamed = (self.settings.columns or {}).get(argument)
        return renamed or next(filter(self.draft.finds, (argument, *other_names)), None)

    def other_texts(self, main: str) -> list[str]:
        """Preference data has a column of ids for the prompt and for each answer."""
        taken = {main, *(self.settings.columns or {}).values()}
        return [
            name
            for name in self.draft.finds_all(_OTHER_TEXTS)
            if name not in taken and name not in _OF_OTHER_TABLES
            if "input_ids" in name or self._is_tokens(name)  # A `prompt_ids` may name prompts instead.
        ]

    def speech(self) -> None:
        for name in filter(self.draft.finds, _FEATURE_NAMES):
            self.draft.column(name)
            self.draft.note(name, "One such value makes the loss NaN.", "not_finite")

    def main_text(self, name: str) -> None:
        draft, settings = self.draft, self.settings
        self._text(name, self.find("attention_mask"))
        restarts = self._packing(name)
        if draft.facts.depth(name) == 0:  # one stream of tokens, which the trainer cuts into rows itself
            return
        if types := self.find("token_type_ids"):
            self._beside(types, name)
            if settings.type_vocab_size:
                self.look_up(types, settings.type_vocab_size, f"Such a token type {_LOOKUP}.")
        if positions := self.find("position_ids"):
            self._positions(positions, name, restarts)
        is_packed = positions or (self.find("seq_lengths") and not settings.max_positions)
        self._limit(name, least=1, is_packed=bool(is_packed))
        if settings.labels == "next_tokens" and draft.finds("shift_labels"):
            self.labels("shift_labels", name, shift=1)
        elif settings.labels == "next_tokens" and not self.find("labels"):
            for mask in filter(draft.finds, _LOSS_MASK_NAMES):
                self._beside(mask, name, labels_of={"column": name, "kind": "per_token", "ignore": 0})

    def other_text(self, name: str) -> None:
        def sibling(argument: str) -> str | None:
            other = name.replace("input_ids", argument)
            return other if other != name and self.draft.finds(other) else None

        self._text(name, sibling("attention_mask"))
        if self.draft.facts.depth(name) != 0:
            self._limit(name, least=None if name.startswith("prompt") else 1)
        if (labels := sibling("labels")) and self.settings.labels == "next_tokens":
            self.labels(labels, name)

    def _text(self, name: str, mask: str | None) -> None:
        self.look_up(name, self.settings.vocab_size, _BAD_TOKEN)
        self._special(name, self.settings.vocab_size)
        if mask and self.draft.facts.depth(name) != 0:
            self._beside(mask, name, mask_of=name)

    def _special(self, name: str, size: int) -> None:
        ids = self.settings
        roles = {"pad": ids.pad_token_id, "bos": ids.bos_token_id, "unk": ids.unk_token_id}
        declare_special_ids(self.draft, name, roles, ids.eos_token_id, size)

    def look_up(self, name: str, rows: int, consequence: str, types: list[str] = _INDEX_TYPES) -> None:
        """The model takes the column as it is. A loader converts stored types, but nothing a tensor's."""
        self.draft.ids(name, rows, consequence)
        self.draft.looks_up_all.add(name)
        if self.draft.facts.is_tensor(name):
            self.draft.column(name, dtype=types)

    def _is_tokens(self, name: str) -> bool:
        """Whether it has a list of numbers in each row, as far as is known."""
        shape = self.draft.facts.shapes.get(name)
        return shape is None or (shape.depth == 1 and not pa.types.is_string(shape.type))

    def _is_flat(self, name: str) -> bool:
        """Whether it is a tensor of one dimension that offsets split, and the tensors beside it with it."""
        facts = self.draft.facts
        return facts.is_tensor(name) and facts.depth(name) == 1 and facts.width(name) is None

    def _beside(self, name: str, tokens: str, **keys: object) -> None:
        """A column with an element for each token. Where the schema has one of the keys, that one holds."""
        facts = self.draft.facts
        if (facts.depth(name) or 0) > (facts.depth(tokens) or 1):  # A mask may be a matrix.
            return
        self.draft.column(name, same_length_as=tokens)
        if self._is_tokens(tokens) and (self._is_tokens(name) or self._is_flat(tokens)):
            self._unless_declared(name, keys)

    def _unless_declared(self, name: str, keys: Keys) -> None:
        own = self.draft.facts.schema.column(name)
        self.draft.column(name, **{key: value for key, value in keys.items() if not getattr(own, key, None)})

    def _packing(self, tokens: str) -> str | None:
        """Declares the columns that say where packed sequences begin, and returns the first."""
        draft, facts = self.draft, self.draft.facts
        renamed = (self.settings.columns or {}).get("cu_seqlens")
        offsets = [renamed] if renamed else list(filter(draft.finds, _OFFSET_NAMES))
        if facts.depth(tokens) == 0 and not facts.is_tensor(tokens):
            return None
        for name in offsets:
            draft.column(name, offsets={"of": tokens, "include_last": True})
            draft.note(
                name, f"{_STOPS_SHORT} {_STALE.format('offsets')}", "offsets_end", cause="stale_packing"
            )
        if lengths := self.find("seq_lengths"):
            draft.column(lengths, lengths={"of": tokens})
            draft.note(lengths, _STALE.format("lengths"), "length_mismatch", cause="stale_packing")
            trained = self.settings.trained_positions
            if trained and not self.find("position_ids"):
                draft.column(lengths, max=trained, warn=["out_of_range"])
                draft.note(lengths, _UNTRAINED, "out_of_range")
        return lengths or next(iter(offsets), None)

    def _positions(self, name: str, tokens: str, restarts: str | None) -> None:
        draft, settings = self.draft, self.settings
        order = {"column": tokens, "restarts": restarts, "first": settings.first_position or None}
        self._beside(name, tokens, positions_of={key: value for key, value in order.items() if value})
        if settings.max_positions:
            self.look_up(name, settings.first_position + settings.max_positions, _BAD_POSITION)
        elif settings.trained_positions and self._is_tokens(name):
            draft.column(name, max=settings.trained_positions - 1, warn=["out_of_range"])
            draft.note(name, _UNTRAINED, "out_of_range")

    def _limit(self, name: str, *, least: int | None, is_packed: bool = False) -> None:
        settings = self.settings
        hard = None if is_packed and settings.packs else settings.max_positions
        self._length(name, least, hard, None if is_packed else settings.trained_positions)

    def limit_target(self, name: str) -> None:
        settings = self.settings
        hard = settings.max_target_positions or settings.max_positions
        if self.draft.facts.depth(name) != 0:
            self._length(name, None, hard, settings.trained_positions)

    def _length(self, name: str, least: int | None, hard: int | None, trained: int | None) -> None:
        draft = self.draft
        if limits := {key: value for key, value in (("min", least), ("max", hard or trained)) if value}:
            outer_levels: list[Keys] = [{}] * ((draft.facts.depth(name) or 1) - 1)  # as of multiple choice
            draft.column(
                name, length=[*outer_levels, limits], warn=["too_long"] if trained and not hard else None
            )
            draft.note(name, _EMPTY, "too_short")
        if hard or trained:
            draft.note(name, _BAD_POSITION if hard else _UNTRAINED, "too_long")

    def labels(self, name: str, tokens: str | None, shift: int = 0) -> None:
        draft, kind = self.draft, self.settings.labels
        if kind == "unchecked":
            return
        draft.column(name)
        shape = draft.facts.shapes.get(name)
        is_list = shape is None or shape.depth > 0 or (tokens is not None and self._is_flat(tokens))
        is_stream = tokens is not None and draft.facts.depth(tokens) == 0
        may_be_scores = (
            kind == "classes" or not is_list or (kind == "tokens" and not draft.facts.is_tensor(name))
        )
        if shape and pa.types.is_floating(shape.type) and may_be_scores:  # or several labels at once
            return
        classes = self.settings.num_labels if kind.endswith("classes") else self.target_size
        if not classes or not (
            is_list or is_stream or kind.endswith("classes")
        ):  # One label a row is no token.
            advice = "Under `model`, give `labels` and `num_labels`, or `labels: unchecked`."
            draft.warn(f"Its classes are not known, so it is not checked. {advice}", name)
            return
        if kind == "transcripts":  # CTC skips every negative label.
            self.look_up(name, classes, "CTC refuses a label past its vocabulary.")
            draft.column(name, allow=[IGNORED_LABEL, -1])
        else:
            self.look_up(name, classes, _BAD_LABEL, ["int64"])
            draft.column(name, allow=[IGNORED_LABEL])
        if kind in ("target_tokens", "transcripts"):
            self._targets(name, tokens)
        elif kind != "classes" and tokens and not is_stream:
            # A masked model's collator may pick no token of a short row.
            keys: dict[str, Keys] = {
                "next_tokens": {"shift": shift},
                "tokens": {"kind": "per_token", "min_targets": 0},
            }
            self._beside(name, tokens, labels_of={"column": tokens, **keys.get(kind, {"kind": "per_token"})})

    def _targets(self, name: str, tokens: str | None) -> None:
        if self._is_tokens(name):
            self._unless_declared(name, {"labels_of": {"kind": "separate"}})
        if self.settings.labels == "target_tokens":
            self.limit_target(name)
            if not (tokens and self.settings.target_vocab_size):  # Another vocabulary has another tokenizer.
                self._special(name, self.target_size)
