"""The actor and the critic, and what each is shown."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo.config import Config

FORBIDDEN = -1e9  # A logit whose probability is exactly 0, yet whose entropy term is not NaN.


class View(NamedTuple):
    """All that an actor may know. Here `n` is any group of agents."""

    percept: Any
    agent: Int[Array, "*batch n"]
    action_mask: Bool[Array, "*batch n 9"]


class World(NamedTuple):
    """What only the critic knows."""

    global_state: Any
    turn: Int[Array, "*batch"]


class Weights(NamedTuple):
    """The parameters of one kind."""

    actor: Any
    critic: Any


def view_of(env: Env, config: Config, state: State) -> View:
    percept = env.encoder.perceive(env.game, state, config.net_turn_view)
    return View(percept, jnp.arange(env.num_agents), action_mask(env.game, state))


def world_of(env: Env, state: State) -> World:
    return World(env.encoder.global_state(env.game, state), state.turn)


class Perceptron(nn.Module):
    """Its first layer takes a list of inputs whose leading axes broadcast.

    That equals one layer on their concatenation, but nothing is copied, and an input that a group of
    agents has in common is multiplied once.
    """

    hidden_sizes: tuple[int, ...]
    output_size: int
    output_gain: float

    @nn.compact
    def __call__(self, inputs: list[Array]) -> Array:
        first, *rest = self.hidden_sizes
        init = nn.initializers.variance_scaling(2 / len(inputs), "fan_in", "uniform")
        parts = (
            nn.Dense(first, i == 0, kernel_init=init, name=f"input_{i}")(x) for i, x in enumerate(inputs)
        )
        hidden = nn.relu(sum(parts))
        for layer, size in enumerate(rest):
            hidden = nn.relu(
                nn.Dense(size, kernel_init=nn.initializers.he_uniform(), name=f"hidden_{layer}")(hidden)
            )
        init = nn.initializers.variance_scaling(self.output_gain**2, "fan_in", "uniform")
        return nn.Dense(self.output_size, kernel_init=init, name="output")(hidden)


def initial_weights(env: Env, config: Config, key: PRNGKeyArray, view: View, world: World) -> Weights:
    actor_key, critic_key = jax.random.split(key)
    return Weights(
        actor=_actor(config).init(actor_key, _actor_inputs(env, config, view))["params"],
        critic=_critic(config).init(critic_key, _critic_inputs(env, config, view, world))["params"],
    )


def log_policy(env: Env, config: Config, actor: Any, view: View) -> Float[Array, "*batch n 9"]:
    """The log-probability of each action."""
    logits: Any = _actor(config).apply({"params": actor}, _actor_inputs(env, config, view))
    return jax.nn.log_softmax(jnp.where(view.action_mask, logits, FORBIDDEN))


def value(env: Env, config: Config, critic: Any, view: View, world: World) -> Float[Array, "*batch n"]:
    """Each agent's expected discounted return, in units of the game's largest prize."""
    values: Any = _critic(config).apply({"params": critic}, _critic_inputs(env, config, view, world))
    return values[..., 0]


def _actor(config: Config) -> Perceptron:
    # A small last layer starts the policy near uniform.
    return Perceptron(config.net_hidden_sizes, len(Action), output_gain=0.01)


def _critic(config: Config) -> Perceptron:
    return Perceptron(config.net_hidden_sizes, 1, output_gain=0.1)


def _actor_inputs(env: Env, config: Config, view: View) -> list[Array]:
    seen = env.encoder.features(env.game, view.percept)
    return [seen, _identity(env, view)] if config.net_identity else [seen]


def _critic_inputs(env: Env, config: Config, view: View, world: World) -> list[Array]:
    inputs = [env.encoder.global_features(env.game, world.global_state)[..., None, :], _identity(env, view)]
    if config.net_critic_view:
        inputs.append(env.encoder.features(env.game, view.percept))
    if not config.bootstrap_truncation:  # Value now falls as the end nears.
        inputs.append((world.turn / env.game.max_turns)[..., None, None])
    return inputs


def _identity(env: Env, view: View) -> Float[Array, "*batch n N+K"]:
    roster = env.game.agent_config
    table = np.hstack([np.eye(env.num_agents), np.eye(len(roster.kind_names))[roster.kind_ids]])
    return jnp.asarray(table, jnp.float32)[view.agent]
