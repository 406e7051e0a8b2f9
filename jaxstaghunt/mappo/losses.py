"""The terms of the objective. Each works sample by sample."""

from functools import partial

import chex
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Samples = Float[Array, "*samples"]


def clipped_surrogate_loss(ratios: Samples, advantages: Samples, clip_range: chex.Numeric) -> Samples:
    """-min(r * A, clip(r, 1 - e, 1 + e) * A), for the ratio r of new to old probability."""
    chex.assert_equal_shape([ratios, advantages])
    clipped = jnp.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratios * advantages, clipped * advantages)


def value_loss(
    values: Samples,
    old_values: Samples,
    targets: Samples,
    clip_range: chex.Numeric,
    huber_threshold: float | None = None,
) -> Samples:
    """max(L(V - target), L(clip(V, old - e, old + e) - target)), with no clipping if e is 0.

    L is half the square or, given a threshold, the Huber loss.
    """
    chex.assert_equal_shape([values, old_values, targets])
    clipped = jnp.where(
        clip_range > 0, jnp.clip(values, old_values - clip_range, old_values + clip_range), values
    )
    loss = partial(optax.huber_loss, delta=huber_threshold) if huber_threshold else optax.l2_loss
    return jnp.maximum(loss(values, targets), loss(clipped, targets))


def entropy(log_policy: Float[Array, "*samples A"]) -> Samples:
    """-sum(p * log p)"""
    return -jnp.sum(jnp.exp(log_policy) * log_policy, axis=-1)


def approximate_kl(log_ratios: Samples) -> Samples:
    """r - 1 - log r: never negative, and an unbiased estimate of KL(old || new)."""
    return jnp.expm1(log_ratios) - log_ratios
