"""A row of metrics for each update: in `metrics.jsonl`, and for TensorBoard."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from jaxstaghunt._core.files import parse_json, write_atomically
from jaxstaghunt._core.requirements import require

METRICS = "metrics.jsonl"
CLOCKS = {"update", "steps", "seconds", "timestamp"}

Row = dict[str, Any]


def read(folder: Path, expected: int | None = None) -> list[Row]:
    """The rows of updates 1, 2 and so on, up to `expected`, or to the first that is damaged or missing."""
    rows: list[Row] = []
    for line in _whole_lines(folder)[:expected]:
        if (row := _parsed(line)).get("update") != len(rows) + 1 or not row.keys() >= CLOCKS:
            warnings.warn(
                f"{folder / METRICS} is damaged at row {len(rows) + 1}, and read no further", stacklevel=2
            )
            return rows
        rows.append(row)
    if len(rows) < (expected or 0):
        warnings.warn(f"{folder / METRICS} has only {len(rows):,} of its {expected:,} rows", stacklevel=2)
    return rows


def append(folder: Path, row: Row) -> None:
    with (folder / METRICS).open("ab") as file:
        file.write(_line(row))


def flush(folder: Path) -> None:
    """A checkpoint must not reach the disk before the rows that lead up to it."""
    with (folder / METRICS).open("ab") as file:
        os.fsync(file.fileno())


def rewrite(folder: Path, rows: list[Row]) -> None:
    write_atomically(folder / METRICS, b"".join(map(_line, rows)))


def _line(row: Row) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


def _whole_lines(folder: Path) -> list[bytes]:
    """A kill may have cut the last line short."""
    path = folder / METRICS
    return list(filter(bytes.strip, path.read_bytes().split(b"\n")[:-1])) if path.exists() else []


def _parsed(line: bytes) -> Row:
    try:
        return dict(parse_json(line, METRICS))
    except (ValueError, TypeError):
        return {}


def require_tensorboard() -> None:
    try:
        require("tensorboardX", "tensorboard", extra="tensorboard")
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None  # Like any other option that cannot be honoured.


class TensorBoard:
    """A copy of the rows. It is written anew when a run resumes, so that the two always agree."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        require_tensorboard()
        from tensorboardX import SummaryWriter

        for earlier in (folder / "tensorboard").glob("events.out.tfevents.*"):
            earlier.unlink()
        self._writer = SummaryWriter(str(folder.absolute() / "tensorboard"), flush_secs=10)
        for row in rows:
            self.append(row)

    def append(self, row: Row) -> None:
        for name, value in row.items():
            if value is not None and name not in ("update", "steps", "timestamp"):
                self._writer.add_scalar(name, value, row["steps"], row["timestamp"])

    def close(self) -> None:
        self._writer.close()
