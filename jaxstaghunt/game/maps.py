"""ASCII maps: from text, rows or a file to checked rows."""

import os
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxstaghunt._core.files import NO_BREAK_SPACES, read_text, with_newlines
from jaxstaghunt._core.options import accepts, complaint
from jaxstaghunt.game.constants import MAX_SIDE

ALPHABET = "WPA12a. "
AS_SPACES = str.maketrans(dict.fromkeys(NO_BREAK_SPACES, " "))


class Rows(tuple[str, ...]):
    """A map's rows, which remember where they were read so that later errors can say."""

    place = "the map"


class Line(NamedTuple):
    number: int
    indent: int
    text: str


@accepts("a list of rows, a string, or a file's path")
def read_map(name: str, source: object) -> tuple[str, ...]:
    """The rows of a map given as text, as a list of rows, or as a path."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_path(source)):
        try:
            text = read_text(Path(source))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return _parse_map(f"{name} {source}", text)
    return _parse_map(name, source) if isinstance(source, str) else checked_rows(name, source, ALPHABET)


def checked_rows(name: str, rows: object, alphabet: str) -> tuple[str, ...]:
    """Refuse a list of rows that is not a rectangle of known characters."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, str) for row in rows):
        raise TypeError(complaint(name, "rows of text", rows))
    lines = [Line(number, 0, row.translate(AS_SPACES)) for number, row in enumerate(rows)]
    if problem := _shape_error(name, lines, alphabet, "row"):
        raise ValueError(problem)
    return tuple(line.text for line in lines)


def as_array(rows: tuple[str, ...]) -> np.ndarray:
    return np.array([list(row) for row in rows])


def is_path(source: str) -> bool:
    """Whether text is a path: one line that does not read as a map of one row."""
    return "\n" not in source and not set(source) <= set(ALPHABET)


def relative_to_file(file: Path, source: Any) -> Any:
    """Resolve a map's path against the file that names it. Text and rows stay as they are."""
    return file.parent / source if isinstance(source, str) and is_path(source) else source


def _parse_map(name: str, text: str) -> Rows:
    texts = with_newlines(text).translate(AS_SPACES).split("\n")
    chosen = _find_map(name, [Line(number, 0, line) for number, line in enumerate(texts, 1)])
    rows = Rows(line.text for line in chosen)
    rows.place = f"the {name}, lines {chosen[0].number} to {chosen[-1].number},"
    return rows


def _find_map(name: str, lines: list[Line]) -> list[Line]:
    """Pick out the lines of the map.

    A wall border marks it off from any title or legend round it. Without one, every space is floor.
    """
    walled, literal = _without_margins(lines), _without_stray_blanks(lines)
    if not _looks_walled(walled):
        if problem := _shape_error(name, literal):
            rows = [line for line in literal if _is_mostly(line.text, ALPHABET)]
            if not _shape_error(name, rows) and any(
                line.text.strip() for line in literal if line not in rows
            ):
                problem += "; only a map with a wall border may have a title or legend"
            raise ValueError(problem)
        return literal
    problem = _shape_error(name, walled) or _border_error(name, walled)
    skips_lines = walled[-1].number - walled[0].number >= len(walled)
    if (problem or skips_lines) and not _shape_error(name, literal):
        return literal
    if problem:
        raise ValueError(problem)
    return walled


def _without_margins(lines: list[Line]) -> list[Line]:
    """Keep the lines from the first to the last that is mostly map characters, stripped of all blanks."""
    rows = [line.number for line in lines if _is_mostly(line.text, ALPHABET)]
    inside = lines[rows[0] - 1 : rows[-1]] if rows else []
    return [Line(n, len(text) - len(text.lstrip()), text.strip()) for n, _, text in inside if text.strip()]


def _without_stray_blanks(lines: list[Line]) -> list[Line]:
    """Drop the blank lines at either end, but for those as long as the rows, which are floor."""
    width = statistics.mode([len(line.text) for line in lines if line.text.strip()] or [len(lines[0].text)])
    rows = [line.number for line in lines if line.text.strip() or 0 < len(line.text) == width]
    return lines[rows[0] - 1 : rows[-1]] if rows else []


def _is_mostly(text: str, characters: str) -> bool:
    marks = "".join(text.split())
    return 2 * sum(map(marks.count, characters)) > len(marks)


def _looks_walled(lines: list[Line]) -> bool:
    """Whether there is a row of wall, and a wall at both ends of most rows. It forgives typos."""
    has_sides = sum(line.text[0] == line.text[-1] == "W" for line in lines) * 2 > len(lines)
    return len(lines) > 2 and has_sides and any(_is_mostly(line.text, "W") for line in lines)


def _border_error(name: str, lines: list[Line]) -> str | None:
    for before, line in zip([lines[0], *lines], lines, strict=False):
        border = line.text if line in (lines[0], lines[-1]) else line.text[0] + line.text[-1]
        if set(border) != {"W"}:
            return f"{name}, line {line.number}: the border has a gap, so the map may have no title or margin"
        if line.number - before.number > 1 and set(before.text + line.text) == {"W"}:
            return f"{name}, line {line.number}: a second map seems to start here"
    return None


def _shape_error(name: str, lines: list[Line], alphabet: str = ALPHABET, unit: str = "line") -> str | None:
    """Say why the lines are no rectangle of known characters. Lines count from 1, and rows from 0."""
    width = statistics.mode([len(line.text) for line in lines] or [0])
    if not (0 < len(lines) <= MAX_SIDE and 0 < width <= MAX_SIDE):
        return f"{name} is {len(lines)} x {width}; each side must be from 1 to {MAX_SIDE}"
    usual = next(line.number for line in lines if len(line.text) == width)
    for line in lines:
        if set(line.text) - set(alphabet):
            return f"{name}: {_unknown_character(line, alphabet, unit)}"
        if len(line.text) != width:
            return f"{name}: {unit} {line.number} has {len(line.text)} cells, but {unit} {usual} has {width}"
    return None


def _unknown_character(line: Line, alphabet: str, unit: str) -> str:
    col, character = next(each for each in enumerate(line.text) if each[1] not in alphabet)
    place = f"col {col}" if unit == "row" else f"column {line.indent + col + 1}"
    advice = f"use one of {alphabet!r}" + ", where W is a wall" * (line.text[0] == line.text[-1] == character)
    return f"unknown character {character!r} at {unit} {line.number}, {place}; {advice}"


# `StagHunt-Arena-v0` has stags in the central court, hares in the corner pens, and either between.
ARENA = """
WWWWWWWWWWWWWWWWWWWWWWWWW
W.......W.......W.......W
W.2...2.W.P...P.W.2...2.W
W...2...............2...W
W.2...2.....a.....2...2.W
W.......W.......W.......W
W.......W..a.a..W.......W
WWW..WWWW.......WWWW..WWW
W.......WWW...WWW.......W
W.......W.......W.......W
W.P...a.W.1...1.W.a...P.W
W...........1...........W
W...a.....1.W.1.....a...W
W...........1...........W
W.P...a.W.1...1.W.a...P.W
W.......W.......W.......W
W.......WWW...WWW.......W
WWW..WWWW.......WWWW..WWW
W.......W..a.a..W.......W
W.......W.......W.......W
W.2...2.....a.....2...2.W
W...2...............2...W
W.2...2.W.P...P.W.2...2.W
W.......W.......W.......W
WWWWWWWWWWWWWWWWWWWWWWWWW
"""
