"""Improve the networks of one group. No group's data touches another's weights."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import losses, models, normaliser, sharding
from jaxstaghunt.mappo.collection import chosen
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import World
from jaxstaghunt.mappo.lessons import Lessons
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.mappo.tallies import Tally, moments, standardised, tally

ADAM = optax.scale_by_adam(eps=1e-5)

Tallies = dict[str, Tally]


class Learner(NamedTuple):
    """A group's weights, and the optimiser's state for each of its networks."""

    weights: Weights
    actor_adam: optax.OptState
    critic_adam: optax.OptState


def new_learner(weights: Weights) -> Learner:
    return Learner(weights, ADAM.init(weights.actor), ADAM.init(weights.critic))


def actor_loss(actor: Any, env: Env, config: Config, lessons: Lessons, world: World) -> tuple[Tally, Tallies]:
    choices = lessons.choices
    log_policy = _replay(
        partial(models.log_policies, env, config, actor), lessons.actor_memory, lessons, world
    )
    log_ratios = jnp.where(choices.active, chosen(log_policy, choices.action) - choices.log_probability, 0)
    terms = {
        "actor_loss": losses.clipped_surrogate_loss(
            jnp.exp(log_ratios), lessons.advantage, config.clip_range
        ),
        "entropy": losses.entropy(log_policy),
        "approximate_kl": losses.approximate_kl(log_ratios),
        "clipped_fraction": jnp.abs(jnp.expm1(log_ratios)) > config.clip_range,
    }
    loss = tally(terms["actor_loss"] - config.entropy_weight * terms["entropy"], choices.active)
    return loss, {name: tally(term, choices.active) for name, term in terms.items()}


def critic_loss(
    critic: Any, env: Env, config: Config, lessons: Lessons, world: World
) -> tuple[Tally, Tallies]:
    outputs = _replay(
        partial(models.critic_outputs, env, config, critic), lessons.critic_memory, lessons, world
    )
    errors = losses.value_loss(outputs, lessons.choices.value, lessons.target, config.value_clip_range)
    loss = tally(errors, lessons.choices.spawned)
    return loss, {"critic_loss": loss}


def mean_gradient(
    loss: Callable, params: Any, env: Env, config: Config, *batch: Any
) -> tuple[Any, Array, Tallies]:
    """The gradient of the mean loss over all devices, whether any sample counted, and this device's tallies.

    Devices hold unequal numbers of samples that count, so a mean of their means would be wrong.
    """

    def summed(params: Any) -> tuple[Array, tuple[Array, Tallies]]:
        (total, count), tallies = loss(params, env, config, *batch)
        return total, (count, tallies)

    gradient, (count, tallies) = jax.grad(summed, has_aux=True)(params)
    gradient, count = sharding.total(config, (gradient, count))
    return jax.tree.map(lambda leaf: leaf / jnp.maximum(count, 1), gradient), count > 0, tallies


def update(
    env: Env,
    config: Config,
    minibatches: Int[Array, "steps size"],
    world: World,
    learner: Learner,
    lessons: Lessons,
) -> tuple[Learner, Tallies]:
    """A gradient step for each network on each minibatch."""
    if config.normalise_values:
        learner = learner._replace(weights=_renormalised(config, learner.weights, lessons))
    lessons = scaled(config, learner.weights, lessons)

    def learn_from(learner: Learner, sequences: Array) -> tuple[Learner, Tallies]:
        weights, batch = learner.weights, jax.tree.map(lambda leaf: leaf[sequences], (lessons, world))
        actor, actor_adam, of_actor = _descend(
            actor_loss, weights.actor, learner.actor_adam, env, config, batch
        )
        critic, critic_adam, of_critic = _descend(
            critic_loss, weights.critic, learner.critic_adam, env, config, batch
        )
        return Learner(
            Weights(actor, critic, weights.normaliser), actor_adam, critic_adam
        ), of_actor | of_critic

    return jax.lax.scan(learn_from, learner, minibatches)


def scaled(config: Config, weights: Weights, lessons: Lessons) -> Lessons:
    """With standardised advantages, and values in the units of the critic's output."""
    choices, to_output = lessons.choices, weights.normaliser.to_output
    return lessons._replace(
        choices=choices._replace(value=to_output(choices.value)),
        advantage=standardised(config, lessons.advantage, choices.active),
        target=to_output(lessons.target),
    )


def _replay(model: Callable, memory: Any, lessons: Lessons, world: World) -> Array:
    return jax.vmap(model)(jax.tree.map(lambda leaf: leaf[:, 0], memory), lessons.choices.view, world)[1]


def _renormalised(config: Config, weights: Weights, lessons: Lessons) -> Weights:
    counts, old = lessons.choices.spawned, weights.normaliser
    new = normaliser.with_batch(old, *moments(config, lessons.target, counts))
    renormalised = Weights(weights.actor, normaliser.in_new_units(weights.critic, old, new), new)
    return optax.tree.where(sharding.total(config, counts.sum()) > 0, renormalised, weights)


def _descend(
    loss: Callable, params: Any, adam: Any, env: Env, config: Config, batch: tuple
) -> tuple[Any, Any, Tallies]:
    """One step of Adam. Without data there is none, or momentum alone would move the weights."""
    gradient, has_data, tallies = mean_gradient(loss, params, env, config, *batch)
    clipped, _ = optax.clip_by_global_norm(config.max_grad_norm).update(gradient, optax.EmptyState())
    direction, next_adam = ADAM.update(clipped, adam)
    stepped = optax.tree.add_scale(params, -config.learning_rate, direction)
    params, adam = optax.tree.where(has_data, (stepped, next_adam), (params, adam))
    return params, adam, tallies
