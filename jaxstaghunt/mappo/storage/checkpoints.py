"""Orbax checkpoints of a whole `Training`, in folders named by their steps."""

import hashlib
import itertools
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.game.arrays import from_arrays, to_arrays
from jaxstaghunt.mappo.storage.naming import Arrays, filled, named, within
from jaxstaghunt.mappo.training import Training

CHECKPOINTS = "checkpoints"
NUM_KEPT = 2


def steps_saved(folder: Path) -> list[int]:
    """The newest first."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def save(folder: Path, steps: int, training: Training) -> None:
    """Older checkpoints go only once this one is whole."""
    arrays = named(_unpacked(training))
    try:
        _orbax().save(_path(folder, steps), arrays | {"digest": _digest(arrays)})
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        _clear_drafts(folder)
        raise OSError(_cause(error)) from error
    for old in steps_saved(folder)[NUM_KEPT:]:
        _path(folder, old).rename(
            _path(folder, f"{old}-tmp")
        )  # Half deleted, it must not pass for a checkpoint.
    _clear_drafts(folder)


def read(folder: Path, steps: int) -> Arrays:
    """Raises `ValueError` unless every byte is as it was written."""
    path = _path(folder, steps)
    try:
        arrays = {name: np.asarray(array) for name, array in _orbax().restore(path).items()}
    except MemoryError:
        raise
    except Exception as error:  # What Orbax raises depends on which file is damaged.
        raise ValueError(f"checkpoint {path} is damaged") from error
    if not np.array_equal(arrays.pop("digest", ()), _digest(arrays)):
        raise ValueError(f"checkpoint {path} is damaged")
    return arrays


def restored(arrays: Arrays, like: Training, source: Path) -> Training:
    training = filled(_unpacked(like), arrays, f"the checkpoint in {source}")
    return training._replace(episodes=training.episodes._replace(state=from_arrays(training.episodes.state)))


def weights_in(arrays: Arrays) -> Arrays:
    return within("learners/weights/", arrays)


def set_aside_after(folder: Path, steps: int) -> None:
    """Training is about to write these names again. Nothing is deleted but unfinished drafts."""
    _clear_drafts(folder)
    for later in (saved for saved in steps_saved(folder) if saved > steps):
        names: Iterator[Path] = (_path(folder, f"{later}-damaged-{number}") for number in itertools.count(1))
        _path(folder, later).rename(next(name for name in names if not name.exists()))


def _path(folder: Path, name: int | str) -> Path:
    return folder.absolute() / CHECKPOINTS / str(name)


def _clear_drafts(folder: Path) -> None:
    for draft in (folder / CHECKPOINTS).glob("[0-9]*-tmp*"):  # Orbax's end in `.orbax-checkpoint-tmp`.
        shutil.rmtree(draft, ignore_errors=True)


def _unpacked(training: Training) -> Training:
    state: Any = to_arrays(training.episodes.state)
    return training._replace(episodes=training.episodes._replace(state=state))


def _digest(arrays: Arrays) -> np.ndarray:
    """Orbax checks its own records, but would return a flipped bit in an array as it is."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + np.asarray(arrays[name]).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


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
