"""How a policy plays: overall, agent by agent, and for each roster that spawned."""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxstaghunt.acting.interface import traced_for
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, in_batches
from jaxstaghunt.analysis import intergroup
from jaxstaghunt.analysis.intergroup import Groups
from jaxstaghunt.analysis.ledgers import keep_ledgers
from jaxstaghunt.analysis.metrics import NAMES, of_agents, of_episodes
from jaxstaghunt.analysis.moments import Moments, Ratio, Ratios
from jaxstaghunt.analysis.own_metrics import Metrics, read_metrics
from jaxstaghunt.analysis.players import policy_of
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.policies import random_policy
from jaxstaghunt.runs.players import Player

LABELS = "episodes", "punished", "agents", "rosters", "agent", "kind", "roster", "run", "name", "seed", KEY
MAX_NUMBERS = 10**8  # In a report. Each takes 32 bytes in a list.


def evaluate(
    env: Env,
    policy: Player = random_policy,
    *,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    groups: Groups = None,
    metrics: Metrics = None,
) -> Row:
    """Play `episodes` episodes, and report each metric's mean, with the tables `agents` and `rosters`.

    Each has a 95 % interval, `<name>_interval`. It covers the luck of these episodes, not that of training.
    `groups` has a label for each agent, and replaces the kinds in the metrics that compare groups.
    `metrics` adds functions of a `mappo.Turn`, which are summed over each episode.
    """
    env = refresh_versions(env)
    episodes, kinds = EPISODES("episodes", episodes), env.game.agent_config.kinds
    _refuse_too_many_rosters(env, episodes)
    ids = intergroup.numbered(intergroup.labels_of(env, groups))
    own = read_metrics(metrics, (*NAMES, *LABELS), env=env)
    play = functools.partial(keep_ledgers, env, traced_for(policy_of(env, policy), env), ids, own, seed)
    overall, agents, rosters = _Summary(), _Summary(), defaultdict[tuple, _Summary](_Summary)
    for outcome, spawned, ledger in in_batches(env, episodes, play):
        samples = of_episodes(ledger, spawned) | outcome._asdict()
        samples |= intergroup.of_episodes(ledger, spawned, ids)
        of_each = of_agents(ledger, spawned) | intergroup.of_agents(ledger, spawned, ids)
        overall.add(samples, ledger.punished, len(spawned))
        agents.add(of_each, ledger.punished, spawned.sum(axis=0))
        for mix, has_it in _mixes(kinds, spawned):
            its = {name: jax.tree.map(operator.itemgetter(has_it), each) for name, each in samples.items()}
            rosters[mix].add(its, ledger.punished[has_it], has_it.sum())
    return overall.row() | {
        "agents": [{"agent": agent, "kind": kind} | agents.row(agent) for agent, kind in enumerate(kinds)],
        "rosters": [
            {"roster": "-".join(np.repeat(sorted(set(kinds)), mix))} | rosters[mix].row()
            for mix in sorted(rosters, reverse=True)
        ],
        **provenance([env], seed),
    }


class _Summary:
    """Of some episodes, or of each agent in those in which it spawned."""

    def __init__(self) -> None:
        self._moments, self._ratios = Moments(), Ratios()
        self._punished: Any = 0
        self._episodes: Any = 0

    def add(self, samples: dict[str, Any], punished: Any, episodes: Any) -> None:
        ratios = {name: each for name, each in samples.items() if isinstance(each, Ratio)}
        self._ratios.add(ratios)
        self._moments.add({name: each for name, each in samples.items() if name not in ratios})
        self._punished += punished.sum(axis=0, dtype=np.int64)
        self._episodes += np.asarray(episodes)

    def row(self, *agent: int) -> Row:
        episodes = int(self._episodes[agent])
        punished = (self._punished[agent] / episodes).tolist() if episodes else None
        estimates = self._moments.means(*agent) | self._ratios.means(*agent)
        return {"episodes": episodes, **estimates, "punished": punished}


def _mixes(kinds: tuple[str, ...], spawned: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each mix that spawned, as a count for each kind, and the episodes in which it did."""
    sizes = spawned.astype(int) @ np.equal.outer(kinds, sorted(set(kinds)))
    for mix in np.unique(sizes, axis=0):
        yield tuple(mix.tolist()), np.all(sizes == mix, axis=1)


def _refuse_too_many_rosters(env: Env, episodes: int) -> None:
    """Each gets its metrics, and a matrix of who punished whom."""
    choices = [np.ones(count + 1) for count in Counter(env.game.agent_config.kinds).values()]
    possible = functools.reduce(np.convolve, choices)[env.game.num_agents_to_spawn]
    if min(possible, episodes) > (at_most := MAX_NUMBERS // (env.num_agents**2 + 200)):
        raise ValueError(
            f"episodes is {episodes:,}, and so many mixes of kinds can spawn that a report has room for "
            f"only {at_most:,}; use fewer episodes, or fewer kinds"
        )
