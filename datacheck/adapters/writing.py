"""Any declaration out, as our YAML."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Iterator

from datacheck.adapters.reading import extends_auto
from datacheck.adapters.trainers import Facts, draft_for, resolve
from datacheck.adapters.trainers.base import some
from datacheck.adapters.trainers.settings import merged
from datacheck.schema.declaration import Declaration, Keys
from datacheck.schema.document import to_yaml
from datacheck.text import printable
from datacheck.tokens.checkpoints import TOKENIZER

_WIDTH = 100


def write_declaration(declaration: Declaration) -> str:
    """With a trainer's configuration spelled out as `model:` keys. Comments say what no key can."""
    document = _own_layer(declaration) if extends_auto(declaration) else declaration.checked().to_dict()
    remarks = [f"From {declaration.source}.", *_left_out(declaration)]
    if declaration.spec.model:
        schema = Declaration.parse({}, declaration.source) if extends_auto(declaration) else declaration
        model = resolve(None, declaration, None)
        draft = draft_for(model, Facts(schema))
        document["model"] = {"kind": model.kind, **_plain(model.keys)}
        if model.checkpoint and model.checkpoint.file(TOKENIZER):
            remarks.append(f"LEFT OUT: the tokenizer. Pass --tokenizer {model.checkpoint}")
        if draft.depends_on_data:
            remarks.append(f"`model` declares more columns once there is data. {draft.depends_on_data}")
        elif draft.columns and not declaration.entries:
            document["columns"] = draft.columns
            remarks.append(
                "`columns` follows from `model`. The data is held to both, so change them together."
            )
        remarks += [f"{each.severity}: {each.code}: {each.message}" for each in draft.findings]
    if not document["columns"]:
        del document["columns"]
    return "".join(_comments(remarks)) + to_yaml(document)


def _own_layer(declaration: Declaration) -> Keys:
    """With its nulls, which unset keys of a schema that is not at hand."""
    columns: Keys = {}
    for key, keys in declaration.entries:
        columns = merged(columns, {key: keys})
    return _plain({"version": 1, **declaration.settings, "columns": columns})


def _plain(keys: Keys) -> Keys:
    return dict(json.loads(json.dumps(keys, default=str)))


def _left_out(declaration: Declaration) -> Iterator[str]:
    yield from (f"LEFT OUT, as no keys express it: {each}" for each in declaration.beyond_keys)
    if declaration.categories:
        yield (
            f"LEFT OUT: Categorify's category files and reserved ids for {some(declaration.categories)}. "
            "They serve `share: {of: unseen}`, fingerprints and profiles; `extends` keeps them."
        )
    by_message: dict[str, list[str]] = {}
    for finding in declaration.findings:
        by_message.setdefault(f"{finding.severity}: {finding.message}", []).extend(
            filter(None, [finding.column])
        )
    for message, columns in by_message.items():
        yield message + (f" ({some(columns)})" if columns else "")


def _comments(remarks: Iterable[str]) -> Iterator[str]:
    for remark in remarks:
        lines = textwrap.wrap(
            printable(remark, 2000),
            _WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        yield from (f"# {line}\n" for line in lines)
