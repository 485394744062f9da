"""Refusing output paths that could harm the input or each other."""

from __future__ import annotations

from collections.abc import Mapping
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
    files = [part.location.resolved() for part in dataset.parts]
    for option, output in real.items():
        if any(output.holds(given) for given in folders + files) or any(
            folder.holds(output) for folder in folders
        ):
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
