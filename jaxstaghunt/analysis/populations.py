"""Which player takes over a population? Evolutionary dynamics on the payoffs of cross-play.

`payoffs[i, j]` is what `i` earns beside `j`. Any leading axes hold draws of the payoffs.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp, ndtri, softmax

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, Integer, ListOf, Real, complaint, text
from jaxstaghunt.analysis.statistics import SAMPLE, Row, Table, columns

MAX_PLAYERS = 12
POPULATION, SELECTION = Integer(2, 10_000), Real(0, 1e6)
DEFAULT_POPULATION, DEFAULT_SELECTION = 50, 0.01
DRAWS = 200  # Of the payoffs, for the intervals.
MIXES, MIXES_IN_A_DRAW = 8192, 512  # From which the dynamics start.
LEGS, STEPS = 100, 20  # A path is followed for so many legs at most, each with one size of step.
RARE, TINY = 1e-4, 1e-9  # A share that no longer matters, and a difference of payoffs that is none.
NOBODY = -1

Payoffs = Float[np.ndarray, "*draws n n"]


def evolution(
    rows: Table | Mapping[str, Table],
    *,
    population: int = DEFAULT_POPULATION,
    selection: float = DEFAULT_SELECTION,
    seed: int = 0,
) -> Row:
    """Find which player takes over a population whose members meet in pairs and earn as in cross-play.

    In an infinite population, the share `x[i]` of a player with the mean payoff `f[i]` follows the replicator
    dynamics. In a finite one, a member `i` copies another, `j`, by the Fermi rule:

        dx[i] / dt = x[i] * (f[i] - sum(x * f))
        P(i copies j) = 1 / (1 + exp(-selection * (f[j] - f[i])))

    Args:
        rows: The result of `analysis.crossplay` for 2 to 12 players, each of which met all.
        population: The size of the finite population.
        selection: The strength of selection in it, for each unit of return.
        seed: The seed with which payoffs are drawn from their errors, to give the intervals.

    Returns:
        A dict with the `payoffs`, the settings, and these entries:

        - `players`: each one's `basin`, the fraction of uniformly random mixes from which the replicator
          dynamics end in it.
        - `mixed`: the fraction that ends in no single player.
        - `rest_points`: the mixes that do not change, with their `stability`.
        - `fixation`: the `probability` that one `mutant` takes over a finite population of a `resident`.
    """
    size, selection = POPULATION("population", population), SELECTION("selection", selection)
    names, payoffs, errors = read_payoffs(rows["crossplay"] if isinstance(rows, Mapping) else rows)
    draws = payoffs + errors * np.random.default_rng(SEED("seed", seed)).normal(size=(DRAWS, *errors.shape))
    every = np.concatenate([payoffs[None], draws if errors.any() else draws[:0]])
    shares, chances = _basins_with_draws(every), np.stack([fixation(each, size, selection) for each in every])
    return {
        "players": [{"player": name} | _estimate("basin", shares[:, at]) for at, name in enumerate(names)],
        **_estimate("mixed", 1 - shares.sum(axis=1)),
        "rest_points": rest_points(names, every),
        "fixation": [
            {"mutant": names[one], "resident": names[other]}
            | _estimate("probability", chances[:, one, other])
            for one, other in itertools.permutations(range(len(names)), 2)
        ],
        "population": size,
        "selection": selection,
        "payoffs": payoffs.tolist(),
    }


def _estimate(name: str, values: Float[np.ndarray, "1+draws"]) -> Row:
    """Return the first value, which is that of the measured payoffs, with the middle 95 % of the others."""
    value, *drawn = np.clip(values, 0, 1).tolist()
    ends = [value, *np.quantile(drawn, [0.025, 0.975]).tolist()] if drawn else None
    return columns(name, (value, ends and [min(ends), max(ends)]))


def read_payoffs(rows: Table) -> tuple[list[str], Payoffs, Payoffs]:
    """Return the players, their payoffs, and the standard errors of those. One with no interval is exact."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(complaint("rows", "the table of crossplay", rows))
    cells: dict[tuple[str, str], tuple[float, float]] = {}
    for row in rows:
        pair, cell = _read_cell(row)
        if cells.setdefault(pair, cell) is not cell:
            raise ValueError(f"the table has {pair[0]} beside {pair[1]} twice")
    names = list(dict.fromkeys(name for pair in cells for name in pair))
    if not 2 <= len(names) <= MAX_PLAYERS:
        raise ValueError(f"evolution takes from 2 to {MAX_PLAYERS} players, and the table has {len(names)}")
    if lacking := [pair for pair in itertools.product(names, names) if pair not in cells]:
        raise ValueError(
            f"the table lacks {lacking[0][0]} beside {lacking[0][1]}; let every player meet every player"
        )
    payoffs, errors = np.array([[cells[one, other] for one in names] for other in names]).T
    return names, payoffs, errors


def _read_cell(row: Mapping[str, Any]) -> tuple[tuple[str, str], tuple[float, float]]:
    if lacking := [name for name in ("player", "partner", "mean_return") if name not in row]:
        raise ValueError(f"a row has no {lacking[0]}; give the table of crossplay, with its header first")
    if (count := Integer(2)("group_size", row.get("group_size", 2))) > 2:
        raise ValueError(
            f"evolution is for players that meet in pairs, and these played in groups of {count}"
        )
    ends = ListOf(SAMPLE)("mean_return_interval", row.get("mean_return_interval") or (0, 0))
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(complaint("mean_return_interval", "[low, high]", ends))
    pair = text("player", row["player"]), text("partner", row["partner"])
    return pair, (SAMPLE("mean_return", row["mean_return"]), (ends[1] - ends[0]) / (2 * ndtri(0.975)))


# An infinite population: dx[i] / dt = x[i] * (fitness[i] - mean fitness)


def advantages(payoffs: Payoffs, mixes: Float[np.ndarray, "*draws n"]) -> Float[np.ndarray, "*draws n"]:
    """Return how much more than the mean each player earns in a mix."""
    fitness = np.einsum("...ij,...j->...i", payoffs, mixes)
    return fitness - np.einsum("...i,...i", fitness, mixes)[..., None]


def _basins_with_draws(every: Payoffs) -> Float[np.ndarray, "1+draws n"]:
    """The draws start from fewer mixes, so they say only how far a basin moves from the measured one."""
    if every.shape[-1] == 2:
        return np.stack([_first_basin(every), _first_basin(every[:, ::-1, ::-1])], axis=1)
    rough = basins(every, MIXES_IN_A_DRAW)
    return basins(every[:1], MIXES) + rough - rough[0]


def _first_basin(payoffs: Float[np.ndarray, "draws 2 2"]) -> Float[np.ndarray, "draws"]:
    """Return (R - T) / (R - T + P - S) where each player is the best reply to itself, and else 0 or 1."""
    own, other = payoffs[:, 0, 0] - payoffs[:, 1, 0], payoffs[:, 1, 1] - payoffs[:, 0, 1]
    is_bistable, wins = (own > 0) & (other > 0), (own >= 0) & (other <= 0) & (own > other)
    return np.where(is_bistable, own / np.where(is_bistable, own + other, 1), wins)


def basins(payoffs: Float[np.ndarray, "draws n n"], count: int) -> Float[np.ndarray, "draws n"]:
    """Return the share of `count` mixes that ends in each player. Sobol's points spread them evenly."""
    from scipy.stats import qmc  # It is slow to import, and every command would wait for it.

    size = payoffs.shape[-1]
    weights = -np.log(qmc.Sobol(size, seed=0).random(count).clip(TINY, 1 - TINY))
    mixes = np.tile(weights / weights.sum(axis=1, keepdims=True), (len(payoffs), 1))
    ends = destinations(np.repeat(payoffs, count, axis=0), mixes).reshape(-1, count, 1)
    return np.mean(ends == np.arange(size), axis=1)


def destinations(
    payoffs: Float[np.ndarray, "#P n n"], mixes: Float[np.ndarray, "P n"]
) -> Int[np.ndarray, "P"]:
    """Return the player in which each mix ends, or `NOBODY` if it stays mixed or goes round."""
    payoffs, logs = np.broadcast_to(_normalised(payoffs), (*mixes.shape, mixes.shape[1])), np.log(mixes)
    ends, going = np.full(len(mixes), NOBODY), np.arange(len(mixes))
    for _ in progress.counted("evolving", range(LEGS)):
        mixes = softmax(logs, axis=1)
        gains, has_won = advantages(payoffs, mixes), _is_unbeatable(payoffs, mixes)
        ends[going[has_won]] = mixes[has_won].argmax(axis=1)
        moves = ~has_won & np.any((gains > TINY) | (mixes * gains < -TINY), axis=1)
        going, payoffs, logs, matters = (
            each[moves] for each in (going, payoffs, logs, (mixes > RARE) | (gains > 0))
        )
        if not len(going):
            break
        # Where the players that are left earn nearly alike, the steps can be longer.
        among = np.where(matters[:, :, None] & matters[:, None], payoffs, np.nan).swapaxes(1, 2)
        spread = np.fmax.reduce(np.fmax.reduce(among, axis=2) - np.fmin.reduce(among, axis=2), axis=1)
        step = 0.5 / np.maximum(spread, 1 / 64)[:, None]
        for _ in range(STEPS):  # The midpoint method, on logarithms so that no share falls below 0.
            middle = logs + step / 2 * advantages(payoffs, softmax(logs, axis=1))
            logs = logs + step * advantages(payoffs, softmax(middle, axis=1))
    return ends


def _normalised(payoffs: Payoffs) -> Payoffs:
    """Shift each column and scale the whole to lie from 0 to 1, which changes no path."""
    shifted = payoffs - payoffs.min(axis=-2, keepdims=True)
    widest = shifted.max(axis=(-2, -1), keepdims=True)
    return shifted / np.where(widest > 0, widest, 1)


def _is_unbeatable(
    payoffs: Float[np.ndarray, "P n n"], mixes: Float[np.ndarray, "P n"]
) -> Bool[np.ndarray, "P"]:
    """Tell whether the commonest player earns most whoever the rest are, now and as it grows."""
    paths, best = np.arange(len(mixes)), mixes.argmax(axis=1)
    is_best, share = best[:, None] == np.arange(mixes.shape[1]), mixes.max(axis=1, keepdims=True)
    leads = payoffs[paths, best][:, None] - payoffs  # Over each rival, beside each partner.
    own, worst = leads[paths, :, best], leads.min(axis=2, where=~is_best[:, None], initial=1)
    return np.all(is_best | (own >= 0) & (share * own + (1 - share) * worst > 0), axis=1)


def rest_points(names: list[str], every: Payoffs) -> list[Row]:
    """Return the isolated mixes that do not change. `certainty` is the share of draws that have the like."""
    every, rows = _normalised(every), []
    for count in range(1, len(names) + 1):
        for present in map(list, itertools.combinations(range(len(names)), count)):
            if np.isnan(_rest_point(every[0], present)).any():
                continue
            mixes = [_rest_point(each, present) for each in every]
            kind, *kinds = map(_stability, every, mixes)
            shares = dict(zip(names, mixes[0].tolist(), strict=True))
            certainty = kinds.count(kind) / len(kinds) if kinds else None
            rows.append({"shares": shares, "stability": kind, "certainty": certainty})
    return rows


def _rest_point(payoffs: Float[np.ndarray, "n n"], present: list[int]) -> Float[np.ndarray, "n"]:
    """Return the one mix of just these players in which all earn alike, or NaN if there is not one."""
    own, mix = payoffs[np.ix_(present, present)], np.zeros(len(payoffs))
    equations = np.vstack([np.ones(len(present)), own[1:] - own[0]])
    mix[present], _, rank, _ = np.linalg.lstsq(equations, np.eye(len(present))[0], rcond=TINY)
    return mix if rank == len(present) and np.all(mix[present] > TINY) else mix + np.nan


def _stability(payoffs: Float[np.ndarray, "n n"], mix: Float[np.ndarray, "n"]) -> str | None:
    """Name a rest point by the eigenvalues of the dynamics' Jacobian, along the simplex."""
    if np.isnan(mix).any():
        return None
    jacobian = np.diag(advantages(payoffs, mix)) + mix[:, None] * (payoffs - (payoffs + payoffs.T) @ mix)
    rates = np.linalg.eigvals(jacobian[:-1, :-1] - jacobian[:-1, -1:]).real
    grows, shrinks = rates > TINY, rates < -TINY
    if grows.any():
        return "saddle" if shrinks.any() else "unstable"
    return "stable" if shrinks.all() else "neutral"


# A finite population


def fixation(payoffs: Float[np.ndarray, "n n"], size: int, selection: float) -> Float[np.ndarray, "n n"]:
    """Return the chance that one mutant, the row, takes over from the column (Traulsen and others, 2006).

    1 / (1 + sum_m exp(-selection * sum_{k <= m} (f_k - g_k))), where k mutants each earn f_k, and the
    residents g_k. Nobody meets itself.
    """
    count, own = np.arange(1, size)[:, None, None], payoffs.diagonal()
    of_mutants = (count - 1) * own[:, None] + (size - count) * payoffs
    of_residents = count * payoffs.T + (size - count - 1) * own
    exponents = -selection * np.cumsum(of_mutants - of_residents, axis=0) / (size - 1)
    return np.exp(-np.logaddexp(0, logsumexp(exponents, axis=0)))
