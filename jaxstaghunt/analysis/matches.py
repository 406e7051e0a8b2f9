"""Two policies in one game, each holding some of the seats."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxstaghunt.env import Env, first_state
from jaxstaghunt.game.dice import dice_of
from jaxstaghunt.memory import fetched
from jaxstaghunt.modes import jit
from jaxstaghunt.policies.batches import Numbers, Play, episode_keys, for_each, play_seated
from jaxstaghunt.policies.interface import Policy
from jaxstaghunt.policies.rollouts import RETURNS, no_returns
from jaxstaghunt.policies.seating import drawn


def play_matches(
    env: Env, sides: tuple[Policy, Policy], eligible: Bool[Any, "N"], count: int, seed: int, numbers: Numbers
) -> Float[np.ndarray, "E 2"]:
    """The mean return of each side, or NaN if it has no seat.

    Only `eligible` agents spawn, and `count` of them, drawn anew in each episode, are on the first side.
    An episode has the same grid whoever plays, so that line-ups can be compared episode by episode.
    """
    plays, holders = _line_up(env, eligible, count, episode_keys(seed, numbers))
    plays = plays._replace(notes=for_each(no_returns(env), len(numbers)))
    ended = play_seated(env, sides, holders, plays, RETURNS)
    returns, spawned, holders = fetched((ended.notes.total, ended.state.spawned, holders))
    seats = spawned[:, None] & (holders[:, None] == np.arange(2)[:, None])
    totals = np.sum(returns[:, None] * seats, axis=2, dtype=np.float64)
    return totals / np.where(seats.any(axis=2), seats.sum(axis=2), np.nan)


@jit
def _line_up(env: Env, eligible: Array, count: int, keys: PRNGKeyArray) -> tuple[Play, Array]:
    def episode(key: PRNGKeyArray) -> tuple[Play, Array]:
        roster_key, side_key, reset_key, play_key = jax.random.split(key, 4)
        spawned = drawn(roster_key, eligible, env.game.num_agents_to_spawn)
        state = first_state(env, dice_of(reset_key), spawned)
        return Play(play_key, state), jnp.int32(~drawn(side_key, spawned, count))

    return jax.vmap(episode)(keys)
