"""Look up, write and combine policies, and play whole episodes with them.

`pretrained/` holds the shipped runs.
"""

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
    """Look up a player by name.

    Args:
        name: A run folder, or else a built-in name such as `"stag_hunter"`. `"FOLDER@STEPS"` takes the
            weights that a run kept after so many steps.

    Returns:
        Its `policies.Policy`.
    """
    if not isinstance(name, str | os.PathLike):
        raise TypeError(complaint("name", "a player's name or a run folder", name))
    return as_one_policy(name)


def seated(policies: Sequence[Player]) -> Policy:
    """Combine several players into one policy, in which `policies[i]` controls agent `i`.

    Args:
        policies: A player for each agent on the roster: a name, a run folder, a `Run` or a policy.

    Returns:
        A `policies.Policy`.
    """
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
    """Make a partner that switches between a stag hunter and a hare hunter, as a script decides in each turn.

    Args:
        stags: The player that acts while the agent hunts stags.
        hares: The player that acts otherwise.
        script: A jittable function `(witnessed, memory) -> (hunts_stags, memory)` for one agent. It gets a
            `policies.Witnessed`, and gives a boolean or a probability.
        initial_memory: The script's memory at the start of an episode, for one agent.
        vision_radius: How many cells in each direction the script witnesses.

    Returns:
        A `policies.Policy`.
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
    """Make a player of ordinary Python code, such as a PyTorch network or a language model.

    It can be evaluated, scored and filmed. It cannot be compiled, so it cannot be a partner in training.

    Args:
        make_agent: A class or function that is called for each seat that the player holds in each episode.
            Its result has a method `act(observation, action_mask)`, which gets NumPy arrays and returns an
            integer.
        encoder: The encoder of its observations. By default it is the game's.
        text: Give each observation as a string. The encoder must be `onehot`.
        batched: Serve many seats with one object, made by `make_agent(count)`. The arguments and the result
            of `act` then have a row for each.
        rules: The added rules that it was made for. It is told what they tell, and makes their choices. By
            default there are none if it has an `encoder`, and otherwise they are the game's.

    Returns:
        A player for the functions of `analysis` and `policies`.
    """
    if not callable(make_agent):
        raise TypeError(complaint("make_agent", "a class, or a function that makes an agent", make_agent))
    if not isinstance(encoder, Encoder | None):
        raise TypeError(complaint("encoder", "an Encoder, such as env.encoder", encoder))
    text, batched = Boolean()("text", text), Boolean()("batched", batched)
    return PythonPolicy(make_agent, encoder, text, batched, known_rules(rules))


def greedy(policy: Player) -> Policy:
    """Make a player take its most probable action instead of sampling one.

    A run's partners play as before, and a pool still draws its member at random.

    Args:
        policy: A name, a run folder, a `Run`, or a policy with the method `log_probabilities`.

    Returns:
        A `policies.Policy`.
    """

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
    """Record episodes as a data set: the first of those that `analysis.evaluate` plays with this seed.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        episodes: The number of episodes.
        seed: The seed of the episodes.

    Returns:
        A dict of NumPy arrays with the leading axes `[episodes, turns, N]`: `observation`, `action_mask`, the
        `action` chosen on that observation, the `reward` of that turn, and `counts`, which marks where the
        agent could act. All are 0 after an episode's end.
    """
    env, episodes = refresh_versions(env), Integer(1, EPISODES.high)("episodes", episodes)
    return recorded(env, sight.in_game(env, as_one_policy(policy)), seed, episodes)


def rollout(env: Env, policy: Player = random_policy, *, seed: int = 0) -> Trajectory:
    """Play one episode: the first of those that `analysis.evaluate` plays with this seed.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        seed: The seed of the episodes.

    Returns:
        A `policies.Trajectory`, whose `states` can be given to `render.film`.
    """
    env = refresh_versions(env)
    return trajectory(env, sight.in_game(env, as_one_policy(policy)), seed, number=0)
