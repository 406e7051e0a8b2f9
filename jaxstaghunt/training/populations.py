"""A population in a game that has fewer seats than it has members. Each episode draws who plays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import Policy, without_partners
from jaxstaghunt.policies.pools import UNDRAWN
from jaxstaghunt.training.policy import TrainedPolicy


class Population(struct.PyTreeNode):
    """Every member chooses for all agents. The first turn, which has a key, deals them to the seats."""

    members: TrainedPolicy  # Each plays every seat. Their weights are stacked.

    def initial_memory(self, env: Env) -> tuple[Int[Array, "N"], Any]:
        return jnp.full(env.num_agents, UNDRAWN, jnp.int32), self._map(lambda each: each.initial_memory(env))

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: tuple) -> tuple[Int[Array, "N"], tuple]:
        (holders, memories), (draw_key, key) = memory, jax.random.split(key)
        actions, memories = self._map(lambda each, own: each.act(key, env, state, own), memories)
        drawn = jnp.resize(jax.random.permutation(draw_key, len(actions)), (env.num_agents,)).astype(
            jnp.int32
        )
        holders = jnp.where(holders == UNDRAWN, drawn, holders)
        return actions[holders, jnp.arange(env.num_agents)], (holders, memories)

    def _map(self, function: Any, *arguments: Any) -> Any:
        def of_member(weights: Any, *arguments: Any) -> Any:
            return function(self.members.replace(weights=weights), *arguments)

        return jax.vmap(of_member)(self.members.weights, *arguments)


def in_any_seat(env: Env, policy: Policy) -> Policy:
    """Without its training partners, and with a chance to play for each of its members that has learnt."""
    if not isinstance(policy, TrainedPolicy) or policy.parameter_sharing != "none":
        return without_partners(policy)
    rows = np.unique(policy.stand_ins)
    if len(rows) == 1 or len(policy.kinds) <= env.num_agents:
        return policy.without_partners()
    weights = jax.tree.map(lambda leaf: leaf[rows, None], policy.weights)
    return Population(policy.replace(parameter_sharing="all", weights=weights, partners={}))
