"""MAPPO as a `Learner`: how it acts, how a rollout becomes a batch, and the gradient steps on that."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.dice import Seed
from jaxstaghunt._core.indexing import bytes_of, chosen, merged, segment_sum, take, with_axis
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.tuning import packed_scan
from jaxstaghunt.acting.interface import FORBIDDEN, LogPolicy, Memory
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo import losses, networks
from jaxstaghunt.mappo.config import PRESETS, Config, unused_options
from jaxstaghunt.mappo.minibatches import Batch, Minibatch, Samples, deal_sequences, lay_out, map_to_blocks
from jaxstaghunt.mappo.networks import CriticInputs, Weights
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.groups import Blocks, map_to_agents
from jaxstaghunt.training.learner import Collector, Episode, Experiment, Learner, Progress, Rollout, Update
from jaxstaghunt.training.metrics import Metrics, SumCount, sum_count
from jaxstaghunt.training.networks import View, view_of, with_network_defaults
from jaxstaghunt.training.optimiser import ADAM, Flat

# How many copies of each the compiler keeps, at most. A test compares the estimate with what it asks for.
ROLLOUT_COPIES, ACTIVATION_COPIES = 3, 2


class LearnerState(NamedTuple):
    """A group's weights, and the optimiser's state for each of its networks."""

    weights: Weights
    actor_adam: optax.OptState
    critic_adam: optax.OptState


class Seen(NamedTuple):
    """What a rollout keeps of the state before each turn."""

    view: View
    shared: CriticInputs
    value: Float[Array, "*batch N"]  # Like the rewards, in units of the largest prize.
    memories: tuple[Memory, Memory] | None  # The actors' and the critics', if a sequence may start here.


class Mappo(Learner):
    name, config_type, presets = "mappo", Config, PRESETS

    initial_weights = staticmethod(networks.initial_weights)
    blank_memory = blank_critic_memory = staticmethod(networks.blank_memory)
    with_defaults = staticmethod(with_network_defaults)
    unused_options = staticmethod(unused_options)

    def initial_state(self, weights: Weights) -> LearnerState:
        return LearnerState(weights, ADAM.init(weights.actor), ADAM.init(weights.critic))

    def act(
        self, env: Env, config: Config, groups: np.ndarray, actors: PyTree, state: State, memory: Memory
    ) -> tuple[LogPolicy, Memory]:
        blocks, view = Blocks(groups, state.capacity), view_of(env, config, state)
        alone = with_axis((state.spawned, view, CriticInputs(state.turn, {}, {}), memory))
        return take(log_policies(env, config, blocks, take(actors, blocks.groups), *alone), 0)

    def collector(self, experiment: Experiment, weights: Weights, progress: Progress) -> Collector:
        """Run the actors and the critics in every turn. A last state is only valued, to bootstrap from."""
        env, config, blocks = experiment.env, experiment.config, experiment.blocks
        weights = take(weights, blocks.groups)
        actors = partial(log_policies, env, config, blocks, weights.actor)

        def act(episodes: Episode) -> tuple[LogPolicy, Episode, Seen]:
            spawned, (view, shared) = episodes.state.spawned, look(experiment, episodes)
            log_policy, actor = actors(spawned, view, shared, episodes.memory.actor)
            value, critic = values(experiment, weights, spawned, view, shared, episodes.critic_memory)
            memories = (episodes.memory.actor, episodes.critic_memory) if config.max_sequence_length else None
            episodes = episodes.with_actor_memory(actor)._replace(critic_memory=critic)
            return log_policy, episodes, Seen(view, shared, value, memories)

        def last_value(episodes: Episode) -> Float[Array, "E N"]:
            view, shared = look(experiment, episodes)
            return values(experiment, weights, episodes.state.spawned, view, shared, episodes.critic_memory)[
                0
            ]

        return Collector(act, last_value)

    def bootstraps(self, config: Config) -> bool:
        return config.bootstrap_truncation

    def update(
        self,
        experiment: Experiment,
        seed: Seed,
        progress: Progress,
        learners: LearnerState,
        experience: Rollout,
    ) -> Update:
        config = experiment.config.at(progress)
        batch = batch_of(config, experience)
        sequences = deal_sequences(config, seed, *experience.steps.stats.ended.shape)
        return gradient_steps(experiment.replace(config=config), learners, batch, sequences)

    def check(self, experiment: Experiment) -> None:
        super().check(experiment)
        setup, config = experiment.setup, experiment.config
        length = config.sequence_length(setup.rollout_length)
        count = setup.steps_per_update // length // setup.device_count
        if 2 * length < min(config.max_sequence_length or 0, setup.rollout_length):
            message = f"sequences have only {length} turns, since their length must divide rollout_length"
            warnings.warn(message, stacklevel=2)
        if count % config.minibatches:
            what = "num_envs x rollout_length" + (f" / {length} turns a sequence" if length > 1 else "")
            what = "num_envs" if length == setup.rollout_length else what
            what += f" / {setup.device_count} devices" if setup.device_count > 1 else ""
            raise ValueError(f"minibatches is {config.minibatches}, which does not divide {what} = {count}")

    def working_bytes(
        self, experiment: Experiment, learners: LearnerState, episodes: Episode, replay: None
    ) -> int:
        rollout, activations = jax.eval_shape(_working_arrays, experiment, learners, episodes)
        return ROLLOUT_COPIES * bytes_of(rollout) + ACTIVATION_COPIES * bytes_of(activations)


MAPPO = Mappo()


# One turn of `E` environments. Weights have a row for each block, and an agent with no seat keeps its memory.


@jax.jit
def look(experiment: Experiment, episodes: Episode) -> tuple[View, CriticInputs]:
    return jax.vmap(partial(networks.look, experiment))(episodes.state, episodes.task, episodes.reward_memory)


def log_policies(
    env: Env,
    config: Config,
    blocks: Blocks,
    actors: PyTree,
    spawned: Bool[Array, "E N"],
    views: View,
    shared: CriticInputs,
    memory: Memory,
) -> tuple[LogPolicy, Memory]:
    def of_block(actor: PyTree, agents: tuple[View, Memory], shared: CriticInputs) -> tuple[Array, Memory]:
        kept, log_policy = networks.actor_outputs(
            env, config, actor, agents[1], *with_axis((agents[0], shared))
        )
        return log_policy[0], kept

    only_noop = jnp.full(views.action_mask.shape, FORBIDDEN, jnp.float32).at[..., Action.NOOP].set(0)
    return map_to_agents(blocks, spawned, of_block, (actors, (views, memory), shared), (only_noop, memory))


@jax.jit
def values(
    experiment: Experiment,
    weights: Weights,
    spawned: Bool[Array, "E N"],
    views: View,
    shared: CriticInputs,
    memory: Memory,
) -> tuple[Float[Array, "E N"], Memory]:
    model = partial(networks.critic_outputs, experiment.env, experiment.config)

    def of_block(weights: Weights, agents: tuple[View, Memory], shared: CriticInputs) -> tuple[Array, Memory]:
        kept, outputs = model(weights.critic, agents[1], *with_axis((agents[0], shared)))
        return weights.normaliser.to_value(outputs[0]), kept

    unseated = jnp.zeros(spawned.shape, jnp.float32), memory
    return map_to_agents(experiment.blocks, spawned, of_block, (weights, (views, memory), shared), unseated)


# Learning. No group's data touches another's weights.


def batch_of(config: Config, rollout: Rollout) -> Batch:
    """Add advantages and the critic's targets to a rollout.

    The turns of a removed or frozen agent stay in its sequence, so its earlier actions answer for them.
    """
    start, steps = rollout
    (view, shared, value, memories), last_value, ended = steps.seen, steps.seen_last, steps.stats.ended
    following = jnp.concatenate([value[1:], last_value[-1:]])
    next_value = jnp.where(ended[..., None], last_value if config.bootstrap_truncation else 0, following)
    of_agent = partial(losses.generalised_advantages, discount=config.discount, gae_lambda=config.gae_lambda)
    of_env = jax.vmap(of_agent, in_axes=(1, 1, 1, None), out_axes=1)
    advantage = jax.vmap(of_env, in_axes=1, out_axes=1)(steps.reward, value, next_value, ended)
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


def actor_loss(env: Env, config: Config, actor: PyTree, block: Batch) -> tuple[SumCount, Metrics]:
    samples, model = block.samples, partial(networks.actor_outputs, env, config, actor)
    _, log_policy = jax.vmap(model)(block.actor_memory, samples.view, block.shared)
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
    return loss, {name: sum_count(term, samples.active) for name, term in terms.items()}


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
        actor, of_actor = descend(actor_loss, weights.actor, flats[0], minibatch)
        critic, of_critic = descend(critic_loss, weights.critic, flats[1], minibatch)
        return (actor, critic), of_actor | of_critic

    flats = flatten(weights.actor, learners.actor_adam), flatten(weights.critic, learners.critic_adam)
    flats, metrics = packed_scan(learn_from, flats, sequences)
    (actor, actor_adam), (critic, critic_adam) = map(unflatten, flats, (weights.actor, weights.critic))
    learners = LearnerState(Weights(actor, critic, weights.normaliser), actor_adam, critic_adam)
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
        return optax.tree.where(size > 0, Weights(old.actor, critic, new), old)

    return jax.vmap(of_group)(weights, *_moments(ids, samples.target, samples.spawned))


@jit
def _working_arrays(
    experiment: Experiment, learners: LearnerState, episodes: Episode
) -> tuple[PyTree, PyTree]:
    """Return stand-ins for a rollout, and for what a minibatch keeps for its gradients, as of one group."""
    env, setup, config, states = experiment.env, experiment.setup, experiment.config, episodes.state
    length = config.sequence_length(setup.rollout_length)
    count = setup.steps_per_update // length // config.minibatches

    def repeated(tree: PyTree, *shape: int) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf[0], (*shape, *leaf.shape[1:])), tree)

    (view, shared), each = look(experiment, episodes), episodes.returns
    turn = Samples(view, states.last_action, each, each, each, each, states.active, states.spawned), shared
    memories = episodes.memory.actor, episodes.critic_memory
    block = Batch(*repeated(turn, count, length), *repeated(memories, count))

    def loss(actor: PyTree, critic: PyTree) -> Array:
        return (
            actor_loss(env, config, actor, block)[0].total + critic_loss(env, config, critic, block)[0].total
        )

    weights = take(learners.weights, 0)
    activations = jax.tree.leaves(jax.vjp(loss, weights.actor, weights.critic)[1])
    kept = memories if config.max_sequence_length else None
    return repeated((turn, kept, [each] * 3), setup.rollout_length, setup.num_envs), activations
