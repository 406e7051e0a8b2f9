"""The policy interface, players by name, and whole episodes. `pretrained/` holds the shipped runs."""

import os
from collections.abc import Sequence

import numpy as np

from jaxstaghunt._core.options import complaint
from jaxstaghunt.acting.interface import Policy, from_observations, without_partners
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import Trajectory, trajectory
from jaxstaghunt.acting.scripted import random_policy
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.policies import sight
from jaxstaghunt.runs.players import Player, as_one_policy

__all__ = ["Policy", "Trajectory", "from_observations", "player", "random_policy", "rollout", "seated"]


def player(name: str | os.PathLike) -> Policy:
    """Return the player of that name: a run folder's, or else a built-in one such as `stag_hunter`."""
    if not isinstance(name, str | os.PathLike):
        raise TypeError(complaint("name", "a player's name or a run folder", name))
    return as_one_policy(name)


def seated(policies: Sequence[Player]) -> Policy:
    """Make one policy of several: agent `i` is played by `policies[i]`."""
    if not isinstance(policies, list | tuple) or not policies:
        raise TypeError(complaint("policies", "a list with one for each seat", policies))
    labels = [policy if isinstance(policy, str | os.PathLike) else id(policy) for policy in policies]
    distinct = dict(zip(labels, policies, strict=True))
    holders = np.array([list(distinct).index(label) for label in labels], np.int32)
    return Lineup.of([without_partners(as_one_policy(policy)) for policy in distinct.values()], holders)


def rollout(env: Env, policy: Player = random_policy, *, seed: int = 0) -> Trajectory:
    """Return every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    env = refresh_versions(env)
    return trajectory(env, sight.in_game(env, as_one_policy(policy)), seed, number=0)
