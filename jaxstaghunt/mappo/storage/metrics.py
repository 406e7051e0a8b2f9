"""A row of metrics for each update: in `metrics.jsonl`, and for TensorBoard."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from jaxstaghunt.extras import require
from jaxstaghunt.files.reading import parse_json

METRICS = "metrics.jsonl"

Row = dict[str, Any]


def read(folder: Path, limit: int | None = None) -> list[Row]:
    lines = enumerate(_whole_lines(folder)[:limit], 1)
    return [parse_json(line, f"{folder / METRICS}, row {number}") for number, line in lines]


def count(folder: Path) -> int:
    return len(_whole_lines(folder))


def append(folder: Path, row: Row) -> None:
    with (folder / METRICS).open("ab") as file:
        file.write(json.dumps(row, allow_nan=False).encode() + b"\n")


def flush(folder: Path) -> None:
    """A checkpoint must not reach the disk before the rows that lead up to it."""
    with (folder / METRICS).open("ab") as file:
        os.fsync(file.fileno())


def keep_first(folder: Path, rows: int) -> None:
    size = sum(len(line) + 1 for line in _whole_lines(folder)[:rows])
    with (folder / METRICS).open("ab") as file:
        file.truncate(size)


def _whole_lines(folder: Path) -> list[bytes]:
    """A kill may have cut the last line short."""
    path = folder / METRICS
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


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

        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._writer = SummaryWriter(str(folder.absolute() / "tensorboard"), flush_secs=10)
        for row in rows:
            self.append(row)

    def append(self, row: Row) -> None:
        for name, value in row.items():
            if value is not None and name not in ("update", "steps", "timestamp"):
                self._writer.add_scalar(name, value, row["steps"], row["timestamp"])

    def close(self) -> None:
        self._writer.close()
