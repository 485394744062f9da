"""Whether a saved result still stands after its vocabularies grew."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from datacheck.check.result import FileResult
from datacheck.measures.gates import Average
from datacheck.measures.unseen import unseen_key
from datacheck.plan.contract import Contract
from datacheck.schema.encoder import encoder_of
from datacheck.schema.growth import GrowingVocabulary, VocabularyExtent
from datacheck.schema.lint import holds_ids, lint_column

Extents = dict[str, list[VocabularyExtent | None]]  # by column, for the schema and then the trainer


def extents_of(contract: Contract, columns: Iterable[str]) -> Extents:
    found = {
        name: [each.extent if each else None for each in contract.growing(name)] for name in sorted(columns)
    }
    return {name: extents for name, extents in found.items() if any(extents)}


def still_stands(scanned: FileResult, earlier: Extents, contract: Contract) -> bool:
    if earlier.keys() != extents_of(contract, scanned.types).keys():
        return False
    for name, extents in earlier.items():
        for before, now in zip(extents, contract.growing(name), strict=True):
            if before == (now and now.extent):
                continue
            if not (before and now and now.extends(before)) or _may_differ(scanned, now):
                return False
    return True


def _may_differ(scanned: FileResult, grown: GrowingVocabulary) -> bool:
    """Shares and profiles hold plain counts, and are set against the vocabulary only when a run ends."""
    name, vocabulary, spec = grown.name, grown.vocabulary, grown.declaration.column(grown.name)
    assert spec is not None
    tallies = scanned.result.tallies.values()
    # A bad id may now be a member, and the words of its violation have the old size.
    if any(each.column == name and each.reason in ("out_of_vocabulary", "wrong_id") for each in tallies):
        return True
    # Rules that abstained on an allowed id judge it once it is a member.
    if any(allowed in vocabulary for allowed in spec.allow or ()):
        return True
    if any(each.column == name and each.code != "float_ids" for each in scanned.findings):
        return True
    if not _fits(scanned.types[name], grown):
        return True
    # Linting runs for each file only where a pattern declares the column.
    if name not in grown.declaration.names and any(lint_column(grown.declaration, name, spec)):
        return True
    if not spec.encodes:
        return False
    encoder, unseen = encoder_of(grown.declaration, name), scanned.result.summaries.get(unseen_key(name))
    has_no_unseen = not encoder.categories.unseen or (isinstance(unseen, Average) and not unseen.total)
    # A repair may put the unseen id into a row that had none.
    is_mended = bool(spec.repair or _repairs(grown, spec.encodes)) and bool(tallies)
    return encoder.hashes_unseen or not has_no_unseen or is_mended


def _repairs(grown: GrowingVocabulary, name: str) -> bool:
    return bool((spec := grown.declaration.column(name)) and spec.repair)


def _fits(stored: str, grown: GrowingVocabulary) -> bool:
    """Whether the stored type holds the new ids too. Otherwise there is a new finding."""
    leaf = stored.replace("list<", "").rstrip(">")
    if leaf in ("", "null"):
        return True
    return (leaf in ("string", "binary") or leaf in np.sctypeDict) and holds_ids(leaf, grown.vocabulary)
