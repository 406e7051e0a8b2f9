"""From a rollout to the batch that networks learn from."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxstaghunt.mappo.advantages import generalised_advantages
from jaxstaghunt.mappo.collection import Choices, Episode, Rollout
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import World
from jaxstaghunt.mappo.networks import Memory


class Batch(NamedTuple):
    """`T` turns of `E` environments, or, in a block, `S` sequences of `L` turns."""

    choices: Choices
    advantage: Float[Array, "T E N"]
    target: Float[Array, "T E N"]
    world: World
    actor_memory: Memory  # `[E, N, ...]`, or `[S, n, ...]` in a block: before the first turn.
    critic_memory: Memory


def advantages_of(config: Config, rollout: Rollout) -> Float[Array, "T E N"]:
    """The turns of a removed agent stay in its sequence, so its earlier actions answer for them."""
    values = rollout.choices.value
    following = jnp.concatenate([values[1:], rollout.value_after[-1:]])
    at_end = rollout.value_after if config.bootstrap_truncation else 0
    next_values = jnp.where(rollout.ended[..., None], at_end, following)
    of_agent = partial(generalised_advantages, discount=config.discount, gae_lambda=config.gae_lambda)
    of_env = jax.vmap(of_agent, in_axes=(1, 1, 1, None), out_axes=1)
    return jax.vmap(of_env, in_axes=1, out_axes=1)(rollout.reward, values, next_values, rollout.ended)


def batch_of(start: Episode, rollout: Rollout, advantages: Float[Array, "T E N"]) -> Batch:
    targets, memories = advantages + rollout.choices.value, (start.memory.actor, start.critic_memory)
    return Batch(rollout.choices, advantages, targets, rollout.world, *memories)
