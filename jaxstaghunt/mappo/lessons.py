"""From a rollout to the sequences that networks learn from, and how those are dealt into minibatches."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxstaghunt.game.dice import Dice, Seed
from jaxstaghunt.mappo import sharding
from jaxstaghunt.mappo.advantages import generalised_advantages
from jaxstaghunt.mappo.collection import Choices, Episode, Rollout
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import World
from jaxstaghunt.mappo.networks import Memory


class Lessons(NamedTuple):
    """`S` sequences of `L` turns, for `n` agents."""

    choices: Choices
    advantage: Float[Array, "S L n"]
    target: Float[Array, "S L n"]
    actor_memory: Memory  # `[S, 1, n, ...]`: as each sequence starts.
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


def lessons_of(
    config: Config, start: Episode, rollout: Rollout, advantages: Float[Array, "T E N"]
) -> tuple[Lessons, World]:
    """The sequences of one environment come together, so a device holds a stretch of the whole batch's."""

    def cut(leaf: Array) -> Array:
        count = len(leaf) * leaf.shape[1] // config.sequence_length
        return leaf.swapaxes(0, 1).reshape(count, config.sequence_length, *leaf.shape[2:])

    world, *turns = jax.tree.map(
        cut, (rollout.world, rollout.choices, advantages, advantages + rollout.choices.value)
    )
    memories = jax.tree.map(lambda leaf: leaf[:, None], (start.memory.actor, start.critic_memory))
    return Lessons(*turns, *memories), world


def deal_minibatches(config: Config, seed: Seed, count: int) -> Int[Array, "steps size"]:
    """For each gradient step, which of this device's `count` sequences it takes.

    In each epoch, every run of `minibatches` sequences is shuffled and dealt, one to each minibatch.
    No run crosses devices, so their number does not change the minibatches.
    """
    runs, steps = count // config.minibatches, config.epochs * config.minibatches
    streams = sharding.numbers(config, runs).astype(jnp.uint32)
    (rolls,) = jax.vmap(lambda stream: Dice(seed, stream).roll(steps))(streams)
    dealt = jnp.argsort(rolls.reshape(runs, config.epochs, config.minibatches)).reshape(runs, steps)
    return dealt.T + config.minibatches * jnp.arange(runs)
