"""Statistics as a sum and a count, so that minibatches, groups and devices of unequal size pool rightly."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.training import sharding


class Tally(NamedTuple):
    total: Float[Array, "*batch"]
    size: Int[Array, "*batch"]

    @property
    def mean(self) -> Float[Array, "*batch"]:
        """0 if nothing counted."""
        return self.total / jnp.maximum(self.size, 1)


Tallies = dict[str, Tally]


class Moments(NamedTuple):
    """Of each group's samples that count, on all devices."""

    mean: Float[Array, "G"]
    variance: Float[Array, "G"]
    size: Int[Array, "G"]


def tally(samples: Array, counts: Bool[Array, "*samples"]) -> Tally:
    """Of the samples that count, on this device."""
    chex.assert_equal_shape([samples, counts])
    samples, counts = samples.ravel(), counts.ravel()  # A CPU is slow to sum over short last axes.
    return Tally(jnp.sum(samples, where=counts, dtype=jnp.float32), counts.sum(dtype=jnp.int32))


def moments(ids: np.ndarray, samples: Array, counts: Bool[Array, "T E N"]) -> Moments:
    is_member = ids == np.arange(ids.max() + 1)[:, None]

    def by_group(values: Array) -> Array:
        of_agents = jnp.sum(values, axis=(0, 1), where=counts)
        return sharding.total(jnp.where(is_member, of_agents, 0).sum(axis=1))

    size = by_group(counts.astype(jnp.int32))
    mean = Tally(by_group(samples), size).mean
    return Moments(mean, Tally(by_group(jnp.square(samples - mean[ids])), size).mean, size)


def standardised(ids: np.ndarray, samples: Array, counts: Bool[Array, "T E N"]) -> Array:
    """Scaled so that each group's samples that count have mean 0 and variance 1. The others are 0."""
    mean, variance, _ = moments(ids, samples, counts)
    return jnp.where(counts, (samples - mean[ids]) / (jnp.sqrt(variance[ids]) + 1e-8), 0)
