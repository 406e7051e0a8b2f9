"""Training as a pure function: collection and update in one compiled program."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.dice import Dice, Seed, as_key, dice_of
from jaxstaghunt.mappo import sharding
from jaxstaghunt.mappo.batches import advantages_of, batch_of
from jaxstaghunt.mappo.collection import Episode, Rollout, collect, start_episode
from jaxstaghunt.mappo.config import Config, check_devices, make_config
from jaxstaghunt.mappo.minibatches import deal_sequences
from jaxstaghunt.mappo.policy import TrainedPolicy, untrained_weights
from jaxstaghunt.mappo.schedules import scheduled
from jaxstaghunt.mappo.sharding import SHARED_OUT, WHOLE
from jaxstaghunt.mappo.tallies import tally
from jaxstaghunt.mappo.update import Learner, Tallies, new_learner, update

Metrics = dict[str, Array]


class Training(NamedTuple):
    """Everything that one update hands to the next."""

    key: Seed  # Raw bits, which NumPy can hold. Each update takes one of their streams.
    updates: Int[Array, ""]
    learners: Learner  # With a leading axis of groups.
    episodes: Episode


LAYOUT: Any = Training(WHOLE, WHOLE, WHOLE, SHARED_OUT)  # type: ignore[arg-type]
"""How the parts of a `Training` lie on the devices."""


def learn(env: Env, key: PRNGKeyArray, **hyperparameters: Any) -> tuple[TrainedPolicy, Metrics]:
    """Train from a key. Returns the policy, and each metric as an array with a value for each update.

    It works under `jit` and `vmap`, over keys, swept parameters and continuous hyperparameters.
    """
    config = make_config(env, hyperparameters)
    check_devices(config)
    return _learn(env, config, key)


@jax.jit
def _learn(env: Env, config: Config, key: PRNGKeyArray) -> tuple[TrainedPolicy, Metrics]:
    training, metrics = jax.lax.scan(
        lambda training, _: advance(env, config, training), begin(env, config, key), length=config.num_updates
    )
    return TrainedPolicy(config, training.learners.weights), metrics


@jax.jit
def begin(env: Env, config: Config, key: PRNGKeyArray) -> Training:
    updates_seed, weights_seed, reset_seed = dice_of(key).roll(2, 2, 2)
    policy = TrainedPolicy(config, untrained_weights(env, config, as_key(weights_seed)))
    start = partial(start_episode, env, policy, reset_seed, jnp.float32(0))
    learners, episodes = jax.vmap(new_learner)(policy.weights), jax.vmap(start)(jnp.arange(config.num_envs))
    return Training(updates_seed, jnp.int32(0), learners, episodes)


def advance(env: Env, config: Config, training: Training) -> tuple[Training, Metrics]:
    """Collect one rollout, and let each group learn from its part."""
    return sharding.on_each_device(config, _advance, (WHOLE, WHOLE, LAYOUT), (LAYOUT, WHOLE))(
        env, config, training
    )


def _advance(env: Env, config: Config, training: Training) -> tuple[Training, Metrics]:
    dice = Dice(training.key, training.updates.astype(jnp.uint32))
    turn_seeds, deal_seed = dice.roll(2 * config.rollout_length, 2)
    progress = (training.updates / float(config.num_updates)).astype(jnp.float32)
    policy = TrainedPolicy(config, training.learners.weights)

    episodes, rollout = collect(env, policy, turn_seeds.reshape(-1, 2), progress, training.episodes)
    batch = batch_of(training.episodes, rollout, advantages_of(config, rollout))
    sequences = deal_sequences(config, deal_seed, len(episodes.returns))
    now = as_scheduled(config, progress)
    learners, tallies, is_finite = update(env, now, training.learners, batch, sequences)
    metrics = _metrics(config, rollout, tallies, is_finite)
    return Training(training.key, training.updates + 1, learners, episodes), metrics


def as_scheduled(config: Config, progress: Float[Array, ""]) -> Config:
    """With the learning rate and the entropy weight that hold this far into training."""
    rate = config.learning_rate_schedule, config.learning_rate, config.final_learning_rate
    entropy = config.entropy_weight_schedule, config.entropy_weight, config.final_entropy_weight
    return config.replace(
        learning_rate=scheduled(*rate, progress), entropy_weight=scheduled(*entropy, progress)
    )


def _metrics(config: Config, rollout: Rollout, of_steps: Tallies, is_finite: Array) -> Metrics:
    """Means over the episodes that ended and the samples that counted. A mean of nothing is NaN."""
    of_episodes = {name: tally(values, rollout.ended) for name, values in rollout.outcome._asdict().items()}
    tallies = sharding.total(config, of_episodes | of_steps)
    is_finite &= jnp.isfinite(jnp.stack([each.total for each in tallies.values()])).all()
    means = {name: total / count for name, (total, count) in tallies.items()}
    return means | {"episodes": tallies["mean_return"].size, "finite": is_finite}
