"""Write files so that a reader sees all of one or none of it, even after a crash."""

import contextlib
import csv
import errno
import io
import itertools
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

DRAFT = ".draft"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def refuse_address(path: Path) -> None:
    """`Path` would take `gs://bucket` for a folder named `gs:`, and `~/runs` for one named `~`."""
    first = "".join(path.parts[:1])
    if re.fullmatch(r"[\w+]{2,}:", first) and len(path.parts) > 1:
        raise ValueError(
            f"{first}//{Path(*path.parts[1:])} is not on a local file system; "
            "mount the storage and give that path, or use a local folder and copy it"
        )
    if first == "~" and not Path(first).exists():
        raise ValueError(f"only a shell expands the ~ in {path}; write {path.expanduser()}")


@contextlib.contextmanager
def explained(folder: Path, way_on: str, what_is_kept: Callable[[], str] = str) -> Iterator[None]:
    """An error in writing says what went wrong, and how to go on."""
    try:
        yield
    except (FileExistsError, BlockingIOError):  # These are refusals of our own.
        raise
    except OSError as error:
        remedy = "make room" if error.errno in NO_ROOM else "mend that"
        raise OSError(
            f"cannot write to {folder}: {error.strerror or error}{what_is_kept()}; {remedy}, then {way_on}"
        ) from error


def write_atomically(path: Path, data: bytes) -> None:
    """For a file of our own, which it replaces."""
    with _draft(path, data) as draft:
        draft.replace(path)


def write_new(path: Path, data: bytes) -> Path:
    """It replaces nothing. If the name is taken, it adds a number, and returns the path that it used."""
    with _draft(path, data) as draft:
        for name in itertools.chain([path], _numbered(path)):
            with contextlib.suppress(FileExistsError):
                name.touch(exist_ok=False)  # Only one process can. Hard links would not work on every mount.
                return draft.replace(name)
    raise AssertionError("numbers never run out")


def write_synced(path: Path, data: bytes | Path) -> None:
    """From a file, it copies a part at a time."""
    with path.open("xb") as file, data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
        shutil.copyfileobj(source, file)
        file.flush()
        os.fsync(file.fileno())


def as_json(values: Any) -> bytes:
    return (json.dumps(values, indent=2) + "\n").encode()


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """A column for each key. Lists and dicts are written as JSON, and None as an empty cell."""
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    lines = itertools.chain([names], (map(row.get, names) for row in rows))
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode(errors="surrogateescape")  # A path need not be UTF-8.


@contextlib.contextmanager
def _draft(path: Path, data: bytes) -> Iterator[Path]:
    draft = path.with_name(f".{secrets.token_hex(8)}{DRAFT}")
    try:
        write_synced(draft, data)
        yield draft
    except OSError as error:
        if error.errno in NO_ROOM:
            error.filename = str(path)  # A failed write names no file.
        raise
    finally:
        draft.unlink(missing_ok=True)


def _numbered(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return json.dumps(value) if isinstance(value, list | dict | bool) else value
