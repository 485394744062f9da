"""From Transformers' own configuration, or a live model, to `model:` keys."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from datacheck.adapters.trainers.base import present
from datacheck.adapters.trainers.tables import rows_of
from datacheck.adapters.trainers.transformers import families
from datacheck.schema.declaration import Keys
from datacheck.storage import Location

_ONLY_OURS = {
    "kind",
    "config",
    "columns",
    "labels",
    "max_positions",
    "trained_positions",
    "target_vocab_size",
}
_NO_LIMIT = 2**31 - 1
_TEXT_PARTS = "text_config", "llm_config", "language_config", "thinker_config"
_LIMIT_KEYS = "n_positions", "max_position_embeddings", "max_seq_len", "max_encoder_position_embeddings"
_ROTARY_KEYS = {"rope_theta", "rope_parameters", "rope_scaling", "rotary_pct"}
_SPEECH_KEYS = {"conv_dim", "num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim"}
_SPEECH_TYPES = {"whisper", "wav2vec2", "hubert", "wavlm", "speech_to_text", "moonshine"}
_CAUSAL_HEAD = re.compile(
    r"ForCausalLM|(?<!With)(?<!XLNet)LMHeadModel|DoubleHeadsModel|ForConditionalGeneration|ForVisionText2Text"
)


def live_model(given: Any) -> Any:
    """The Transformers model that this is, or that DistributedDataParallel and the like wrap. Else None."""
    while not (hasattr(given, "get_input_embeddings") and hasattr(given, "config")):
        children = getattr(given, "_modules", None)
        if not isinstance(children, Mapping) or list(children) not in (["module"], ["_orig_mod"]):
            return None
        [given] = children.values()
    return given


def _document(given: Any) -> Any:
    """Of a file, a configuration object or a live model."""
    config = given if (model := live_model(given)) is None else model.config
    return config.to_dict() if hasattr(config, "model_type") and hasattr(config, "to_dict") else config


def recognises(given: Any) -> bool:
    document = _document(given)
    if not isinstance(document, Mapping) or _ONLY_OURS & document.keys():
        return False
    has_text_part = "model_type" in document and {*_TEXT_PARTS, "decoder"} & document.keys()
    return bool(has_text_part or {"vocab_size", "text_config"} & document.keys())


def read(given: Any, folder: Location) -> Keys:
    document, model = _document(given), live_model(given)
    encoder, decoder = document.get("encoder"), document.get("decoder")
    is_joined = isinstance(encoder, Mapping) and isinstance(decoder, Mapping)  # of two separate models
    takes_features = is_joined and ("vocab_size" not in encoder or _is_speech(encoder))
    text = _text_part(document if not is_joined else decoder if takes_features else encoder)

    keys = _tables(text) | _positions(text) | _special_ids(text, document)
    if takes_features or _is_speech(text):
        keys["inputs"] = "features"
    if is_joined:
        keys["target_vocab_size"] = decoder["vocab_size"]
        keys["max_target_positions"] = _positions(decoder).get("max_positions", _NO_LIMIT)
    architectures = document.get("architectures") or ()
    if model is not None:  # Its configuration describes the checkpoint, whose head and table may be replaced.
        architectures = {kind.__name__ for part in model.modules() for kind in type(part).__mro__}
        keys |= _live_tables(model, keys)
    if keys.get("target_vocab_size") == keys["vocab_size"]:
        del keys["target_vocab_size"]
    has_decoder = is_joined or document.get("is_encoder_decoder") or text.get("is_encoder_decoder")
    return present(keys | _head(document, text, " ".join(architectures), bool(has_decoder)))


def _text_part(config: Any) -> Keys:
    part = next((config[key] for key in _TEXT_PARTS if isinstance(config.get(key), Mapping)), None)
    if part is None:
        return dict(config)
    part = _text_part({"model_type": f"{config.get('model_type')}_text_model"} | present(dict(part)))
    outer = present({"vocab_size": config.get("vocab_size")})
    return families.DEFAULTS.get(part["model_type"], {}) | outer | part


def _is_speech(config: Any) -> bool:
    return config.get("model_type") in _SPEECH_TYPES or bool(_SPEECH_KEYS & config.keys())


def _tables(text: Keys) -> Keys:
    size, model_type = text["vocab_size"], text.get("model_type", "")
    added = text.get("additional_vocab_size") or 0
    targets = text.get("decoder_vocab_size") or size + added * (model_type == "idefics")
    return {
        "vocab_size": size + added + families.EXTRA_INPUT_ROWS.get(model_type, 0),
        "target_vocab_size": targets,
        "type_vocab_size": text.get("type_vocab_size") or None,
    }


def _live_tables(model: Any, keys: Keys) -> Keys:
    found = {}
    with suppress(NotImplementedError):  # Speech models and pairs of towers have no one table.
        table = model.get_input_embeddings()
        if rows := rows_of(table):
            found["vocab_size"] = rows + getattr(table, "num_additional_embeddings", 0)
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    if head is not None and hasattr(head, "out_features"):
        found["target_vocab_size"] = head.out_features + getattr(head, "out_additional_features", 0)
    elif keys["target_vocab_size"] == keys["vocab_size"]:
        found["target_vocab_size"] = found.get("vocab_size", keys["vocab_size"])
    return found


def _positions(config: Any) -> Keys:
    model_type = config.get("model_type")
    if model_type == "whisper":
        return {"max_target_positions": config.get("max_target_positions", 448)}
    limit = next(filter(None, map(config.get, _LIMIT_KEYS)), None)
    if not limit or limit < 0 or model_type in families.RELATIVE_POSITIONS:
        return {}
    if model_type == "led":
        return {"max_positions": limit, "max_target_positions": config.get("max_decoder_position_embeddings")}
    # A model that offers both kinds stores the rotary settings whichever it uses.
    embedding = config.get("position_embedding_type")
    if embedding == "rotary" or (embedding != "absolute" and _ROTARY_KEYS & config.keys()):
        return {"trained_positions": _stretched(limit, config)}
    packs = {"packs": False} if model_type in families.NEVER_PACK else {}
    if model_type in families.AFTER_PADDING:
        padding = config.get("pad_token_id")
        first = (1 if padding is None else padding) + 1
        return {"max_positions": limit - first, "first_position": first} | packs
    is_deberta = str(model_type).startswith("deberta")
    by_default = (
        config.get("position_biased_input", True) if is_deberta else model_type in families.TABLE_OF_POSITIONS
    )
    has_table = embedding == "absolute" or (embedding is None and by_default)
    return {"max_positions": limit} | packs if has_table else {"trained_positions": limit}


def _stretched(limit: int, config: Any) -> int:
    """These kinds of scaling are set to run past `max_position_embeddings`."""
    scaling = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if scaling.get("rope_type", scaling.get("type")) not in ("linear", "dynamic", "yarn"):
        return limit
    original = scaling.get("original_max_position_embeddings") or limit
    return max(limit, int(original * (scaling.get("factor") or 1)))


def _special_ids(text: Keys, document: Any) -> Keys:
    if text.get("model_type") in families.CLIP_LIKE and text.get("eos_token_id") == 2:
        return {}  # CLIP's first checkpoints name ids that its tokenizer uses for punctuation.

    def ids(role: str) -> list[int]:
        given = [each.get(f"{role}_token_id") for each in (text, document)]
        flat = [id for each in given for id in (each if isinstance(each, list | tuple) else [each])]
        return [id for id in dict.fromkeys(flat) if isinstance(id, int)]

    single = {f"{role}_token_id": next(iter(ids(role)), None) for role in ("pad", "bos", "unk")}
    return single | {"eos_token_id": ids("eos") or None}


def _head(config: Any, text: Keys, head: str, has_decoder: bool) -> Keys:
    classes = config.get("num_labels") or len(config.get("id2label") or ()) or 2
    if "ForTokenClassification" in head:
        return {"labels": "token_classes", "num_labels": classes}
    if "ForSequenceClassification" in head or "ForAudioClassification" in head:
        is_one_of = classes > 1 and config.get("problem_type") in (None, "single_label_classification")
        return {"labels": "classes", "num_labels": classes} if is_one_of else {"labels": "unchecked"}
    if has_decoder:
        return {"labels": "target_tokens"}
    if "ForCTC" in head or (_is_speech(text) and "ForCausalLM" not in head):
        return {"labels": "transcripts"}
    model_type = str(text.get("model_type"))
    is_causal = _CAUSAL_HEAD.search(head) if head else model_type.startswith(families.DECODERS)
    return {"labels": "next_tokens"} if is_causal and model_type not in families.BART_LIKE else {}
