"""The objective of Dabney and others (2018), for one transition."""

import chex
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int


def quantile_huber_loss(
    quantiles: Float[Array, "Q"], taus: Float[Array, "Q"], targets: Float[Array, "P"], threshold: chex.Numeric
) -> Float[Array, ""]:
    """sum_i mean_j |tau_i - (d_ij < 0)| * Huber(d_ij) / threshold, where d_ij = targets[j] - quantiles[i].

    At a threshold of 0, Huber(d) / threshold is its limit |d|. Only then is the loss least at the true
    quantiles: squared errors lead to expectiles, whose mean overrates a rare prize.
    """
    chex.assert_equal_shape([quantiles, taus])
    td_errors = targets - quantiles[:, None]
    weights = jnp.abs(taus[:, None] - (td_errors < 0))
    kappa = jnp.where(threshold > 0, threshold, 1)
    sizes = jnp.where(threshold > 0, optax.huber_loss(td_errors, delta=kappa), jnp.abs(td_errors))
    return jnp.sum(weights * sizes) / (len(targets) * kappa)


def n_step_return(
    rewards: Float[Array, "n"], num_steps: Int[Array, ""], discount: chex.Numeric
) -> Float[Array, ""]:
    """sum_k discount^k * rewards[k], over the first `num_steps`."""
    steps = jnp.arange(len(rewards))
    return jnp.sum(discount**steps * rewards, where=steps < num_steps)


def greedy(values: Float[Array, "*batch A"], allowed: Bool[Array, "*batch A"]) -> Int[Array, "*batch"]:
    return jnp.argmax(jnp.where(allowed, values, -jnp.inf), axis=-1)


def epsilon_greedy(
    values: Float[Array, "*batch A"], allowed: Bool[Array, "*batch A"], epsilon: chex.Numeric
) -> Float[Array, "*batch A"]:
    """Return each action's probability. A random action is one of those allowed."""
    is_best = greedy(values, allowed)[..., None] == jnp.arange(values.shape[-1])
    return (1 - epsilon) * is_best + epsilon * allowed / allowed.sum(axis=-1, keepdims=True)
