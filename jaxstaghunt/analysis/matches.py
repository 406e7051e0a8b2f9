"""Two sides in one game, each holding some of the seats, and cross-play between every pair of players."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt._core import progress
from jaxstaghunt._core.dice import dice_of, permutation
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import Boolean, complaint
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import Policy, traced_for
from jaxstaghunt.acting.lineup import Lineup, draw_seats
from jaxstaghunt.acting.play import (
    DEFAULT_EPISODES,
    EPISODES,
    RETURNS,
    Episodes,
    Numbers,
    episode_keys,
    in_batches,
    no_returns,
    play,
    repeated,
)
from jaxstaghunt.analysis.players import Team, policies_of
from jaxstaghunt.analysis.statistics import Moments, Row, columns
from jaxstaghunt.analysis.tables import PER_EPISODE, RETURN, by_episode, refuse_too_many
from jaxstaghunt.env import Env, first_state, refresh_versions
from jaxstaghunt.runs.players import Player, each_player, loaded

Players = Mapping[str, Player] | Sequence[str | os.PathLike]


class Match(NamedTuple):
    """Who meets whom. Each seat that the first side does not hold draws one of the `others`."""

    first: Policy | Team
    others: tuple[Policy, ...]
    seats: int = 1  # How many the first side holds. They are drawn anew in each episode.
    eligible: Bool[np.ndarray, "N"] | None = None  # The agents that may spawn, if not all may.


class Played(NamedTuple):
    """What each agent has got in each episode. The first side is holder 0, and the others follow."""

    spawned: Bool[np.ndarray, "E N"]
    holders: Int[np.ndarray, "E N"]
    returns: Float[np.ndarray, "E N"]
    stags: Int[np.ndarray, "E N"]
    hares: Int[np.ndarray, "E N"]

    def by_side(self, values: np.ndarray) -> Float[np.ndarray, "E 2"]:
        """Return the mean over the first side's agents, and over the others', or NaN if there are none."""
        seats = self.spawned[:, None] & np.stack([self.holders == 0, self.holders > 0], axis=1)
        totals = np.sum(values[:, None] * seats, axis=2, dtype=np.float64)
        return totals / np.where(seats.any(axis=2), seats.sum(axis=2), np.nan)


def play_matches(env: Env, match: Match, seed: int, numbers: Numbers, offset: int = 0) -> Played:
    """Play the episodes with these numbers, counted from `offset`.

    An episode has the same grid whoever plays, so that matches can be compared episode by episode.
    """
    first, others, keys = (
        match.first,
        match.others,
        episode_keys(seed, np.int64(offset).astype(np.int32) + numbers),
    )
    eligible = np.ones(env.num_agents, bool) if match.eligible is None else match.eligible
    episodes, sides = _start(env, eligible, match.seats, 1 + len(others), keys)
    if isinstance(first, Team):
        lineup = Lineup.of((*first.policies, *others), _draw_from_team(first.choices, sides, keys))
    else:
        lineup = Lineup.of((first, *others), sides)
    ended = play(
        env, lineup, episodes._replace(notes=repeated(no_returns(env), len(numbers))), numbers, RETURNS
    )
    last = ended.state
    return Played._make(fetched((last.spawned, sides, ended.notes.total, last.stags, last.hares)))


def match_results(
    env: Env, match: Match, seed: int, episodes: int, offset: int = 0, names: Sequence[str] = ()
) -> tuple[Moments, list[Row]]:
    """Return the first side's `mean_return`, `stags` and `hares`, and the others' `partner_return`.

    Given the `names` of the first side and of the others, it also gives a row for each episode and agent.
    """
    moments, table = Moments(), list[Row]()
    for numbers, played in in_batches(
        env, episodes, lambda at: (at, play_matches(env, match, seed, at, offset))
    ):
        returns, stags, hares = (
            played.by_side(each).T for each in (played.returns, played.stags, played.hares)
        )
        moments.add(
            {"mean_return": returns[0], "partner_return": returns[1], "stags": stags[0], "hares": hares[0]}
        )
        if names:
            values = {"player": np.take(names, played.holders), "is_focal": played.holders == 0}
            values |= {RETURN: played.returns, "stags": played.stags, "hares": played.hares}
            table += by_episode(env, numbers, played.spawned, values)
    return moments, table


@jit
def _start(
    env: Env, eligible: Array, count: int, num_policies: int, keys: PRNGKeyArray
) -> tuple[Episodes, Int[Array, "E N"]]:
    """Return the first states, and for each seat 0 if the first side holds it, or the other's number."""

    def episode(key: PRNGKeyArray) -> tuple[Episodes, Array]:
        roster_key, side_key, reset_key, play_key = jax.random.split(key, 4)
        spawned = draw_seats(roster_key, eligible, env.game.num_agents_to_spawn)
        state = first_state(env, dice_of(reset_key), spawned)
        others_key = jax.random.fold_in(side_key, 1)
        others = jax.random.randint(others_key, spawned.shape, 1, num_policies, jnp.int32)
        return Episodes(play_key, state), jnp.where(draw_seats(side_key, spawned, count), 0, others)

    return jax.vmap(episode)(keys)


@jit
def _draw_from_team(choices: Int[Array, "N K"], sides: Array, keys: PRNGKeyArray) -> Int[Array, "E N"]:
    """Return each seat's place in a list of the team's policies followed by the others."""
    seats, width = choices.shape

    def episode(sides: Array, key: PRNGKeyArray) -> Array:
        # `_start` splits the key in four, which may be the same as folding in 0 to 3.
        lots = jax.random.bits(jax.random.fold_in(key, 4), (width,), jnp.uint32)
        places = permutation(lots, jnp.ones(width, bool))[(jnp.cumsum(sides == 0) - 1) % width]
        return jnp.where(sides == 0, choices[jnp.arange(seats), places], sides + choices.max())

    return jax.vmap(episode)(sides, keys)


def crossplay(
    env: Env,
    players: Players,
    *,
    partners: Players | None = None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    per_episode: bool = False,
) -> Any:
    """Let every player meet every partner. One agent is the player, and all the others are the partner.

    Args:
        env: The environment.
        players: A list of names and run folders, or a dict from labels to players.
        partners: Whom they meet, in the same form. By default they meet one another and themselves.
        seed: The seed of the episodes.
        episodes: The number of episodes for each pair.
        per_episode: Also return a row for each episode and agent.

    Returns:
        A row for each `player` and `partner`, with the player's `mean_return`, the `partner_return`, and
        their 95 % intervals. With `per_episode`, the result is a dict of two tables, `crossplay` and
        `per_episode`.
    """
    env, players = refresh_versions(env), _by_name("players", players)
    partners = players if partners is None else _by_name("partners", partners)
    if env.game.num_agents_to_spawn < 2:
        raise ValueError("num_agents_to_spawn is 1, so no two players can meet")
    episodes, everyone = EPISODES("episodes", episodes), [*players.values(), *partners.values()]
    ours, theirs = policies_of(env, players, everyone), policies_of(env, partners, everyone)
    ours, theirs = ({name: traced_for(side[name], env) for name in side} for side in (ours, theirs))
    pairs, rows, table = list(itertools.product(ours, theirs)), list[Row](), list[Row]()
    if per_episode := Boolean()(PER_EPISODE, per_episode):
        refuse_too_many(PER_EPISODE, episodes, len(pairs) * env.game.num_agents_to_spawn)
    of_groups = {"group_size": size} if (size := env.game.num_agents_to_spawn) > 2 else {}
    for player, partner in progress.counted("cross-play", pairs):
        match, names = Match(ours[player], (theirs[partner],)), [player, partner] * per_episode
        results, own = match_results(env, match, seed, episodes, names=names)
        rows.append({"player": player, "partner": partner, "episodes": episodes} | of_groups)
        for name in "mean_return", "partner_return":
            rows[-1] |= columns(name, results.estimate(name))
        table += [{"focal": player, "partner": partner} | row for row in own]
    return {"crossplay": rows, PER_EPISODE: table} if per_episode else rows


def _by_name(argument: str, players: Players) -> Mapping[str, Player]:
    if isinstance(players, list | tuple) and all(isinstance(name, str | os.PathLike) for name in players):
        players = dict(each_player(players))
    if not isinstance(players, Mapping) or not players:
        allowed = "a dict of policies or runs by name, or a list of names"
        raise TypeError(complaint(argument, allowed, players))
    return {name: loaded(player) for name, player in players.items()}
