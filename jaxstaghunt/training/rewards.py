"""The reward that agents learn from. Reports always give the game's own."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import Events, State

PerAgent = Float[Array, "N"]


class Turn(NamedTuple):
    """One turn of one environment, as a reward function is given it."""

    env: Env
    state: State  # As the turn left it.
    events: Events
    reward: PerAgent  # The game's own.
    returns: PerAgent  # Its sum over the episode, this turn included.


def _mean_within(groups: np.ndarray, turn: Turn) -> PerAgent:
    """Over the agents that spawned. A removed one counts, since it can still be paid."""
    counts = (groups == groups[:, None]) & turn.state.spawned
    return jnp.where(counts, turn.reward, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)


REWARDS: dict[str, Callable[[Turn], PerAgent]] = {
    "own": lambda turn: turn.reward,
    "kind": lambda turn: _mean_within(turn.env.game.agent_config.kind_ids, turn),
    "all": lambda turn: _mean_within(np.zeros(turn.env.num_agents), turn),
}


def learning_reward(reward: str | Callable[[Turn], PerAgent], turn: Turn) -> PerAgent:
    values = jnp.asarray((REWARDS[reward] if isinstance(reward, str) else reward)(turn), jnp.float32)
    if values.shape != turn.reward.shape:
        raise ValueError(
            f"reward must return a number for each agent, shape {turn.reward.shape}, not {values.shape}"
        )
    return jnp.where(turn.state.spawned, values, 0)
