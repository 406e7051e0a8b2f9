"""Orbax checkpoints of a whole `Training`, in folders named by their steps."""

import contextlib
import errno
import glob
import hashlib
import itertools
import logging
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numpy as np

from jaxstaghunt._core.files import as_json, parse_json, write_synced
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.game.snapshots import from_arrays, to_arrays
from jaxstaghunt.game.state import State
from jaxstaghunt.runs import migrations, weights
from jaxstaghunt.runs.weights import Arrays
from jaxstaghunt.training.updates import Training

CHECKPOINTS, DIGESTS = "checkpoints", "digests.json"
NUM_KEPT = 2

# An array's key is its path of field names in a `Training`, so those fields must keep their names. The
# exception is a run with a replay buffer, whose keys start as below. See also `migrations.NEWER_ARRAYS`.
KEYS_WITH_REPLAY = {"episodes/": "episodes/episode/", "replay/": "episodes/replay/"}
WEIGHTS = "learners/weights/"

Files = dict[str, Path]  # By their paths within a checkpoint.


def steps_saved(folder: Path) -> list[int]:
    """Return the steps of a run folder's checkpoints, the newest first."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def save(folder: Path, steps: int, training: Training) -> None:
    """Write a checkpoint. Older ones go only once it has been read back."""
    draft, leaves = _path(folder, f"{steps}-tmp"), named_leaves(_unpacked(training))
    if training.replay is not None:
        leaves = _renamed(leaves, KEYS_WITH_REPLAY)
    arrays = {key: array for key, array in weights.storable(leaves).items() if array.size}
    try:
        with encoded(arrays) as files:
            for name, data in (files | {DIGESTS: as_json(_digests(files))}).items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                write_synced(draft / name, data)
        if _contents(_read(draft) or {}) != _contents(arrays):
            raise OSError("a checkpoint did not read back as it was written")
        draft.rename(_path(folder, steps))
        for old in steps_saved(folder)[NUM_KEPT:]:  # Half deleted, one must not pass for a checkpoint.
            _path(folder, old).rename(_path(folder, f"{old}-tmp"))
    finally:
        _clear_drafts(folder)


def read(folder: Path, steps: int) -> Arrays | None:
    """Return a checkpoint's arrays, or None unless every byte is as it was written."""
    return _read(_path(folder, steps))


def newest(folder: Path, at_most: float = float("inf")) -> tuple[int, Arrays | None]:
    """Return the steps and the arrays of the newest checkpoint that is whole, or 0 and None.

    `at_most` is how many steps the run's metrics cover.
    """
    for steps in steps_saved(folder):
        if steps <= at_most and (arrays := read(folder, steps)):
            return steps, arrays
        fault = "is damaged" if steps <= at_most else "is ahead of metrics.jsonl"
        message = f"checkpoint {steps} of {folder} {fault}; falling back to the one before, or to the start"
        warnings.warn(message, stacklevel=2)
    return 0, None


def restored(arrays: Arrays, fresh: Training, folder: Path) -> Training:
    """Put a checkpoint's arrays into a `Training`. Only those that are newer than it stay `fresh`."""
    like = _unpacked(fresh)
    if fresh.replay is not None:
        arrays = _renamed(arrays, {key: field for field, key in KEYS_WITH_REPLAY.items()})
    newer = {name: leaf for name, leaf in named_leaves(like).items() if migrations.is_newer_array(name)}
    training = weights.filled(like, newer | arrays, f"the checkpoint in {folder}")
    return jax.tree.map(
        lambda old, new: from_arrays(new) if _is_state(old) else new, fresh, training, is_leaf=_is_state
    )


def weights_in(arrays: Arrays) -> Arrays:
    return weights.storable(
        {key.removeprefix(WEIGHTS): array for key, array in arrays.items() if key.startswith(WEIGHTS)}
    )


def set_aside_after(folder: Path, steps: int) -> None:
    """Rename the later checkpoints, which training is about to write again. Only drafts are deleted."""
    _clear_drafts(folder)
    for later in (saved for saved in steps_saved(folder) if saved > steps):
        names: Iterator[Path] = (_path(folder, f"{later}-damaged-{number}") for number in itertools.count(1))
        _path(folder, later).rename(next(name for name in names if not name.exists()))


def _path(folder: Path, name: int | str) -> Path:
    return folder / CHECKPOINTS / str(name)


def _read(checkpoint: Path) -> Arrays | None:
    """Check the digests first. Orbax would miss some damage, and flood the terminal with the rest."""
    try:
        written = parse_json((checkpoint / DIGESTS).read_bytes(), DIGESTS)
        present = {path.relative_to(checkpoint).as_posix(): path for path in checkpoint.rglob("*")}
        files = {name: path for name, path in present.items() if name in written}
        is_whole = files and _digests(files) == written
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
        return None
    return decoded(files) if is_whole else None


def _clear_drafts(folder: Path) -> None:
    for path in (folder / CHECKPOINTS).glob("*"):
        if re.fullmatch(r"\d+-tmp(-\d+)?(\.orbax-checkpoint-tmp.*)?", path.name):
            shutil.rmtree(path, ignore_errors=True)


def _unpacked(training: Training) -> Training:
    """Replace each game's state, whose layout is private, by its named arrays."""
    return jax.tree.map(
        lambda part: to_arrays(part) if _is_state(part) else part, training, is_leaf=_is_state
    )


def _is_state(part: object) -> bool:
    return isinstance(part, State)


def _renamed(arrays: Arrays, prefixes: Mapping[str, str]) -> Arrays:
    def renamed(name: str) -> str:
        found = (new + name.removeprefix(old) for old, new in prefixes.items() if name.startswith(old))
        return next(found, name)

    return {renamed(name): array for name, array in arrays.items()}


def _digests(files: Files) -> dict[str, str]:
    def of_file(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {name: of_file(files[name]) for name in sorted(files)}


def _contents(arrays: Arrays) -> dict[str, bytes]:
    """Return digests, since comparing the arrays themselves would take memory of their size."""
    return {name: hashlib.sha256(np.ascontiguousarray(array).data).digest() for name, array in arrays.items()}


# Orbax only ever sees a scratch folder. It takes a path for a pattern or an address, and needs file locks.

CHUNK_BYTES = 2**24  # Orbax needs room for whole chunks beside the arrays that it reads.
OF_THE_DISK = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO, errno.EMFILE


@contextlib.contextmanager
def encoded(arrays: Arrays) -> Iterator[Files]:
    """Have Orbax write the arrays, of which none may be empty. The files last until the block ends."""
    with _scratch() as folder:
        chunks = {name: _orbax().SaveArgs(chunk_byte_size=CHUNK_BYTES) for name in arrays}
        with _explained(folder), _quiet_if_it_fails():
            _checkpointer().save(folder, args=_orbax().args.PyTreeSave(arrays, save_args=chunks))
        yield {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def decoded(files: Files) -> Arrays:
    with _scratch() as folder, _explained(folder):
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        return {name: np.asarray(array) for name, array in _checkpointer().restore(folder).items()}


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """Make a temporary folder. A failed save's writes may still be landing as it is cleared."""
    parent = os.path.realpath(tempfile.gettempdir())
    parent = parent if glob.escape(parent) == parent else "/tmp"
    with tempfile.TemporaryDirectory(prefix="jaxstaghunt-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, "checkpoint")


@contextlib.contextmanager
def _quiet_if_it_fails() -> Iterator[None]:
    """Hide the tracebacks that Orbax prints for a failed write, and for each write that is under way."""
    report, logger = sys.unraisablehook, logging.getLogger("absl")
    sys.unraisablehook = lambda event: (
        None if str(event.exc_value) == "Event loop is closed" else report(event)
    )

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger.addFilter(has_no_traceback)
    try:
        yield
    finally:
        logger.removeFilter(has_no_traceback)
    sys.unraisablehook = report  # Not after a failure, since some of those writes are still under way.


@contextlib.contextmanager
def _explained(scratch: Path) -> Iterator[None]:
    """Turn TensorStore's report of a full disk, a ValueError of thousands of characters, into an OSError."""
    try:
        yield
    except (OSError, ValueError) as error:
        if code := next((code for code in OF_THE_DISK if os.strerror(code) in str(error)), None):
            place = f"in {scratch.parents[1]}, which TMPDIR chooses"
            raise OSError(code, f"{os.strerror(code)} {place}") from error
        raise


def _orbax() -> ModuleType:
    with warnings.catch_warnings(action="ignore"):  # It is slow to import, and warns about its own code.
        import orbax.checkpoint

    return orbax.checkpoint


def _checkpointer() -> Any:
    """Return a checkpointer that waits for no other process, since the arrays are already on this one."""
    ocp, process = _orbax(), jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
