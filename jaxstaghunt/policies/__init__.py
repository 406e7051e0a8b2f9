"""The one policy interface, the built-in players, and whole episodes."""

from collections.abc import Sequence

import numpy as np

from jaxstaghunt._core.options import complaint, refuse_unknown
from jaxstaghunt.acting.interface import Policy, PolicyLike, as_policy, from_observations, without_partners
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import Trajectory, trajectory
from jaxstaghunt.acting.scripted import PLAYERS, random_policy
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.policies import pretrained, sight

__all__ = ["Policy", "Trajectory", "from_observations", "player", "random_policy", "rollout", "seated"]

NAMES = (*PLAYERS, *pretrained.FOLDERS)


def player(name: str) -> Policy:
    """Return the built-in player of that name, such as `stag_hunter` or `cooperator-v0`."""
    refuse_unknown([name], NAMES, "player")
    return PLAYERS[name] if name in PLAYERS else pretrained.LOADERS[name]()


def seated(policies: Sequence[PolicyLike]) -> Policy:
    """Make one policy of several: agent `i` is played by `policies[i]`."""
    if not isinstance(policies, list | tuple) or not policies:
        raise TypeError(complaint("policies", "a list with one for each seat", policies))
    labels = [policy if isinstance(policy, str) else id(policy) for policy in policies]
    distinct = dict(zip(labels, policies, strict=True))
    holders = np.array([list(distinct).index(label) for label in labels], np.int32)
    return Lineup.of([without_partners(as_policy(policy)) for policy in distinct.values()], holders)


def rollout(env: Env, policy: PolicyLike = random_policy, *, seed: int = 0) -> Trajectory:
    """Return every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    env = refresh_versions(env)
    return trajectory(env, sight.in_game(env, as_policy(policy)), seed, number=0)
