"""Is this game a stag hunt? Seat stag hunters and hare hunters in every proportion, and compare."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxstaghunt.analysis.matches import play_matches
from jaxstaghunt.analysis.players import Player, policies_of
from jaxstaghunt.analysis.statistics import Row, mean_with_interval, means
from jaxstaghunt.env import Env
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, episode_keys
from jaxstaghunt.runs.members import combinations

Payoffs = Float[np.ndarray, "players E"]
"""A player's return in each episode, by how many of the others hunt stags."""

# The signs of R - T, P - S, R - P and T - S that make each game. None stands for any.
GAMES = {
    (1, 1, 1, 1): "stag hunt",
    (1, 1, -1, None): "coordination",
    (1, 1, None, -1): "coordination",
    (1, -1, None, None): "harmony",
    (-1, 1, 1, None): "prisoner's dilemma",
    (-1, 1, -1, None): "deadlock",
    (-1, -1, 1, None): "chicken",
    (-1, -1, -1, None): "anti-coordination",
}


def dilemma(
    env: Env,
    *,
    cooperator: Player = "stag_hunter",
    defector: Player = "hare_hunter",
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> Row:
    """The payoffs `R`, `S`, `T` and `P`, the game that they make, and the table `schelling`."""
    keys, hunters = episode_keys(seed, EPISODES("episodes", episodes)), env.game.agent_config.can_hunt
    num_players = min(int(hunters.sum()), env.game.num_agents_to_spawn)
    if num_players < 2:
        raise ValueError(
            f"a dilemma needs two agents with can_hunt in an episode, and this game has {num_players}"
        )
    sides = tuple(policies_of(env, {"the cooperator": cooperator, "the defector": defector}).values())
    returns = np.array(
        [play_matches(env, sides, hunters, count, keys) for count in range(num_players + 1)], float
    )
    return {"episodes": len(keys), "players": num_players, **verdict(returns[1:, 0], returns[:-1, 1])}


def dilemma_sweep(env: Env, vary: Mapping[str, Sequence[Any]], **options: Any) -> list[Row]:
    """`dilemma` for each combination of values of swept parameters, all in one compilation."""
    envs = [env.replace(**condition) for condition in combinations(vary)]
    return [{name: each.params[name] for name in vary} | dilemma(each, **options) for each in envs]


def verdict(stag: Payoffs, hare: Payoffs) -> Row:
    """From what a stag hunter gets, and what a hare hunter would get in its place."""
    r, s, t, p = stag[-1], stag[0], hare[-1], hare[0]
    signs = [_sign(gap) for gap in (r - t, p - s, r - p, t - s)]
    fitting = (name for wanted, name in GAMES.items() if all(map(_fits, wanted, signs)))
    game = next(fitting, "undecided")
    schelling = [
        {"other_cooperators": others} | means({"cooperator": stag[others], "defector": hare[others]})
        for others in range(len(stag))
    ]
    return means({"R": r, "S": s, "T": t, "P": p}) | {
        "is_stag_hunt": game == "stag hunt",
        "game": game,
        "risk_dominant": {1: "stag", -1: "hare", 0: "undecided"}[_sign((stag - hare).mean(axis=0))],
        "schelling": schelling,
    }


def _fits(wanted: int | None, sign: int) -> bool:
    return wanted in (None, sign)


def _sign(differences: Float[np.ndarray, "E"]) -> int:
    """0 unless the mean is clear of 0 by its 95 % interval."""
    low, high = mean_with_interval(differences)[1] or (0, 0)
    return (low > 0) - (high < 0)
