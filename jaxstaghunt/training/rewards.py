"""The reward that agents learn from. Reports always give the game's own."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxstaghunt._core import tracing
from jaxstaghunt._core.modes import Version
from jaxstaghunt.env import Env, placeholders
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.training import social
from jaxstaghunt.training.social import PerAgent


class Turn(NamedTuple):
    """One turn of one environment, as a reward function is given it."""

    env: Env
    state: State  # As the turn left it.
    events: Events
    reward: PerAgent  # The game's own.
    returns: PerAgent  # Its sum over the episode, this turn included.


def example_turn(env: Env) -> Turn:
    """The shapes of a turn, on which to trace a user's function."""
    state, events = placeholders(env)
    return Turn(env, state, events, state.last_reward, state.last_reward)


def _mean_within(groups: np.ndarray, turn: Turn) -> PerAgent:
    """Over the agents that spawned. A removed one counts, since it can still be paid."""
    counts = (groups == groups[:, None]) & turn.state.spawned
    return jnp.where(counts, turn.reward, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)


PLAIN: dict[str, Callable[[Turn], PerAgent]] = {
    "own": lambda turn: turn.reward,
    "kind": lambda turn: _mean_within(turn.env.game.agent_config.kind_ids, turn),
    "all": lambda turn: _mean_within(np.zeros(turn.env.num_agents), turn),
}
SOCIAL: dict[str, Callable[..., PerAgent]] = {
    "prosocial": social.prosocial,
    "inequity": social.inequity_averse,
    "svo": social.social_value_orientation,
    "svo-v0": social.first_social_value_orientation,
}
_OF_SVO = {"svo_angle": math.pi / 4, "svo_weight": 0.2, "reward_smoothing": 0.9}
WEIGHTS: dict[str, dict[str, float]] = {
    "prosocial": {"prosocial_weight": 0.5},
    "inequity": {"envy": 0.05, "guilt": 0.05, "reward_smoothing": 0.9},
    "svo": _OF_SVO | {"svo_threshold": social.SVO_THRESHOLD},
    "svo-v0": _OF_SVO,
}
"""The options of each social reward, with their defaults."""


def initial_memory(reward: Any, env: Env) -> Any:
    """As an episode starts: smoothed rewards, what a user's reward keeps, or None."""
    if isinstance(reward, str):
        return (
            jnp.zeros(env.num_agents, jnp.float32) if "reward_smoothing" in WEIGHTS.get(reward, ()) else None
        )
    memory = reward.initial_memory(env) if hasattr(reward, "initial_memory") else None
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), memory)


def learning_reward(
    reward: Any, weights: Mapping[str, PerAgent], turn: Turn, memory: Any
) -> tuple[PerAgent, Any]:
    """What each agent learns from, and the reward's next memory."""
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


def memory_features(memory: Any) -> Float[Array, "M"] | None:
    """For a critic. The logarithm keeps numbers of any size within what a network can take."""
    if not (leaves := jax.tree.leaves(memory)):
        return None
    values = jnp.concatenate(list(map(jnp.ravel, leaves)), dtype=jnp.float32)
    return jnp.sign(values) * jnp.log1p(jnp.abs(values))


def version_of_reward(reward: Any, env: Env) -> dict[str, Version]:
    """Under the name `reward`, if it is a user's."""
    if isinstance(reward, str):
        return {}
    memory = tracing.shapes_of(partial(initial_memory, reward), env)
    return {"reward": tracing.version("reward", partial(_results_of_user, reward), example_turn(env), memory)}


def _results_of_user(reward: Callable, turn: Turn, memory: Any) -> Any:
    return initial_memory(reward, turn.env), _of_user(reward, turn, memory)


def _of_user(reward: Callable, turn: Turn, memory: Any) -> tuple[PerAgent, Any]:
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
