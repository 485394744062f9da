"""Each suite is a module whose `cases(settings)` lists what it measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.datasets import Dataset
from benchmarks.tables import Row


@dataclass(frozen=True)
class Case:
    name: str
    datasets: Sequence[Dataset]
    measure: Callable[..., dict[str, Row]]
    """Takes the settings and the data sets, and gives a row for each table, by its title."""
