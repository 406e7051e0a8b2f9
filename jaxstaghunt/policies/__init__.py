"""The policy interface, players by name, and whole episodes. `pretrained/` holds the shipped runs."""

import os
from collections.abc import Callable, Sequence

import numpy as np

from jaxstaghunt._core.options import Boolean, Integer, complaint
from jaxstaghunt.acting.agents import PythonPolicy
from jaxstaghunt.acting.interface import (
    Greedy,
    Memory,
    Policy,
    UsersPolicy,
    as_pytree,
    as_users,
    from_observations,
    known_rules,
    without_partners,
)
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import EPISODES, Trajectory, trajectory
from jaxstaghunt.acting.recordings import Recording, recorded
from jaxstaghunt.acting.scripted import random_policy
from jaxstaghunt.acting.switching import VISION_RADIUS, Script, Switching, Witnessed
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.game.constants import MAX_SIDE
from jaxstaghunt.observations import Encoder
from jaxstaghunt.policies import sight
from jaxstaghunt.rule import Rule
from jaxstaghunt.runs.players import Player, as_one_policy
from jaxstaghunt.training.policy import TrainedPolicy

__all__ = [
    "Policy", "Trajectory", "Witnessed", "from_observations", "from_python", "greedy", "player",
    "random_policy", "record", "rollout", "seated", "switching",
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


def from_python(
    make_agent: Callable,
    *,
    encoder: Encoder | None = None,
    text: bool = False,
    batched: bool = False,
    rules: Sequence[Rule] | None = None,
) -> Policy:
    """Make a player of ordinary Python. `make_agent()` is called for each seat that it holds in each episode.

    Its result has `act(observation, action_mask)`, which gets NumPy arrays and gives an integer. It sees
    through `encoder`, or else through the game's. With `text`, the observation is a string. With `batched`,
    `make_agent(count)` serves so many seats at once, and both arguments and the result have a row for each.
    `rules` are those that it was made with, as in `from_observations`.
    """
    if not callable(make_agent):
        raise TypeError(complaint("make_agent", "a class, or a function that makes an agent", make_agent))
    if not isinstance(encoder, Encoder | None):
        raise TypeError(complaint("encoder", "an Encoder, such as env.encoder", encoder))
    text, batched = Boolean()("text", text), Boolean()("batched", batched)
    return PythonPolicy(make_agent, encoder, text, batched, known_rules(rules))


def greedy(policy: Player) -> Policy:
    """Return a player that takes its likeliest action. A run's partners, and any draws, stay as they are."""

    def of_member(member: Policy) -> Policy:
        if isinstance(member, TrainedPolicy):
            return member.replace(is_greedy=True)
        own = member.policy if isinstance(member, UsersPolicy) else member
        if not hasattr(own, "log_probabilities"):
            raise TypeError(
                "greedy needs log_probabilities, and this policy only acts; take the argmax in it"
            )
        return Greedy(own) if own is member else as_users(Greedy(own))

    return sight.map_members(of_member, as_one_policy(policy))


def record(env: Env, policy: Player, *, episodes: int, seed: int = 0) -> Recording:
    """Return `observation`, `action_mask`, `action`, `reward` and `counts`, by episode, turn and agent.

    `action` was chosen on that observation, and `counts` marks where it counted. The episodes are the first
    that `analysis.evaluate` plays with this seed.
    """
    env, episodes = refresh_versions(env), Integer(1, EPISODES.high)("episodes", episodes)
    return recorded(env, sight.in_game(env, as_one_policy(policy)), seed, episodes)


def rollout(env: Env, policy: Player = random_policy, *, seed: int = 0) -> Trajectory:
    """Return every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    env = refresh_versions(env)
    return trajectory(env, sight.in_game(env, as_one_policy(policy)), seed, number=0)
