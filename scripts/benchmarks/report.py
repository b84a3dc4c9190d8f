"""Tables, and how their cells are written in Markdown."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

BY = "\N{MULTIPLICATION SIGN}"
SHAPE = f"rows {BY} columns, classes"

Row = Sequence[object]


class Job(NamedTuple):
    label: str  # names the row if the job fails
    run: Callable[[], list[Row]]  # goes to another process, so it must pickle


class Table(NamedTuple):
    title: str
    columns: list[str]
    jobs: list[Job]
    needs_all_cores: bool = False  # its jobs measure wall time, so nothing may run beside them
    last_row: Callable[[list[Row]], Row] | None = None  # sums up the others


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:g}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{_three_digits(seconds)} s"
    if seconds >= 1e-3:
        return f"{_three_digits(seconds * 1e3)} ms"
    return f"{_three_digits(seconds * 1e6)} µs"


def megabytes(n_bytes: float) -> str:
    return f"{_three_digits(n_bytes / 1e6)} MB"


def times(ratio: float) -> str:
    return _three_digits(ratio) + BY


def verdict(ratio: float) -> str:
    """Write the peer's time over ours, and call a loss a loss."""
    if ratio < 1:
        return f"{times(ratio)}, a loss"
    return times(ratio)


def markdown_header(columns: list[str]) -> str:
    return markdown_row(columns, len(columns)) + "|" + "---|" * len(columns) + "\n"


def markdown_row(row: Row, n_columns: int) -> str:
    cells = [str(cell) for cell in row]
    cells += [""] * (n_columns - len(cells))
    return "| " + " | ".join(cells) + " |\n"


def with_table(page: str, title: str, table: str) -> str:
    """Return the page with `table` in place of the one under the heading `title`, or at its end."""
    heading = rf"^#+ {re.escape(title)}\n"
    prose = r"(?:[^#|\n].*\n|\n)*"
    rows = r"((?:\|.*\n)+)"
    found = re.search(heading + prose + rows, page, re.MULTILINE)
    if not found:
        return f"{page}\n### {title}\n\n{table}"
    return page[: found.start(1)] + table + page[found.end(1) :]
