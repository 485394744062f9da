"""Hugging Face Transformers' `config.json`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import pyarrow as pa

from datacheck.adapters.trainers.base import Draft, Positive, Trainer, present
from datacheck.adapters.trainers.tables import rows_of
from datacheck.schema.declaration import Keys
from datacheck.schema.spec import Spec
from datacheck.storage import Location

_IGNORED_LABEL = -100
_LABEL_NAMES = "labels", "label", "label_ids"  # of a classifier; its collator renames the last two
_LOOKUP = "raises an IndexError on the CPU, and trips a device-side assert on a GPU"
_BAD_TOKEN = (
    f"Such a token {_LOOKUP}, whatever the attention mask says. "
    "After adding tokens to the tokenizer, call resize_token_embeddings."
)
_BAD_POSITION = f"A position past the model's table {_LOOKUP}."
_BAD_LABEL = f"The loss skips only the label {_IGNORED_LABEL}. Any other that is no class {_LOOKUP}."

_AFTER_PADDING = {  # They count positions from the padding id.
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod", "camembert", "ibert"),
    *("longformer", "luke", "lilt", "markuplm", "mpnet", "data2vec-text", "esm"),
}
_TABLE_OF_POSITIONS = _AFTER_PADDING | {
    *("bert", "distilbert", "albert", "electra", "bart", "mbart", "marian", "pegasus"),
    *("gpt2", "openai-gpt", "gpt_neo", "gpt_bigcode", "gptj", "codegen", "ctrl", "opt", "biogpt", "mpt"),
    *("bert-generation", "megatron-bert", "mobilebert", "squeezebert", "convbert", "roc_bert", "ernie"),
    *("big_bird", "bigbird_pegasus", "blenderbot", "blenderbot-small", "mvp", "plbart", "flaubert", "xlm"),
    *("fnet", "layoutlm", "mra", "nystromformer", "roformer", "yoso"),
}
_UNLIMITED_POSITIONS = {"llama", "mistral", "qwen2", "gemma", "gpt_neox", "t5", "mt5"}
_LIMIT_KEYS = "n_positions", "max_position_embeddings", "max_seq_len"
_ONLY_OURS = {"kind", "config", "columns", "labels", "max_positions", "trained_positions"}
_ROTARY_KEYS = {"rope_theta", "rope_parameters", "rope_scaling", "rotary_pct"}


class TransformersSettings(Spec):
    vocab_size: Positive
    max_positions: Positive | None = None  # the longest input that the table of positions takes
    trained_positions: Positive | None = (
        None  # the same where the model may have no such table: it only warns
    )
    first_position: int = 0
    type_vocab_size: Positive | None = None
    labels: Literal["tokens", "target_tokens", "classes", "token_classes", "unchecked"] = "tokens"
    num_labels: Positive | None = None
    columns: (
        dict[
            Literal[
                "input_ids", "attention_mask", "token_type_ids", "position_ids", "decoder_input_ids", "labels"
            ],
            str,
        ]
        | None
    ) = None


def declare(settings: TransformersSettings, draft: Draft) -> None:
    renamed: dict[Any, str] = settings.columns or {}
    is_classifier = settings.labels.endswith("classes")

    def column(argument: str) -> str | None:
        names = _LABEL_NAMES if argument == "labels" and is_classifier else (argument,)
        return renamed.get(argument) or next(filter(draft.finds, names), None)

    tokens = renamed.get("input_ids", "input_ids")
    for name in filter(None, (tokens, column("decoder_input_ids"))):
        draft.ids(name, settings.vocab_size, _BAD_TOKEN)
        if name != tokens or not column("position_ids"):  # packed sequences start their positions again
            _limit_length(settings, draft, name)
    for name in filter(None, map(column, ("attention_mask", "token_type_ids", "position_ids"))):
        if (draft.facts.depth(name) or 0) <= (draft.facts.depth(tokens) or 1):  # A mask may be a matrix.
            draft.column(name, same_length_as=tokens)
    if (types := column("token_type_ids")) and settings.type_vocab_size:
        draft.ids(types, settings.type_vocab_size, f"Such a token type {_LOOKUP}.")
    if (positions := column("position_ids")) and settings.max_positions:
        draft.ids(positions, settings.first_position + settings.max_positions, _BAD_POSITION)
    if (labels := column("labels")) and settings.labels != "unchecked":
        _labels(settings, draft, labels, tokens)
    # The model takes these columns as they are, so it looks up every id in them.
    draft.looks_up_all.update(
        filter(
            None, [tokens, *map(column, ("decoder_input_ids", "token_type_ids", "position_ids", "labels"))]
        )
    )
    draft.depends_on_data = "Labels, token types, masks and positions are checked where the data has them."


def _limit_length(settings: TransformersSettings, draft: Draft, name: str) -> None:
    # Multiple choice has a list for each choice.
    outer_levels: list[Keys] = [{}] * ((draft.facts.depth(name) or 1) - 1)
    if settings.max_positions:
        draft.column(name, length=[*outer_levels, {"max": settings.max_positions}])
        draft.note(name, _BAD_POSITION, "too_long")
    elif settings.trained_positions:
        draft.column(name, length=[*outer_levels, {"max": settings.trained_positions}], warn=["too_long"])


def _labels(settings: TransformersSettings, draft: Draft, name: str, tokens: str) -> None:
    shape = draft.facts.shapes.get(name)
    classes = settings.num_labels if settings.labels.endswith("classes") else settings.vocab_size
    is_list = shape is None or shape.depth > 0
    draft.column(name)
    if shape and pa.types.is_floating(shape.type):  # scores, or several labels at once
        return
    if not classes or (not is_list and settings.labels == "tokens"):  # One label a row is no token.
        advice = "Under `model`, give `labels` and `num_labels`, or `labels: unchecked`."
        draft.warn(f"Its classes are not known, so it is not checked. {advice}", name)
        return
    draft.ids(name, classes, _BAD_LABEL)
    draft.column(name, allow=[_IGNORED_LABEL])
    if settings.labels == "target_tokens":
        _limit_length(settings, draft, name)
    elif settings.labels != "classes":
        draft.column(name, same_length_as=tokens)


def is_live(given: Any) -> bool:
    return hasattr(given, "get_input_embeddings") and hasattr(given, "config")


def _document(given: Any) -> Any:
    """Of a file, a configuration object or a live model."""
    config = given.config if is_live(given) else given
    return config.to_dict() if hasattr(config, "model_type") and hasattr(config, "to_dict") else config


def recognises(given: Any) -> bool:
    document = _document(given)
    return (
        isinstance(document, Mapping)
        and bool({"vocab_size", "text_config"} & document.keys())
        and not _ONLY_OURS & document.keys()
    )


def read(given: Any, folder: Location) -> Keys:
    document = _document(given)
    text = document if "vocab_size" in document else document["text_config"]
    keys = {"vocab_size": text["vocab_size"], "type_vocab_size": text.get("type_vocab_size") or None}
    architectures = document.get("architectures") or ()
    if is_live(given):  # Its configuration describes the checkpoint, whose head and table may be replaced.
        architectures = {kind.__name__ for part in given.modules() for kind in type(part).__mro__}
        keys["vocab_size"] = rows_of(given.get_input_embeddings()) or keys["vocab_size"]
    return present(keys | _positions(text) | _head(document, " ".join(architectures)))


def _positions(config: Keys) -> Keys:
    model_type = config.get("model_type")
    limit = next(filter(None, map(config.get, _LIMIT_KEYS)), None)
    # A model that offers both kinds stores the rotary settings whichever it uses.
    embedding = config.get("position_embedding_type")
    is_rotary = embedding == "rotary" or (embedding != "absolute" and _ROTARY_KEYS & config.keys())
    if not limit or limit < 0 or model_type in _UNLIMITED_POSITIONS or is_rotary:
        return {}
    if model_type in _AFTER_PADDING:
        padding = config.get("pad_token_id")
        first = (1 if padding is None else padding) + 1
        return {"max_positions": limit - first, "first_position": first}
    is_deberta = str(model_type).startswith("deberta")
    by_default = (
        config.get("position_biased_input", True) if is_deberta else model_type in _TABLE_OF_POSITIONS
    )
    has_table = embedding == "absolute" or (embedding is None and by_default)
    return {"max_positions" if has_table else "trained_positions": limit}


def _head(config: Keys, head: str) -> Keys:
    classes = config.get("num_labels") or len(config.get("id2label") or ()) or 2
    if "ForTokenClassification" in head:
        return {"labels": "token_classes", "num_labels": classes}
    if "ForSequenceClassification" in head:
        is_one_of = classes > 1 and config.get("problem_type") in (None, "single_label_classification")
        return {"labels": "classes", "num_labels": classes} if is_one_of else {"labels": "unchecked"}
    return {"labels": "target_tokens"} if config.get("is_encoder_decoder") else {}


TRAINER = Trainer(("transformers",), TransformersSettings, declare, recognises, read)
