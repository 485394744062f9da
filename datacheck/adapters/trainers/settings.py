"""From the schema's `model:`, `--model` and the files that they name, to one set of keys for one trainer."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from datacheck.adapters.trainers import safetensors
from datacheck.adapters.trainers.registry import kind_of, trainers
from datacheck.errors import SchemaError, UsageError, did_you_mean
from datacheck.findings import Finding
from datacheck.records import record
from datacheck.schema.declaration import Declaration, Keys
from datacheck.schema.document import parse_document, read_text
from datacheck.storage import Location, locate
from datacheck.tokens import checkpoints
from datacheck.tokens.checkpoints import Checkpoint

_ARGUMENT = "the model"


@record
class Layer:
    kind: str | None
    keys: Keys
    source: str
    is_typed: bool  # written as `model:` keys, and not read from the trainer's own configuration
    checkpoint: Checkpoint | None = None


@record
class Resolved:
    kind: str
    keys: Keys
    source: str
    findings: tuple[Finding, ...]
    checkpoint: Checkpoint | None


def resolve(model: Any, schema: Declaration, filesystem: Any) -> Resolved:
    """Typed keys win over a configuration, and `--model` over the schema."""
    own = list(_typed(schema.spec.model or {}, schema.source, schema.folder))
    given = [] if model is None else list(_argument(model, filesystem))
    layers = sorted(own + given, key=lambda layer: layer.is_typed)
    keys: Keys = {}
    for layer in layers:
        keys = merged(keys, layer.keys)
    findings = [
        Finding.warning(
            "ambiguous_declaration",
            f"{key} is {first!r:.80} in {loser.source}, but {second!r:.80} in {winner.source}, which holds.",
        )
        for ours in own
        for theirs in given
        for loser, winner in [sorted([ours, theirs], key=lambda layer: layer.is_typed)]
        for key, first, second in _differences(loser.keys, winner.keys)
    ]
    sources = dict.fromkeys(layer.source for layer in layers if layer.keys)
    source = " with ".join(sources) or layers[-1].source
    checkpoint = next((layer.checkpoint for layer in reversed(layers) if layer.checkpoint), None)
    return Resolved(_kind(layers), keys, source, tuple(findings), checkpoint)


def merged(earlier: Keys, later: Keys) -> Keys:
    both = {
        key: merged(earlier[key], keys)
        for key, keys in later.items()
        if isinstance(keys, dict) and isinstance(earlier.get(key), dict)
    }
    return earlier | later | both


def _differences(first: Keys, second: Keys, at: str = "") -> Iterator[tuple[str, Any, Any]]:
    for key in (key for key in first if key in second):
        if isinstance(first[key], dict) and isinstance(second[key], dict):
            yield from _differences(first[key], second[key], f"{at}{key}.")
        elif first[key] != second[key]:
            yield f"{at}{key}", first[key], second[key]


def _kind(layers: list[Layer]) -> str:
    named = [(layer.kind, layer.source) for layer in layers if layer.kind]
    if not named:
        raise SchemaError(
            f"{layers[-1].source}: model: give a `config` or a `kind`: {', '.join(trainers())}."
        )
    for kind, source in named:
        if kind not in trainers():
            advice = did_you_mean(kind, trainers()) or f" The kinds are {', '.join(trainers())}."
            raise SchemaError(f"{source}: model.kind: {kind!r} is no trainer.{advice}")
        if trainers()[kind] is not trainers()[named[0][0]]:
            raise UsageError(
                f"{named[0][1]} is for {named[0][0]}, but {source} is for {kind}. Give one trainer."
            )
    return named[-1][0]


def _argument(model: Any, filesystem: Any) -> Iterator[Layer]:
    source, folder = _ARGUMENT, locate(".")
    if isinstance(model, str | os.PathLike | Location):
        if isinstance(file := checkpoints.find(model, filesystem), Checkpoint):
            yield _checkpoint(file)
            return
        model, source, folder = _load(file), str(file), file.parent
    if not isinstance(model, Mapping) or kind_of(model):
        yield _configuration(model, source, folder)
    elif model.keys() - {"version"} == {"model"} and isinstance(model["model"], Mapping):
        yield from _typed(model["model"], source, folder)
    elif source == _ARGUMENT or {"kind", "config"} & model.keys():
        yield from _typed(model, source, folder)
    else:
        raise _unknown(source)


def _typed(given: Mapping[str, Any], source: str, folder: Location) -> Iterator[Layer]:
    keys = dict(given)
    kind, config = keys.pop("kind", None), keys.pop("config", None)
    if isinstance(config, str | os.PathLike | Location):
        is_placed = isinstance(config, Location) or checkpoints.is_on_the_hub(config)
        file = checkpoints.find(config if is_placed else folder.refer_to(os.fspath(config)))  # type: ignore[arg-type]
        if isinstance(file, Checkpoint):
            yield _checkpoint(file)
        else:
            yield _configuration(_load(file), str(file), file.parent)
    elif config is not None:
        yield _configuration(config, _ARGUMENT, folder)
    yield Layer(None if kind is None else str(kind).lower(), keys, source, is_typed=True)


def _checkpoint(checkpoint: Checkpoint) -> Layer:
    if (file := checkpoint.file(checkpoints.CONFIG)) is None:
        raise checkpoint.lacks(
            checkpoints.CONFIG,
            "Name a whole checkpoint (for a PEFT adapter, its base model), or a configuration file.",
        )
    layer = _configuration(checkpoint.document(checkpoints.CONFIG), str(checkpoint), file.parent)
    # A chat model lists the token that ends a turn only among its settings for generation.
    if (more := checkpoint.document(checkpoints.GENERATION_CONFIG).get("eos_token_id")) is not None:
        ends = [*layer.keys.get("eos_token_id", ()), *(more if isinstance(more, list) else [more])]
        layer = replace(layer, keys=layer.keys | {"eos_token_id": list(dict.fromkeys(ends))})
    return replace(layer, checkpoint=checkpoint)


def _load(file: Location) -> Any:
    if checkpoints.is_checkpoint(file):
        return safetensors.read_header(file)
    return parse_document(read_text(file), str(file))


def _configuration(configuration: Any, source: str, folder: Location) -> Layer:
    if (kind := kind_of(configuration)) is None:
        raise _unknown(source if source != _ARGUMENT else f"The model, a {type(configuration).__name__},")
    try:
        return Layer(kind, trainers()[kind].read(configuration, folder), source, is_typed=False)
    except KeyError as error:
        raise SchemaError(f"{source}: this {kind} configuration lacks the key {error}.") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise SchemaError(f"{source}: this {kind} configuration is malformed: {error}.") from None


def _unknown(what: str) -> SchemaError:
    return SchemaError(
        f"{what} is no trainer's configuration that datacheck reads. "
        "Describe the trainer with `model:` keys; "
        f"the kinds are {', '.join(trainers())}."
    )
