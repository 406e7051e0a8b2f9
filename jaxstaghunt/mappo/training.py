"""Training as a pure function: collection and update in one compiled program."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import kinds
from jaxstaghunt.mappo.collection import Games, Rollout, advantages_of, collect, value_of
from jaxstaghunt.mappo.config import Config, make_config
from jaxstaghunt.mappo.networks import Weights
from jaxstaghunt.mappo.policy import TrainedPolicy, untrained_policy
from jaxstaghunt.mappo.update import ADAM, Lessons, Tallies, tally, update
from jaxstaghunt.vector import VectorEnv

Metrics = dict[str, Array]


class Training(NamedTuple):
    """Everything that one update hands to the next."""

    key: PRNGKeyArray
    updates: Int[Array, ""]
    policy: TrainedPolicy
    adam: tuple[Weights, ...]
    games: Games


def learn(env: Env, key: PRNGKeyArray, **hyperparameters: Any) -> tuple[TrainedPolicy, Metrics]:
    """Train from a key. Returns the policy, and each metric as an array with a value for each update.

    It works under `jit` and `vmap`, over keys, swept parameters and continuous hyperparameters.
    """
    return _learn(env, make_config(env, hyperparameters), key)


@jax.jit
def _learn(env: Env, config: Config, key: PRNGKeyArray) -> tuple[TrainedPolicy, Metrics]:
    training, metrics = jax.lax.scan(
        lambda training, _: advance(env, training), begin(env, config, key), length=config.num_updates
    )
    return training.policy, metrics


@jax.jit
def begin(env: Env, config: Config, key: PRNGKeyArray) -> Training:
    key, weights_key, reset_key = jax.random.split(key, 3)
    policy = untrained_policy(env, config, weights_key)
    states, timesteps = VectorEnv(env, config.num_envs).reset(reset_key)
    adam = tuple(Weights(*map(ADAM.init, weights)) for weights in policy.weights)
    return Training(key, jnp.int32(0), policy, adam, Games(states, timesteps.reward))


@jax.jit
def advance(env: Env, training: Training) -> tuple[Training, Metrics]:
    """Collect one rollout, and let each kind learn from its part."""
    policy, config = training.policy, training.policy.config
    key, collect_key, *kind_keys = jax.random.split(training.key, 2 + len(policy.weights))
    games, rollout = collect(env, policy, collect_key, training.games)
    advantages = advantages_of(config, rollout, value_of(env, policy, games.states))

    teach = partial(update, env, config, _step_size(config, training.updates))
    results = map(teach, kind_keys, policy.weights, training.adam, _lessons(env, rollout, advantages))
    weights, adam, tallies = zip(*results, strict=True)
    advanced = Training(key, training.updates + 1, policy.replace(weights=weights), adam, games)
    return advanced, _metrics(rollout, tallies)


def _step_size(config: Config, updates: Int[Array, ""]) -> Float[Array, ""]:
    return config.learning_rate * (1 - config.anneal_learning_rate * updates / float(config.num_updates))


def _lessons(env: Env, rollout: Rollout, advantages: Float[Array, "T E N"]) -> list[Lessons]:
    """Each kind's samples, with time and environment as one axis."""
    world, *per_agent = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2),
        (rollout.world, rollout.choices, advantages, advantages + rollout.value),
    )
    return [Lessons(choices, world, *numbers) for choices, *numbers in kinds.split(env, per_agent, axis=1)]


def _metrics(rollout: Rollout, each_kind: tuple[Tallies, ...]) -> Metrics:
    """Means over the episodes that ended and the samples that counted. A mean of nothing is NaN."""
    tallies = tally(rollout.outcome._asdict(), rollout.ended) | jax.tree.map(
        lambda *sums: sum(sums), *each_kind
    )
    return {"episodes": rollout.ended.sum()} | {
        name: total / count for name, (total, count) in tallies.items()
    }
