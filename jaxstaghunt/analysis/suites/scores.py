"""One number for how a policy fares among partners that it did not choose."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, complaint, subset
from jaxstaghunt.acting.interface import Policy, UsersPolicy, traced_for
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.comparisons import difference_between
from jaxstaghunt.analysis.conditions import Member
from jaxstaghunt.analysis.matches import Team
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    Row,
    columns,
    grouped,
    labelled,
    mean_across_runs,
    mean_of_estimates,
    summarise,
)
from jaxstaghunt.analysis.suites import meetings, reading
from jaxstaghunt.analysis.suites.anchor_checks import stamp_of
from jaxstaghunt.analysis.suites.focal import focal_side
from jaxstaghunt.analysis.suites.reading import DEFAULT_SUITE, Suite, read_suite
from jaxstaghunt.analysis.suites.scenarios import (
    ANCHOR_EPISODES,
    Scenario,
    anchored,
    measured_anchors,
    scored,
)
from jaxstaghunt.env import Env
from jaxstaghunt.runs.folder import RunFolder, SweepFolder
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player, as_one_policy, is_several, loaded, look_up
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.training.setup import as_list

SCORE_EPISODES = 512
MET = "partners_met"
RESULTS = ("score", "score_interval", MET, "scenarios")


class _Entrant(NamedTuple):
    labels: Row
    policy: Policy
    company: meetings.Company
    seed: int


def score(
    policy: Player | conditions.Folders,
    suite: reading.Source = DEFAULT_SUITE,
    *,
    seed: int = 0,
    episodes: int = SCORE_EPISODES,
    steps: int | None = None,
    plugins: Sequence[Source] = (),
) -> Row:
    """The `score`, its interval, and a row for each of the `scenarios`. 0 is random, and 1 the best script.

    Given a sweep, or a list of folders and names, it reports `conditions` with intervals across seeds,
    their `differences`, the `runs`, and those that were `left_out`. `partners_met` names the suite's
    partners that were met in training, and is None where that is not known.
    """
    return report(policy, suite, Plugins(plugins), seed=seed, episodes=episodes, steps=steps)


def anchors(
    suite: reading.Source = DEFAULT_SUITE,
    *,
    seed: int = 0,
    episodes: int = ANCHOR_EPISODES,
    plugins: Sequence[Source] = (),
) -> list[Row]:
    """Measure each scenario's `random_return` and `best_return` anew, beside any that are frozen."""
    return anchors_of(read_suite(suite, Plugins(plugins)), seed, episodes)


def anchors_of(suite: Suite, seed: int = 0, episodes: int = ANCHOR_EPISODES) -> list[Row]:
    episodes = EPISODES("episodes", episodes)
    return [
        measured_anchors(each, seed, episodes)
        | dict(itertools.zip_longest(("frozen_random", "frozen_best"), each.anchors))
        | {"anchors": stamp_of(each)}
        for each in progress.counted("measuring the anchors", suite.scenarios)
    ]


def report(
    players: Any,
    source: reading.Source,
    plugins: Plugins,
    seed: int = 0,
    episodes: int = SCORE_EPISODES,
    steps: int | None = None,
) -> Row:
    """Whoever cannot play some scenario is refused before any is played."""
    seed, episodes, suite = SEED("seed", seed), EPISODES("episodes", episodes), read_suite(source, plugins)
    entrants, listed = _entrants(players, plugins, steps, seed)
    sides = [_sides(suite, each) for each in entrants]
    suite.refuse_stale_anchors()
    scenarios = list(map(anchored, progress.counted("measuring the anchors", suite.scenarios)))
    pairs = progress.counted("scoring", list(zip(entrants, sides, strict=True)))
    runs = [_run(entrant, scenarios, own, episodes) for entrant, own in pairs]
    body = across_seeds(runs, listed) if _is_several(players, plugins) else runs[0]
    return (
        {"suite": suite.name, "episodes": episodes}
        | body
        | provenance((each.env for each in scenarios), seed)
    )


def _is_several(players: Any, plugins: Plugins) -> bool:
    if isinstance(players, str | os.PathLike):
        return is_several(look_up(players, plugins))
    return isinstance(players, list) or type(players) is tuple


def _entrants(
    players: Any, plugins: Plugins, steps: int | None, seed: int
) -> tuple[list[_Entrant], list[Member]]:
    """Those who play, and all runs of their conditions. Runs that differ only in their seed have one name."""
    given = as_list(players)
    are_words = bool(given) and all(isinstance(each, str | os.PathLike) for each in given)
    if _is_several(players, plugins) and not are_words:
        raise TypeError(complaint("policy", "one policy, or a list of folders and names", players))
    found = {each: look_up(each, plugins) for each in given} if are_words else {}
    folders = [each for each in found.values() if isinstance(each, RunFolder | SweepFolder)]
    if steps is not None and not folders:
        raise ValueError("steps needs a run folder")

    if not are_words:
        return [_entrant({"name": getattr(players, "__name__", "policy")}, players, seed)], []
    if not _is_several(players, plugins):
        return [_entrant({"name": str(players)}, loaded(players, plugins, steps), seed)], []
    listed = conditions.listed(folders) if folders else []
    members = conditions.finished(listed) if folders else []
    names = [str(word) for word, each in found.items() if not isinstance(each, RunFolder | SweepFolder)]
    if clashes := [name for name in names if any(member.name == name for member in listed)]:
        raise ValueError(f"{clashes[0]} names both a player and a condition; score them one at a time")
    seeds = zip(members, conditions.evaluation_seeds(members, seed), strict=True)
    return [
        *(
            _entrant(each.labels | {"name": each.name}, loaded(each.folder, steps=steps), own)
            for each, own in seeds
        ),
        *(_entrant({"name": name}, loaded(name, plugins), seed) for name in names),
    ], listed


def _entrant(labels: Row, player: Player, seed: int) -> _Entrant:
    """A run says its `status`, and the `steps` of weights that are not its last."""
    if not isinstance(player, Run):
        return _Entrant(labels, policy := as_one_policy(player), meetings.of_policy(policy), seed)
    facts: Row = {"status": conditions.status_of(player.folder)} if player.folder else {}
    if player.record and player.record.steps is not None:
        facts["steps"] = player.record.steps
    return _Entrant(labelled(labels, facts), player.policy, meetings.of_run(player), seed)


def _sides(suite: Suite, entrant: _Entrant) -> list[Policy | Team]:
    name = entrant.labels.get("run") or entrant.labels["name"]
    seeing = zip(suite.scenarios, suite.policies_for(name, entrant.policy), strict=True)
    return [focal_side(scenario.env, name, policy) for scenario, policy in seeing]


def _run(entrant: _Entrant, scenarios: list[Scenario], sides: list[Policy | Team], episodes: int) -> Row:
    """Each scenario has episodes of its own, so their errors are independent."""
    by_game: dict[Any, Policy] = {}

    def traced_once(env: Env, side: Policy | Team) -> Policy | Team:
        if not isinstance(side, UsersPolicy):
            return side
        if (game := jax.tree.structure(env)) not in by_game:
            by_game[game] = traced_for(side, env)
        return by_game[game]

    rows: list[Row] = [
        scored(scenario, traced_once(scenario.env, side), entrant.seed, episodes)
        | {MET: entrant.company.among(scenario.partners)}
        for scenario, side in progress.counted("", list(zip(scenarios, sides, strict=True)))
    ]
    overall = columns("score", mean_of_estimates([(row["score"], row["score_interval"]) for row in rows]))
    return labelled(
        entrant.labels, {EVALUATION_SEED: entrant.seed} | overall | _met(rows) | {"scenarios": rows}
    )


def _met(rows: Sequence[Row]) -> Row:
    """Those that any of the rows has met. That nobody was met is known only if all say so."""
    names = list(dict.fromkeys(name for row in rows for name in row[MET] or ()))
    return {MET: names if names or all(row[MET] is not None for row in rows) else None}


def across_seeds(runs: list[Row], listed: Sequence[Member] = ()) -> Row:
    """A lone condition's results also stand at the top, where those of a lone policy would."""
    rows = [
        summarise(own, "score", by="name")[0] | conditions.losses(listed, label["name"]) | _of_seeds(own)
        for label, own in grouped(runs, ["name"])
    ]
    differences = [difference_between(later, earlier) for earlier, later in itertools.combinations(rows, 2)]
    alone = subset(rows[0], ("name", "seeds", *RESULTS)) if len(rows) == 1 else {}
    tables = {"conditions": rows, "differences": differences, "runs": runs}
    return alone | tables | {"left_out": conditions.left_out(listed)}


def _of_seeds(runs: list[Row]) -> Row:
    """One run has no spread of seeds, so it keeps the intervals of its episodes."""

    def means(rows: Sequence[Row], *names: str) -> Row:
        rows = [subset(run, [EVALUATION_SEED]) | row for run, row in zip(runs, rows, strict=True)]
        estimates = (columns(name, mean_across_runs(rows, name)) for name in names)
        return {key: value for each in estimates for key, value in each.items()} | _met(rows)

    if len(runs) == 1:
        return subset(runs[0], RESULTS)
    scenarios = [
        {"scenario": rows[0]["scenario"]} | means(rows, "mean_return", "partner_return", "score")
        for rows in zip(*(run["scenarios"] for run in runs), strict=True)
    ]
    return means(runs, "score") | {"scenarios": scenarios}
