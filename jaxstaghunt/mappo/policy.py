"""Every group's networks together, in one state: as a policy, and as a judge of value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env, as_integers
from jaxstaghunt.game.dice import Dice, Rolls, as_key, dice_of, uniform
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo import models
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.groups import group_ids, map_to_agents
from jaxstaghunt.mappo.inputs import View, World, view_of, world_of
from jaxstaghunt.mappo.models import Weights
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
        actions, memory, _ = decide(env, self, dice_of(key), state, view_of(env, self.config, state), memory)
        return actions, memory

    def __call__(self, key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
        """The actions of a policy that needs no memory."""
        memory = self.initial_memory(env)
        if jax.tree.leaves(memory):
            raise TypeError("this policy has a memory: start it with initial_memory, and call act")
        return self.act(key, env, state, memory)[0]


def decide(
    env: Env, policy: TrainedPolicy, dice: Dice, state: State, view: View, memory: PolicyMemory
) -> tuple[Int[Array, "N"], PolicyMemory, Float[Array, "N 9"]]:
    """The actions, the next memory, and the log-probabilities from which the learners sampled."""
    config = policy.config

    def of_group(actor: Any, members: tuple[Memory, View]) -> tuple[Memory, Array]:
        return _one_turn(models.log_policies, env, config, actor, *members, World(state.turn, {}, None))

    actor, log_policy = map_to_agents(
        group_ids(env, config), of_group, policy.weights.actor, (memory.actor, view)
    )
    own_rolls, *partner_rolls = dice.roll(log_policy.size, *[2] * len(config.partners))
    actions, partners = _sample(own_rolls, log_policy), {}
    for seat, rolls in zip(sorted(config.partners), partner_rolls, strict=True):
        theirs, partners[seat] = config.partners[seat].act(as_key(rolls), env, state, memory.partners[seat])
        actions = actions.at[seat].set(as_integers("a partner's actions", theirs, actions.shape)[seat])
    return actions, PolicyMemory(actor, partners), log_policy


def appraise(
    env: Env, policy: TrainedPolicy, view: View, world: World, memory: Memory
) -> tuple[Memory, Float[Array, "N"]]:
    """The critic's next memory, and each agent's value in units of the largest prize."""

    def of_group(weights: Weights, members: tuple[Memory, View]) -> tuple[Memory, Array]:
        memory, outputs = _one_turn(
            models.critic_outputs, env, policy.config, weights.critic, *members, world
        )
        return memory, weights.normaliser.to_value(outputs)

    return map_to_agents(group_ids(env, policy.config), of_group, policy.weights, (memory, view))


def untrained_weights(env: Env, config: Config, key: PRNGKeyArray) -> Weights:
    def inputs() -> tuple[View, World]:
        state, task = env.reset(jax.random.key(0))[0], {name: each[0] for name, each in config.tasks.items()}
        return _as_sequence((view_of(env, config, state), world_of(env, config, state, task)))

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(inputs))
    keys = jax.random.split(key, group_ids(env, config).max() + 1)
    return jax.vmap(lambda key: models.initial_weights(env, config, key, *blank))(keys)


def _sample(rolls: Rolls, log_policy: Float[Array, "N 9"]) -> Int[Array, "N"]:
    """The Gumbel-max trick, as in `jax.random.categorical`."""
    chances = jnp.maximum(uniform(rolls), jnp.finfo(jnp.float32).tiny).reshape(log_policy.shape)
    return jnp.argmax(log_policy - jnp.log(-jnp.log(chances)), axis=-1).astype(jnp.int32)


def _one_turn(
    model: Callable, env: Env, config: Config, params: Any, memory: Memory, view: View, world: World
) -> tuple[Memory, Array]:
    memory, outputs = model(env, config, params, memory, *_as_sequence((view, world)))
    return memory, outputs[0]


def _as_sequence(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[None], tree)
