"""Randomness as raw bits. On a CPU each call of `jax.random` is slow, so a turn rolls its dice at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jaxstaghunt._core.tuning import materialised

Rolls = UInt32[Array, "count"]
Seed = UInt32[Array, "2"]  # The bits of a key.

LANES = 16  # Words in a vector register: a whole number of those is faster to fill than fewer words.
MAX_PERMUTED = 256  # The low bits of a roll hold its index, which breaks ties in a permutation.

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


class Dice(NamedTuple):
    """One of a key's 2**32 independent streams. A batch takes a stream each, and never splits the key."""

    seed: Seed
    stream: UInt32[Array, ""]

    def roll(self, *counts: int) -> list[Rolls]:
        """Draw an array of random words for each count. Roll once: a second call gives the same words."""
        size = -(-sum(counts) // LANES) * LANES
        words = materialised(
            _threefry(self.seed, self.stream, jnp.arange(size, dtype=jnp.uint32)), self.seed[0]
        )
        return jnp.split(words, np.cumsum(counts))[:-1]

    def key(self, number: int) -> PRNGKeyArray:
        """Derive one of 2**30 JAX keys, from words that no roll reaches."""
        counters = np.uint32(2**31 + 2 * (number % 2**30)) + jnp.arange(2, dtype=jnp.uint32)
        return as_key(_threefry(self.seed, self.stream, counters))


def dice_of(key: PRNGKeyArray, stream: ArrayLike = 0) -> Dice:
    """The dice of one stream of a key."""
    seed = jax.random.key_data(key)
    if seed.shape != (2,):  # A key of another generator than JAX's default, or a batch, which this refuses.
        seed = jax.random.bits(key, (2,), jnp.uint32)
    return Dice(seed, jnp.asarray(stream, jnp.uint32))


def as_key(seed: Seed) -> PRNGKeyArray:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def uniform(rolls: Rolls) -> Float[Array, "count"]:
    """Turn rolls into floats from 0 up to, but never, 1."""
    return (rolls >> 8).astype(jnp.float32) / 2**24


def permutation(rolls: Rolls, first: ArrayLike = True) -> Int[Array, "count"]:
    """Rank the items at random, with those marked `first` before the rest. Counting beats sorting."""
    distinct = rolls >> 1 & ~np.uint32(MAX_PERMUTED - 1) | jnp.arange(len(rolls), dtype=jnp.uint32)
    distinct = jnp.where(first, distinct, distinct | np.uint32(2**31))
    return jnp.sum(distinct < distinct[:, None], axis=1, dtype=jnp.int32)


def _threefry(seed: Seed, high: Array, low: Array) -> Array:
    """Threefry-2x32, the generator of `jax.random`, whose bits it gives exactly.

    For a CPU, JAX compiles it as a loop of small kernels. Written out, it is one vectorised kernel.
    """
    keys = seed[0], seed[1], seed[0] ^ seed[1] ^ _PARITY
    x, y = high + keys[0], low + keys[1]
    for block in range(1, 6):
        for bits in _ROTATIONS[1 - block % 2]:
            x += y
            y = x ^ (y << bits | y >> 32 - bits)
        x, y = x + keys[block % 3], y + keys[(block + 1) % 3] + block
    return x ^ y
