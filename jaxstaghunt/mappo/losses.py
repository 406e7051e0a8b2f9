"""The mathematics of PPO: advantages, and the terms of the objective, which work sample by sample."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

Samples = Float[Array, "*samples"]


def generalised_advantages(
    rewards: Float[Array, "T"],
    values: Float[Array, "T"],
    next_values: Float[Array, "T"],
    ended: Bool[Array, "T"],
    discount: chex.Numeric,
    gae_lambda: chex.Numeric,
) -> Float[Array, "T"]:
    """Estimate the advantages of one agent's sequence of turns.

        d[t] = rewards[t] + discount * next_values[t] - values[t]
        A[t] = d[t] + discount * gae_lambda * A[t + 1], with no A[t + 1] where the episode ended

    Where it ended, `next_values` is the value of its own last state, or 0 to treat the end as final.
    """
    chex.assert_rank(rewards, 1)
    chex.assert_equal_shape([rewards, values, next_values, ended])

    def look_back(later: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
        td_error, ended = turn
        advantage = td_error + jnp.where(ended, 0, discount * gae_lambda * later)
        return advantage, advantage

    td_errors = rewards + discount * next_values - values
    return jax.lax.scan(look_back, jnp.zeros_like(td_errors[0]), (td_errors, ended), reverse=True)[1]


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
