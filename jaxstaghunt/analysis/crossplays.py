"""What players earn when they meet others than those they trained with."""

import itertools
import os
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import complaint
from jaxstaghunt.acting.interface import traced_for
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, in_batches
from jaxstaghunt.analysis.matches import play_matches
from jaxstaghunt.analysis.moments import Moments
from jaxstaghunt.analysis.players import policies_of
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.runs.players import Player, each_player, loaded

Players = Mapping[str, Player] | Sequence[str | os.PathLike]


def crossplay(
    env: Env,
    players: Players,
    *,
    partners: Players | None = None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> list[Row]:
    """A row for each ordered pair: the `mean_return` of one agent of `player` among agents of `partner`.

    `players` maps a name to a policy or a `Run`, or lists players' names. They meet one another, or
    else the `partners`, which are given in the same way.
    """
    env, players = refresh_versions(env), _by_name("players", players)
    partners = players if partners is None else _by_name("partners", partners)
    if env.game.num_agents_to_spawn < 2:
        raise ValueError("num_agents_to_spawn is 1, so no two players can meet")
    episodes, anyone = EPISODES("episodes", episodes), np.ones(env.num_agents, bool)
    everyone = [*players.values(), *partners.values()]
    ours, theirs = policies_of(env, players, everyone), policies_of(env, partners, everyone)
    ours, theirs = ({name: traced_for(side[name], env) for name in side} for side in (ours, theirs))

    def meet(player: str, partner: str) -> Row:
        play = partial(play_matches, env, (ours[player], theirs[partner]), anyone, 1, seed)
        returns = in_batches(env, episodes, play)
        moments = Moments({"mean_return": each[:, 0], "partner_return": each[:, 1]} for each in returns)
        return {"player": player, "partner": partner, "episodes": episodes} | moments.means()

    return [meet(*pair) for pair in progress.counted("cross-play", list(itertools.product(ours, theirs)))]


def _by_name(argument: str, players: Players) -> Mapping[str, Player]:
    if isinstance(players, list | tuple) and all(isinstance(name, str | os.PathLike) for name in players):
        players = dict(each_player(players))
    if not isinstance(players, Mapping) or not players:
        raise TypeError(
            complaint(argument, "a dict of policies or runs by name, or a list of names", players)
        )
    return {name: loaded(player) for name, player in players.items()}
