"""A folder that one process at a time may write, and that is never overwritten."""

import contextlib
import errno
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxstaghunt.files.writing import DRAFT, as_json, refuse_address, write_atomically

LOCK = ".lock"
LEFT_BY_SYSTEMS = "Thumbs.db", "desktop.ini", "lost+found"
NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a kill leaves nothing to clear up."""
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


def create(folder: Path, name: str, record: Any) -> None:
    """Claim a new or empty folder, by writing in it the JSON file that says what it is."""
    refuse_address(folder)
    refuse_used(folder, name)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        refuse_used(folder, name)  # Another process may have been quicker.
        write_atomically(folder / name, as_json(record))


def _has_locks(folder: Path) -> bool:
    """Without them, filelock would mark the folder with a file, which outlives a job that is killed."""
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
    """Hidden entries, and those that systems leave, do not count. `name` is the file of work to resume."""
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
