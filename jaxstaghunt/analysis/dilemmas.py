"""Is this game a stag hunt? Seat stag hunters and hare hunters in every proportion, and compare."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import subset
from jaxstaghunt.acting.interface import traced_for
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, Numbers, in_batches
from jaxstaghunt.analysis.matches import Match, play_matches
from jaxstaghunt.analysis.players import policies_of
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.analysis.statistics import Moments, Row
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.game.build import refuse_unused
from jaxstaghunt.runs.players import BuiltIn, Player
from jaxstaghunt.runs.record import setting
from jaxstaghunt.runs.sweeps import combinations
from jaxstaghunt.runs.user_code import describe_rule

Payoffs = Float[np.ndarray, "E players"]
"""A player's return in each episode, by how many of the others hunt stags."""

STAG_HUNTER, HARE_HUNTER = BuiltIn("stag_hunter"), BuiltIn("hare_hunter")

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
    cooperator: Player = STAG_HUNTER,
    defector: Player = HARE_HUNTER,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> Row:
    """Test whether a game is a stag hunt, by playing cooperators and defectors in every proportion.

    A cooperator earns `R` among cooperators and `S` among defectors. A defector earns `T` among cooperators
    and `P` among defectors. The game is a stag hunt if these all hold, each by its 95 % interval:

        R > T,  P > S,  R > P,  T > S

    Args:
        env: The environment. Only agents with `can_hunt` play, and it needs two or more.
        cooperator: The player that hunts stags: a name, a run folder, a `Run` or a policy.
        defector: The player that hunts hares.
        seed: The seed of the episodes.
        episodes: The number of episodes for each proportion.

    Returns:
        A dict with `R`, `S`, `T` and `P` and their intervals, `is_stag_hunt`, the name of the `game`, the
        choice that is `risk_dominant`, and `provenance`. Its table `schelling` has the returns of a
        `cooperator` and a `defector` for each number of `other_cooperators`.
    """
    env = refresh_versions(env)
    episodes, hunters = EPISODES("episodes", episodes), np.asarray(env.game.agent_config.can_hunt)
    num_players = min(int(hunters.sum()), env.game.num_agents_to_spawn)
    if num_players < 2:
        raise ValueError(
            f"a dilemma needs two agents with can_hunt in an episode, and this game has {num_players}"
        )
    sides = policies_of(env, {"the cooperator": cooperator, "the defector": defector})
    first, second = (traced_for(side, env) for side in sides.values())

    def play(numbers: Numbers) -> tuple[Payoffs, Payoffs]:
        counts = progress.counted("", range(num_players + 1))
        played = (play_matches(env, Match(first, (second,), at, hunters), seed, numbers) for at in counts)
        returns = np.stack([each.by_side(each.returns) for each in played], axis=1)
        return returns[:, 1:, 0], returns[:, :-1, 1]

    found = verdict(in_batches(env, episodes, play))
    return {"episodes": episodes, "players": num_players} | found | provenance([env], seed)


def dilemma_sweep(env: Env, vary: Mapping[str, Sequence[Any]], **options: Any) -> list[Row]:
    """Run `analysis.dilemma` for every combination of values of swept parameters, in one compilation.

    Args:
        env: The environment to change.
        vary: A dict from swept parameters to lists of values, as in `{"stag_reward": [6, 12]}`.
        **options: Keywords of `analysis.dilemma`.

    Returns:
        A row for each combination, with its values and its report, but without `provenance`.
    """
    conditions = combinations(vary)
    refuse_unused([env.game], vary)
    envs = [env.replace(**condition) for condition in conditions]
    rows = [
        {name: _setting(each, name) for name in vary} | dilemma(each, **options)
        for each in progress.counted("testing the games", envs)
    ]
    return [subset(row, row.keys() - {KEY}) for row in rows]


def _setting(env: Env, name: str) -> Any:
    return setting(env.params | {"rules": list(map(describe_rule, env.rules))}, name)


def verdict(batches: Iterable[tuple[Payoffs, Payoffs]]) -> Row:
    """Name the game from what a stag hunter gets, and what a hare hunter would get in its place."""
    payoffs, gaps, choices = Moments(), Moments(), Moments()
    for stag, hare in batches:
        r, s, t, p = stag[:, -1], stag[:, 0], hare[:, -1], hare[:, 0]
        payoffs.add({"R": r, "S": s, "T": t, "P": p})
        gaps.add({"R-T": r - t, "P-S": p - s, "R-P": r - p, "T-S": t - s, "risk": (stag - hare).mean(axis=1)})
        choices.add({"cooperator": stag, "defector": hare})
    signs = [_sign(gaps, name) for name in ("R-T", "P-S", "R-P", "T-S")]
    game = next((name for wanted, name in GAMES.items() if all(map(_fits, wanted, signs))), "undecided")
    return payoffs.means() | {
        "is_stag_hunt": game == "stag hunt",
        "game": game,
        "risk_dominant": {1: "stag", -1: "hare", 0: "undecided"}[_sign(gaps, "risk")],
        "schelling": [
            {"other_cooperators": others} | choices.means(others) for others in range(stag.shape[1])
        ],
    }


def _fits(wanted: int | None, sign: int) -> bool:
    return wanted in (None, sign)


def _sign(gaps: Moments, name: str) -> int:
    """Return the sign of a mean, or 0 unless it is clear of 0 by its 95 % interval."""
    low, high = gaps.estimate(name)[1] or (0, 0)
    return (low > 0) - (high < 0)
