"""From a rollout to the batch that networks learn from, by generalised advantage estimation."""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import CriticInputs
from jaxstaghunt.mappo.networks import Memory
from jaxstaghunt.mappo.rollout import Choices, Rollout
from jaxstaghunt.training.episodes import Episode
from jaxstaghunt.training.indexing import merged


class Batch(NamedTuple):
    """`T` turns of `E` environments, or, in a block, `S` sequences of `L` turns."""

    choices: Choices
    advantage: Float[Array, "T E N"]
    target: Float[Array, "T E N"]
    shared: CriticInputs
    actor_memory: Memory  # Before the first turn, `[E, N]`, or each, `[T * E, N]`. In a block, `[S, n]`.
    critic_memory: Memory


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
        td_error, ended = turn
        advantage = td_error + jnp.where(ended, 0, discount * gae_lambda * later)
        return advantage, advantage

    td_errors = rewards + discount * next_values - values
    return jax.lax.scan(look_back, jnp.zeros_like(td_errors[0]), (td_errors, ended), reverse=True)[1]


def advantages_of(config: Config, rollout: Rollout) -> Float[Array, "T E N"]:
    """The turns of a removed or frozen agent stay in its sequence, so its earlier actions answer for them."""
    values, ended = rollout.choices.value, rollout.standing.ended
    following = jnp.concatenate([values[1:], rollout.value_after[-1:]])
    at_end = rollout.value_after if config.bootstrap_truncation else 0
    next_values = jnp.where(ended[..., None], at_end, following)
    of_agent = partial(generalised_advantages, discount=config.discount, gae_lambda=config.gae_lambda)
    of_env = jax.vmap(of_agent, in_axes=(1, 1, 1, None), out_axes=1)
    return jax.vmap(of_env, in_axes=1, out_axes=1)(rollout.reward, values, next_values, ended)


def batch_of(start: Episode, rollout: Rollout, advantages: Float[Array, "T E N"]) -> Batch:
    memories = merged(rollout.memories, 2) or (start.memory.actor, start.critic_memory)
    return Batch(rollout.choices, advantages, advantages + rollout.choices.value, rollout.shared, *memories)
