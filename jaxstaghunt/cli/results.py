"""Where a command's results go: to the terminal or `--json`, and to `--out`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.files.writing import write_csv, write_json


def new_file(settings: Settings, flag: str = "out", default: str | None = None) -> Path | None:
    """Checked before the work, so that none is lost to a bad path."""
    if not (name := settings.get(flag) or default):
        return None
    if os.path.lexists(path := Path(name)):
        raise FileExistsError(f"{path} exists, and is never overwritten")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PermissionError(f"cannot write {path}: {nearest} is not a folder that can be written to")
    return path


def deliver(
    settings: Settings, report: Mapping[str, Any], table: Sequence[Mapping], show: Callable[[], None]
) -> None:
    """`table` is the part of `report` that a CSV file gets."""
    if out := new_file(settings):
        out.parent.mkdir(parents=True, exist_ok=True)
        write_table(out, table) if out.suffix.lower() == ".csv" else write_json(out, report)
    print(json.dumps(report)) if settings.get("json") else show()


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """An interval becomes the columns `<name>_low` and `<name>_high`."""

    def cells(name: str, value: Any) -> dict[str, Any]:
        if (stem := name.removesuffix("_interval")) == name:
            return {name: value}
        return dict(zip((f"{stem}_low", f"{stem}_high"), value or (None, None), strict=True))

    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(
        path, [{name: cell for item in row.items() for name, cell in cells(*item).items()} for row in rows]
    )
