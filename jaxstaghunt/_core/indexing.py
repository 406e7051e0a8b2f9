"""Rows of arrays. Indices that NumPy holds are known when tracing, so the work can often be left out."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Num, PyTree

Rows = Int[Array | np.ndarray, "*rows"] | int


def merged(tree: PyTree, axes: int) -> PyTree:
    """Flatten the first `axes` dimensions of each leaf."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, axes), tree)


def with_axis(tree: PyTree) -> PyTree:
    """Give each leaf a leading axis of length 1."""
    return jax.tree.map(lambda leaf: leaf[None], tree)


def take(tree: PyTree, rows: Rows) -> PyTree:
    """Return `leaf[rows]` for each leaf. The rows must exist."""

    def of_leaf(leaf: Array) -> Array:
        shape = (*np.shape(rows), *leaf.shape[1:])
        if _are_all_in_order(rows, len(leaf)):
            return leaf.reshape(shape)
        flat = jnp.reshape(leaf, (len(leaf), math.prod(leaf.shape[1:])))  # A CPU copies long rows faster.
        return flat.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False).reshape(shape)

    return jax.tree.map(of_leaf, tree)


def chosen(values: Num[Array, "*batch A"], action: Int[Array, "*batch"]) -> Num[Array, "*batch"]:
    """Pick the value of the action taken. Unlike a gather, this has a gradient that is fast."""
    return jnp.sum(values, axis=-1, where=action[..., None] == jnp.arange(values.shape[-1]))


def put(old: Num[Array, "R ..."], rows: Rows, new: Num[Array, "r ..."]) -> Num[Array, "R ..."]:
    """Replace some distinct rows of `old`."""
    if isinstance(rows, np.ndarray) and len(rows) == len(old):
        return take(new, np.argsort(rows))
    return old.at[rows].set(new, unique_indices=True)


def segment_sum(ids: Rows, count: int, values: Num[Array, "R ..."]) -> Num[Array, "count ..."]:
    """Sum the rows of each id by a matrix product, which beats a scatter and always gives the same bits."""
    if _are_all_in_order(ids, count):
        return values
    return jnp.tensordot(
        jax.nn.one_hot(ids, count, dtype=values.dtype, axis=0), values, 1, precision="highest"
    )


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _are_all_in_order(rows: Rows, count: int) -> bool:
    return isinstance(rows, np.ndarray) and np.array_equal(rows.ravel(), np.arange(count))
