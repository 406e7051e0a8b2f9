"""Training as pure functions, for any learner: its start, one update, and all of them."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt._core.dice import Dice, Seed, as_key, dice_of
from jaxstaghunt._core.modes import jit
from jaxstaghunt.training import sharding
from jaxstaghunt.training.learner import Experiment, Metrics
from jaxstaghunt.training.sharding import REPLICATED, SHARDED


class Training(NamedTuple):
    """Everything that one update hands to the next."""

    key: Seed  # Raw bits, which NumPy can hold. Each update takes one of their streams.
    updates: Int[Array, ""]
    learners: Any
    episodes: Any


LAYOUT: Any = Training(REPLICATED, REPLICATED, REPLICATED, SHARDED)  # type: ignore[arg-type]


@jit
def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> Any:
    """With a leading axis of groups."""
    keys = jax.random.split(key, experiment.groups.max() + 1)
    return jax.vmap(partial(experiment.learner.initial_weights, experiment))(keys)


def weight_shapes(experiment: Experiment) -> Any:
    return jax.eval_shape(initial_weights, experiment, jax.random.key(0))


@jit
def begin(experiment: Experiment, key: PRNGKeyArray) -> Training:
    updates_seed, weights_seed, reset_seed = dice_of(key).roll(2, 2, 2)
    weights = initial_weights(experiment, as_key(weights_seed))
    start = Training(updates_seed, jnp.int32(0), *experiment.learner.begin(experiment, weights, reset_seed))
    return sharding.laid_out(experiment.setup.device_count, LAYOUT, start)


def advance(experiment: Experiment, training: Training) -> tuple[Training, Metrics]:
    layouts = (REPLICATED, LAYOUT), (LAYOUT, REPLICATED)
    return sharding.on_each_device(experiment.setup.device_count, _advance, *layouts)(experiment, training)


@jit
def learn(experiment: Experiment, key: PRNGKeyArray) -> tuple[Any, Metrics]:
    """The final weights, and the metrics with a leading axis of updates."""
    training, metrics = jax.lax.scan(
        lambda training, _: advance(experiment, training),
        begin(experiment, key),
        length=experiment.setup.num_updates,
    )
    return training.learners.weights, metrics


def _advance(experiment: Experiment, training: Training) -> tuple[Training, Metrics]:
    key, updates, learners, episodes = training
    dice = Dice(key, updates.astype(jnp.uint32))
    progress = (updates / float(experiment.setup.num_updates)).astype(jnp.float32)
    learners, episodes, metrics = experiment.learner.advance(experiment, dice, progress, learners, episodes)
    return Training(key, updates + 1, learners, episodes), metrics
