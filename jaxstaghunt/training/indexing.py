"""Rows of arrays. Indices that NumPy holds are known when tracing, so the work can often be left out."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Num


def merged(tree: Any, axes: int) -> Any:
    """With so many leading axes as one."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, axes), tree)


def with_axis(tree: Any) -> Any:
    """As a batch of one."""
    return jax.tree.map(lambda leaf: leaf[None], tree)


def take(tree: Any, rows: Any) -> Any:
    """`leaf[rows]` for each leaf. The rows must exist."""

    def of_leaf(leaf: Array) -> Array:
        shape = (*np.shape(rows), *leaf.shape[1:])
        if _are_all_in_order(rows, len(leaf)):
            return leaf.reshape(shape)
        flat = jnp.reshape(leaf, (len(leaf), math.prod(leaf.shape[1:])))  # A CPU copies long rows faster.
        return flat.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False).reshape(shape)

    return jax.tree.map(of_leaf, tree)


def chosen(values: Num[Array, "*batch A"], action: Int[Array, "*batch"]) -> Num[Array, "*batch"]:
    """The value of the action taken. Unlike a gather, it has a gradient that is fast."""
    return jnp.sum(values, axis=-1, where=action[..., None] == jnp.arange(values.shape[-1]))


def put(old: Num[Array, "R ..."], rows: Int[Any, "r"], new: Num[Array, "r ..."]) -> Num[Array, "R ..."]:
    """`old` with some distinct rows replaced."""
    if isinstance(rows, np.ndarray) and len(rows) == len(old):
        return take(new, np.argsort(rows))
    return old.at[rows].set(new, unique_indices=True)


def segment_sum(ids: Int[Any, "R"], count: int, values: Num[Array, "R ..."]) -> Num[Array, "count ..."]:
    """As a matrix product, which is faster than a scatter and gives the same bits each time."""
    if _are_all_in_order(ids, count):
        return values
    return jnp.tensordot(
        jax.nn.one_hot(ids, count, dtype=values.dtype, axis=0), values, 1, precision="highest"
    )


def bytes_of(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _are_all_in_order(rows: Any, count: int) -> bool:
    return isinstance(rows, np.ndarray) and np.array_equal(rows.ravel(), np.arange(count))
