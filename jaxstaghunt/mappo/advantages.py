"""Generalised advantage estimation."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def generalised_advantages(
    rewards: Float[Array, "T"],
    values: Float[Array, "T"],
    next_values: Float[Array, "T"],
    ended: Bool[Array, "T"],
    discount: chex.Numeric,
    gae_lambda: chex.Numeric,
) -> Float[Array, "T"]:
    """The advantages of one agent's sequence of turns.

        d[t] = rewards[t] + discount * next_values[t] - values[t]
        A[t] = d[t] + discount * gae_lambda * A[t + 1], with no A[t + 1] where the episode ended

    Where it ended, `next_values` is the value of its own last state, or 0 to treat the end as final.
    """
    chex.assert_rank(rewards, 1)
    chex.assert_equal_shape([rewards, values, next_values, ended])

    def look_back(later: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
        surprise, ended = turn
        advantage = surprise + jnp.where(ended, 0, discount * gae_lambda * later)
        return advantage, advantage

    surprises = rewards + discount * next_values - values
    return jax.lax.scan(look_back, jnp.zeros_like(surprises[0]), (surprises, ended), reverse=True)[1]
