"""A folder that one process at a time may write, and that is never overwritten."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxstaghunt.files.writing import DRAFT, write_json

LOCK = ".lock"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a kill leaves nothing to clear up."""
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
    _refuse_used(folder, name)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _refuse_used(folder, name)  # Another process may have been quicker.
        write_json(folder / name, record)


def _refuse_used(folder: Path, name: str) -> None:
    left_by_a_kill = {LOCK, f".{name}{DRAFT}"}
    if folder.exists() and (not folder.is_dir() or {path.name for path in folder.iterdir()} - left_by_a_kill):
        hint = "; resume it, or choose another" if (folder / name).is_file() else ""
        raise FileExistsError(f"{folder} exists and is not an empty folder, so it is never overwritten{hint}")
