"""The ways in which a column can drift, each with its words. The first that shows is the one told."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from statistics import median

from datacheck.records import record
from datacheck.report.drift.allowance import is_unusual
from datacheck.report.drift.distances import Gap, length_gap, level_gap, odds_gap, turnover, value_gap
from datacheck.report.drift.history import ColumnHistory
from datacheck.report.drift.samples import ColumnSample, Estimate, Proportion
from datacheck.report.drifted import DriftFigures, DriftSign
from datacheck.report.words import percent
from datacheck.text import printable

# The least moves that matter. Sound data makes smaller ones from one day of the week to the next.
_ROWS_RATIO, _TIME_RATIO, _SCALE_RATIO, _DISTINCT_RATIO = 1.6, 1.25, 1.8, 3.0
_SHORTER_RATIO, _LONGER_RATIO = 1.35, 2.0
_ODDS_RATIO, _ODDS_RATIO_OF_AN_ID = 2.2, 4.0
_VARIATION, _VARIATION_OF_IDS, _TURNOVER = 0.3, 0.5, 0.6
_TURNOVER_OF_ONE_BASELINE = 0.75
_LEAST_LEAD, _LEAST_LEAD_OF_ONE_BASELINE = 0.005, 0.02
_LEAST_CUT = 0.02

_UNLIKELY = 1e-4
_FEW_VALUES = 12  # as labels and ratings have
_RESERVED_IDS = 3  # the first ids of a vocabulary often stand for padding, null and unseen


@record
class Symptom:
    sign: DriftSign
    message: str
    figures: DriftFigures | None = None


def first_symptom(history: ColumnHistory) -> Symptom | None:
    signs = [_nulls, _not_finite, _unseen_ids, _null_ids, _time_covered, _cut_lists, _mean_length]
    if not history.is_set_for_each_run:
        signs += [_collapsed] if history.advances else [_collapsed, _scale, _one_value, _frequent_ids]
        signs += [_scale_of_a_clock] if history.advances else [_distinct, _distribution]
    return next(filter(None, (sign(history) for sign in [*signs, _emptied_lists, _lengths])), None)


def row_symptom(now: int, baselines: Sequence[int]) -> Symptom | None:
    ours, *theirs = (Estimate(max(rows, 1), max(rows, 1) ** -0.5) for rows in [now, *baselines])
    if not is_unusual(ours, theirs, level_gap, math.log(_ROWS_RATIO)):
        return None
    figures = DriftFigures("Rows", False, now, list(baselines))
    cause = (
        "Part of the data may be missing: look for absent files, partitions or hours."
        if now < median(baselines)
        else "Files may have been delivered twice, or a join may have multiplied rows."
    )
    return Symptom("rows", f"There are {written(now)} rows, {_against(figures)}. {cause}", figures)


def written(figure: float, is_share: bool = False) -> str:
    if is_share:
        return percent(round(figure, 9))
    return f"{figure:,.0f}" if 100 <= abs(figure) < 1e12 else f"{figure:.3g}"


def _against(figures: DriftFigures) -> str:
    ends = (written(end(figures.baselines), figures.is_share) for end in (min, max))
    return f"against {' to '.join(dict.fromkeys(ends))} in the baseline{'s' * (len(figures.baselines) > 1)}"


def _told(sign: DriftSign, figures: DriftFigures, cause: str) -> Symptom:
    now = written(figures.now, figures.is_share)
    return Symptom(sign, f"{figures.title}: {now}, {_against(figures)}. {cause}", figures)


def _has_risen(figures: DriftFigures) -> bool:
    return figures.now > median(figures.baselines)


def _moved_share(
    history: ColumnHistory,
    title: str,
    measure: Callable[[ColumnSample], Proportion | None],
    slight: float,
    odds_ratio: float = _ODDS_RATIO,
) -> DriftFigures | None:
    now, before = measure(history.now), list(filter(None, map(measure, history.baselines)))
    if now and is_unusual(now, before, partial(odds_gap, slight=slight), math.log(odds_ratio)):
        return DriftFigures(title, True, now.share, [each.share for each in before])
    return None


def _moved_level(
    history: ColumnHistory, title: str, measure: Callable[[ColumnSample], Estimate | None], ratio: float
) -> DriftFigures | None:
    now, before = measure(history.now), list(filter(None, map(measure, history.baselines)))
    if now and is_unusual(now, before, level_gap, math.log(ratio)):
        return DriftFigures(title, False, now.value, [each.value for each in before])
    return None


def _nulls(history: ColumnHistory) -> Symptom | None:
    if not (figures := _moved_share(history, "Nulls", lambda run: run.nulls, slight=0.005)):
        return None
    if _has_risen(figures):
        return _told("nulls", figures, "A join may have lost its matches, or a source stopped sending it.")
    return _told("nulls", figures, "They may now be filled with a default, or their rows dropped.")


def _not_finite(history: ColumnHistory) -> Symptom | None:
    figures = _moved_share(history, "NaN and infinities", lambda run: run.not_finite, slight=0.005)
    cause = "Missing values may be written differently, or a division may have met a zero."
    return _told("not_finite", figures, cause) if figures else None


def _unseen_ids(history: ColumnHistory) -> Symptom | None:
    # New items make this share creep up, and a refit makes it fall. Both are sound.
    figures = _moved_share(history, "Unseen ids", lambda run: run.reserved("unseen"), slight=0.02)
    cause = "The raw values may have changed their type or spelling, or the vocabulary is stale."
    return _told("unseen_ids", figures, cause) if figures and _has_risen(figures) else None


def _null_ids(history: ColumnHistory) -> Symptom | None:
    figures = _moved_share(history, "Ids that stand for null", lambda run: run.reserved("null"), slight=0.01)
    cause = "The raw column may have lost its values before it was encoded."
    return _told("null_ids", figures, cause) if figures and _has_risen(figures) else None


def _time_covered(history: ColumnHistory) -> Symptom | None:
    figures = _moved_level(history, "Hours that the rows fill", lambda run: run.hours_covered, _TIME_RATIO)
    cause = "Part of the period may be missing: look for absent files, partitions or hours."
    return _told("time_covered", figures, cause) if figures and not _has_risen(figures) else None


def _has_vanished(shares: Sequence[float], history: ColumnHistory, draws: int) -> bool:
    """Whether what had these shares in the baselines can hardly be absent from `draws` values by chance."""
    before = sum(run.draws for run in history.baselines)
    return bool(shares) and min(shares) * before * math.log(before / (before + draws)) < math.log(_UNLIKELY)


def _collapsed(history: ColumnHistory) -> Symptom | None:
    if (value := history.now.constant) is None:
        return None
    shares = [share for run in history.baselines if (share := run.share_of(value)) is not None]
    if not _has_vanished([1 - share for share in shares], history, history.now.draws):
        return None
    figures = DriftFigures(f"Values that are {_shown(value)}", True, 1.0, shares)
    return _told("collapsed", figures, "The column has collapsed: a default may have replaced its source.")


def _cut_lists(history: ColumnHistory) -> Symptom | None:
    if not (ours := history.now.profile.lengths):
        return None
    theirs = [lengths for run in history.baselines if (lengths := run.profile.lengths)]
    longer = []
    for lengths in theirs:
        bins = zip(pairwise(lengths.histogram.edges), lengths.histogram.counts, strict=True)
        beyond = sum(count for (low, _), count in bins if low > _SHORTER_RATIO * ours.max)
        longer.append(beyond / sum(lengths.histogram.counts))
    if min(longer, default=0) < _LEAST_CUT or not _has_vanished(longer, history, history.now.lists):
        return None
    figures = DriftFigures("Longest list", False, ours.max, [each.max for each in theirs])
    return _told("cut_lists", figures, "The lists may be cut at a lower limit than before.")


def _mean_length(history: ColumnHistory) -> Symptom | None:
    moved = partial(_moved_level, history, "Mean length", lambda run: run.mean_length)
    if (figures := moved(_SHORTER_RATIO)) and not _has_risen(figures):
        return _told("mean_length", figures, "The lists may be cut, or built from a shorter window.")
    figures = moved(_LONGER_RATIO)
    return (
        _told("mean_length", figures, "Elements may be repeated, or a limit was lifted.") if figures else None
    )


def _emptied_lists(history: ColumnHistory) -> Symptom | None:
    """A part of the lists can go without moving the mean much."""
    figures = _moved_share(history, "Empty lists", lambda run: run.empty_lists, slight=0.02)
    cause = "A join may have lost its matches, or the lists of some rows were never built."
    return _told("lengths", figures, cause) if figures and _has_risen(figures) else None


def _lengths(history: ColumnHistory) -> Symptom | None:
    before = [run for run in history.baselines if run.lists]
    if not is_unusual(history.now, before, length_gap, _VARIATION, up_to_one=True):
        return None
    moved = percent(min(length_gap(history.now, run) for run in before).size)
    return Symptom("lengths", f"At least {moved} of the lists changed length. They may be built differently.")


def _scale(history: ColumnHistory, ratio: float = _SCALE_RATIO) -> Symptom | None:
    runs = [run for run in history.runs if run.profile.histogram]
    if any(run.profile.vocabulary for run in runs) or history.keeps_its_few_values(_FEW_VALUES):
        return None
    if all(run.profile.magnitudes for run in runs):
        figures = _moved_level(history, "Typical size", lambda run: run.typical_size, ratio)
    else:
        figures = _moved_level(history, "Mean size", lambda run: run.mean_size, ratio)
    if not figures:
        return None
    usual = median(figures.baselines)
    times = written(float(f"{max(figures.now / usual, usual / figures.now):.2g}"))
    direction = "larger" if figures.now > usual else "smaller"
    return _told("scale", figures, f"That is about {times} times {direction}: the unit may have changed.")


def _scale_of_a_clock(history: ColumnHistory) -> Symptom | None:
    """A counter may well double in a day, but a time does not."""
    return _scale(history) if all(run.clock for run in history.baselines) else None


def _one_value(history: ColumnHistory) -> Symptom | None:
    """One value took over, or a label changed its rate."""
    now = history.now
    is_label = all(0 < (run.profile.distinct or 0) <= _FEW_VALUES for run in history.baselines)
    candidates: Iterable[float | str] = [*now.listed][:_RESERVED_IDS]
    if not now.listed:
        candidates = [0] if all(run.profile.magnitudes for run in history.runs) else []
        # Floats with two bins in use are a label, such as 0.0 and 1.0.
        is_label = all(
            run.profile.magnitudes and len(run.profile.magnitudes.steps) <= 2 for run in history.runs
        )
    for at, value in enumerate(candidates):
        if is_label and not at:
            slight, odds_ratio = 0.001, _ODDS_RATIO
        elif history.may_be_a_default(value, _RESERVED_IDS) and not is_label:
            slight, odds_ratio = 0.03, _ODDS_RATIO
        elif history.is_a_new_item(value):
            continue
        else:  # any item can be the hit of the day
            slight, odds_ratio = 0.1, _ODDS_RATIO_OF_AN_ID
        title = f"Values that are {_shown(value)}"
        figures = _moved_share(history, title, partial(_proportion, value), slight, odds_ratio)
        if figures and is_label:
            return _told(
                "one_value", figures, "If this is a label, its source or its meaning may have changed."
            )
        if figures and _has_risen(figures) and not history.lost_its_favourite:
            return _told(
                "one_value", figures, "Unless it is a sudden hit, it may be a default for missing values."
            )
    return None


def _proportion(value: float | str, run: ColumnSample) -> Proportion | None:
    share = run.share_of(value)
    return None if share is None else Proportion(share, run.draws)


def _frequent_ids(history: ColumnHistory) -> Symptom | None:
    now, *earlier = (run.without_reserved for run in (history.now, *history.baselines))
    before = [run for run in earlier if run.listed]
    if not (now.listed and before):
        return None
    # One baseline cannot show that the busiest users, say, are others every day.
    is_alone = len(before) == 1
    least = _LEAST_LEAD_OF_ONE_BASELINE if is_alone else _LEAST_LEAD
    floor = _TURNOVER_OF_ONE_BASELINE if is_alone else _TURNOVER
    gap, lead = min(turnover(now, run) for run in before)
    if lead < least or not is_unusual(now, before, _turnover, floor, up_to_one=True):
        return None
    ours, theirs = (", ".join(map(_shown, [*run.listed][:3])) for run in (now, before[-1]))
    cause = "The ids may have been shuffled, or encoded with another vocabulary."
    if not (now.profile.vocabulary or isinstance(next(iter(now.listed)), str)):
        cause = "They may be encoded or computed differently."
    moved = f"The most frequent values are now {ours}, and were {theirs}"
    return Symptom("frequent_ids", f"{moved}: a turnover of {percent(round(gap.size, 2))}. {cause}")


def _turnover(a: ColumnSample, b: ColumnSample) -> Gap:
    return turnover(a, b)[0]


def _distinct(history: ColumnHistory) -> Symptom | None:
    def gap(a: ColumnSample, b: ColumnSample) -> Gap:
        """A smaller sample has fewer distinct values, though at most in proportion."""
        ours, theirs = (Estimate(count := run.profile.distinct or 1, count**-0.5) for run in (a, b))
        size, chance = level_gap(ours, theirs)
        return Gap(size, chance + abs(math.log(a.present / b.present)))

    now, before = history.now, [run for run in history.baselines if run.profile.distinct and run.present]
    if not (now.profile.distinct and now.present and is_unusual(now, before, gap, math.log(_DISTINCT_RATIO))):
        return None
    counts: list[float] = [run.profile.distinct or 0 for run in before]
    figures = DriftFigures("Distinct values", False, now.profile.distinct, counts)
    if _has_risen(figures):
        return _told("distinct", figures, "They may be hashed, rounded or encoded differently.")
    return _told("distinct", figures, "Rows may be repeated, or values rounded or folded together.")


def _distribution(history: ColumnHistory) -> Symptom | None:
    now, before = history.now, [run for run in history.baselines if run.present]
    has_many_ids = now.profile.vocabulary and now.unlisted
    if not is_unusual(
        now, before, value_gap, _VARIATION_OF_IDS if has_many_ids else _VARIATION, up_to_one=True
    ):
        return None
    moved = percent(round(min(value_gap(now, run) for run in before).size, 2))
    cause = (
        "The ids may have been shuffled, or encoded with another vocabulary."
        if now.profile.vocabulary
        else "It may be computed differently, or the rows may be another selection."
    )
    return Symptom(
        "distribution", f"At least {moved} of the values moved, from even the nearest baseline. {cause}"
    )


def _shown(value: float | str) -> str:
    return f"'{printable(value, 30)}'" if isinstance(value, str) else str(value)
