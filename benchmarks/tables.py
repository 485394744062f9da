"""Markdown tables whose rows are printed as they come, and the cells that go in them."""

from collections.abc import Iterable, Sequence

Row = dict[str, str]
"""Cells by their column's heading."""


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    print_row(columns)
    print("|---" * len(columns) + "|", flush=True)


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(title: str, rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print_header(title, columns)
    for row in rows:
        print_row(row.get(column, "") for column in columns)


def seconds(value: float) -> str:
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def at_least(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x (target {target:g}x, {verdict(ratio >= target)})"


def at_most(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x (at most {target:g}x, {verdict(ratio <= target)})"
