"""The policy interface, players by name, and whole episodes. `pretrained/` holds the shipped runs."""

import os
from collections.abc import Sequence

import numpy as np

from jaxstaghunt._core.options import Integer, complaint
from jaxstaghunt.acting.interface import (
    Memory,
    Policy,
    as_pytree,
    as_users,
    from_observations,
    without_partners,
)
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import Trajectory, trajectory
from jaxstaghunt.acting.scripted import random_policy
from jaxstaghunt.acting.switching import VISION_RADIUS, Script, Switching, Witnessed
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.game.constants import MAX_SIDE
from jaxstaghunt.policies import sight
from jaxstaghunt.runs.players import Player, as_one_policy

__all__ = [
    "Policy", "Trajectory", "Witnessed", "from_observations", "player", "random_policy", "rollout", "seated",
    "switching",
]  # fmt: skip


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


def switching(
    stags: Player,
    hares: Player,
    script: Script,
    initial_memory: Memory = None,
    *,
    vision_radius: int = VISION_RADIUS,
) -> Policy:
    """Make a partner of two players, and of `script(witnessed, memory) -> (hunts_stags, memory)`.

    The script serves one agent. In each turn it picks the player that acts, by a bool or a chance. It knows
    only what is in `Witnessed`: what the agent was paid, and what happened within its `vision_radius`.
    """
    if not callable(script):
        raise TypeError(complaint("script", "a function of witnessed and memory", script))
    first, second = (without_partners(as_one_policy(player)) for player in (stags, hares))
    radius = Integer(0, MAX_SIDE)("vision_radius", vision_radius)
    return as_users(Switching(first, second, as_pytree(script), initial_memory, radius))


def rollout(env: Env, policy: Player = random_policy, *, seed: int = 0) -> Trajectory:
    """Return every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    env = refresh_versions(env)
    return trajectory(env, sight.in_game(env, as_one_policy(policy)), seed, number=0)
