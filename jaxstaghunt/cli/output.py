"""Results go to standard output, and everything else to standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from jaxstaghunt.mappo.runs import Row

COLUMNS = {"mean_return": "return", "stags": "stags", "hares": "hares"}


def say(message: str) -> None:
    """Print a line in which a user's text cannot act as a terminal code."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr)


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


@contextlib.contextmanager
def training_progress(num_updates: int) -> Iterator[Callable[[Row], None]]:
    """A progress bar, and the callback that moves it. A log file gets ten plain lines instead."""
    console = Console(stderr=True)
    columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, score = bar.add_task("compiling", total=num_updates), ""

        def show(row: Row) -> None:
            nonlocal score
            if row["episodes"]:
                score = f", return {row['mean_return']:,.1f}, stags {row['stags']:.1f}"
            status = f"{row['steps']:,} steps{score}"
            bar.update(task, completed=row["update"], description=status)
            if bar.disable and 10 * row["update"] // num_updates > 10 * (row["update"] - 1) // num_updates:
                say(f"{row['update'] / num_updates:4.0%}  {status}")

        yield show
