"""Which declared feature each leaf of a batch is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from datacheck.inputs.live.leaves import Path
from datacheck.schema.declaration import Declaration, matches

_LABELS = "label", "labels", "target", "targets"


def names_for(paths: Sequence[Path], declarations: Sequence[Declaration]) -> list[str]:
    """A nested leaf goes by its own key, or by as much of `outer.inner.key` as is declared."""
    exact = {name for each in declarations for name in each.names}
    patterns = [pattern for each in declarations for pattern in each.patterns]
    spellings = [_spellings(path) for path in paths]
    uses = Counter(each[0] for each in spellings if each)

    def name(path: Path, shortest_first: list[str]) -> str:
        if not shortest_first:
            return _place(path)
        declared = [each for each in reversed(shortest_first) if each in exact]
        matched = [each for each in shortest_first if any(matches(pattern, each) for pattern in patterns)]
        return [*declared, *matched, shortest_first[0 if uses[shortest_first[0]] == 1 else -1]][0]

    names = list(map(name, paths, spellings))
    # Anything bolder could take the labels for a feature that is missing, and pass the batch.
    meant = [each for each in exact.difference(names) if each in _LABELS or len(paths) == 1]
    if len(meant) == 1 and paths and not spellings[-1] and (len(paths) == 1 or paths[-1] == (range(1),)):
        names[-1] = meant[0]
    elif spellings == [[]] and not exact:
        names = ["input"]  # as PyTorch calls it
    return names


def is_unnamed(name: str) -> bool:
    return name.startswith("(part ")


def _spellings(path: Path) -> list[str]:
    """Places in tuples do not count, except as the last step, which leaves the leaf without a name."""
    if isinstance(path[-1], range):
        return []
    steps = [str(step) for step in path if not isinstance(step, range)]
    return [".".join(steps[start:]) for start in reversed(range(len(steps)))]


def _place(path: Path) -> str:
    return f"(part {'.'.join(str(len(step) if isinstance(step, range) else step) for step in path)})"
