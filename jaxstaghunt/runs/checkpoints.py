"""Orbax checkpoints of a whole `Training`, in folders named by their steps."""

import contextlib
import hashlib
import itertools
import logging
import shutil
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.files.reading import parse_json
from jaxstaghunt.files.writing import write_json
from jaxstaghunt.game.arrays import from_arrays, to_arrays
from jaxstaghunt.game.state import State
from jaxstaghunt.runs.metrics import METRICS
from jaxstaghunt.runs.weights import Arrays, filled, named
from jaxstaghunt.training.updates import Training

CHECKPOINTS, DIGESTS = "checkpoints", "digests.json"
NUM_KEPT = 2
WEIGHTS = "learners/weights/"


def steps_saved(folder: Path) -> list[int]:
    """The newest first."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def save(folder: Path, steps: int, training: Training) -> None:
    """Older checkpoints go only once this one is whole."""
    draft = _path(folder, f"{steps}-tmp-{time.time_ns()}")  # A failed save's writes may still be landing.
    try:
        checkpointer = _orbax()
        with _quiet_if_it_fails():
            checkpointer.save(draft, named(_unpacked(training)))
        files = (path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        write_json(draft / DIGESTS, _digests(draft, files))
        draft.rename(_path(folder, steps))
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        _clear_drafts(folder)
        raise OSError(_cause(error)) from error
    for old in steps_saved(folder)[NUM_KEPT:]:  # Half deleted, one must not pass for a checkpoint.
        _path(folder, old).rename(_path(folder, f"{old}-tmp"))
    _clear_drafts(folder)


def read(folder: Path, steps: int) -> Arrays | None:
    """None unless every byte is as it was written. Orbax would miss some damage, and flood the terminal."""
    path = _path(folder, steps)
    try:
        written = parse_json((path / DIGESTS).read_bytes(), DIGESTS)
        is_whole = bool(written) and _digests(path, written) == written
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        is_whole = False
    return {name: np.asarray(array) for name, array in _orbax().restore(path).items()} if is_whole else None


def newest(folder: Path, at_most: float = float("inf")) -> tuple[int, Arrays | None]:
    """The steps and the arrays of the newest that is whole, or 0 and None."""
    for steps in steps_saved(folder):
        if steps <= at_most and (arrays := read(folder, steps)):
            return steps, arrays
        fault = "is damaged" if steps <= at_most else f"is ahead of {METRICS}"
        message = f"checkpoint {steps} of {folder} {fault}; falling back to the one before, or to the start"
        warnings.warn(message, stacklevel=2)
    return 0, None


def restored(arrays: Arrays, fresh: Training, source: Path) -> Training:
    """A whole checkpoint lacks only fields that are newer than it. Those start as in a `fresh` run."""
    like = _unpacked(fresh)
    since_added = {name: leaf for name, leaf in named(like).items() if not name.startswith(WEIGHTS)}
    training = filled(like, since_added | arrays, f"the checkpoint in {source}")
    return jax.tree.map(
        lambda old, new: from_arrays(new) if _is_state(old) else new, fresh, training, is_leaf=_is_state
    )


def weights_in(arrays: Arrays) -> Arrays:
    return {name.removeprefix(WEIGHTS): array for name, array in arrays.items() if name.startswith(WEIGHTS)}


def set_aside_after(folder: Path, steps: int) -> None:
    """Training is about to write these names again. Nothing is deleted but unfinished drafts."""
    _clear_drafts(folder)
    for later in (saved for saved in steps_saved(folder) if saved > steps):
        names: Iterator[Path] = (_path(folder, f"{later}-damaged-{number}") for number in itertools.count(1))
        _path(folder, later).rename(next(name for name in names if not name.exists()))


def _path(folder: Path, name: int | str) -> Path:
    return folder.absolute() / CHECKPOINTS / str(name)


def _clear_drafts(folder: Path) -> None:
    for draft in (folder / CHECKPOINTS).glob("[0-9]*-tmp*"):
        shutil.rmtree(draft, ignore_errors=True)


def _unpacked(training: Training) -> Training:
    return jax.tree.map(
        lambda part: to_arrays(part) if _is_state(part) else part, training, is_leaf=_is_state
    )


def _is_state(part: Any) -> bool:
    return isinstance(part, State)


def _digests(checkpoint: Path, files: Iterable[str]) -> dict[str, str]:
    return {name: hashlib.sha256((checkpoint / name).read_bytes()).hexdigest() for name in sorted(files)}


@contextlib.contextmanager
def _quiet_if_it_fails() -> Iterator[None]:
    """Orbax logs a failed write's traceback, and each other write prints one as it finds the loop closed."""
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


def _cause(error: Exception) -> str:
    """TensorStore's messages run to thousands of characters."""
    known = ("No space left on device", "Disk quota exceeded", "File too large", "Permission denied")
    return next((cause for cause in known if cause in str(error)), str(error)[:200])


def _orbax() -> Any:
    """A checkpointer that waits for no other process: the arrays are already on this one."""
    with warnings.catch_warnings(action="ignore"):  # It is slow to import, and warns about its own code.
        import orbax.checkpoint as ocp

    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
