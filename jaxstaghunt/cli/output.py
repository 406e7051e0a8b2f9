"""Results go to standard output, as tables or `--json`, and to `--out`. All else goes to standard error."""

import io
import itertools
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from jaxstaghunt._core import progress
from jaxstaghunt._core.files import as_csv, as_json, refuse_address, write_new
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import subset
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.analysis.provenance import KEY, in_words
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.analysis.tables import PER_EPISODE
from jaxstaghunt.cli.flags import Settings, spelled
from jaxstaghunt.runs.folder import DIVERGED, UNFINISHED
from jaxstaghunt.runs.user_code import brief, is_own

OF_REPORTS = ".json", ".csv"
GAP = 3  # Characters between two columns, at most.
LEAST_WIDTH = 18  # Of a column with its gap. A longer heading is folded.


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot act as a terminal code."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_rows(
    rows: Sequence[Mapping[str, Any]], names: Iterable[str] = (), caption: str | None = None
) -> None:
    """Print a column for each of `names`, or for each key. An interval is shown beside its value."""
    names = [name for name in names or rows[0] if not name.endswith("_interval")]
    _print(names, [[_cell(row, name) for name in names] for row in rows], caption)


def print_sideways(
    corner: str,
    columns: Mapping[str, Mapping[str, Any]],
    names: Sequence[str],
    caption: str = "means with 95 % intervals",
) -> None:
    """Print a line for each of `names`, in as many tables as the terminal's width calls for."""
    cells = {heading: [_cell(row, name) for name in names] for heading, row in columns.items()}
    widest = max(len(cell) for column in cells.values() for cell in column) + GAP
    room = Console().width - max(map(len, [corner, *names])) - GAP - 1
    headings, per_table = list(columns), max(room // max(widest, LEAST_WIDTH), 1)
    for start in range(0, len(headings), per_table):
        shown = headings[start : start + per_table]
        lines = zip(names, *(cells[heading] for heading in shown), strict=True)
        _print([corner, *shown], lines, caption if shown[-1] == headings[-1] else None)


def seed_counts(conditions: Sequence[Row]) -> list[str]:
    """Return the columns that count seeds: those that count, and each kind that some condition has lost."""
    return ["seeds", *(lost for lost in (DIVERGED, UNFINISHED) if any(row[lost] for row in conditions))]


def print_left_out(report: Row) -> None:
    if report.get("left_out"):
        print_rows(report["left_out"], ["run", "name", "seed", "status"], "left out of the figures above")


def print_provenance(entry: Mapping[str, Any]) -> None:
    for game in entry["games"]:
        print(_encodable(f"  game: {in_words(game)}"))
    print(f"  seed {entry['seed']}, jaxstaghunt {entry['version']}")


def _encodable(text: str) -> str:
    """Escape control characters, and those that standard output's encoding lacks."""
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


# Reports and files


def new_file(name: str, suffixes: Sequence[str] = (), flag: str = "out") -> Path:
    """Check the path of a file to write. Call it before the work, so that none is lost to a bad path."""
    refuse_address(path := Path(name))
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag} must end in {' or '.join(suffixes)}, not {path}")
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and is never overwritten")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PermissionError(f"cannot write {path}: {nearest} is not a folder that can be written to")
    return path


def optional_file(settings: Settings, flag: str = "out", suffixes: Sequence[str] = ()) -> Path | None:
    """Check a flag's file, if it is given. Without `suffixes` it is a report, which is JSON or CSV."""
    if not settings.get(flag):
        return None
    claims_format = Path(settings[flag]).suffix[1:2].isalpha()
    return new_file(settings[flag], suffixes or (OF_REPORTS if claims_format else ()), flag)


def check_reports(settings: Settings) -> None:
    """Check the files of an analysis: its `--out`, and any long tables."""
    tables = {flag: optional_file(settings, flag, [".csv"]) for flag in ("events", PER_EPISODE)}
    given = {
        flag: path.resolve() for flag, path in ({"out": optional_file(settings)} | tables).items() if path
    }
    for (one, path), (other, also) in itertools.combinations(given.items(), 2):
        if path == also:
            raise ValueError(f"{spelled(one)} and {spelled(other)} must be two files")


def write(path: Path, data: bytes) -> None:
    """Write a new file. Its folder is made only now, so that a command that fails leaves nothing behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if (written := write_new(path, data)) != path:
        raise FileExistsError(
            f"{path} appeared meanwhile, and is never overwritten; the result is in {written}"
        )


def announce(settings: Settings, report: Row, show: Callable[[], None]) -> None:
    """Print the report as JSON if that was asked for, and else let `show` print it."""
    if settings.get("json"):
        print(json.dumps(report))
    else:
        show()
        if KEY in report:
            print_provenance(report[KEY])


def deliver(settings: Settings, report: Row, table: Sequence[Row], show: Callable[[], None]) -> None:
    """Write any files, and announce the report. A CSV `--out` gets `table`, with provenance in each row."""
    table = [subset(row, row.keys() - {KEY}) | subset(row if KEY in row else report, [KEY]) for row in table]
    episodes, report = report.get(PER_EPISODE), subset(report, report.keys() - {PER_EPISODE})
    try:
        if episodes is not None:
            write(Path(settings[PER_EPISODE]), as_table(episodes))
        if out := settings.get("out"):
            write(Path(out), as_table(table) if Path(out).suffix.lower() == ".csv" else as_json(report))
    finally:
        announce(settings, report, show)


def as_arrays(arrays: Row) -> bytes:
    """Return an `.npz` file. An observation that is a dict gets names like `observation/image`."""
    np.savez_compressed(archive := io.BytesIO(), **fetched(named_leaves(arrays)))
    return archive.getvalue()


def as_table(rows: Sequence[Row]) -> bytes:
    return as_csv([dict(_csv_cells(row)) for row in progress.counted("writing the table", rows)])


def _csv_cells(row: Row) -> Iterator[tuple[str, Any]]:
    """Yield a row's cells for CSV. An interval becomes the columns `<name>_low` and `<name>_high`."""
    for name, value in row.items():
        if name == KEY:
            yield "played_game", "; ".join(map(in_words, value["games"]))
            yield "played_seed", value["seed"]
            yield "played_version", value["version"]
        elif (stem := name.removesuffix("_interval")) == name:
            yield name, value
        else:
            yield from zip((f"{stem}_low", f"{stem}_high"), value or (None, None), strict=True)
