"""Reading text as people save it, writing files atomically, and locking folders."""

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
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

MAX_BYTES = 4_000_000
NO_BREAK_SPACES = "\u00a0\u2007\u202f"
DRAFT = ".draft"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
LOCK = ".lock"
LEFT_BY_SYSTEMS = "Thumbs.db", "desktop.ini", "lost+found"
NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


def read_text(path: Path, max_bytes: int | None = MAX_BYTES) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with `\\n` at the end of each line."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes and max_bytes + 1)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if max_bytes and len(data) > max_bytes:
        raise ValueError(f"cannot read {path}: it is larger than {max_bytes:,} bytes")
    for encoding in (json.detect_encoding(data), "cp1252"):  # The first tells the UTFs apart, marked or not.
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return with_newlines(text)
    raise ValueError(f"cannot read {path}: it is not plain text; save it as UTF-8")


def with_newlines(text: str) -> str:
    """End every line in LF. A Windows file that was converted twice ends its lines in CR CR LF."""
    return re.sub(r"\r{1,2}\n|\r", "\n", text)


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, max_bytes=None), str(path))


def parse_json(text: str | bytes, source: str) -> Any:
    """Parse a file that we wrote, in which anything but strict JSON is damage."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None


def refuse_address(path: Path) -> None:
    """Refuse `gs://bucket` and `~/runs`, which `Path` would take for folders named `gs:` and `~`."""
    first = "".join(path.parts[:1])
    if re.fullmatch(r"[\w+]{2,}:", first) and len(path.parts) > 1:
        raise ValueError(
            f"{first}//{Path(*path.parts[1:])} is not on a local file system; "
            "mount the storage and give that path, or use a local folder and copy it"
        )
    if first == "~" and not Path(first).exists():
        raise ValueError(f"only a shell expands the ~ in {path}; write {path.expanduser()}")


@contextlib.contextmanager
def explaining_write_errors(
    folder: Path, way_on: str, what_is_kept: Callable[[], str] = str
) -> Iterator[None]:
    """Reword an OSError from this block to say what went wrong, what is kept, and how to go on."""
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
    """Create or replace a file, so that a reader finds all of the old data or all of the new."""
    with _draft(path, data) as draft:
        draft.replace(path)


def write_new(path: Path, data: bytes) -> Path:
    """Create a file atomically, adding a number to a name that is taken. Return the path used."""
    with _draft(path, data) as draft:
        for name in itertools.chain([path], _numbered(path)):
            with contextlib.suppress(FileExistsError):
                name.touch(exist_ok=False)  # Only one process can. Hard links would not work on every mount.
                return draft.replace(name)
    raise AssertionError("numbers never run out")


def write_synced(path: Path, data: bytes | Path) -> None:
    """Create a file and flush it to the disk. A `Path` as `data` is copied a part at a time."""
    with path.open("xb") as file, data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
        shutil.copyfileobj(source, file)
        file.flush()
        os.fsync(file.fileno())


def as_json(values: object) -> bytes:
    return (json.dumps(values, indent=2) + "\n").encode()


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Encode rows with a column for each key. Lists and dicts become JSON, and None an empty cell."""
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    lines = itertools.chain([names], (map(row.get, names) for row in rows))
    csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue().encode(errors="surrogateescape")  # A path need not be UTF-8.


@contextlib.contextmanager
def _draft(path: Path, data: bytes) -> Iterator[Path]:
    """Write `data` to a hidden file beside `path`, which is removed unless the block renames it."""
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


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return json.dumps(value) if isinstance(value, list | dict | bool) else value


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock. The system frees it when its process dies, so a kill leaves nothing behind."""
    if not _has_locks(folder):
        warnings.warn(
            "this file system has no locks, so take care that only one process writes a run", stacklevel=1
        )
        yield
        return
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        lock.release()


def create(folder: Path, name: str, record: object) -> None:
    """Claim a new or empty folder, by writing in it the JSON file that says what it is."""
    refuse_address(folder)
    refuse_used(folder, name)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        refuse_used(folder, name)  # Another process may have been quicker.
        write_atomically(folder / name, as_json(record))


def _has_locks(folder: Path) -> bool:
    """Whether the file system has locks. If not, filelock's marker file would outlive a killed job."""
    if os.name != "posix":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder, prefix=".", suffix=DRAFT) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            return error.errno not in NO_LOCKS
    return True


def refuse_used(folder: Path, name: str = "") -> None:
    """Raise unless a folder is new or empty, apart from hidden entries and those that systems leave.

    If it holds the file `name`, the message suggests resuming.
    """
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and is never overwritten; choose another name")
    entries = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    entries = [entry for entry in entries if not entry.startswith(".") and entry not in LEFT_BY_SYSTEMS]
    if entries:
        entry, hint = (name, "resume it, or ") if name in entries else (entries[0], "")
        raise FileExistsError(
            f"{folder} is not an empty folder, so it is never overwritten: "
            f"it holds {entry}; {hint}choose another"
        )
