"""Where a command's results go: to the terminal or `--json`, and to `--out`."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt._core import progress
from jaxstaghunt._core.files import as_csv, as_json, refuse_address, write_new
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.provenance import KEY, in_words
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli.output import print_provenance
from jaxstaghunt.cli.settings import Settings

OF_REPORTS = ".json", ".csv"


def new_file(name: str, suffixes: Sequence[str] = (), flag: str = "out") -> Path:
    """Checked before the work, so that none is lost to a bad path."""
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
    """Without `suffixes` it is for a report, whose name may claim no format but the two that we write."""
    if not settings.get(flag):
        return None
    claims_format = Path(settings[flag]).suffix[1:2].isalpha()
    return new_file(settings[flag], suffixes or (OF_REPORTS if claims_format else ()), flag)


def write(path: Path, data: bytes) -> None:
    """The folder is made only now, so that a command that fails leaves nothing behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if (written := write_new(path, data)) != path:
        raise FileExistsError(
            f"{path} appeared meanwhile, and is never overwritten; the result is in {written}"
        )


def announce(settings: Settings, report: Row, show: Callable[[], None]) -> None:
    if settings.get("json"):
        print(json.dumps(report))
    else:
        show()
        if KEY in report:
            print_provenance(report[KEY])


def deliver(settings: Settings, report: Row, table: Sequence[Row], show: Callable[[], None]) -> None:
    """`table` is the part of `report` that a CSV file gets, with the provenance in each row."""
    table = [subset(row, row.keys() - {KEY}) | subset(row if KEY in row else report, [KEY]) for row in table]
    try:
        if out := settings.get("out"):
            write(Path(out), as_table(table) if Path(out).suffix.lower() == ".csv" else as_json(report))
    finally:
        announce(settings, report, show)


def as_table(rows: Sequence[Row]) -> bytes:
    return as_csv([dict(_cells(row)) for row in progress.counted("writing the table", rows)])


def _cells(row: Row) -> Iterator[tuple[str, Any]]:
    """An interval becomes the columns `<name>_low` and `<name>_high`."""
    for name, value in row.items():
        if name == KEY:
            yield "played_game", "; ".join(map(in_words, value["games"]))
            yield "played_seed", value["seed"]
            yield "played_version", value["version"]
        elif (stem := name.removesuffix("_interval")) == name:
            yield name, value
        else:
            yield from zip((f"{stem}_low", f"{stem}_high"), value or (None, None), strict=True)
