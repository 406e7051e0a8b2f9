"""Two sides in one game, each holding some of the seats."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt._core.dice import dice_of, permutation
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.lineup import Lineup, draw_seats
from jaxstaghunt.acting.play import RETURNS, Episodes, Numbers, episode_keys, no_returns, play, repeated
from jaxstaghunt.env import Env, first_state


class Team(NamedTuple):
    """A first side of several policies. In each episode, each of its seats draws one from its `choices`.

    Seats draw different places in their rows while there are enough, as when a population spawns.
    """

    policies: tuple[Policy, ...]
    choices: Int[np.ndarray, "N K"]


def play_matches(
    env: Env, policies: Sequence[Any], eligible: Bool[Any, "N"], count: int, seed: int, numbers: Numbers
) -> Float[np.ndarray, "E 2"]:
    """The mean return of each side, or NaN if it has no seat.

    Only `eligible` agents spawn, and `count` of them, drawn anew in each episode, are on the first side.
    The first policy, or `Team`, plays those, and each other seat draws one of the rest.
    An episode has the same grid whoever plays, so that line-ups can be compared episode by episode.
    """
    keys = episode_keys(seed, numbers)
    plays, holders = _line_up(env, eligible, count, len(policies), keys)
    plays = plays._replace(notes=repeated(no_returns(env), len(numbers)))
    players = holders
    if isinstance(team := policies[0], Team):
        policies, players = (*team.policies, *policies[1:]), _picked(team.choices, holders, keys)
    ended = play(env, Lineup.of(policies, players), plays, RETURNS)
    returns, spawned, holders = fetched((ended.notes.total, ended.state.spawned, holders))
    seats = spawned[:, None] & np.stack([holders == 0, holders > 0], axis=1)
    totals = np.sum(returns[:, None] * seats, axis=2, dtype=np.float64)
    return totals / np.where(seats.any(axis=2), seats.sum(axis=2), np.nan)


@jit
def _line_up(
    env: Env, eligible: Array, count: int, num_policies: int, keys: PRNGKeyArray
) -> tuple[Episodes, Array]:
    def episode(key: PRNGKeyArray) -> tuple[Episodes, Array]:
        roster_key, side_key, reset_key, play_key = jax.random.split(key, 4)
        spawned = draw_seats(roster_key, eligible, env.game.num_agents_to_spawn)
        state = first_state(env, dice_of(reset_key), spawned)
        others = jax.random.randint(
            jax.random.fold_in(side_key, 1), spawned.shape, 1, num_policies, jnp.int32
        )
        return Episodes(play_key, state), jnp.where(draw_seats(side_key, spawned, count), 0, others)

    return jax.vmap(episode)(keys)


@jit
def _picked(choices: Int[Array, "N K"], holders: Int[Array, "E N"], keys: PRNGKeyArray) -> Int[Array, "E N"]:
    """Each seat's place among the team's policies, which the other side's follow."""
    seats, width = choices.shape

    def episode(holders: Array, key: PRNGKeyArray) -> Array:
        # `_line_up` splits the key in four, which may be the same as folding in 0 to 3.
        lots = jax.random.bits(jax.random.fold_in(key, 4), (width,), jnp.uint32)
        places = permutation(lots, jnp.ones(width, bool))[(jnp.cumsum(holders == 0) - 1) % width]
        return jnp.where(holders == 0, choices[jnp.arange(seats), places], holders + choices.max())

    return jax.vmap(episode)(holders, keys)
