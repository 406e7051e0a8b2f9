"""Randomness as raw bits. Many small draws are slow, so a turn rolls all of its dice at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from jaxstaghunt.game.constants import MAX_AGENTS

Rolls = UInt32[Array, "count"]


def roll(key: PRNGKeyArray, *counts: int) -> list[Rolls]:
    """An array of independent random words for each count."""
    return jnp.split(jax.random.bits(key, (sum(counts),), jnp.uint32), np.cumsum(counts[:-1]))


def permutation(rolls: Rolls) -> Int[Array, "count"]:
    """A uniformly random permutation: the rank of each roll, which is cheaper to count than to sort."""
    distinct = rolls & ~np.uint32(MAX_AGENTS - 1) | jnp.arange(len(rolls), dtype=jnp.uint32)
    return jnp.sum(distinct < distinct[:, None], axis=1, dtype=jnp.int32)
