"""Charts that stretch to any width: the shapes are SVG, and their labels are ordinary text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from datacheck.report.page.markup import Content, Html, tag
from datacheck.report.words import number

_WIDTH, _HEIGHT = 960, 60
_LEAST = 0.03  # of the full extent, so that one in a billion still shows
_LINE = "fill:none;stroke:currentColor;stroke-opacity:.55;vector-effect:non-scaling-stroke"


class Bar(NamedTuple):
    label: Content
    size: float
    figure: str
    tone: str = "error"


def bars(rows: Sequence[Bar]) -> Html:
    longest = max(row.size for row in rows) or 1
    return tag("div.bars", (_bar(row, row.size / longest) for row in rows))


def _bar(row: Bar, extent: float) -> Html:
    width = f"{100 * max(extent, _LEAST / 3) if extent else 0:.1f}%"
    shape = tag("svg", tag(f"rect.{row.tone}", width=width, height="100%", rx=2), aria_hidden="true")
    return tag("div", tag("span", row.label), tag("span.figure", row.figure), shape)


def skyline(sizes: Sequence[float], first: str, last: str, description: str) -> Html:
    width, tallest = _WIDTH / len(sizes), max(sizes)
    outline = "".join(_column(at * width, width, size / tallest) for at, size in enumerate(sizes) if size)
    return _chart(description, _path("error", outline), first, last)


def histogram(
    edges: Sequence[float], counts: Sequence[int], low: int | None, high: int | None, description: str
) -> Html | None:
    """Bins are half-open, and the dashed lines enclose `low <= value < high`.

    Heights follow the square root, or the most frequent ids would flatten all the others.
    """
    limits = [limit for limit in (low, high) if limit is not None]
    start, stop, tallest = min([edges[0], *limits]), max([edges[-1], *limits]), max(counts)
    if not 0 < stop - start < math.inf:  # floats too far apart, or too close, to be measured
        return None

    def x(value: float) -> float:
        return _WIDTH * ((value - start) / (stop - start))

    outlines = {"plain": "", "error": ""}
    for (left, right), count in zip(pairwise(edges), counts, strict=True):
        is_beyond = (low is not None and right <= low) or (high is not None and left >= high)
        if count:
            column = _column(x(left), x(right) - x(left), math.sqrt(count / tallest))
            outlines["error" if is_beyond else "plain"] += column
    outlines["limit"] = "".join(f"M{x(limit):.0f} 0V{_HEIGHT}" for limit in limits)
    last = stop - 1 if isinstance(stop, int) or limits else stop
    return _chart(description, starmap(_path, outlines.items()), number(start), number(last))


def against(
    shares: Sequence[float],
    earlier: Sequence[Sequence[float]],
    ends: tuple[str, str],
    description: str,
    tone: str,
) -> Html:
    """Columns for `shares`, and over them a line for each of the `earlier` runs. Heights follow the root."""
    width, tallest = _WIDTH / len(shares), max(map(max, [shares, *earlier])) or 1

    def line(run: Sequence[float]) -> Html:
        levels = (_HEIGHT * (1 - math.sqrt(share / tallest)) for share in run)
        steps = "".join(f"V{level:.0f}H{at * width:.0f}" for at, level in enumerate(levels, 1))
        return tag("path", d=f"M0 {_HEIGHT}{steps}V{_HEIGHT}", style=_LINE)

    columns = (
        _column(at * width, width, math.sqrt(size / tallest)) for at, size in enumerate(shares) if size
    )
    return _chart(description, [_path(tone, "".join(columns)), *map(line, earlier)], *ends)


def span(seen: tuple[float, float], allowed: tuple[float, float], description: str) -> Html:
    """The ids or lengths that were seen, over those that are allowed. Both ranges are inclusive."""
    start, stop = min(seen[0], allowed[0]), max(seen[1], allowed[1]) + 1

    def band(tone: str, first: float, last: float) -> Html | None:
        if first > last:
            return None
        width = max((last + 1 - first) / (stop - start), _LEAST / 2)
        left = min((first - start) / (stop - start), 1 - width)
        return tag(f"rect.{tone}", x=f"{left:.1%}", width=f"{width:.1%}", height="100%")

    bands = [
        band("track", *allowed),
        band("plain", max(seen[0], allowed[0]), min(seen[1], allowed[1])),
        band("error", seen[0], min(seen[1], allowed[0] - 1)),
        band("error", max(seen[0], allowed[1] + 1), seen[1]),
    ]
    return tag("svg.span", bands, role="img", aria_label=description)


def _chart(description: str, shapes: Content, first: str, last: str) -> Html:
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    picture = tag("svg", shapes, viewBox=box, preserveAspectRatio="none", role="img", aria_label=description)
    return tag("div.chart", picture, tag("div.axis", tag("span", first), tag("span", last)))


def _column(left: float, width: float, height: float) -> str:
    return f"M{left:.0f} {_HEIGHT}v-{_HEIGHT * max(height, _LEAST):.0f}h{max(width - 3, 5):.0f}V{_HEIGHT}z"


def _path(tone: str, outline: str) -> Html | None:
    return Html(f'<path class="{tone}" d="{outline}"/>') if outline else None
