"""Sets of small numbers, 32 to a word.

A uniform draw from a set of cells then costs a few population counts, with no sort and no rejection.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

Bitset = UInt32[Array, "*batch words"]

WORD = 32
_BITS = np.uint32(1) << np.arange(WORD, dtype=np.uint32)
_BITS_UP_TO = np.cumsum(_BITS, dtype=np.uint32)


def num_words(size: int) -> int:
    return -(-size // WORD)


def pack(members: Bool[Any, "*batch size"]) -> Bitset:
    """The set of the indices at which `members` is true."""
    *batch, size = members.shape
    width = min(size, WORD)
    padded = jnp.pad(members, [(0, 0)] * len(batch) + [(0, -size % width)]).astype(jnp.uint32)
    return (padded.reshape(*batch, -1, width) << jnp.arange(width, dtype=jnp.uint32)).sum(
        -1, dtype=jnp.uint32
    )


def overlaps(one: Bitset, other: Bitset) -> Bool[Array, "*batch"]:
    return jnp.any(one & other != 0, axis=-1)


def unpack(bitset: Bitset, size: int) -> Bool[Array, "*batch size"]:
    members = bitset[..., None] & _BITS != 0
    return members.reshape(*bitset.shape[:-1], -1)[..., :size]


def only(member: Int[Array, ""], like: Bitset) -> Bitset:
    """The set that holds `member` alone."""
    word, bit = member >> 5, (member & 31).astype(jnp.uint32)  # `divmod` would also handle signs, at a cost.
    return jnp.where(jnp.arange(like.shape[-1]) == word, jnp.uint32(1) << bit, 0)


def without(bitset: Bitset, members: Int[Array, "count"]) -> Bitset:
    return bitset & ~jnp.bitwise_or.reduce(only(members[:, None], bitset), axis=0)


def draw(bitset: Bitset, roll: UInt32[Array, ""]) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """A uniformly random member, chosen by the random bits `roll`, and whether there is one."""
    counts = lax.population_count(bitset)
    totals = _running_totals(counts)
    rank = lax.rem(roll, jnp.maximum(totals[-1], 1))
    index = jnp.sum(totals[:-1] <= rank)
    rank_in_word = rank - (totals - counts)[index]
    bit = jnp.sum(lax.population_count(bitset[index] & _BITS_UP_TO) <= rank_in_word)
    return (index * WORD + bit).astype(jnp.int32), totals[-1] > 0


def _running_totals(counts: Array) -> Array:
    """`cumsum` by doubling. On a CPU, XLA's own costs the square of the length."""
    shift = 1
    while shift < len(counts):
        counts, shift = counts + jnp.pad(counts[:-shift], (shift, 0)), 2 * shift
    return counts
