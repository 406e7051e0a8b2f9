"""Pytrees as flat dicts of NumPy arrays, under names such as `actor/output/kernel`, and files of weights.

NumPy's files cannot hold all that JAX can. So a key is stored as its bits, and a type such as bfloat16 as
a wider one, which loses nothing. Each takes its own type again as it fills a tree.
"""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import PyTree

from jaxstaghunt._core.files import write_atomically
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.runs import migrations

Arrays = dict[str, np.ndarray]
Leaf = np.ndarray | jax.Array | jax.ShapeDtypeStruct


def of_part(part: str, arrays: Arrays) -> Arrays:
    """Return the arrays of one field of the weights, such as `actor`."""
    return {name: array for name, array in arrays.items() if name.partition("/")[0] == part}


def is_key(leaf: object) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def storable(arrays: Mapping[str, Any]) -> Arrays:
    """Turn the leaves into NumPy arrays of types that a file can hold."""
    return {
        name: np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf, _stored_form(leaf)[1])
        for name, leaf in arrays.items()
    }


def refuse_unstorable(tree: PyTree) -> None:
    """Refuse a tree unless each leaf has a name of its own, which an archive can hold."""
    seen = set()
    for path, _ in jax.tree.leaves_with_path(tree):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name in seen or not name.isprintable():
            fault = "two arrays have that name" if name in seen else "its name is not printable"
            raise ValueError(f"{name!r} cannot be stored, since {fault}; rename it")
        seen.add(name)


def digest(arrays: Arrays) -> str:
    arrays = storable(arrays)
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]


def first_misfit(arrays: Mapping[str, Leaf], wanted: Mapping[str, Leaf]) -> str | None:
    """Return the first name that only one of the two has, or at which their shapes or dtypes differ.

    An empty array holds nothing, so it may be absent.
    """
    have, want = (
        {name: _stored_form(leaf) for name, leaf in each.items() if leaf.size} for each in (arrays, wanted)
    )
    return next(
        (name for name in sorted(have.keys() | want.keys()) if have.get(name) != want.get(name)), None
    )


def filled(like: PyTree, arrays: Arrays, source: object) -> PyTree:
    """Return a tree like `like`, with `arrays` as its leaves. An error names their `source`."""
    if name := first_misfit(arrays, named_leaves(like)):
        raise ValueError(f"{source} does not fit the run's configuration, at {name}")
    stored = storable(arrays)
    leaves = [
        _as_type(stored[name] if leaf.size else np.zeros(*_stored_form(leaf)), leaf.dtype)
        for name, leaf in named_leaves(like).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def for_play(like: PyTree, arrays: Arrays, source: object) -> PyTree:
    """Fill a tree of weights whose actor must fit. Any other part that is absent or does not fit is None."""
    wanted = named_leaves(like)
    parts = [
        at
        for at in like._fields
        if at == "actor" or not first_misfit(of_part(at, arrays), of_part(at, wanted))
    ]
    like = like._replace(**{part: None for part in like._fields if part not in parts})
    return filled(
        like, {name: array for part in parts for name, array in of_part(part, arrays).items()}, source
    )


def write(path: Path, arrays: dict[str, Any]) -> None:
    archive = io.BytesIO()
    plain: dict[str, Any] = storable(arrays)
    np.savez(archive, **plain)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, archive.getvalue())


def read(path: Path) -> Arrays:
    """Read a file of weights. A run that diverges saves nothing, so one that is not finite is damage."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = storable({name: migrations.with_dtype(array) for name, array in archive.items()})
        spoilt = [name for name, array in arrays.items() if not np.isfinite(array).all()]
    except (ValueError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is damaged: it is not an archive of plain arrays") from None
    if spoilt:
        raise ValueError(f"{path} is damaged: {spoilt[0]} holds NaN or infinity, and weights must be finite")
    return arrays


def _stored_form(leaf: Leaf) -> tuple[tuple[int, ...], np.dtype]:
    if is_key(leaf):
        leaf = jax.eval_shape(jax.random.key_data, leaf)
    if leaf.dtype.type.__module__ == "numpy":
        return leaf.shape, leaf.dtype
    return leaf.shape, np.dtype(np.int8 if jnp.issubdtype(leaf.dtype, jnp.integer) else np.float32)


def _as_type(array: np.ndarray, dtype: DTypeLike) -> np.ndarray | jax.Array:
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(jnp.asarray(array), impl=jax.random.key_impl(jnp.zeros((), dtype)))
    return array.astype(dtype, copy=False)
