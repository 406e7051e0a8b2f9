"""Pytrees as flat dicts of NumPy arrays, under names such as `actor/output/kernel`, and files of weights."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.files.writing import write_atomically
from jaxstaghunt.trees import named

FINAL, INITIAL, KEPT = "weights.npz", "initial_weights.npz", "earlier_weights"

Arrays = dict[str, np.ndarray]


def of_part(part: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Those of one field of the weights, such as `actor`."""
    return {name: array for name, array in arrays.items() if name.partition("/")[0] == part}


def digest(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]


def first_misfit(arrays: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """The first name that only one of the two has, or at which their shapes or dtypes differ."""
    have, want = (
        {name: (leaf.shape, leaf.dtype) for name, leaf in each.items()} for each in (arrays, wanted)
    )
    return next(
        (name for name in sorted(have.keys() | want.keys()) if have.get(name) != want.get(name)), None
    )


def filled(like: Any, arrays: Mapping[str, np.ndarray], source: Any) -> Any:
    """A tree like `like`, with `arrays` as its leaves."""
    if name := first_misfit(arrays, named(like)):
        raise ValueError(f"{source} does not fit the run's configuration, at {name}")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in named(like)])


def for_play(like: Any, arrays: Mapping[str, np.ndarray], source: Any) -> Any:
    """The actor must fit. Any other part that is absent or does not fit is None."""
    wanted = named(like)
    parts = [
        at
        for at in like._fields
        if at == "actor" or not first_misfit(of_part(at, arrays), of_part(at, wanted))
    ]
    like = like._replace(**{part: None for part in like._fields if part not in parts})
    return filled(
        like, {name: array for part in parts for name, array in of_part(part, arrays).items()}, source
    )


def kept_path(folder: Path, steps: int) -> Path:
    return folder / KEPT / f"{steps}.npz"


def kept_steps(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in (folder / KEPT).glob("*.npz") if path.stem.isdecimal())


def write(path: Path, arrays: dict[str, Any]) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, archive.getvalue())


def read(path: Path) -> Arrays:
    """A run that diverges saves nothing, so a weight that is not finite is damage."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        spoilt = [name for name, array in arrays.items() if not np.isfinite(array).all()]
    except (ValueError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is damaged: it is not an archive of plain arrays") from None
    if spoilt:
        raise ValueError(f"{path} is damaged: {spoilt[0]} holds NaN or infinity, and weights must be finite")
    return arrays
