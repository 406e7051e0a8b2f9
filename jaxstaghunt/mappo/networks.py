"""The actor and the critic: what they are shown, their layers, and the units of the critic's values."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.indexing import with_axis
from jaxstaghunt._core.options import Integer
from jaxstaghunt.acting.interface import FORBIDDEN, Memory
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo.cells import CELLS, recall
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.networks import (
    WITH_MEMORY,
    Inputs,
    Layers,
    View,
    actor_inputs,
    blanked,
    encoder_of,
    identity,
    seen,
    view_of,
)
from jaxstaghunt.training.rewards import initial_memory, memory_features
from jaxstaghunt.training.tasks import Task, task_features, with_task


class CriticInputs(NamedTuple):
    """What the agents of an environment have in common. An actor's network is shown none of it."""

    turn: Int[Array, "*batch"]
    task: Task
    central: dict[str, PyTree]  # For a central critic: `global_state`, and any `task_features` and `told`.
    frozen: Int[Array, "*batch N"] | None = None  # Views do not show how long a freezing has yet to last.
    reward_memory: Float[Array, "*batch M"] | None = None
    active: Bool[Array, "*batch N"] | None = None  # For death masking.


def look(
    experiment: Experiment, state: State, task: Task, reward_memory: Memory
) -> tuple[View, CriticInputs]:
    """Return what the actors may know of a state, and what more the critic may."""
    env, config, central = with_task(experiment.env, task), experiment.config, {}
    if config.critic == "central":
        central["global_state"] = env.encoder.global_state(env.game, state)
        if task:
            central["task_features"] = task_features(experiment.setup.tasks, task)
        if (told := channels.told(env, state)) is not None:
            central["told"] = told.ravel()
    active = state.active | state.waiting if config.death_masking else None
    shared = CriticInputs(state.turn, task, central, state.frozen_for, memory_features(reward_memory), active)
    return view_of(env, config, state), shared


def critic_inputs(env: Env, config: Config, view: View, shared: CriticInputs) -> Inputs:
    inputs = seen(env, config, view.percept) if config.net_critic_view else {}
    if config.critic == "central":
        overall = encoder_of(env, config).global_features(env.game, shared.central["global_state"])
        inputs["global"] = overall[None]
        if shared.task:
            inputs["task"] = shared.central["task_features"][None]
        if "told" in shared.central:
            inputs["told_to_all"] = shared.central["told"][None]
    if shared.frozen is not None:
        inputs["frozen"] = shared.frozen[view.agent, None] / env.game.freeze_duration
    if shared.reward_memory is not None:
        inputs["reward_memory"] = shared.reward_memory[None]
    if not config.bootstrap_truncation:  # The end is final, so the value falls as it nears.
        inputs["turn"] = jnp.reshape(shared.turn / env.game.max_turns, (1, 1))
    if shared.active is not None:
        inputs = blanked(inputs, shared.active[view.agent])
    return inputs | {"identity": identity(env, view.agent)}


class Outputs(NamedTuple):
    memory: Memory
    output: Float[Array, "T n size"]
    hidden: Float[Array, "T n H"]  # The last layer before the output.


class Network(Layers):
    """An actor or a critic, on `T` turns of `n` agents. Only a recurrent cell takes the turns one by one."""

    has_residual: bool
    output_size: int
    output_gain: float

    @nn.compact
    def __call__(self, memory: Memory, is_first: Bool[Array, "T"], inputs: Inputs) -> Outputs:
        if isinstance(self.architecture, nn.RNNCellBase):
            memory, hidden = recall(self.architecture, memory, is_first, self.own_inputs(inputs))
        else:
            hidden = self.hidden(inputs)
        if self.architecture in WITH_MEMORY:
            init: Any = {"kernel_init": self.initialiser(1)} if self.is_orthogonal else {}
            cell = CELLS[self.architecture](self.dtype, name=self.architecture, **init)
            memory, recalled = cell(memory, is_first, hidden)
            # With a path round the cell, reflexes are learnt as fast as without a memory.
            hidden = self.normalised(hidden + recalled if self.has_residual else recalled, "gru")
        return Outputs(memory, self.output_layer(self.output_size, self.output_gain, hidden), hidden)


def actor_network(env: Env, config: Config) -> Network:
    """It has a head for the move and for each rule's choice. A small last layer starts them near uniform."""
    return Network.of(config, config.net_gru_residual, sum(channels.factors(env.channels)), 0.01)


def critic_network(config: Config) -> Network:
    return Network.of(config, config.net_gru_residual, 1, 1.0 if config.net_orthogonal else 0.1)


def blank_memory(env: Env, config: Config) -> Memory:
    if not config.is_recurrent:
        return None
    if not isinstance(cell := config.net_architecture, nn.RNNCellBase):
        return jnp.zeros((env.num_agents, config.net_hidden_sizes[-1]), jnp.float32)
    carry = jax.eval_shape(lambda: cell.initialize_carry(jax.random.key(0), (env.num_agents, 1)))
    return jax.tree.map(jnp.zeros_like, carry)


DECAY = 0.99  # For each update.
LEAST_SCALE = 0.01  # Of the largest prize: a run of equal targets must not magnify the noise.


class Normaliser(NamedTuple):
    """The running moments of the critic's targets, which are the unit of its output. At first it is 1."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    weight: Float[Array, ""]  # Of all that it has been shown, after decay.

    @property
    def scale(self) -> Float[Array, ""]:
        return jnp.maximum(jnp.sqrt(self.variance), LEAST_SCALE)

    def to_output(self, value: Array) -> Array:
        return (value - self.mean) / self.scale

    def to_value(self, output: Array) -> Array:
        return self.mean + self.scale * output


def new_normaliser() -> Normaliser:
    return Normaliser(jnp.float32(0), jnp.float32(1), jnp.float32(0))


def with_batch(old: Normaliser, mean: Array, variance: Array) -> Normaliser:
    """Return the moments of all batches so far, the older ones weighing less."""
    weight = DECAY * old.weight + 1
    share, shift = 1 / weight, mean - old.mean
    pooled = (1 - share) * (old.variance + share * shift**2) + share * variance
    return Normaliser(old.mean + share * shift, pooled, weight)


def in_new_units(critic: PyTree, old: Normaliser, new: Normaliser) -> PyTree:
    """Return the critic whose values under `new` are this one's under `old` (PopArt)."""
    layer = critic["output"]
    kernel, bias = layer["kernel"] * old.scale / new.scale, new.to_output(old.to_value(layer["bias"]))
    return critic | {"output": {"kernel": kernel, "bias": bias}}


class Extras(NamedTuple):
    """The networks that only hooks need."""

    head: PyTree = None
    partner_critic: PyTree = None


class Weights(NamedTuple):
    """All that a group has learnt."""

    actor: PyTree
    critic: PyTree
    normaliser: Normaliser
    extras: Extras = Extras()


def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> Weights:
    env, config, (actor_key, critic_key) = experiment.env, experiment.config, jax.random.split(key)

    def one_turn() -> tuple[View, CriticInputs]:
        task = {name: each[0] for name, each in experiment.setup.tasks.items()}
        reward_memory = initial_memory(experiment.setup.reward, env)
        return with_axis(look(experiment, blank_state(env), task, reward_memory))

    views, shared = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_turn))
    is_first = shared.turn == 0

    def new_critic(key: PRNGKeyArray, config: Config) -> PyTree:
        inputs = _critic_inputs(env, config, views, shared)
        return critic_network(config).initial_params(key, blank_memory(env, config), is_first, inputs)

    memory, extras = blank_memory(env, config), Extras()
    actor = actor_network(env, config).initial_params(
        actor_key, memory, is_first, _actor_inputs(env, config, views, shared)
    )
    if (auxiliary := config.hook("auxiliary")) is not None:
        hidden = jax.eval_shape(lambda: actor_outputs(env, config, actor, memory, views, shared)).hidden
        size = Integer(1, 2**16)("auxiliary's size", auxiliary.size(env))
        head = nn.Dense(size).init(jax.random.fold_in(actor_key, 1), jnp.zeros(hidden.shape[-1:]))
        extras = extras._replace(head=head["params"])
    if config.has_hooks and experiment.setup.partners:
        extras = extras._replace(
            partner_critic=new_critic(jax.random.fold_in(critic_key, 1), config.without_memory())
        )
    return Weights(actor, new_critic(critic_key, config), new_normaliser(), extras)


def actor_outputs(
    env: Env, config: Config, actor: PyTree, memory: Memory, views: View, shared: CriticInputs
) -> Outputs:
    """Run one group's actor on a sequence of turns. The output is each action's log-probability."""
    inputs = _actor_inputs(env, config, views, shared)
    outputs: Any = actor_network(env, config).apply({"params": actor}, memory, shared.turn == 0, inputs)
    logits = channels.from_heads(outputs.output, channels.factors(env.channels))
    return outputs._replace(output=jax.nn.log_softmax(jnp.where(views.action_mask, logits, FORBIDDEN)))


def critic_outputs(
    env: Env, config: Config, critic: PyTree, memory: Memory, views: View, shared: CriticInputs
) -> tuple[Memory, Float[Array, "T n"]]:
    """Return one group's next memory, and each expected discounted return in the normaliser's units."""
    inputs = _critic_inputs(env, config, views, shared)
    outputs: Any = critic_network(config).apply({"params": critic}, memory, shared.turn == 0, inputs)
    return outputs.memory, outputs.output[..., 0]


# An encoder scales its features by the game's parameters, so each turn needs those of its own task.


def _actor_inputs(env: Env, config: Config, views: View, shared: CriticInputs) -> Inputs:
    return jax.vmap(lambda view, task: actor_inputs(with_task(env, task), config, view))(views, shared.task)


def _critic_inputs(env: Env, config: Config, views: View, shared: CriticInputs) -> Inputs:
    of_turn = jax.vmap(lambda view, own: critic_inputs(with_task(env, own.task), config, view, own))
    return of_turn(views, shared)
