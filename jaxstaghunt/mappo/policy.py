"""Every group's networks together, in one state: as a policy, and as a judge of value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env, as_integers
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.dice import Dice, Rolls, as_key, dice_of, uniform
from jaxstaghunt.game.reset import fixed_terrain
from jaxstaghunt.game.state import State, empty_state
from jaxstaghunt.game.tuning import materialised
from jaxstaghunt.mappo import models
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.groups import Seating, group_ids, map_to_agents
from jaxstaghunt.mappo.indexing import take
from jaxstaghunt.mappo.inputs import View, World, view_of, world_of
from jaxstaghunt.mappo.models import FORBIDDEN, Weights
from jaxstaghunt.mappo.networks import Memory, blank_memory


class PolicyMemory(NamedTuple):
    actor: Memory
    partners: dict[int, Any]


class TrainedPolicy(struct.PyTreeNode):
    """Each learner samples its action from its own observations alone. Partners keep their seats."""

    config: Config
    weights: Weights

    def initial_memory(self, env: Env) -> PolicyMemory:
        partners = {seat: partner.initial_memory(env) for seat, partner in self.config.partners.items()}
        return PolicyMemory(blank_memory(self.config, env.num_agents), jax.tree.map(jnp.asarray, partners))

    @jax.jit
    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PolicyMemory
    ) -> tuple[Int[Array, "N"], PolicyMemory]:
        actor, log_policy = self._log_policy(env, state, memory.actor)
        actions, partners = choose(env, self.config, dice_of(key), state, log_policy, memory.partners)
        return actions, PolicyMemory(actor, partners)

    def _log_policy(self, env: Env, state: State, memory: Memory) -> tuple[Memory, Float[Array, "N 9"]]:
        """The actors' next memory, and each action's log-probability."""
        actors = take(self.weights.actor, seating_in(env, self.config, state).groups)
        seen = state, view_of(env, self.config, state), World(state.turn, {}, None), memory
        return take(log_policies(env, self.config, actors, *_with_axis(seen)), 0)

    def __call__(self, key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
        """The actions of a policy that needs no memory."""
        memory = self.initial_memory(env)
        if jax.tree.leaves(memory):
            raise TypeError("this policy has a memory: start it with initial_memory, and call act")
        return self.act(key, env, state, memory)[0]


def seating_in(env: Env, config: Config, state: State) -> Seating:
    return Seating(group_ids(env, config), state.capacity)


def log_policies(
    env: Env, config: Config, actors: Any, states: State, views: View, worlds: World, memory: Memory
) -> tuple[Memory, Float[Array, "E N 9"]]:
    """The actors' next memory, and each action's log-probability. `actors` has a row for each block."""

    def of_block(actor: Any, agents: tuple[Memory, View], world: World) -> tuple[Memory, Array]:
        return _one_turn(models.log_policies, env, config, actor, *agents, world)

    only_noop = jnp.full(views.action_mask.shape, FORBIDDEN, jnp.float32).at[..., Action.NOOP].set(0)
    seating, parts = seating_in(env, config, states), (actors, (memory, views), worlds)
    return map_to_agents(seating, states.spawned, of_block, parts, (memory, only_noop))


@jax.jit
def values(
    env: Env, config: Config, weights: Weights, states: State, views: View, worlds: World, memory: Memory
) -> tuple[Memory, Float[Array, "E N"]]:
    """The critics' next memory, and values in units of the largest prize. `weights` is by block too."""

    def of_block(weights: Weights, agents: tuple[Memory, View], world: World) -> tuple[Memory, Array]:
        memory, outputs = _one_turn(models.critic_outputs, env, config, weights.critic, *agents, world)
        return memory, weights.normaliser.to_value(outputs)

    seating, parts = seating_in(env, config, states), (weights, (memory, views), worlds)
    return map_to_agents(
        seating, states.spawned, of_block, parts, (memory, jnp.zeros_like(states.last_reward))
    )


def choose(
    env: Env,
    config: Config,
    dice: Dice,
    state: State,
    log_policy: Float[Array, "N 9"],
    memories: dict[int, Any],
) -> tuple[Int[Array, "N"], dict[int, Any]]:
    """The learners sample and the partners act. Returns the actions, and the partners' next memories."""
    own_rolls, *partner_rolls = dice.roll(log_policy.size, *[2] * len(config.partners))
    actions, memories = _sample(own_rolls, log_policy), dict(memories)
    for seat, rolls in zip(sorted(config.partners), partner_rolls, strict=True):
        theirs, memories[seat] = config.partners[seat].act(as_key(rolls), env, state, memories[seat])
        actions = actions.at[seat].set(as_integers("a partner's actions", theirs, actions.shape)[seat])
    return actions, memories


@jax.jit
def untrained_weights(env: Env, config: Config, key: PRNGKeyArray) -> Weights:
    def inputs() -> tuple[View, World]:
        state = empty_state(env.game, fixed_terrain(env.game))
        task = {name: each[0] for name, each in config.tasks.items()}
        return _with_axis((view_of(env, config, state), world_of(env, config, state, task)))

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(inputs))
    keys = jax.random.split(key, group_ids(env, config).max() + 1)
    return jax.vmap(lambda key: models.initial_weights(env, config, key, *blank))(keys)


def _sample(rolls: Rolls, log_policy: Float[Array, "N 9"]) -> Int[Array, "N"]:
    """The Gumbel-max trick, as in `jax.random.categorical`."""
    chances = jnp.maximum(uniform(rolls), jnp.finfo(jnp.float32).tiny)
    noise = materialised(-jnp.log(-jnp.log(chances)), rolls[0]).reshape(log_policy.shape)
    return jnp.argmax(log_policy + noise, axis=-1).astype(jnp.int32)


def _one_turn(
    model: Callable, env: Env, config: Config, params: Any, memory: Memory, view: View, world: World
) -> tuple[Memory, Array]:
    memory, outputs = model(env, config, params, memory, *_with_axis((view, world)))
    return memory, outputs[0]


def _with_axis(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[None], tree)
