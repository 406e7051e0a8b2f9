"""The reward that agents learn from: their own, a mean, a social one or a user's."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxstaghunt._core import tracing
from jaxstaghunt._core.tracing import Version
from jaxstaghunt.env import Env, placeholders
from jaxstaghunt.game.state import Events, State

PerAgent = Float[Array, "N"]
Spawned = Bool[Array, "N"]

SVO_THRESHOLD = 0.01  # In the game's reward: a tenth of the usual cost of a punishment.


# In the social rewards, the others are the other agents that spawned. One alone keeps its own reward.


def prosocial(reward: PerAgent, spawned: Spawned, prosocial_weight: PerAgent) -> PerAgent:
    """(1 - w) r + w * mean(r_j), after Peysakhovich and Lerer (2018)."""
    mixed = (1 - prosocial_weight) * reward + prosocial_weight * _mean_over_others(reward, spawned)
    return jnp.where(spawned.sum() > 1, mixed, reward)


def inequity_averse(
    reward: PerAgent, spawned: Spawned, smoothed: PerAgent, envy: PerAgent, guilt: PerAgent
) -> PerAgent:
    """r - envy * mean(max(e_j - e, 0)) - guilt * mean(max(e - e_j, 0)), after Hughes and others (2018)."""
    leads = smoothed[:, None] - smoothed
    behind, ahead = (_mean_over_others(jnp.maximum(gaps, 0), spawned) for gaps in (-leads, leads))
    return reward - envy * behind - guilt * ahead


def social_value_orientation(
    reward: PerAgent,
    spawned: Spawned,
    smoothed: PerAgent,
    svo_angle: PerAgent,
    svo_weight: PerAgent,
    svo_threshold: PerAgent | float = SVO_THRESHOLD,
) -> PerAgent:
    """r - w * (the angle between svo_angle and the vector (e, mean(e_j))), after McKee and others (2020).

    Decay keeps a vector's direction however short it gets. So the penalty fades as its length falls from
    twice the threshold to the threshold, and there is none below that.
    """
    others = _mean_over_others(smoothed, spawned)
    gap = jnp.abs((svo_angle - jnp.arctan2(others, smoothed) + jnp.pi) % (2 * jnp.pi) - jnp.pi)
    strength = jnp.clip(jnp.hypot(others, smoothed) / svo_threshold - 1, 0, 1)
    return reward - jnp.where(spawned.sum() > 1, svo_weight * strength * gap, 0)


def first_social_value_orientation(
    reward: PerAgent, spawned: Spawned, smoothed: PerAgent, svo_angle: PerAgent, svo_weight: PerAgent
) -> PerAgent:
    """r - w * |angle - atan2(mean(e_j), e)| unless all e are 0. Stored runs that began with it resume so."""
    penalty = svo_weight * jnp.abs(svo_angle - jnp.arctan2(_mean_over_others(smoothed, spawned), smoothed))
    return reward - jnp.where((spawned.sum() > 1) & jnp.any(spawned & (smoothed != 0)), penalty, 0)


def _mean_over_others(values: Float[Array, "*agent N"], spawned: Spawned) -> PerAgent:
    counts = spawned & ~jnp.eye(len(spawned), dtype=bool)
    return jnp.where(counts, values, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)


class Turn(NamedTuple):
    """One turn of one environment, which is the argument of your own reward function or metric.

    Attributes:
        env: The environment.
        state: The state after the turn.
        events: What the agents did in the turn.
        reward: Each agent's reward from the game in this turn.
        returns: Each agent's sum of those rewards in the episode so far, this turn included.
    """

    env: Env
    state: State
    events: Events
    reward: PerAgent
    returns: PerAgent


def example_turn(env: Env) -> Turn:
    """Return the shapes of a turn, on which to trace a user's function."""
    state, events = placeholders(env)
    return Turn(env, state, events, state.last_reward, state.last_reward)


def _mean_within(groups: np.ndarray, turn: Turn) -> PerAgent:
    """Average the reward over each group's agents that spawned. A removed one can still be paid."""
    counts = (groups == groups[:, None]) & turn.state.spawned
    return jnp.where(counts, turn.reward, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)


PLAIN: dict[str, Callable[[Turn], PerAgent]] = {
    "own": lambda turn: turn.reward,
    "kind": lambda turn: _mean_within(turn.env.game.agent_config.kind_ids, turn),
    "all": lambda turn: _mean_within(np.zeros(turn.env.num_agents), turn),
}
SOCIAL: dict[str, Callable[..., PerAgent]] = {
    "prosocial": prosocial,
    "inequity": inequity_averse,
    "svo": social_value_orientation,
    "svo-v0": first_social_value_orientation,
}
_OF_SVO = {"svo_angle": math.pi / 4, "svo_weight": 0.2, "reward_smoothing": 0.9}
WEIGHTS: dict[str, dict[str, float]] = {
    "prosocial": {"prosocial_weight": 0.5},
    "inequity": {"envy": 0.05, "guilt": 0.05, "reward_smoothing": 0.9},
    "svo": _OF_SVO | {"svo_threshold": SVO_THRESHOLD},
    "svo-v0": _OF_SVO,
}
"""The options of each social reward, with their defaults."""


def initial_memory(reward: str | Callable, env: Env) -> PyTree:
    """Return the memory as an episode starts: smoothed rewards, what a user's reward keeps, or None."""
    if isinstance(reward, str):
        is_smoothed = "reward_smoothing" in WEIGHTS.get(reward, ())
        return jnp.zeros(env.num_agents, jnp.float32) if is_smoothed else None
    memory = reward.initial_memory(env) if hasattr(reward, "initial_memory") else None
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), memory)


def learning_reward(
    reward: str | Callable, weights: Mapping[str, PerAgent], turn: Turn, memory: PyTree
) -> tuple[PerAgent, PyTree]:
    """Return what each agent learns from, and the reward's next memory."""
    if not isinstance(reward, str):
        values, memory = _of_user(reward, turn, memory)
    elif reward in PLAIN:
        values = PLAIN[reward](turn)
    else:
        arguments = dict(weights)
        if memory is not None:
            arguments["smoothed"] = memory = arguments.pop("reward_smoothing") * memory + turn.reward
        values = SOCIAL[reward](turn.reward, turn.state.spawned, **arguments)
    return jnp.where(turn.state.spawned, values, 0), memory


def memory_features(memory: PyTree) -> Float[Array, "M"] | None:
    """Flatten a reward's memory for a critic. The logarithm keeps any number within a network's range."""
    if not (leaves := jax.tree.leaves(memory)):
        return None
    values = jnp.concatenate(list(map(jnp.ravel, leaves)), dtype=jnp.float32)
    return jnp.sign(values) * jnp.log1p(jnp.abs(values))


def version_of_reward(reward: str | Callable, env: Env) -> dict[str, Version]:
    """Return the version of a user's reward, under the name `reward`."""
    if isinstance(reward, str):
        return {}
    memory = tracing.shapes_of(partial(initial_memory, reward), env)
    return {"reward": tracing.version("reward", partial(_results_of_user, reward), example_turn(env), memory)}


def _results_of_user(reward: Callable, turn: Turn, memory: PyTree) -> PyTree:
    return initial_memory(reward, turn.env), _of_user(reward, turn, memory)


def _of_user(reward: Callable, turn: Turn, memory: PyTree) -> tuple[PerAgent, PyTree]:
    result = reward(turn, memory) if hasattr(reward, "initial_memory") else (reward(turn), None)
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError("reward has an initial_memory, so it must return (rewards, memory)")
    values, kept = jnp.asarray(result[0], jnp.float32), jax.tree.map(jnp.asarray, result[1])
    if values.shape != turn.reward.shape:
        raise ValueError(
            f"reward must return a number for each agent, shape {turn.reward.shape}, not {values.shape}"
        )
    before, after = (
        jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", each) for each in (memory, kept)
    )
    if before != after:
        raise TypeError(f"reward must keep its memory as initial_memory made it, {before}, not {after}")
    return values, kept
