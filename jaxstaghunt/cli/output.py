"""Results go to standard output, and everything else to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from jaxstaghunt.analysis.provenance import in_words
from jaxstaghunt.runs.user_code import brief, is_own

GAP = 3  # Characters between two columns, at most.
LEAST_WIDTH = 18  # Of a column with its gap. A longer heading is folded.


def printable(text: str) -> str:
    """So that a user's text cannot act as a terminal code."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_rows(
    rows: Sequence[Mapping[str, Any]], names: Iterable[str] = (), caption: str | None = None
) -> None:
    """A column for each of `names`, or for each key. An interval is shown beside its value."""
    names = [name for name in names or rows[0] if not name.endswith("_interval")]
    _print(names, [[_cell(row, name) for name in names] for row in rows], caption)


def print_sideways(
    corner: str,
    columns: Mapping[str, Mapping[str, Any]],
    names: Sequence[str],
    caption: str = "means with 95 % intervals",
) -> None:
    """A line for each of `names`, in as many tables as the terminal's width calls for."""
    cells = {heading: [_cell(row, name) for name in names] for heading, row in columns.items()}
    widest = max(len(cell) for column in cells.values() for cell in column) + GAP
    room = Console().width - max(map(len, [corner, *names])) - GAP - 1
    headings, per_table = list(columns), max(room // max(widest, LEAST_WIDTH), 1)
    for start in range(0, len(headings), per_table):
        shown = headings[start : start + per_table]
        lines = zip(names, *(cells[heading] for heading in shown), strict=True)
        _print([corner, *shown], lines, caption if shown[-1] == headings[-1] else None)


def print_provenance(entry: Mapping[str, Any]) -> None:
    for game in entry["games"]:
        print(_encodable(f"  game: {in_words(game)}"))
    print(f"  seed {entry['seed']}, jaxstaghunt {entry['version']}")


def _encodable(text: str) -> str:
    """Printable, and with an escape for each character that standard output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _cell(row: Mapping[str, Any], name: str) -> str:
    value, interval = row.get(name), row.get(f"{name}_interval")
    if is_own(value) or (isinstance(value, list) and any(map(is_own, value))):
        return brief(value)
    if isinstance(value, list | dict | bool):
        return json.dumps(value)
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not interval:
        return f"{value:,.6g}"
    low, high = interval
    if math.isclose(value - low, high - value, abs_tol=0.005):  # Half of the last digit that is shown.
        return f"{value:,.2f} {'+-' if Console().options.ascii_only else '±'} {(high - low) / 2:,.2f}"
    return f"{value:,.2f} ({low:.2f} to {high:.2f})"


def _print(headings: Sequence[str], lines: Iterable[Sequence[str]], caption: str | None) -> None:
    columns = (
        Column(_encodable(heading), overflow="fold", justify="right" if place else "left")
        for place, heading in enumerate(headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for line in lines:
        table.add_row(*map(_encodable, line))
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    if caption:
        console.print(_encodable(f"  {caption}"), style="italic")
