"""Write files so that a reader sees all of one or none of it, even after a crash."""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

DRAFT = ".draft"


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}{DRAFT}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, values: Any) -> None:
    write_atomically(path, (json.dumps(values, indent=2) + "\n").encode())


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A column for each key. Lists and dicts are written as JSON, and None as an empty cell."""
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text).writerows(map(_cell, line) for line in [names, *(map(row.get, names) for row in rows)])
    write_atomically(path, text.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return json.dumps(value) if isinstance(value, list | dict | bool) else value
