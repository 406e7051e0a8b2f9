"""Results go to standard output, and everything else to standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from jaxstaghunt.mappo.storage.metrics import Row

COLUMNS = {"mean_return": "return", "stags": "stags", "hares": "hares"}


def printable(text: str) -> str:
    """So that a user's text cannot act as a terminal code."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_reports(reports: Mapping[str, Mapping[str, Any]]) -> None:
    """A row for each of `evaluate`'s reports."""
    episodes = next(iter(reports.values()))["episodes"]
    table = Table(
        "policy", box=box.SIMPLE_HEAD, caption=f"means of {episodes:,} episodes, with 95 % intervals"
    )
    for heading in COLUMNS.values():
        table.add_column(heading, justify="right")
    for policy, report in reports.items():
        margins = {name: report[f"{name}_interval"][1] - report[name] for name in COLUMNS}
        table.add_row(policy, *(f"{report[name]:,.2f} ± {margins[name]:,.2f}" for name in COLUMNS))
    Console(markup=False, highlight=False).print(table)


def print_rows(rows: list[Row]) -> None:
    table = Table(
        *(Column(name, overflow="fold") for name in rows[0]), box=box.SIMPLE_HEAD, collapse_padding=True
    )
    for row in rows:
        cells = (
            f"{value:,.2f}" if name in COLUMNS and value is not None else value for name, value in row.items()
        )
        table.add_row(*("" if cell is None else printable(str(cell)) for cell in cells))
    Console(markup=False, highlight=False, emoji=False).print(table)


@contextlib.contextmanager
def training_progress(num_updates: list[int], done: list[int]) -> Iterator[Callable[[int, Row], None]]:
    """A progress bar over some runs, and the callback that moves it. A log gets ten plain lines instead."""
    console, total = Console(stderr=True), sum(num_updates)
    columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, score = bar.add_task("compiling", total=total, completed=sum(done)), ""

        def show(run: int, row: Row) -> None:
            nonlocal score
            if row["episodes"] and len(done) == 1:
                score = f", return {row['mean_return']:,.1f}, stags {row['stags']:.1f}"
            status = f"{row['steps']:,} steps{score}" + (f" of run {run}" if len(done) > 1 else "")
            before, done[run] = sum(done), row["update"]
            bar.update(task, completed=sum(done), description=status)
            if bar.disable and 10 * sum(done) // total > 10 * before // total:
                say(f"{sum(done) / total:4.0%}  {status}")

        yield show
