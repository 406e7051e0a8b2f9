"""ASCII maps: from text, rows or a file to checked rows."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxstaghunt.files.reading import read_text
from jaxstaghunt.game.constants import MAX_SIDE
from jaxstaghunt.options import complaint

ALPHABET = "WPA12a. "


def read_map(name: str, source: Any) -> tuple[str, ...]:
    """The rows of a map given as text, as a list of rows, or as a path."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_path(source)):
        name = f"{name} {source}"
        try:
            source = read_text(Path(source))
        except ValueError as error:
            raise ValueError(f"map: {error}") from None
    if isinstance(source, str):
        source = _without_margins(source.strip("\r\n").splitlines())
    return checked_rows(name, source, ALPHABET)


def checked_rows(name: str, rows: Any, alphabet: str) -> tuple[str, ...]:
    """Refuse rows that are not a rectangle of known characters."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, str) for row in rows):
        raise TypeError(complaint(name, "rows of text", rows))
    height, width = len(rows), len(rows[0]) if rows else 0
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"{name} is {height} x {width}; each side must be from 1 to {MAX_SIDE}")
    for row, line in enumerate(rows):
        if len(line) != width:
            raise ValueError(f"{name}: row {row} has {len(line)} cells, but row 0 has {width}")
        for col, character in enumerate(line):
            if character not in alphabet:
                raise ValueError(
                    f"{name}: unknown character {character!r} at row {row}, col {col}; "
                    f"use one of {alphabet!r}"
                )
    return tuple(rows)


def as_array(rows: tuple[str, ...]) -> np.ndarray:
    return np.array([list(row) for row in rows])


def is_path(source: str) -> bool:
    """One line is a path, unless it reads as a map of one row."""
    return "\n" not in source and not set(source) <= set(ALPHABET)


def _without_margins(lines: list[str]) -> list[str]:
    """Drop the blanks round a walled map. Without a border they are floor, and stay."""
    rows = [line.strip() for line in "\n".join(lines).strip().splitlines()]
    walled = (
        len(rows) > 2
        and set(rows[0] + rows[-1]) == {"W"}
        and all(row.startswith("W") and row.endswith("W") for row in rows)
    )
    return rows if walled else lines
