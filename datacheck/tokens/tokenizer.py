"""A tokenizer, from a file, a checkpoint or a live object."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from datacheck import limits
from datacheck.errors import UsageError
from datacheck.records import record
from datacheck.storage import Location
from datacheck.tokens.checkpoints import TOKENIZER, TOKENIZER_CONFIGS, Checkpoint, find
from datacheck.tokens.codec import Codec, load_codec

# Older checkpoints leave their special tokens to the defaults of a class of Transformers.
_USUAL_NAMES = {
    "pad": ("[PAD]", "<pad>"),
    "bos": ("[CLS]", "<s>"),
    "eos": ("[SEP]", "</s>"),
    "unk": ("[UNK]", "<unk>"),
}
_LIVE = "the tokenizer"


@record(eq=False)
class Tokenizer:
    source: str  # names it in messages
    place: str | None = None  # where it can be read again; None for a live object
    codec: Codec | None = None  # None without the `tokens` extra
    roles: Mapping[str, int] = field(default_factory=dict)  # the ids of pad, bos, eos and unk

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers decode no text, so the vocabulary does not travel to them."""
        return Tokenizer, (self.source, self.place, None, self.roles)


def read_tokenizer(given: Any, filesystem: Any = None) -> Tokenizer:
    """From `--tokenizer` or `tokenizer=`."""
    if not isinstance(given, str | os.PathLike | Location):
        return _from_object(given)
    if isinstance(given, str) and given.startswith("hf://"):
        given = given.removesuffix(f"/{TOKENIZER}")
    found = find(given, filesystem)
    if isinstance(found, Location):
        return _from_file(found, Checkpoint(found.parent) if found.name == TOKENIZER else None, str(found))
    if tokenizer := tokenizer_of(found):
        return tokenizer
    raise found.lacks(TOKENIZER, "Transformers writes one with `tokenizer.save_pretrained`.")


def tokenizer_of(checkpoint: Checkpoint) -> Tokenizer | None:
    file = checkpoint.file(TOKENIZER)
    return None if file is None else _from_file(file, checkpoint, str(checkpoint))


def _from_file(file: Location, beside: Checkpoint | None, source: str) -> Tokenizer:
    content = file.read(limits.SIDE_FILE_BYTES).decode("utf-8-sig", errors="replace")
    if (codec := load_codec(content, str(file))) is None:
        return Tokenizer(source)
    settings: dict[str, Any] = {}
    for name in TOKENIZER_CONFIGS:
        settings |= beside.document(name) if beside else {}
    return Tokenizer(source, source, codec, _roles(codec, settings))


def _from_object(given: Any) -> Tokenizer:
    given = getattr(given, "tokenizer", given)  # A processor holds one.
    inner = getattr(given, "backend_tokenizer", given)
    if not hasattr(inner, "to_str"):
        raise UsageError(
            "A tokenizer is a path, hf://OWNER/NAME, a `tokenizers.Tokenizer` or a fast tokenizer of "
            f"Transformers, not {type(given).__name__}."
        )
    codec = load_codec(inner.to_str(), _LIVE)  # a copy, so that the caller's keeps its padding
    settings = getattr(given, "special_tokens_map", {})
    return Tokenizer(_LIVE, None, codec, _roles(codec, settings) if codec else {})


def _roles(codec: Codec, settings: Mapping[str, Any]) -> dict[str, int]:
    roles = {}
    for role, usual_names in _USUAL_NAMES.items():
        token = settings.get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        if not isinstance(token, str):
            token = next((name for name in usual_names if name in codec.special), None)
        if token is not None and (id := codec.id_of(token)) is not None:
            roles[role] = id
    return roles
