"""Refusing output paths that could harm the input or each other."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from itertools import permutations

from datacheck.errors import UsageError
from datacheck.inputs.discovery import Dataset
from datacheck.inputs.roles import PRIVATE
from datacheck.output.quarantine import file_name
from datacheck.storage import Location


def refuse_overlaps(dataset: Dataset, outputs: Mapping[str, Location]) -> None:
    """`outputs` are by the name of their option. Links are followed."""
    real = {option: location.resolved() for option, location in outputs.items()}
    folders = [root.given.resolved() for root in dataset.roots if root.is_folder]
    files = _real_files(dataset)
    for option, output in real.items():
        if any(map(output.holds, folders + files)) or any(folder.holds(output) for folder in folders):
            raise UsageError(f"{option} {outputs[option]} overlaps the data. Choose a folder outside it.")
    for (outer, first), (inner, second) in permutations(real.items(), 2):
        if first.holds(second) and not (inner == "--state" and (first / PRIVATE).holds(second)):
            raise UsageError(
                f"{inner} {outputs[inner]} overlaps {outer} {outputs[outer]}. Choose separate folders."
            )

    names: dict[str, str] = {}
    for part in dataset.parts:
        if (other := names.setdefault(file_name(part.name), part.name)) != part.name:
            raise UsageError(f"{other} and {part.name} would share one quarantine file. Rename one of them.")


def _real_files(dataset: Dataset) -> list[Location]:
    """Where the parts really are. Following links is slow, so it is done once for each folder."""
    if not dataset.parent.is_local:
        return [part.location for part in dataset.parts]
    real_folder, real = cache(os.path.realpath), []
    for part in dataset.parts:
        folder, _, name = (path := part.location.path).rpartition("/")
        is_link = os.path.islink(path)  # noqa: PTH114
        real.append(
            part.location.resolved()
            if is_link
            else Location(f"{real_folder(folder)}/{name}" if folder else path)
        )
    return real
