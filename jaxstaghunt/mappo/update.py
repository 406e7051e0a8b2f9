"""Improve every group's networks. No group's data touches another's weights."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.tuning import packed_scan
from jaxstaghunt.env import Env
from jaxstaghunt.mappo import losses, models, normaliser
from jaxstaghunt.mappo.batches import Batch
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.minibatches import Minibatch, lay_out, map_to_blocks
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.groups import Seating
from jaxstaghunt.training.indexing import chosen, segment_sum, take
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.optimiser import ADAM, Flat
from jaxstaghunt.training.tallies import Tallies, Tally, moments, standardised, tally


class LearnerState(NamedTuple):
    """A group's weights, and the optimiser's state for each of its networks."""

    weights: Weights
    actor_adam: optax.OptState
    critic_adam: optax.OptState


def new_learner(weights: Weights) -> LearnerState:
    return LearnerState(weights, ADAM.init(weights.actor), ADAM.init(weights.critic))


def actor_loss(env: Env, config: Config, actor: Any, block: Batch) -> tuple[Tally, Tallies]:
    choices, model = block.choices, partial(models.actor_outputs, env, config, actor)
    _, log_policy = jax.vmap(model)(block.actor_memory, choices.view, block.shared)
    log_ratios = jnp.where(choices.active, chosen(log_policy, choices.action) - choices.log_probability, 0)
    terms = {
        "actor_loss": losses.clipped_surrogate_loss(jnp.exp(log_ratios), block.advantage, config.clip_range),
        "entropy": losses.entropy(log_policy),
        "approximate_kl": losses.approximate_kl(log_ratios),
        "clipped_fraction": jnp.abs(jnp.expm1(log_ratios)) > config.clip_range,
    }
    loss = tally(terms["actor_loss"] - config.entropy_weight * terms["entropy"], choices.active)
    return loss, {name: tally(term, choices.active) for name, term in terms.items()}


def critic_loss(env: Env, config: Config, critic: Any, block: Batch) -> tuple[Tally, Tallies]:
    choices, model = block.choices, partial(models.critic_outputs, env, config, critic)
    _, outputs = jax.vmap(model)(block.critic_memory, choices.view, block.shared)
    errors = losses.value_loss(
        outputs, choices.value, block.target, config.value_clip_range, config.value_huber_threshold
    )
    loss = tally(errors, choices.spawned)
    return loss, {"critic_loss": loss}


def mean_gradients(
    env: Env, config: Config, loss: Callable, params: Any, batch: Batch, minibatch: Minibatch
) -> tuple[Float[Array, "G P"], Bool[Array, "G"], Tallies]:
    """Each group's flat gradient of its mean loss over all devices, whether any sample counted, and tallies.

    Blocks and devices hold unequal numbers of samples that count, so a mean of their means would be wrong.
    """

    def summed(params: Any, block: Batch) -> tuple[Array, tuple[Array, Tallies]]:
        (total, count), tallies = loss(env, config, params, block)
        return total, (count, tallies)

    gradients, (counts, tallies) = map_to_blocks(jax.grad(summed, has_aux=True), params, batch, minibatch)
    by_group = partial(segment_sum, minibatch.groups, len(jax.tree.leaves(params)[0]))
    gradients, counts = jax.tree.map(by_group, (gradients, counts))
    gradients, counts = sharding.total((jax.vmap(optimiser.as_vector)(gradients), counts))
    return gradients / jnp.maximum(counts, 1)[:, None], counts > 0, tallies


def update(
    experiment: Experiment, learners: LearnerState, batch: Batch, sequences: Int[Array, "steps S L"]
) -> tuple[LearnerState, Tallies, Bool[Array, ""]]:
    """A gradient step on each minibatch. Also gives this device's tallies, and whether all stayed finite."""
    env, config, ids, weights = experiment.env, experiment.config, experiment.groups, learners.weights
    if config.normalise_values:
        weights = _renormalised(ids, weights, batch)
    batch, seating = scaled(ids, weights, batch), Seating(ids, env.game.num_agents_to_spawn)

    def descend(loss: Callable, like: Any, network: Flat, minibatch: Minibatch) -> tuple[Flat, Tallies]:
        params, _ = jax.vmap(optimiser.unflattened)(network, like)
        gradients, has_data, tallies = mean_gradients(env, config, loss, params, batch, minibatch)
        return jax.vmap(partial(optimiser.step, config))(network, gradients, has_data), tallies

    def learn_from(networks: tuple[Flat, Flat], steps: Array) -> tuple[tuple[Flat, Flat], Tallies]:
        minibatch = lay_out(seating, batch.choices.spawned, steps)
        actor, of_actor = descend(actor_loss, weights.actor, networks[0], minibatch)
        critic, of_critic = descend(critic_loss, weights.critic, networks[1], minibatch)
        return (actor, critic), of_actor | of_critic

    flatten, unflatten = jax.vmap(optimiser.flattened), jax.vmap(optimiser.unflattened)
    networks = flatten(weights.actor, learners.actor_adam), flatten(weights.critic, learners.critic_adam)
    networks, tallies = packed_scan(learn_from, networks, sequences)
    (actor, actor_adam), (critic, critic_adam) = map(unflatten, networks, (weights.actor, weights.critic))
    learners = LearnerState(Weights(actor, critic, weights.normaliser), actor_adam, critic_adam)
    # A sum is finite only if all its terms are. A bad normaliser or `mu` shows in the params.
    is_finite = jnp.isfinite(sum(jnp.sum(network.params + network.adam.nu) for network in networks))
    return learners, jax.tree.map(jnp.sum, tallies), is_finite


def scaled(ids: np.ndarray, weights: Weights, batch: Batch) -> Batch:
    """With standardised advantages, and values in the units of the critic's output."""
    choices, to_output = batch.choices, take(weights.normaliser, ids).to_output
    return batch._replace(
        choices=choices._replace(value=to_output(choices.value)),
        advantage=standardised(ids, batch.advantage, choices.active),
        target=to_output(batch.target),
    )


def _renormalised(ids: np.ndarray, weights: Weights, batch: Batch) -> Weights:
    def of_group(old: Weights, mean: Array, variance: Array, size: Array) -> Weights:
        new = normaliser.with_batch(old.normaliser, mean, variance)
        critic = normaliser.in_new_units(old.critic, old.normaliser, new)
        return optax.tree.where(size > 0, Weights(old.actor, critic, new), old)

    return jax.vmap(of_group)(weights, *moments(ids, batch.target, batch.choices.spawned))
