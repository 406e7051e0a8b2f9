"""Improve the networks of one kind. No kind's data touches another's weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import losses, networks
from jaxstaghunt.mappo.collection import Choices, chosen
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.losses import masked_mean
from jaxstaghunt.mappo.networks import Weights, World

ADAM = optax.scale_by_adam(eps=1e-5)

Tallies = dict[str, tuple[Array, Array]]
"""Statistics as a sum and a count, so that groups of unequal size pool rightly."""


class Lessons(NamedTuple):
    """`S` samples for the `n` agents of one kind."""

    choices: Choices
    world: World
    advantage: Float[Array, "S n"]
    target: Float[Array, "S n"]


class Learner(NamedTuple):
    """One network and its optimiser's state."""

    params: Any
    adam: optax.OptState


def actor_loss(actor: Any, env: Env, config: Config, lessons: Lessons) -> tuple[Array, Tallies]:
    choices = lessons.choices
    log_policy = networks.log_policy(env, config, actor, choices.view)
    log_ratios = jnp.where(choices.active, chosen(log_policy, choices.action) - choices.log_probability, 0)
    terms = {
        "actor_loss": losses.clipped_surrogate_loss(
            jnp.exp(log_ratios), lessons.advantage, config.clip_range
        ),
        "entropy": losses.entropy(log_policy),
        "approximate_kl": losses.approximate_kl(log_ratios),
        "clipped_fraction": jnp.abs(jnp.expm1(log_ratios)) > config.clip_range,
    }
    loss = masked_mean(terms["actor_loss"] - config.entropy_weight * terms["entropy"], choices.active)
    return loss, tally(terms, choices.active)


def critic_loss(critic: Any, env: Env, config: Config, lessons: Lessons) -> tuple[Array, Tallies]:
    values = networks.value(env, config, critic, lessons.choices.view, lessons.world)
    errors = losses.value_loss(values, lessons.target)
    return masked_mean(errors, lessons.choices.spawned), tally(
        {"critic_loss": errors}, lessons.choices.spawned
    )


def tally(terms: dict[str, Array], counts: Array) -> Tallies:
    return {
        name: (jnp.sum(term, where=counts, dtype=jnp.float32), counts.sum()) for name, term in terms.items()
    }


def update(
    env: Env,
    config: Config,
    step_size: Array,
    key: PRNGKeyArray,
    weights: Weights,
    adam: Weights,
    lessons: Lessons,
) -> tuple[Weights, Weights, Tallies]:
    """Some epochs of shuffled minibatches. Returns the weights, Adam's states and the tallies."""
    lessons = lessons._replace(advantage=losses.standardised(lessons.advantage, lessons.choices.active))

    def learn_from(learners: tuple[Learner, Learner], samples: Array) -> tuple[tuple, Tallies]:
        (actor, critic), batch = learners, jax.tree.map(lambda leaf: leaf[samples], lessons)
        actor_gradient, actor_tallies = jax.grad(actor_loss, has_aux=True)(actor.params, env, config, batch)
        critic_gradient, critic_tallies = jax.grad(critic_loss, has_aux=True)(
            critic.params, env, config, batch
        )
        actor = _descend(config, step_size, actor, actor_gradient, batch.choices.active.any())
        critic = _descend(config, step_size, critic, critic_gradient, batch.choices.spawned.any())
        return (actor, critic), actor_tallies | critic_tallies

    learners = Learner(weights.actor, adam.actor), Learner(weights.critic, adam.critic)
    (actor, critic), tallies = jax.lax.scan(learn_from, learners, _minibatches(config, key))
    return (
        Weights(actor.params, critic.params),
        Weights(actor.adam, critic.adam),
        jax.tree.map(jnp.sum, tallies),
    )


def _minibatches(config: Config, key: PRNGKeyArray) -> Array:
    """A row of sample indices for each gradient step."""
    epochs = jnp.tile(jnp.arange(config.steps_per_update), (config.epochs, 1))
    return jax.random.permutation(key, epochs, axis=1, independent=True).reshape(
        config.epochs * config.minibatches, -1
    )


def _descend(config: Config, step_size: Array, learner: Learner, gradient: Any, has_data: Array) -> Learner:
    """One step of Adam. Without data there is none, or momentum alone would move the weights."""
    clipped, _ = optax.clip_by_global_norm(config.max_grad_norm).update(gradient, optax.EmptyState())
    direction, adam = ADAM.update(clipped, learner.adam)
    stepped = Learner(jax.tree.map(lambda param, up: param - step_size * up, learner.params, direction), adam)
    return jax.tree.map(lambda new, old: jnp.where(has_data, new, old), stepped, learner)
