"""Weights as an archive of plain arrays, which NumPy alone can read."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxstaghunt.files.writing import write_atomically
from jaxstaghunt.mappo.storage.naming import Arrays

FINAL, INITIAL, KEPT = "weights.npz", "initial_weights.npz", "earlier_weights"


def kept_path(folder: Path, steps: int) -> Path:
    return folder / KEPT / f"{steps}.npz"


def kept_steps(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in (folder / KEPT).glob("*.npz") if path.stem.isdecimal())


def write(path: Path, arrays: dict[str, Any]) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, archive.getvalue())


def read(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is damaged: it is not an archive of plain arrays") from None
