"""A comparison of two runs, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from datacheck.report.comparison import RELATIVE, THRESHOLDS, ComparedRun, Comparison, Move
from datacheck.report.styled import COLOURS, Styled, joined
from datacheck.report.words import counted, listed, number, percent
from datacheck.text import printable

_SHOWN_OF_A_MEASURE = 5


def describe_comparison(comparison: Comparison, names: Sequence[str], *, whole: bool) -> Styled:
    lines = [_run_line("A", names[0], comparison.a), _run_line("B", names[1], comparison.b)]
    by_measure: dict[str, list[Move]] = {}
    for move in comparison.changes:
        by_measure.setdefault(move.measure, []).append(move)
    lines.append(Styled("" if by_measure else "\nNothing moved."))
    for measure, moves in by_measure.items():
        lines += _measure_lines(measure, moves, None if whole else _SHOWN_OF_A_MEASURE)
    if not (comparison.a.profiled and comparison.b.profiled):
        lines.append(Styled(("\nRanges, lengths and frequent ids need --profile in both runs.", "dim")))
    broken = [THRESHOLDS[move.measure][0] for move in comparison.changes if move.exceeded]
    if broken:
        lines.append(Styled(("\nEXCEEDED", "bold red"), f"  {listed(broken, len(THRESHOLDS))}"))
    elif comparison.thresholds:
        lines.append(
            Styled(("\nWITHIN", "bold green"), f"  {counted(len(comparison.thresholds), 'threshold')}")
        )
    return joined("\n", lines)


def _run_line(label: str, name: str, run: ComparedRun) -> Styled:
    status = printable(run.status)
    early = "" if run.complete else ", stopped early"
    return Styled((f"{label}  ", "bold"), f"{printable(name)}  ", (status, COLOURS.get(status, "")), early)


def _measure_lines(measure: str, moves: Sequence[Move], most: int | None) -> Iterator[Styled]:
    title = measure.replace("_", " ").capitalize()
    if moves[0].column is None and moves[0].rule is None:
        yield Styled((f"{title}  ", "bold"), _move_text(moves[0]))
        return
    yield Styled((title, "bold"))
    shown = sorted(moves, key=lambda move: (not move.exceeded, -abs(move.change or 0)))[:most]
    labels = [" ".join(printable(word, 40) for word in (move.column, move.rule) if word) for move in shown]
    width = max(map(len, labels))
    yield from (
        Styled(f"  {label:{width}}  ", _move_text(move)) for label, move in zip(labels, shown, strict=True)
    )
    if len(moves) > len(shown):
        yield Styled((f"  and {len(moves) - len(shown):,} more, which --all shows", "dim"))


def _move_text(move: Move) -> Styled:
    measure, change = move.measure, move.change
    if measure == "distance" and change is not None:
        return Styled(f"{percent(change)} in total variation")
    before, after = _figure(measure, move.a), _figure(measure, move.b)
    text = f"about {after}" if before == after else f"{before} -> {after}"
    if move.vocabulary:
        text += f"  {printable(move.vocabulary.message, 600)}"
    elif change is not None and measure in RELATIVE:
        text += f"  ({'+' if change > 0 else '-'}{percent(abs(change))})"
    elif change is not None and measure == "frequent_ids":
        text = f"at least {percent(change)} of the values moved" + f"; {text}" * (before != after)
    return Styled((text, "red"), ("  exceeded", "bold red")) if move.exceeded else Styled(text)


def _figure(measure: str, value: Any) -> str:
    if value is None:
        return "none"
    if measure == "vocabulary":
        keys = (
            "fingerprint",
            "category_fingerprint" if "category_fingerprint" in value else "pairs_fingerprint",
        )
        prints = (printable(value[key])[:8] for key in keys if key in value)
        return f"{value['size']:,} ids ({' '.join(prints)})"
    if measure == "frequent_ids":
        return f"[{', '.join(printable(id, 20) for id in value[:3])}{', …' * (len(value) > 3)}]"
    if isinstance(value, list):
        return printable("..".join(map(number, value)))
    if measure.endswith("_share") or measure in ("coverage", "nulls"):
        return percent(value)
    return f"{value:,}" if isinstance(value, int) else printable(number(value))
