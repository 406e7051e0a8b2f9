"""Partners: fixed players, or pools of them, that hold some seats while the others learn."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxstaghunt._core.options import Integer
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import Policy, as_policy, without_partners
from jaxstaghunt.policies.pools import Pool
from jaxstaghunt.policies.traced import with_versions

SELF = "self"

Partners = Mapping[int, Any]
"""A `Policy` or a `Pool` for each seat that has one."""


class Absent(struct.PyTreeNode):
    """It holds the seat of a partner that could not be loaded, so that the run's own weights can play."""

    reason: str = struct.field(pytree_node=False)

    def initial_memory(self, env: Env) -> None:
        raise ValueError(self.reason)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: None) -> tuple[Array, None]:
        raise ValueError(self.reason)


def by_seat(env: Env, partners: Mapping[Any, Any]) -> dict[int, list]:
    """As a user gives them, but each entry a list. A seat that is always the learner's is left out."""
    seat = Integer(0, env.num_agents - 1)
    pools = {seat("a seat in partners", at): as_list(entry) for at, entry in partners.items()}
    if len(pools) < len(partners):
        raise ValueError(f"partners names a seat twice, among {list(partners)}")
    for at in (at for at, members in pools.items() if not members):
        raise ValueError(f"partners[{at}] must list at least one player")
    return {at: members for at, members in sorted(pools.items()) if not all(map(is_self, members))}


def as_list(entry: Any) -> list:
    """A named tuple may be a policy."""
    return list(entry) if isinstance(entry, list) or type(entry) is tuple else [entry]


def is_self(member: Any) -> bool:
    return isinstance(member, str) and member == SELF


def policy_of(member: Any) -> Policy:
    """A run stands for its policy."""
    is_run = hasattr(member, "policy") and not (isinstance(member, Policy) or callable(member))
    return without_partners(as_policy(member.policy if is_run else member))


def read_partners(env: Env, given: Mapping[Any, Any]) -> Partners:
    def partner(members: list) -> Policy | Pool:
        others = tuple(policy_of(member) for member in members if not is_self(member))
        return others[0] if len(members) == 1 else Pool(others, len(members) - len(others))

    partners = {
        seat: with_versions(f"partners[{seat}]", partner(members), env)
        for seat, members in by_seat(env, given).items()
    }
    if len(seats_without_learner(partners)) == env.num_agents:
        raise ValueError("partners hold every seat, so nobody would learn")
    return partners


def seats_without_learner(partners: Partners) -> list[int]:
    return [seat for seat, each in partners.items() if not (isinstance(each, Pool) and each.learner_places)]


def learners_seats(env: Env, partners: Partners, memories: Mapping[int, Any]) -> Bool[Array, "N"]:
    """In one episode, once its first actions have been chosen."""
    held = seats_without_learner(partners)
    seats = jnp.array([agent not in held for agent in range(env.num_agents)])
    for seat in sorted(partners.keys() - set(held)):
        seats = seats.at[seat].set(partners[seat].drew_learner(memories[seat]))
    return seats
