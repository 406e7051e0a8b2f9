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
    _refuse_used(folder, name)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _refuse_used(folder, name)  # Another process may have been quicker.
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


def _refuse_used(folder: Path, name: str) -> None:
    def is_left_by_a_kill(path: Path) -> bool:
        return path.name == LOCK or path.match(f".*{DRAFT}")

    if folder.exists() and not (folder.is_dir() and all(map(is_left_by_a_kill, folder.iterdir()))):
        hint = "; resume it, or choose another" if (folder / name).is_file() else ""
        raise FileExistsError(f"{folder} exists and is not an empty folder, so it is never overwritten{hint}")
