"""How a policy plays: overall, agent by agent, and for each roster that spawned.

`docs/analysis.md` has the formulas of the metrics. In arrays `E` counts episodes, and NaN is undefined.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import entr

from jaxstaghunt._core.options import Boolean, subset
from jaxstaghunt.acting.interface import traced_for
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, in_batches
from jaxstaghunt.analysis.ledgers import Ledger, Metrics, play_ledgers, read_metrics
from jaxstaghunt.analysis.players import Groups, group_labels, policy_of
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.analysis.signals import ChoiceTable
from jaxstaghunt.analysis.statistics import Moments, Ratio, Row, Samples
from jaxstaghunt.analysis.tables import PER_EPISODE, RETURN, by_episode, refuse_too_many, who_played
from jaxstaghunt.channels import choosing
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.policies import random_policy
from jaxstaghunt.rule import has_rounds
from jaxstaghunt.runs.players import Player, loaded, name_of

GROUP_METRICS = (
    "outgroup_share", "outgroup_chance", "hits_per_pair_within", "hits_per_pair_across", "joint_hunts_within",
    "joint_hunts_across", "segregation",
)  # fmt: skip
METRIC_NAMES = (
    "mean_return", "stags", "hares", "joint_hunts", "failed_hunts", "shares_given", "shares_received",
    "costs", "punishments_given", "punishments_received", "victims", "victim_entropy", "turns_removed",
    "turns_frozen", "distance", "efficiency", "equality", "sustainability", "peace", "disallowed_actions",
    *GROUP_METRICS,
)  # fmt: skip
SUMMED = (
    "stags", "hares", "shares_given", "shares_received", "costs", "punishments_given",
    "punishments_received", "turns_removed", "turns_frozen", "efficiency", "disallowed_actions",
    "turns_waiting",
)  # fmt: skip
LABELS = "episodes", "punished", "agents", "rosters", "agent", "kind", "roster", "run", "name", "seed", KEY
OF_ROUNDS = "turns_waiting", "met"  # Only a game of rounds has these.
OF_EPISODES = PER_EPISODE, RETURN, "episode", "player"
MAX_NUMBERS = 10**8  # In a report. Each takes 32 bytes in a list.

Spawned = Bool[np.ndarray, "E N"]
Pairs = Mapping[str, Int[Array, "E N N"]]  # Counts of what the row did to the column, or with it.


def evaluate(
    env: Env,
    policy: Player = random_policy,
    *,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    groups: Groups = None,
    metrics: Metrics = None,
    per_episode: bool = False,
) -> Row:
    """Play episodes, and report returns and measures of cooperation, punishment and equality.

    Each metric is a mean with a 95 % interval, `<name>_interval`. The interval covers the randomness of these
    episodes and not that of training; use `analysis.compare` for intervals across seeds.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        seed: The seed of the episodes.
        episodes: The number of episodes.
        groups: A label for each agent, by which groups are compared. By default the groups are the kinds.
        metrics: Your own metrics: a list, or a dict by name, of functions of a `mappo.Turn`. Each is summed
            over an episode.
        per_episode: Add the table `per_episode`, with a row for each episode and agent.

    Returns:
        A dict with `provenance`, the metrics, such as `mean_return`, `stags` and `hares`, and these tables:

        - `agents`: the metrics of each agent.
        - `rosters`: the metrics of each mix of kinds that played.
        - `choices`: what agents chose, if a rule offers choices.

        Rules add their own metrics. With rounds, `met` counts who played with whom.
    """
    env = refresh_versions(env)
    episodes, kinds = EPISODES("episodes", episodes), env.game.agent_config.kinds
    _refuse_too_many_rosters(env, episodes)
    if per_episode := Boolean()(PER_EPISODE, per_episode):
        refuse_too_many(PER_EPISODE, episodes, env.game.num_agents_to_spawn)
    name, policy, table = name_of(policy), loaded(policy), list[Row]()
    ids = np.unique(group_labels(env, groups), return_inverse=True)[1].astype(np.int32)
    has_choices, choices = bool(choosing(env.channels)), ChoiceTable()
    optional = *OF_EPISODES * per_episode, *OF_ROUNDS * has_rounds(env), *["choices"] * has_choices
    own = read_metrics(metrics, (*METRIC_NAMES, *LABELS, *optional), env)
    play = functools.partial(play_ledgers, env, traced_for(policy_of(env, policy), env), ids, own, seed)
    overall, agents, rosters = _Totals(), _Totals(), defaultdict[tuple, _Totals](_Totals)
    for numbers, (outcome, spawned, ledger, memory) in in_batches(env, episodes, lambda at: (at, play(at))):
        of_agents = _of_agents(ledger, spawned)
        if per_episode:
            values = {"player": who_played(env, policy, name, memory), RETURN: ledger.returns}
            values |= subset(of_agents, of_agents.keys() - {"mean_return"})
            values |= {at: each[:, None] for at, each in ledger.own.items() if each.ndim == 1}
            table += by_episode(env, numbers, spawned, values)
        groups_overall, groups_by_agent = _of_groups(ledger, spawned, ids)
        samples = _of_episodes(ledger, of_agents) | outcome._asdict() | groups_overall
        pairs = {"punished": ledger.punished} | ({"met": ledger.meetings.rounds} if ledger.meetings else {})
        overall.add(samples, pairs, len(spawned))
        agents.add(of_agents | groups_by_agent, pairs, spawned.sum(axis=0))
        choices.add(numbers, ledger.choices)
        counts = spawned.astype(int) @ np.equal.outer(kinds, sorted(set(kinds)))
        for roster in np.unique(counts, axis=0):
            has_it = np.all(counts == roster, axis=1)
            its, its_pairs = (
                {at: jax.tree.map(operator.itemgetter(has_it), each) for at, each in part.items()}
                for part in (samples, pairs)
            )
            rosters[tuple(roster)].add(its, its_pairs, has_it.sum())
    return overall.row() | {
        "agents": [{"agent": agent, "kind": kind} | agents.row(agent) for agent, kind in enumerate(kinds)],
        "rosters": [
            {"roster": "-".join(np.repeat(sorted(set(kinds)), roster))} | rosters[roster].row()
            for roster in sorted(rosters, reverse=True)
        ],
        **({"choices": choices.rows(episodes)} if has_choices else {}),
        **({PER_EPISODE: table} if per_episode else {}),
        **provenance([env], seed),
    }


class _Totals:
    """The running totals of some episodes, or of each agent in those in which it spawned."""

    def __init__(self) -> None:
        self._moments = Moments()
        self._episodes, self._pairs = np.zeros((), np.int64), dict[str, np.ndarray]()

    def add(self, samples: Samples, pairs: Pairs, episodes: int | np.ndarray) -> None:
        self._moments.add(samples)
        self._episodes = self._episodes + episodes
        for name, counts in pairs.items():
            self._pairs[name] = np.add(self._pairs.get(name, 0), np.sum(counts, axis=0, dtype=np.int64))

    def row(self, *agent: int) -> Row:
        episodes = int(self._episodes[agent])
        pairs = {
            at: (each[agent] / episodes).tolist() if episodes else None for at, each in self._pairs.items()
        }
        return {"episodes": episodes, **self._moments.means(*agent), **pairs}


def _refuse_too_many_rosters(env: Env, episodes: int) -> None:
    """Each roster gets its metrics, and a matrix of who punished whom."""
    choices = [np.ones(count + 1) for count in Counter(env.game.agent_config.kinds).values()]
    possible = functools.reduce(np.convolve, choices)[env.game.num_agents_to_spawn]
    if min(possible, episodes) > (at_most := MAX_NUMBERS // (env.num_agents**2 + 200)):
        raise ValueError(
            f"episodes is {episodes:,}, and so many mixes of kinds can spawn that a report has room for "
            f"only {at_most:,}; use fewer episodes, or fewer kinds"
        )


# From ledgers to the metrics of each episode


def _of_agents(ledger: Ledger, spawned: Spawned) -> dict[str, Float[np.ndarray, "E N"]]:
    for name, values in ledger.own.items():  # Such an episode would drop out of the mean in silence.
        if not np.isfinite(values[spawned] if values.ndim > 1 else values).all():
            raise ValueError(
                f"the metric {name} is NaN or infinite in some episodes; it is summed over the turns, "
                "so make it give 0 where it has no value, for example with jnp.where"
            )
    hits, meetings = ledger.punished.sum(axis=2), ledger.meetings
    turns = meetings.turns.diagonal(axis1=1, axis2=2) if meetings else ledger.turns[:, None]  # Without waits.
    metrics = {
        "mean_return": ledger.returns,
        "stags": ledger.stags,
        "hares": ledger.hares,
        "joint_hunts": ledger.in_joint_hunts,
        "failed_hunts": ledger.in_failed_hunts,
        "shares_given": ledger.shares.sum(axis=2),
        "shares_received": ledger.shares.sum(axis=1),
        "costs": ledger.costs,
        "punishments_given": hits,
        "punishments_received": ledger.punished.sum(axis=1),
        "victims": np.count_nonzero(ledger.punished, axis=2),
        "victim_entropy": entr(_divided(ledger.punished, hits[..., None])).sum(axis=2) / np.log(2),
        "turns_removed": ledger.turns_removed,
        "turns_frozen": ledger.turns_frozen,
        "distance": _divided(ledger.distances, ledger.num_distances),
        "efficiency": _divided(ledger.returns, turns),
        "sustainability": _divided(ledger.reward_times, ledger.num_rewards),
        "peace": 1 - _divided(ledger.turns_removed + ledger.turns_frozen, turns),
        "disallowed_actions": ledger.disallowed,
        **({"turns_waiting": ledger.turns[:, None] - turns} if meetings else {}),
        **{name: values for name, values in ledger.own.items() if values.ndim > 1},
    }
    return {name: np.where(spawned, values, np.nan) for name, values in metrics.items()}


def _of_episodes(ledger: Ledger, of_agents: dict[str, np.ndarray]) -> dict[str, ArrayLike]:
    def pooled(name: str, values: np.ndarray) -> np.ndarray:
        total = np.nansum(values, axis=1)
        return total if name in SUMMED else _divided(total, np.sum(~np.isnan(values), axis=1))

    return {
        **{name: pooled(name, values) for name, values in of_agents.items()},
        "joint_hunts": ledger.joint_hunts,  # A hunt counts once, however many took part.
        "failed_hunts": ledger.failed_hunts,
        "distance": _divided(ledger.distances.sum(axis=1), ledger.num_distances.sum(axis=1)),
        "equality": equality(of_agents["mean_return"]),
        **({"efficiency": _divided(ledger.returns.sum(axis=1), ledger.turns)} if ledger.meetings else {}),
        **{name: values for name, values in ledger.own.items() if values.ndim == 1},
    }


def equality(returns: Float[np.ndarray, "E N"]) -> Float[np.ndarray, "E"]:
    """Return 1 - Gini. Dividing by the sum of absolute returns keeps it from 0 to 1 if some are negative."""
    returns = np.sort(returns.astype(np.float64), axis=1)  # NaN, for those that did not spawn, comes last.
    count = np.sum(~np.isnan(returns), axis=1)
    gaps = np.nansum((2 * np.arange(returns.shape[1]) + 1 - count[:, None]) * returns, axis=1)
    return 1 - np.nan_to_num(_divided(gaps, count * np.nansum(np.abs(returns), axis=1)))


def _of_groups(ledger: Ledger, spawned: Spawned, groups: Int[np.ndarray, "N"]) -> tuple[dict, dict]:
    """Return the metrics that set an agent's own group against the others, by episode and by agent.

    A last axis of two holds the part within its group, and the part across groups.
    """

    def split(total: ArrayLike, across: ArrayLike) -> np.ndarray:
        return np.stack([np.subtract(total, across), across], axis=-1, dtype=np.float64)

    is_other = groups != groups[:, None]
    relations = np.stack([~is_other & ~np.eye(len(groups), dtype=bool), is_other], axis=-1) & is_other.any()
    pairs = np.einsum("ej,ijr->eir", spawned.astype(np.float64), relations) * spawned[..., None]
    if ledger.meetings:  # A pair counts for the share of the episode that it played together.
        pairs = np.einsum(
            "eij,ijr->eir", _divided(ledger.meetings.turns, ledger.turns[:, None, None]), relations
        )
    hits = np.einsum("eij,ijr->eir", ledger.punished.astype(np.float64), relations)
    by_chance = hits.sum(axis=-1) * np.nan_to_num(_divided(pairs[..., 1], pairs.sum(axis=-1)))
    distances = split(ledger.distances, ledger.distances_across)
    by_agent = pairs, hits, by_chance, distances, split(ledger.num_distances, ledger.num_distances_across)
    overall = (each.sum(axis=1) for each in by_agent)
    return (
        _within_and_across(split(ledger.joint_hunts, ledger.joint_hunts_across), *overall),
        _within_and_across(split(ledger.in_joint_hunts, ledger.in_joint_hunts_across), *by_agent),
    )


def _within_and_across(
    hunts: np.ndarray,
    pairs: np.ndarray,
    hits: np.ndarray,
    across_by_chance: np.ndarray,
    distances: np.ndarray,
    num_distances: np.ndarray,
) -> dict[str, np.ndarray | Ratio]:
    all_hits = np.where(pairs[..., 1] > 0, hits.sum(axis=-1), np.nan)
    per_pair, joint = _divided(hits, pairs), np.where(pairs > 0, hunts, np.nan)
    mean_distances = _divided(distances, num_distances)
    return {
        "outgroup_share": Ratio(hits[..., 1], all_hits),
        "outgroup_chance": Ratio(across_by_chance, all_hits),
        "hits_per_pair_within": per_pair[..., 0],
        "hits_per_pair_across": per_pair[..., 1],
        "joint_hunts_within": joint[..., 0],
        "joint_hunts_across": joint[..., 1],
        "segregation": Ratio(mean_distances[..., 1], mean_distances[..., 0]),
    }


def _divided(total: ArrayLike, count: ArrayLike) -> np.ndarray:
    """Divide, and give NaN where the count is 0."""
    return np.asarray(total, np.float64) / np.where(np.greater(count, 0), count, np.nan)
