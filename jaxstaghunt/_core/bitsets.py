"""Sets of small numbers, 32 to a word.

A uniform draw from a set of cells then costs a few population counts, with no sort and no rejection.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from jaxstaghunt._core.tuning import SHORT, materialised, short_sum

Bitset = UInt32[Array, "*batch words"]

WORD = 32
_BITS = np.uint32(1) << np.arange(WORD, dtype=np.uint32)


def num_words(size: int) -> int:
    return -(-size // WORD)


def pack(members: Bool[Array | np.ndarray, "*batch size"]) -> Bitset:
    """The set of the indices at which `members` is true."""
    *batch, size = members.shape
    width = min(size, WORD)
    padded = jnp.pad(members, [(0, 0)] * len(batch) + [(0, -size % width)]).astype(jnp.uint32)
    return (padded.reshape(*batch, -1, width) << jnp.arange(width, dtype=jnp.uint32)).sum(
        -1, dtype=jnp.uint32
    )


def overlaps(one: Bitset, other: Bitset) -> Bool[Array, "*batch"]:
    """Whether two sets have a member in common."""
    return jnp.any(one & other != 0, axis=-1)


def unpack(bitset: Bitset, size: int) -> Bool[Array, "*batch size"]:
    """A mask of `size` booleans that is true at the members."""
    members = bitset[..., None] & _BITS != 0
    return members.reshape(*bitset.shape[:-1], -1)[..., :size]


def only(member: Int[Array, ""], like: Bitset) -> Bitset:
    """The set that holds `member` alone, in as many words as `like`."""
    word, bit = member >> 5, (member & 31).astype(jnp.uint32)  # `divmod` would also handle signs, at a cost.
    return jnp.where(jnp.arange(like.shape[-1]) == word, jnp.uint32(1) << bit, 0)


def without(bitset: Bitset, members: Int[Array, "count"]) -> Bitset:
    return bitset & ~jnp.bitwise_or.reduce(only(members[:, None], bitset), axis=0)


def draw(bitset: Bitset, roll: UInt32[Array, ""]) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """A uniformly random member, chosen by the random bits `roll`, and whether there is one."""
    size = _size(bitset)
    member = jnp.where(size > 0, _nth(bitset, lax.rem(roll, jnp.maximum(size, 1))), -1)
    (member,) = materialised(member[None], roll)
    return jnp.maximum(member, 0), member >= 0


def smallest(bitset: Bitset, count: int) -> Int[Array, "count"]:
    """The first `count` members in order, padded with -1."""
    ranks = jnp.arange(count, dtype=jnp.uint32)
    return jnp.where(ranks < _size(bitset), jax.vmap(_nth, (None, 0))(bitset, ranks), -1)


def _size(bitset: Bitset) -> UInt32[Array, ""]:
    return short_sum(lax.population_count(bitset)).astype(jnp.uint32)


def _nth(bitset: Bitset, rank: UInt32[Array, ""]) -> Int[Array, ""]:
    """The member that has `rank` smaller members."""
    index, word, rank = _word_holding(bitset, rank)
    member = index * WORD
    for width in (16, 8, 4, 2, 1):  # A binary search in that word.
        below = lax.population_count(word & (1 << width) - 1)
        step = jnp.where(rank >= below, np.uint32(width), 0)
        member, word, rank = member + step, word >> step, jnp.where(rank >= below, rank - below, rank)
    return member.astype(jnp.int32)


def _word_holding(bitset: Bitset, rank: Array) -> tuple[Array, Array, Array]:
    """Find the member of that rank: the index of its word, the word, and its rank within the word."""
    if len(bitset) > SHORT:
        counts = lax.population_count(bitset)
        totals = _running_totals(counts)
        index = jnp.sum(totals[:-1] <= rank, dtype=jnp.uint32)
        return index, bitset[index], rank - (totals - counts)[index]
    index, (word, *later) = jnp.uint32(0), jnp.unstack(bitset)
    for following in later:
        count = lax.population_count(word)
        is_later = rank >= count
        index, word, rank = index + is_later, jnp.where(is_later, following, word), rank - is_later * count
    return index, word, rank


def _running_totals(counts: Array) -> Array:
    """Compute `cumsum` by doubling. On a CPU, XLA's own costs the square of the length."""
    shift = 1
    while shift < len(counts):
        counts, shift = counts + jnp.pad(counts[:-shift], (shift, 0)), 2 * shift
    return counts
