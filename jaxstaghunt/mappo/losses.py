"""The terms of the objective. Each works sample by sample; `masked_mean` says whose samples count."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Samples = Float[Array, "*samples"]


def clipped_surrogate_loss(ratios: Samples, advantages: Samples, clip_range: chex.Numeric) -> Samples:
    """-min(r * A, clip(r, 1 - e, 1 + e) * A), for the ratio r of new to old probability."""
    chex.assert_equal_shape([ratios, advantages])
    clipped = jnp.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratios * advantages, clipped * advantages)


def value_loss(values: Samples, targets: Samples) -> Samples:
    """(V - target)^2 / 2"""
    chex.assert_equal_shape([values, targets])
    return jnp.square(values - targets) / 2


def entropy(log_policy: Float[Array, "*samples A"]) -> Samples:
    """-sum(p * log p)"""
    return -jnp.sum(jnp.exp(log_policy) * log_policy, axis=-1)


def approximate_kl(log_ratios: Samples) -> Samples:
    """r - 1 - log r: never negative, and an unbiased estimate of KL(old || new)."""
    return jnp.expm1(log_ratios) - log_ratios


def masked_mean(samples: Samples, counts: Bool[Array, "*samples"]) -> Float[Array, ""]:
    """The mean of the samples that count, or 0 if none does."""
    chex.assert_equal_shape([samples, counts])
    return jnp.sum(samples, where=counts) / jnp.maximum(counts.sum(), 1)


def standardised(samples: Samples, counts: Bool[Array, "*samples"]) -> Samples:
    """Scaled so that the samples that count have mean 0 and variance 1. The others are 0."""
    centred = jnp.where(counts, samples - masked_mean(samples, counts), 0)
    return centred / (jnp.sqrt(masked_mean(jnp.square(centred), counts)) + 1e-8)
