"""From a rollout to a batch, and the gradient steps on that. No group's data touches another's weights."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.indexing import chosen, merged, segment_sum, take
from jaxstaghunt._core.tuning import packed_scan
from jaxstaghunt.acting.interface import Memory
from jaxstaghunt.env import Env
from jaxstaghunt.mappo import hooks, losses, networks, partner_critic
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.minibatches import Batch, Minibatch, Samples, lay_out, map_to_blocks
from jaxstaghunt.mappo.networks import Weights
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.learner import (
    Experience,
    Experiment,
    Step,
    Update,
)
from jaxstaghunt.training.metrics import Metrics, SumCount, sum_count
from jaxstaghunt.training.optimiser import Flat


class LearnerState(NamedTuple):
    """A group's weights, and the optimiser's state for each of its networks."""

    weights: Weights
    actor_adam: optax.OptState
    critic_adam: optax.OptState
    partner_adam: optax.OptState = None


def batch_of(config: Config, experience: Experience) -> Batch:
    """Add advantages and the critic's targets to a rollout.

    The turns of a removed or frozen agent stay in its sequence, so its earlier actions answer for them.
    """
    start, steps, _ = experience
    view, shared, value, memories = steps.seen
    advantage = advantages_of(config, steps, value, steps.seen_last.value)
    samples = Samples(
        view,
        steps.action,
        steps.log_probability,
        value,
        advantage,
        advantage + value,
        steps.active,
        steps.spawned,
    )
    return Batch(samples, shared, *(merged(memories, 2) or (start.memory.actor, start.critic_memory)))


def advantages_of(config: Config, steps: Step, value: Array, last_value: Array) -> Float[Array, "T E N"]:
    following, ended = jnp.concatenate([value[1:], last_value[-1:]]), steps.stats.ended
    next_value = jnp.where(ended[..., None], last_value if config.bootstrap_truncation else 0, following)
    of_agent = partial(losses.generalised_advantages, discount=config.discount, gae_lambda=config.gae_lambda)
    of_env = jax.vmap(of_agent, in_axes=(1, 1, 1, None), out_axes=1)
    return jax.vmap(of_env, in_axes=1, out_axes=1)(steps.reward, value, next_value, ended)


def rollout_for_hooks(
    experiment: Experiment, learners: LearnerState, steps: Step, batch: Batch, sequences: Array
) -> tuple[LearnerState, hooks.Rollout]:
    """Return what hooks are given. Partners' seats are valued by their own critic, which learns here."""
    samples, spawned, extras = batch.samples, steps.stats.spawned, learners.weights.extras
    value, advantage, looks = samples.value, samples.advantage, (samples.view, batch.shared)
    if extras.partner_critic:
        of_partners = partial(partner_critic.values, experiment, extras.partner_critic)
        is_held, theirs = spawned & ~samples.spawned, of_partners(looks)
        gains = advantages_of(experiment.config, steps, theirs, of_partners(steps.seen_last.looks))
        value, advantage = jnp.where(is_held, theirs, value), jnp.where(is_held, gains, advantage)
        critic, adam = partner_critic.fitted(
            experiment,
            extras.partner_critic,
            learners.partner_adam,
            looks,
            theirs + gains,
            is_held,
            sequences,
        )
        weights = learners.weights._replace(extras=extras._replace(partner_critic=critic))
        learners = learners._replace(weights=weights, partner_adam=adam)
    first = jnp.broadcast_to(batch.shared.turn[..., None] == 0, spawned.shape)
    chosen_from = samples.action, samples.view.action_mask
    return learners, hooks.Rollout(
        advantage, value, steps.reward, *chosen_from, spawned, samples.active, first
    )


def hooked(config: Config, batch: Batch, rollout: hooks.Rollout, memory: Memory) -> tuple[Batch, Memory]:
    """Put the hooks' advantages and targets into a batch. The critic keeps its own targets."""
    samples = batch.samples
    if (advantage := config.hook("advantage")) is not None:
        changed, memory = hooks.advantages(advantage, rollout, memory)
        samples = samples._replace(advantage=changed)
    if (auxiliary := config.hook("auxiliary")) is not None:
        samples = samples._replace(wanted=hooks.targets(auxiliary, rollout))
    return batch._replace(samples=samples), memory


def actor_loss(env: Env, config: Config, params: PyTree, block: Batch) -> tuple[SumCount, Metrics]:
    """`params` is what `with_head` gives."""
    samples, actor = block.samples, params if config.auxiliary is None else params[0]
    model = partial(networks.actor_outputs, env, config, actor)
    _, log_policy, hidden = jax.vmap(model)(block.actor_memory, samples.view, block.shared)
    log_ratios = jnp.where(samples.active, chosen(log_policy, samples.action) - samples.log_probability, 0)
    terms = {
        "actor_loss": losses.clipped_surrogate_loss(
            jnp.exp(log_ratios), samples.advantage, config.clip_range
        ),
        "entropy": losses.entropy(log_policy),
        "approximate_kl": losses.approximate_kl(log_ratios),
        "clipped_fraction": jnp.abs(jnp.expm1(log_ratios)) > config.clip_range,
    }
    loss = sum_count(terms["actor_loss"] - config.entropy_weight * terms["entropy"], samples.active)
    metrics: Metrics = {name: sum_count(term, samples.active) for name, term in terms.items()}
    if samples.wanted is None:
        return loss, metrics
    predictions, (wanted, counts) = hidden @ params[1]["kernel"] + params[1]["bias"], samples.wanted
    errors = hooks.auxiliary_losses(config.hook("auxiliary"), *merged((predictions, wanted), 3))
    extra = sum_count(errors, (counts & samples.active).ravel())
    return loss._replace(total=loss.total + config.auxiliary_weight * extra.total), metrics | {
        "auxiliary_loss": extra
    }


def with_head(weights: Weights) -> PyTree:
    """Return all that the actor's optimiser moves."""
    return weights.actor if weights.extras.head is None else (weights.actor, weights.extras.head)


def critic_loss(env: Env, config: Config, critic: PyTree, block: Batch) -> tuple[SumCount, Metrics]:
    samples, model = block.samples, partial(networks.critic_outputs, env, config, critic)
    _, outputs = jax.vmap(model)(block.critic_memory, samples.view, block.shared)
    errors = losses.value_loss(
        outputs, samples.value, samples.target, config.value_clip_range, config.value_huber_threshold
    )
    loss = sum_count(errors, samples.spawned)
    return loss, {"critic_loss": loss}


def gradient_steps(
    experiment: Experiment, learners: LearnerState, batch: Batch, sequences: Int[Array, "steps S L"]
) -> Update:
    """Take a step of Adam on each minibatch, for the actor and the critic of every group."""
    env, config, ids, weights = experiment.env, experiment.config, experiment.groups, learners.weights
    if config.normalise_values:
        weights = _renormalised(ids, weights, batch.samples)
    batch = scaled(ids, weights, batch)
    flatten, unflatten = jax.vmap(optimiser.flattened), jax.vmap(optimiser.unflattened)

    def descend(loss: Callable, like: PyTree, network: Flat, minibatch: Minibatch) -> tuple[Flat, Metrics]:
        params, _ = unflatten(network, like)
        gradients, has_data, metrics = mean_gradients(env, config, loss, params, batch, minibatch)
        return jax.vmap(partial(optimiser.step, config))(network, gradients, has_data), metrics

    def learn_from(flats: tuple[Flat, Flat], steps: Array) -> tuple[tuple[Flat, Flat], Metrics]:
        minibatch = lay_out(experiment.blocks, batch.samples.spawned, steps)
        actor, of_actor = descend(actor_loss, with_head(weights), flats[0], minibatch)
        critic, of_critic = descend(critic_loss, weights.critic, flats[1], minibatch)
        return (actor, critic), of_actor | of_critic

    flats = flatten(with_head(weights), learners.actor_adam), flatten(weights.critic, learners.critic_adam)
    flats, metrics = packed_scan(learn_from, flats, sequences)
    (actor, actor_adam), (critic, critic_adam) = map(unflatten, flats, (with_head(weights), weights.critic))
    actor, head = (actor, None) if weights.extras.head is None else actor
    weights = weights._replace(actor=actor, critic=critic, extras=weights.extras._replace(head=head))
    learners = learners._replace(weights=weights, actor_adam=actor_adam, critic_adam=critic_adam)
    # A sum is finite only if all its terms are. A bad normaliser or `mu` shows in the params.
    is_finite = jnp.isfinite(sum(jnp.sum(flat.params + flat.adam.nu) for flat in flats))
    return Update(learners, jax.tree.map(jnp.sum, metrics), is_finite)


def mean_gradients(
    env: Env, config: Config, loss: Callable, params: PyTree, batch: Batch, minibatch: Minibatch
) -> tuple[Float[Array, "G P"], Bool[Array, "G"], Metrics]:
    """Return each group's flat gradient of its mean loss over all devices, whether it had data, and metrics.

    Blocks and devices hold unequal numbers of samples that count, so a mean of their means would be wrong.
    """

    def summed(params: PyTree, block: Batch) -> tuple[Array, tuple[Array, Metrics]]:
        (total, count), metrics = loss(env, config, params, block)
        return total, (count, metrics)

    gradients, (counts, metrics) = map_to_blocks(jax.grad(summed, has_aux=True), params, batch, minibatch)
    by_group = partial(segment_sum, minibatch.groups, len(jax.tree.leaves(params)[0]))
    gradients, counts = jax.tree.map(by_group, (gradients, counts))
    gradients, counts = sharding.total((jax.vmap(optimiser.as_vector)(gradients), counts))
    return gradients / jnp.maximum(counts, 1)[:, None], counts > 0, metrics


def scaled(ids: np.ndarray, weights: Weights, batch: Batch) -> Batch:
    """Standardise each group's advantages, and put values in the units of its critic's output."""
    samples, to_output = batch.samples, take(weights.normaliser, ids).to_output
    advantage = standardised(ids, samples.advantage, samples.active)
    value, target = to_output(samples.value), to_output(samples.target)
    return batch._replace(samples=samples._replace(value=value, advantage=advantage, target=target))


def standardised(ids: np.ndarray, samples: Array, counts: Bool[Array, "T E N"]) -> Array:
    """Scale each group's samples that count to mean 0 and variance 1. The others become 0."""
    mean, variance, _ = _moments(ids, samples, counts)
    return jnp.where(counts, (samples - mean[ids]) / (jnp.sqrt(variance[ids]) + 1e-8), 0)


def _moments(ids: np.ndarray, samples: Array, counts: Bool[Array, "T E N"]) -> tuple[Array, Array, Array]:
    """Return the mean, the variance and the number of each group's samples that count, on all devices."""
    is_member = ids == np.arange(ids.max() + 1)[:, None]

    def by_group(values: Array) -> Array:
        of_agents = jnp.sum(values, axis=(0, 1), where=counts)
        return sharding.total(jnp.where(is_member, of_agents, 0).sum(axis=1))

    size = by_group(counts.astype(jnp.int32))
    mean = SumCount(by_group(samples), size).mean
    return mean, SumCount(by_group(jnp.square(samples - mean[ids])), size).mean, size


def _renormalised(ids: np.ndarray, weights: Weights, samples: Samples) -> Weights:
    def of_group(old: Weights, mean: Array, variance: Array, size: Array) -> Weights:
        new = networks.with_batch(old.normaliser, mean, variance)
        critic = networks.in_new_units(old.critic, old.normaliser, new)
        return optax.tree.where(size > 0, old._replace(critic=critic, normaliser=new), old)

    return jax.vmap(of_group)(weights, *_moments(ids, samples.target, samples.spawned))
