"""The terms of the objective. Each works sample by sample."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, Float

Samples = Float[Array, "*samples"]


def clipped_surrogate_loss(ratios: Samples, advantages: Samples, clip_range: chex.Numeric) -> Samples:
    """-min(r * A, clip(r, 1 - e, 1 + e) * A), for the ratio r of new to old probability."""
    chex.assert_equal_shape([ratios, advantages])
    clipped = jnp.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratios * advantages, clipped * advantages)


def value_loss(values: Samples, old_values: Samples, targets: Samples, clip_range: chex.Numeric) -> Samples:
    """max((V - target)^2, (clip(V, old - e, old + e) - target)^2) / 2, with no clipping if e is 0."""
    chex.assert_equal_shape([values, old_values, targets])
    clipped = jnp.where(
        clip_range > 0, jnp.clip(values, old_values - clip_range, old_values + clip_range), values
    )
    return jnp.maximum(jnp.square(values - targets), jnp.square(clipped - targets)) / 2


def entropy(log_policy: Float[Array, "*samples A"]) -> Samples:
    """-sum(p * log p)"""
    return -jnp.sum(jnp.exp(log_policy) * log_policy, axis=-1)


def approximate_kl(log_ratios: Samples) -> Samples:
    """r - 1 - log r: never negative, and an unbiased estimate of KL(old || new)."""
    return jnp.expm1(log_ratios) - log_ratios
