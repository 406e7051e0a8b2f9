"""Statistics as a sum and a count, so that minibatches, groups and devices of unequal size pool rightly."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.mappo import sharding
from jaxstaghunt.mappo.config import Config


class Tally(NamedTuple):
    total: Float[Array, ""]
    size: Int[Array, ""]

    @property
    def mean(self) -> Float[Array, ""]:
        """0 if nothing counted."""
        return self.total / jnp.maximum(self.size, 1)


def tally(samples: Array, counts: Bool[Array, "*samples"]) -> Tally:
    """Of the samples that count, on this device."""
    chex.assert_equal_shape([samples, counts])
    samples, counts = samples.ravel(), counts.ravel()  # A CPU is slow to sum over short last axes.
    return Tally(jnp.sum(samples, where=counts, dtype=jnp.float32), counts.sum(dtype=jnp.int32))


def moments(config: Config, samples: Array, counts: Bool[Array, "*samples"]) -> tuple[Array, Array]:
    """The mean and the variance of the samples that count, on all devices."""
    mean = sharding.total(config, tally(samples, counts)).mean
    return mean, sharding.total(config, tally(jnp.square(samples - mean), counts)).mean


def standardised(config: Config, samples: Array, counts: Bool[Array, "*samples"]) -> Array:
    """Scaled so that the samples that count have mean 0 and variance 1. The others are 0."""
    mean, variance = moments(config, samples, counts)
    return jnp.where(counts, (samples - mean) / (jnp.sqrt(variance) + 1e-8), 0)
