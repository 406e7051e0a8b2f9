"""Several policies at one table."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt._core.dice import permutation
from jaxstaghunt._core.modes import with_usual_promotion
from jaxstaghunt._core.options import complaint
from jaxstaghunt.env import Env, as_integers
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import (
    Policy,
    PolicyLike,
    as_policy,
    log_probabilities_of,
    without_partners,
)


@with_usual_promotion
class Seating(struct.PyTreeNode):
    """Every policy chooses for all agents, and each seat takes the action of the one that holds it."""

    policies: tuple[Policy, ...]
    holders: Int[Any, "N"]

    def initial_memory(self, env: Env) -> tuple:
        if len(self.holders) != env.num_agents:
            raise ValueError(
                f"the game has {env.num_agents} seats, but {len(self.holders)} are given a policy"
            )
        return tuple(policy.initial_memory(env) for policy in self.policies)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: tuple) -> tuple[Int[Array, "N"], tuple]:
        each = zip(self.policies, jax.random.split(key, len(self.policies)), memory, strict=True)
        choices, memory = zip(*(policy.act(key, env, state, own) for policy, key, own in each), strict=True)
        choices = [as_integers("a policy's actions", chosen, (env.num_agents,)) for chosen in choices]
        return jnp.choose(self.holders, choices, mode="clip"), memory

    def log_probabilities(self, env: Env, state: State, memory: tuple) -> tuple[Float[Array, "N 9"], tuple]:
        each = zip(self.policies, memory, strict=True)
        tables, memory = zip(
            *(log_probabilities_of(policy, env, state, own) for policy, own in each), strict=True
        )
        return jnp.choose(self.holders[:, None], tables, mode="clip"), memory


def seated(policies: Sequence[PolicyLike]) -> Policy:
    """One policy made of several: agent `i` is played by `policies[i]`."""
    if not isinstance(policies, list | tuple) or not policies:
        raise TypeError(complaint("policies", "a list with one for each seat", policies))
    labels = [policy if isinstance(policy, str) else id(policy) for policy in policies]
    distinct = dict(zip(labels, policies, strict=True))
    holders = np.array([list(distinct).index(label) for label in labels], np.int32)
    return Seating(tuple(without_partners(as_policy(policy)) for policy in distinct.values()), holders)


def drawn(key: PRNGKeyArray, candidates: Bool[Array, "N"], count: Any) -> Bool[Array, "N"]:
    """`count` of the candidates, drawn uniformly, or all of them if they are fewer."""
    return candidates & (permutation(jax.random.bits(key, candidates.shape, jnp.uint32), candidates) < count)
