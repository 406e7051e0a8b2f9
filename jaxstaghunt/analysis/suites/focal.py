"""Who plays the focal seats for a trained policy: all its members that have learnt, and only as they did."""

from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.analysis.matches import Team
from jaxstaghunt.analysis.players import with_own_encoder
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State, permute_agents
from jaxstaghunt.training.groups import group_ids
from jaxstaghunt.training.policy import TrainedPolicy
from jaxstaghunt.training.setup import seats_without_learner


class Swapped(struct.PyTreeNode):
    """The policy, shown the game with the ids of two agents exchanged."""

    policy: Policy
    order: Int[Any, "N"]  # An exchange is its own inverse.

    def initial_memory(self, env: Env) -> Any:
        return self.policy.initial_memory(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        actions, memory = self.policy.act(key, env, permute_agents(state, self.order), memory)
        return actions[self.order], memory


def focal_side(env: Env, name: str, policy: Policy) -> Policy | Team:
    whole = with_own_encoder(env, name, policy)
    if not isinstance(policy, TrainedPolicy):
        return whole
    unlearnt = seats_without_learner(policy.partners)
    learnt = [agent for agent in range(len(policy.kinds)) if agent not in unlearnt]
    if not policy.fits_any_roster:
        return _with_known_ids(env, name, whole, learnt) if unlearnt else whole
    groups, kinds = group_ids(policy.parameter_sharing, policy.kinds)[learnt], env.game.agent_config.kinds
    by_kind = policy.parameter_sharing == "kind" and {policy.kinds[at] for at in learnt} == set(kinds)
    if len(set(groups)) == 1 or by_kind or (kinds == policy.kinds and not unlearnt):
        return whole
    rows, members = np.unique(groups, return_inverse=True)
    policies = tuple(with_own_encoder(env, name, _member(policy, row)) for row in rows)
    return Team(policies, np.tile(members.astype(np.int32), (env.num_agents, 1)))


def _member(policy: TrainedPolicy, row: int) -> TrainedPolicy:
    weights = jax.tree.map(lambda leaf: leaf[row : row + 1], policy.weights)
    return policy.replace(parameter_sharing="all", weights=weights, partners={})


def _with_known_ids(env: Env, name: str, policy: Policy, learnt: list[int]) -> Team:
    """A network has never had the id of a partner's seat. There, it gets that of a learner like it."""
    roster, policies, choices = env.game.agent_config.to_list(), [policy], []
    for seat, agent in enumerate(roster):
        alike = [other for other in learnt if roster[other] == agent]
        if not alike:
            raise ValueError(
                f"{name} is scored in every seat, but never learnt as an agent of the kind and traits of "
                f"seat {seat}; train it with self among that seat's partners, or with net_neighbours"
            )
        if seat in learnt:
            choices.append([0])
        else:
            choices.append(list(range(len(policies), len(policies) + len(alike))))
            policies += [Swapped(policy, _exchange(len(roster), seat, other)) for other in alike]
    width = np.lcm.reduce(list(map(len, choices)))
    return Team(tuple(policies), np.array([np.resize(each, width) for each in choices], np.int32))


def _exchange(count: int, one: int, other: int) -> Int[np.ndarray, "N"]:
    order = np.arange(count, dtype=np.int32)
    order[[one, other]] = other, one
    return order
