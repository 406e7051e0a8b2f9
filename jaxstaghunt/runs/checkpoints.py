"""Orbax checkpoints of a whole `Training`, in folders named by their steps."""

import hashlib
import itertools
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxstaghunt._core.files import as_json, parse_json, write_synced
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.game.snapshots import from_arrays, to_arrays
from jaxstaghunt.game.state import State
from jaxstaghunt.runs import orbax_files, weights
from jaxstaghunt.runs.metrics import METRICS
from jaxstaghunt.runs.weights import Arrays, filled
from jaxstaghunt.training.updates import Training

CHECKPOINTS, DIGESTS = "checkpoints", "digests.json"
NUM_KEPT = 2
WEIGHTS = "learners/weights/"


def steps_saved(folder: Path) -> list[int]:
    """The newest first."""
    names = (path.name for path in (folder / CHECKPOINTS).glob("*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def save(folder: Path, steps: int, training: Training) -> None:
    """Older checkpoints go only once this one has been read back."""
    draft = _path(folder, f"{steps}-tmp")
    arrays = {
        name: array
        for name, array in weights.storable(named_leaves(_unpacked(training))).items()
        if array.size
    }
    try:
        with orbax_files.encoded(arrays) as files:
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
    """None unless every byte is as it was written. Orbax would miss some damage, and flood the terminal."""
    return _read(_path(folder, steps))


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
    since_added = {name: leaf for name, leaf in named_leaves(like).items() if not name.startswith(WEIGHTS)}
    training = filled(like, since_added | arrays, f"the checkpoint in {source}")
    if fresh.replay is not None:
        training = training._replace(
            episodes=training.episodes["episode"], replay=training.episodes["replay"]
        )
    return jax.tree.map(
        lambda old, new: from_arrays(new) if _is_state(old) else new, fresh, training, is_leaf=_is_state
    )


def stored_weights(folder: Path, steps: int | None = None) -> tuple[Arrays, int | None]:
    """The weights, and their steps unless they are final. An unfinished run gives its newest checkpoint's."""
    if steps is not None:
        if steps not in (kept := weights.kept_steps(folder)):
            raise ValueError(f"{folder} kept no weights at {steps!r} steps; keep_weights_every left {kept}")
        return weights.read(weights.kept_path(folder, int(steps))), int(steps)
    if (folder / weights.FINAL).exists():
        return weights.read(folder / weights.FINAL), None
    steps, arrays = newest(folder)
    if arrays is None:
        raise FileNotFoundError(f"{folder} has no weights yet: its training has not reached a checkpoint")
    warnings.warn(
        f"{folder} has not finished training; these are its weights at {steps:,} steps", stacklevel=3
    )
    return weights_in(arrays), steps


def weights_in(arrays: Arrays) -> Arrays:
    return weights.storable(
        {name.removeprefix(WEIGHTS): array for name, array in arrays.items() if name.startswith(WEIGHTS)}
    )


def set_aside_after(folder: Path, steps: int) -> None:
    """Training is about to write these names again. Nothing is deleted but unfinished drafts."""
    _clear_drafts(folder)
    for later in (saved for saved in steps_saved(folder) if saved > steps):
        names: Iterator[Path] = (_path(folder, f"{later}-damaged-{number}") for number in itertools.count(1))
        _path(folder, later).rename(next(name for name in names if not name.exists()))


def _path(folder: Path, name: int | str) -> Path:
    return folder / CHECKPOINTS / str(name)


def _read(checkpoint: Path) -> Arrays | None:
    try:
        written = parse_json((checkpoint / DIGESTS).read_bytes(), DIGESTS)
        present = {path.relative_to(checkpoint).as_posix(): path for path in checkpoint.rglob("*")}
        files = {name: path for name, path in present.items() if name in written}
        is_whole = files and _digests(files) == written
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
        return None
    return orbax_files.decoded(files) if is_whole else None


def _clear_drafts(folder: Path) -> None:
    for path in (folder / CHECKPOINTS).glob("*"):
        if re.fullmatch(r"\d+-tmp(-\d+)?(\.orbax-checkpoint-tmp.*)?", path.name):
            shutil.rmtree(path, ignore_errors=True)


def _unpacked(training: Training) -> Training:
    if training.replay is not None:  # The format keeps a replay buffer among the episodes' arrays.
        both: PyTree = {"episode": training.episodes, "replay": training.replay}
        training = training._replace(episodes=both, replay=None)
    return jax.tree.map(
        lambda part: to_arrays(part) if _is_state(part) else part, training, is_leaf=_is_state
    )


def _is_state(part: Any) -> bool:
    return isinstance(part, State)


def _digests(files: orbax_files.Files) -> dict[str, str]:
    def of_file(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {name: of_file(files[name]) for name in sorted(files)}


def _contents(arrays: Arrays) -> dict[str, bytes]:
    """Digests, since comparing the arrays themselves would take memory of their size."""
    return {name: hashlib.sha256(np.ascontiguousarray(array).data).digest() for name, array in arrays.items()}
