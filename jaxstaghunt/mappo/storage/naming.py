"""Pytrees as flat dicts of NumPy arrays, under names such as `actor/output/kernel`."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

Arrays = dict[str, np.ndarray]


def named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def first_misfit(arrays: Mapping[str, np.ndarray], outline: Any) -> str | None:
    """The first name that only one of the two has, or at which their shapes or dtypes differ."""
    have, want = (
        {name: (leaf.shape, leaf.dtype) for name, leaf in each.items()} for each in (arrays, named(outline))
    )
    return next(
        (name for name in sorted(have.keys() | want.keys()) if have.get(name) != want.get(name)), None
    )


def filled(outline: Any, arrays: Mapping[str, np.ndarray], source: Any) -> Any:
    """A tree like `outline`, with `arrays` as its leaves."""
    if name := first_misfit(arrays, outline):
        raise ValueError(f"{source} does not fit the run's configuration, at {name}")
    return jax.tree.unflatten(jax.tree.structure(outline), [arrays[name] for name in named(outline)])
