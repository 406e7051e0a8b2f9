"""Two policies in one game, each holding some of the seats."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.dice import dice_of
from jaxstaghunt.game.reset import new_episode
from jaxstaghunt.policies.interface import Policy
from jaxstaghunt.policies.rollouts import in_batches, play_for_returns
from jaxstaghunt.policies.seating import Seating, drawn


@jax.jit
def play_matches(
    env: Env,
    sides: tuple[Policy, Policy],
    eligible: Bool[Array, "N"],
    count: Int[Array, ""],
    keys: PRNGKeyArray,
) -> tuple[Float[Array, "E"], Float[Array, "E"]]:
    """The mean return of each side, or NaN if it has no seat.

    Only `eligible` agents spawn, and `count` of them, drawn anew in each episode, are on the first side.
    A key gives the same grid whoever plays, so that line-ups can be compared episode by episode.
    """

    def episode(key: PRNGKeyArray) -> tuple[Array, Array]:
        roster_key, side_key, reset_key, play_key = jax.random.split(key, 4)
        spawned = drawn(roster_key, eligible, env.game.num_agents_to_spawn)
        is_first = drawn(side_key, spawned, count)
        state = new_episode(env.game, dice_of(reset_key), spawned)
        _, returns = play_for_returns(env, Seating(sides, jnp.where(is_first, 0, 1)), state, play_key)
        return returns.mean(where=is_first), returns.mean(where=spawned & ~is_first)

    return in_batches(env, episode, keys)
