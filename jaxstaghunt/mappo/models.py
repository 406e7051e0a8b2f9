"""One group's actor and critic, over a sequence of `T` turns in one environment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import networks
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.inputs import Inputs, View, World, actor_inputs, critic_inputs
from jaxstaghunt.mappo.networks import Memory
from jaxstaghunt.mappo.normaliser import Normaliser, new_normaliser
from jaxstaghunt.mappo.tasks import with_task

FORBIDDEN = -1e9  # A logit whose probability is exactly 0, yet whose entropy term is not NaN.


class Weights(NamedTuple):
    """All that a group has learnt."""

    actor: Any
    critic: Any
    normaliser: Normaliser


def initial_weights(env: Env, config: Config, key: PRNGKeyArray, views: View, worlds: World) -> Weights:
    actor_key, critic_key = jax.random.split(key)
    start = networks.blank_memory(config, views.agent.shape[1]), worlds.turn == 0
    actor = networks.actor(config).init(actor_key, *start, _actor_inputs(env, config, views, worlds))
    critic = networks.critic(config).init(critic_key, *start, _critic_inputs(env, config, views, worlds))
    if others := sorted(actor.keys() - {"params"}):
        raise ValueError(f"net_architecture may keep no variables but params, and it keeps {others}")
    return Weights(actor["params"], critic["params"], new_normaliser())


def log_policies(
    env: Env, config: Config, actor: Any, memory: Memory, views: View, worlds: World
) -> tuple[Memory, Float[Array, "T n 9"]]:
    """The log-probability of each action."""
    inputs = _actor_inputs(env, config, views, worlds)
    memory, logits = networks.actor(config).apply({"params": actor}, memory, worlds.turn == 0, inputs)
    return memory, jax.nn.log_softmax(jnp.where(views.action_mask, jnp.asarray(logits), FORBIDDEN))


def critic_outputs(
    env: Env, config: Config, critic: Any, memory: Memory, views: View, worlds: World
) -> tuple[Memory, Float[Array, "T n"]]:
    """Each agent's expected discounted return, in the units of the normaliser."""
    inputs = _critic_inputs(env, config, views, worlds)
    memory, outputs = networks.critic(config).apply({"params": critic}, memory, worlds.turn == 0, inputs)
    return memory, jnp.asarray(outputs)[..., 0]


# An encoder scales its features by the game's parameters, so each turn needs those of its own task.


def _actor_inputs(env: Env, config: Config, views: View, worlds: World) -> Inputs:
    return jax.vmap(lambda view, task: actor_inputs(with_task(env, task), config, view))(views, worlds.task)


def _critic_inputs(env: Env, config: Config, views: View, worlds: World) -> Inputs:
    return jax.vmap(lambda view, world: critic_inputs(with_task(env, world.task), config, view, world))(
        views, worlds
    )
