"""MAPPO as a `Learner`: how it acts, and what it keeps of a rollout. `update.py` learns from that."""

import warnings
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Seed
from jaxstaghunt._core.indexing import bytes_of, merged, take, with_axis
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import FORBIDDEN, LogPolicy, Memory
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo import hooks, networks, partner_critic
from jaxstaghunt.mappo.config import HOOKS, PRESETS, Config, unused_options, with_defaults
from jaxstaghunt.mappo.minibatches import Batch, Samples, deal_sequences
from jaxstaghunt.mappo.networks import CriticInputs, Weights
from jaxstaghunt.mappo.update import (
    LearnerState,
    actor_loss,
    batch_of,
    critic_loss,
    gradient_steps,
    hooked,
    rollout_for_hooks,
    with_head,
)
from jaxstaghunt.training.groups import Blocks, map_to_agents
from jaxstaghunt.training.learner import (
    IN_TRAINING,
    Collector,
    Episode,
    Experience,
    Experiment,
    Learner,
    Progress,
    Update,
)
from jaxstaghunt.training.networks import View, view_of
from jaxstaghunt.training.optimiser import ADAM

# How many copies of each the compiler keeps, at most. A test compares the estimate with what it asks for.
ROLLOUT_COPIES, ACTIVATION_COPIES = 3, 2


class Seen(NamedTuple):
    """What a rollout keeps of the state before each turn."""

    view: View
    shared: CriticInputs
    value: Float[Array, "*batch N"]  # Like the rewards, in units of the largest prize.
    memories: tuple[Memory, Memory] | None  # The actors' and the critics', if a sequence may start here.


class SeenLast(NamedTuple):
    value: Float[Array, "*batch N"]
    looks: partner_critic.Looks | None


class Mappo(Learner):
    name, config_type, presets = "mappo", Config, PRESETS

    initial_weights = staticmethod(networks.initial_weights)
    blank_memory = blank_critic_memory = staticmethod(networks.blank_memory)
    with_defaults = staticmethod(with_defaults)
    unused_options = staticmethod(unused_options)

    def initial_state(self, weights: Weights) -> LearnerState:
        of_partners = weights.extras.partner_critic and ADAM.init(weights.extras.partner_critic)
        return LearnerState(weights, ADAM.init(with_head(weights)), ADAM.init(weights.critic), of_partners)

    def first_carried(self, experiment: Experiment) -> Memory:
        return hooks.first_memory(experiment.config.hook("advantage"), experiment.env)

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

        def see_last(episodes: Episode) -> SeenLast:
            looks = look(experiment, episodes)
            value, _ = values(experiment, weights, episodes.state.spawned, *looks, episodes.critic_memory)
            return SeenLast(value, looks if weights.extras.partner_critic else None)

        return Collector(act, see_last)

    def bootstraps(self, config: Config) -> bool:
        return config.bootstrap_truncation

    def update(
        self,
        experiment: Experiment,
        seed: Seed,
        progress: Progress,
        learners: LearnerState,
        experience: Experience,
    ) -> Update:
        experiment = experiment.replace(config=experiment.config.at(progress))
        batch, carried = batch_of(experiment.config, experience), None
        sequences = deal_sequences(experiment.config, seed, *experience.steps.stats.ended.shape)
        if experiment.config.has_hooks:
            learners, rollout = rollout_for_hooks(experiment, learners, experience.steps, batch, sequences)
            batch, carried = hooked(experiment.config, batch, rollout, experience.carried)
        return gradient_steps(experiment, learners, batch, sequences)._replace(carried=carried)

    def versions_in_learning(self, experiment: Experiment) -> dict[str, tracing.Version]:
        env, setup, config = experiment.env, experiment.setup, experiment.config
        rollout = jax.eval_shape(lambda: hooks.example_rollout(setup.rollout_length, setup.num_envs, env))
        return {
            name + IN_TRAINING: tracing.version(name, partial(_results_of_hook, name), env, config, rollout)
            for name in HOOKS
            if not isinstance(getattr(config, name), str | None)
        }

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
        kept, log_policy, _ = networks.actor_outputs(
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
    activations = jax.tree.leaves(jax.vjp(loss, with_head(weights), weights.critic)[1])
    kept = memories if config.max_sequence_length else None
    last = (view, shared) if weights.extras.partner_critic else None
    return repeated((turn, kept, last, [each] * 3), setup.rollout_length, setup.num_envs), activations


def _results_of_hook(name: str, env: Env, config: Config, rollout: hooks.Rollout) -> PyTree:
    """Call every method of a user's hook, so that one trace shows all that it computes."""
    hook = config.hook(name)
    if name == "advantage":
        memory = jax.vmap(lambda: hooks.first_memory(hook, env), axis_size=rollout.first.shape[1])()
        return memory, hooks.advantages(hook, rollout, memory)
    wanted, counts = hooks.targets(hook, rollout)
    predictions = jnp.repeat(rollout.value.reshape(-1, 1), hook.size(env), axis=1)
    return counts, hooks.auxiliary_losses(hook, predictions, merged(wanted, 3))
