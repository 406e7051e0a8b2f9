"""Improve every group's network from the replay buffer. No group's data touches another's weights."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jaxstaghunt._core.dice import Dice, Seed, uniform
from jaxstaghunt._core.tuning import packed_scan
from jaxstaghunt.env import Env
from jaxstaghunt.iqn import losses, replay
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.inputs import Observation, network_inputs
from jaxstaghunt.iqn.networks import Weights, q_values, quantiles
from jaxstaghunt.iqn.replay import Replay, Samples, Transition
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.indexing import chosen
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.optimiser import ADAM, Flat
from jaxstaghunt.training.tallies import Tallies, tally
from jaxstaghunt.training.tasks import Task, with_task
from jaxstaghunt.training.views import Inputs


class LearnerState(NamedTuple):
    """A group's online network, its target network, and the optimiser's state."""

    weights: Weights
    target: Any
    adam: optax.OptState


def new_learner(weights: Weights) -> LearnerState:
    return LearnerState(weights, weights.actor, ADAM.init(weights.actor))


def targets(
    env: Env, config: Config, online: Any, target: Any, batch: Transition, taus: Float[Array, "B Q"]
) -> Float[Array, "B Q"]:
    """The n-step return, plus the discounted quantiles of the best action that is allowed after it."""
    inputs = _inputs(env, config, batch.next_observation, batch.task)
    values = q_values(config, online if config.double_q else target, inputs)
    best = losses.greedy(values, batch.next_observation.action_mask)
    following = chosen(quantiles(config, target, inputs, taus[:, None])[:, 0], best)
    return batch.n_step_return[:, None] + batch.discount[:, None] * following


def batch_loss(
    env: Env, config: Config, online: Any, target: Any, batch: Transition, counts: Array, taus: Array
) -> tuple[Float[Array, ""], Tallies]:
    """Summed over the transitions that count. `taus` is `[B, 2, Q]`: for the loss, and for its targets."""
    wanted = jax.lax.stop_gradient(targets(env, config, online, target, batch, taus[:, 1]))
    inputs = _inputs(env, config, batch.observation, batch.task)
    taken = chosen(quantiles(config, online, inputs, taus[:, :1])[:, 0], batch.action[:, None])
    of_one = partial(losses.quantile_huber_loss, threshold=config.huber_threshold)
    loss = tally(jax.vmap(of_one)(taken, taus[:, 0], wanted), counts)
    return loss.total, {"loss": loss, "q_value": tally(taken.mean(axis=1), counts)}


def update(
    experiment: Experiment, learners: LearnerState, buffer: Replay, seed: Seed
) -> tuple[LearnerState, Tallies, Bool[Array, ""]]:
    """Take `gradient_steps`. Also gives this device's tallies, and whether all stayed finite."""
    env, config, like = experiment.env, experiment.config, learners.weights.actor

    def step(like: Any, flat: Flat, target: Any, samples: Samples, taus: Array) -> tuple[tuple, Tallies]:
        online, _ = optimiser.unflattened(flat, like)
        # Copying before a step, and so before the first, serves weights that came from `init_from`.
        target = optax.tree.where(flat.adam.count % config.target_period == 0, online, target)
        batch = jax.vmap(partial(replay.transition, config, buffer))(*samples[:3])
        loss = partial(batch_loss, env, config)
        gradient, tallies = jax.grad(loss, has_aux=True)(online, target, batch, samples.counts, taus)
        gradient, count = sharding.total((optimiser.as_vector(gradient), tallies["loss"].size))
        return (optimiser.step(config, flat, gradient / jnp.maximum(count, 1), count > 0), target), tallies

    start = jax.vmap(optimiser.flattened)(like, learners.adam), learners.target
    draws = _draws(experiment, buffer, seed)
    (flat, target), tallies = packed_scan(lambda now, draw: jax.vmap(step)(like, *now, *draw), start, draws)
    online, adam = jax.vmap(optimiser.unflattened)(flat, like)
    is_finite = jnp.isfinite(jnp.sum(flat.params + flat.adam.nu))
    return LearnerState(Weights(online), target, adam), jax.tree.map(jnp.sum, tallies), is_finite


def _draws(experiment: Experiment, buffer: Replay, seed: Seed) -> tuple[Samples, Float[Array, "S G B 2 Q"]]:
    """The samples and the taus of all steps. Each place in the whole batch has a stream of dice."""
    config, groups = experiment.config, experiment.groups
    streams = sharding.numbers(config.batch_size // experiment.setup.device_count).astype(jnp.uint32)
    shape = config.gradient_steps, int(groups.max()) + 1, 2, 1 + config.num_quantiles
    rolls = jax.vmap(lambda at: Dice(seed, at).roll(math.prod(shape))[0].reshape(shape), out_axes=2)(streams)
    return replay.sample(config, groups, buffer, rolls[..., 0]), uniform(rolls[..., 1:])


def _inputs(env: Env, config: Config, observations: Observation, tasks: Task) -> Inputs:
    """An encoder scales its features by the game's parameters, so each needs those of its own task."""
    return jax.vmap(lambda one, task: network_inputs(with_task(env, task), config, one))(observations, tasks)
