"""What a report keeps of a drift for its chart, typed as in `contents`."""

from __future__ import annotations

from typing import Literal

from datacheck.records import record

DriftSign = Literal[
    "rows",
    "nulls",
    "not_finite",
    "unseen_ids",
    "null_ids",
    "collapsed",
    "scale",
    "time_covered",
    "cut_lists",
    "mean_length",
    "lengths",
    "one_value",
    "frequent_ids",
    "distinct",
    "distribution",
]


@record
class DriftFigures:
    """The figure that moved."""

    title: str
    is_share: bool
    now: float
    baselines: list[float]


@record
class DriftShares:
    """How the values fall into the same bins in every run."""

    title: str
    labels: list[str]
    now: list[float]
    baselines: list[list[float]]


@record
class Drift:
    column: str | None  # None for the row count
    sign: DriftSign
    distance: float | None  # in total variation, from the nearest baseline
    baselines: list[str]  # those that it was compared with
    figures: DriftFigures | None = None
    shares: DriftShares | None = None
