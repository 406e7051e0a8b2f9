"""The actor and the critic: for one group over a sequence of turns, and for all groups in one turn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo import networks
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import CriticInputs, critic_inputs, look
from jaxstaghunt.mappo.networks import Memory
from jaxstaghunt.mappo.normaliser import Normaliser, new_normaliser
from jaxstaghunt.policies.scripted import FORBIDDEN
from jaxstaghunt.training.groups import Seating, map_to_agents
from jaxstaghunt.training.indexing import take, with_axis
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.rewards import initial_memory
from jaxstaghunt.training.tasks import with_task
from jaxstaghunt.training.views import Inputs, View, actor_inputs, view_of


class Weights(NamedTuple):
    """All that a group has learnt."""

    actor: Any
    critic: Any
    normaliser: Normaliser


def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> Weights:
    env, config, (actor_key, critic_key) = experiment.env, experiment.config, jax.random.split(key)

    def one_turn() -> tuple[View, CriticInputs]:
        task = {name: each[0] for name, each in experiment.setup.tasks.items()}
        return with_axis(
            look(experiment, blank_state(env), task, initial_memory(experiment.setup.reward, env))
        )

    views, shared = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_turn))
    start = networks.blank_memory(env, config), shared.turn == 0
    actor = networks.actor(config).initial_params(
        actor_key, *start, _actor_inputs(env, config, views, shared)
    )
    critic = networks.critic(config).initial_params(
        critic_key, *start, _critic_inputs(env, config, views, shared)
    )
    return Weights(actor, critic, new_normaliser())


def actor_outputs(
    env: Env, config: Config, actor: Any, memory: Memory, views: View, shared: CriticInputs
) -> tuple[Memory, Float[Array, "T n 9"]]:
    """The log-probability of each action."""
    inputs = _actor_inputs(env, config, views, shared)
    memory, logits = networks.actor(config).apply({"params": actor}, memory, shared.turn == 0, inputs)
    return memory, jax.nn.log_softmax(jnp.where(views.action_mask, jnp.asarray(logits), FORBIDDEN))


def critic_outputs(
    env: Env, config: Config, critic: Any, memory: Memory, views: View, shared: CriticInputs
) -> tuple[Memory, Float[Array, "T n"]]:
    """Each agent's expected discounted return, in the units of the normaliser."""
    inputs = _critic_inputs(env, config, views, shared)
    memory, outputs = networks.critic(config).apply({"params": critic}, memory, shared.turn == 0, inputs)
    return memory, jnp.asarray(outputs)[..., 0]


class Observed(NamedTuple):
    """One turn of `E` environments."""

    states: State
    views: View
    shared: CriticInputs


def log_policies(
    env: Env, config: Config, seating: Seating, actors: Any, observed: Observed, memory: Memory
) -> tuple[Memory, Float[Array, "E N 9"]]:
    """The actors' next memory, and each action's log-probability. `actors` has a row for each block."""

    def of_block(actor: Any, agents: tuple[Memory, View], shared: CriticInputs) -> tuple[Memory, Array]:
        return _one_turn(actor_outputs, env, config, actor, *agents, shared)

    states, views, shared = observed
    only_noop = jnp.full(views.action_mask.shape, FORBIDDEN, jnp.float32).at[..., Action.NOOP].set(0)
    return map_to_agents(
        seating, states.spawned, of_block, (actors, (memory, views), shared), (memory, only_noop)
    )


@jax.jit
def values(
    experiment: Experiment, weights: Weights, observed: Observed, memory: Memory
) -> tuple[Memory, Float[Array, "E N"]]:
    """The critics' next memory, and values in units of the largest prize. `weights` is by block too."""
    env, config, (states, views, shared) = experiment.env, experiment.config, observed

    def of_block(weights: Weights, agents: tuple[Memory, View], shared: CriticInputs) -> tuple[Memory, Array]:
        memory, outputs = _one_turn(critic_outputs, env, config, weights.critic, *agents, shared)
        return memory, weights.normaliser.to_value(outputs)

    seating, unseated = (
        Seating(experiment.groups, states.capacity),
        (memory, jnp.zeros_like(states.last_reward)),
    )
    return map_to_agents(seating, states.spawned, of_block, (weights, (memory, views), shared), unseated)


def log_policy(
    env: Env, config: Config, groups: np.ndarray, actors: Any, state: State, memory: Memory
) -> tuple[Float[Array, "N 9"], Memory]:
    """`log_policies` in one environment, outside training. `actors` has a row for each group."""
    seating = Seating(groups, state.capacity)
    observed = Observed(state, view_of(env, config, state), CriticInputs(state.turn, {}, {}))
    results = log_policies(env, config, seating, take(actors, seating.groups), *with_axis((observed, memory)))
    return take(results, 0)[::-1]


# An encoder scales its features by the game's parameters, so each turn needs those of its own task.


def _actor_inputs(env: Env, config: Config, views: View, shared: CriticInputs) -> Inputs:
    return jax.vmap(lambda view, task: actor_inputs(with_task(env, task), config, view))(views, shared.task)


def _critic_inputs(env: Env, config: Config, views: View, shared: CriticInputs) -> Inputs:
    return jax.vmap(lambda view, own: critic_inputs(with_task(env, own.task), config, view, own))(
        views, shared
    )


def _one_turn(
    model: Callable, env: Env, config: Config, params: Any, memory: Memory, view: View, shared: CriticInputs
) -> tuple[Memory, Array]:
    memory, outputs = model(env, config, params, memory, *with_axis((view, shared)))
    return memory, outputs[0]
