"""One number for how a policy fares among partners that it did not choose."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, OrNone, complaint, subset
from jaxstaghunt.acting.interface import Policy, UsersPolicy, traced_for
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.conditions import Folders, Replicate
from jaxstaghunt.analysis.players import Team
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    Row,
    columns,
    differences,
    grouped,
    labelled,
    mean_of_estimates,
    sum_of_estimates,
    summarise,
)
from jaxstaghunt.analysis.suites.held_out import TrainingPartners, partners_of_policy, partners_of_run
from jaxstaghunt.analysis.suites.scales import with_anchors
from jaxstaghunt.analysis.suites.scenarios import (
    ANCHORS,
    DEFAULT_SUITE,
    PARTS,
    Scenario,
    SuiteSource,
    read_suite,
)
from jaxstaghunt.env import Env
from jaxstaghunt.runs.folder import RunFolder, SweepFolder
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player, as_one_policy, is_several, loaded, look_up
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.training.setup import as_list

MET = "partners_met"
SCORES = ("score", *PARTS)
RESULTS = (*(f"{name}{suffix}" for name in SCORES for suffix in ("", "_interval")), MET, "scenarios")
OF_SCENARIO = ("scenario", "part", *ANCHORS)  # The columns that do not depend on who is scored.


class _Focal(NamedTuple):
    """A player that is to be scored."""

    labels: Row
    policy: Policy
    trained_beside: TrainingPartners
    seed: int  # Of its episodes.


def score(
    policy: Player | Folders,
    suite: SuiteSource = DEFAULT_SUITE,
    *,
    seed: int = 0,
    episodes: int | None = None,
    steps: int | None = None,
    plugins: Sequence[Source] | Plugins = (),
) -> Row:
    """Report a policy's `score`, `cooperation` and `safety`, and a row for each of the suite's `scenarios`.

    Always hunting hares scores about 0, and the best response to every partner 1. Given a sweep, or a list of
    folders and names, it reports `conditions` with intervals across seeds, their `differences`, the `runs`,
    and those that were `left_out`. `partners_met` names the suite's partners that were met in training, or is
    None if unknown. Without `episodes`, each scenario is played as often as the suite says.
    """
    seed, plugins = SEED("seed", seed), Plugins.of(plugins)
    episodes, suite = OrNone(EPISODES)("episodes", episodes), read_suite(suite, plugins)
    episodes = episodes or suite.episodes
    players, found = _focal_players(policy, plugins, steps, seed)
    # Whoever cannot play some scenario is refused before any is played.
    sides = [
        [
            each.side_of(player.labels.get("run") or player.labels["name"], player.policy)
            for each in suite.scenarios
        ]
        for player in players
    ]
    scenarios = with_anchors(suite)
    pairs = progress.counted("scoring", list(zip(players, sides, strict=True)))
    runs = [_score_player(player, scenarios, own, episodes) for player, own in pairs]
    body = runs[0] if found is None else across_seeds(runs, found)
    made_by = provenance((each.env for each in scenarios), seed)
    return {"suite": suite.name, "episodes": episodes} | body | made_by


def _focal_players(
    policy: Player | Folders, plugins: Plugins, steps: int | None, seed: int
) -> tuple[list[_Focal], list[Replicate] | None]:
    """Return those who play, and all the runs of their conditions, or None if one player was given."""
    given, is_list = as_list(policy), isinstance(policy, list) or type(policy) is tuple
    are_words = bool(given) and all(isinstance(each, str | os.PathLike) for each in given)
    if is_list and not are_words:
        raise TypeError(complaint("policy", "one policy, or a list of folders and names", policy))
    meant = {word: look_up(word, plugins) for word in given} if are_words else {}
    folders = {word: each for word, each in meant.items() if isinstance(each, RunFolder | SweepFolder)}
    if steps is not None and not folders:
        raise ValueError("steps needs a run folder")
    if not is_list and not any(map(is_several, meant.values())):
        name = str(policy) if are_words else getattr(policy, "__name__", "policy")
        return [_focal({"name": name}, loaded(given[0], plugins, steps), seed)], None

    found = conditions.replicates(list(folders.values())) if folders else []
    runs = conditions.with_evaluation_seeds(conditions.finished(found), seed) if folders else []
    names = [str(word) for word in meant if word not in folders]
    if clashes := [name for name in names if any(each.name == name for each in found)]:
        raise ValueError(f"{clashes[0]} names both a player and a condition; score them one at a time")
    trained = [
        _focal(run.labels | {"name": run.name}, loaded(run.folder, steps=steps), own) for run, own in runs
    ]
    return trained + [_focal({"name": name}, loaded(name, plugins), seed) for name in names], found


def _focal(labels: Row, player: Player, seed: int) -> _Focal:
    """A run's labels also give its `status`, and the `steps` of weights that are not its last."""
    if not isinstance(player, Run):
        return _Focal(labels, policy := as_one_policy(player), partners_of_policy(policy), seed)
    facts: Row = {"status": conditions.statuses_of([player.folder])[player.folder]} if player.folder else {}
    if player.record and player.record.steps is not None:
        facts["steps"] = player.record.steps
    return _Focal(labelled(labels, facts), player.policy, partners_of_run(player), seed)


def _score_player(
    player: _Focal, scenarios: list[Scenario], sides: list[Policy | Team], episodes: int
) -> Row:
    """Play every scenario. Each has episodes of its own, so their errors are independent."""
    by_game: dict[jax.tree_util.PyTreeDef, Policy] = {}

    def traced_once(env: Env, side: Policy | Team) -> Policy | Team:
        if not isinstance(side, UsersPolicy):
            return side
        if (game := jax.tree.structure(env)) not in by_game:
            by_game[game] = traced_for(side, env)
        return by_game[game]

    rows: list[Row] = [
        score_scenario(scenario, traced_once(scenario.env, side), player.seed, episodes)
        | {MET: player.trained_beside.among(scenario.partners)}
        for scenario, side in progress.counted("", list(zip(scenarios, sides, strict=True)))
    ]
    results = {EVALUATION_SEED: player.seed} | overall(rows) | _partners_met(rows) | {"scenarios": rows}
    return labelled(player.labels, results)


def score_scenario(scenario: Scenario, side: Policy | Team, seed: int, episodes: int) -> Row:
    """Return a scenario's row: `score = (mean_return - floor) / (ceiling - floor)`."""
    results, (floor, ceiling) = scenario.play(side, seed, episodes).means(), scenario.anchors
    values = results["mean_return"], *results["mean_return_interval"]
    value, *interval = ((each - floor) / (ceiling - floor) for each in values)
    labels = dict(zip(OF_SCENARIO, (scenario.name, scenario.part, floor, ceiling), strict=True))
    return labels | results | columns("score", (value, interval))


def overall(rows: Sequence[Row]) -> Row:
    """Return each part's mean, or None if it has no scenario, and `score = 1 - sum(1 - part)`.

    Scenarios that name no part make up a single one.
    """
    parts = {
        label["part"]: mean_of_estimates([(row["score"], row["score_interval"]) for row in own])
        for label, own in grouped(rows, ["part"])
    }
    result = columns("score", sum_of_estimates(list(parts.values()), plus=1 - len(parts)))
    for part in PARTS:
        result |= columns(part, parts.get(part, (None, None)))
    return result


def across_seeds(runs: list[Row], found: Sequence[Replicate] = ()) -> Row:
    """Sum up scored runs by their `name`. The results of a lone condition also stand at the top."""
    rows = [
        summarise(own, "score", by="name")[0] | conditions.lost_seeds(found, label["name"]) | _of_seeds(own)
        for label, own in grouped(runs, ["name"])
    ]
    alone = subset(rows[0], ("name", "seeds", *RESULTS)) if len(rows) == 1 else {}
    tables = {"conditions": rows, "differences": differences(rows), "runs": runs}
    return alone | tables | {"left_out": conditions.left_out(found)}


def _of_seeds(runs: list[Row]) -> Row:
    """Return one condition's results. A lone run has no spread of seeds, so it keeps its own intervals."""

    def means(rows: Sequence[Row], *names: str) -> Row:
        rows = [subset(run, [EVALUATION_SEED]) | row for run, row in zip(runs, rows, strict=True)]
        result: Row = {}
        for name in names:
            (summary,) = summarise(rows, name)
            result |= columns(name, (summary["mean"], summary["mean_interval"]))
        return result | _partners_met(rows)

    if len(runs) == 1:
        return subset(runs[0], RESULTS)
    scenarios = [
        subset(rows[0], OF_SCENARIO) | means(rows, "mean_return", "partner_return", "stags", "hares", "score")
        for rows in zip(*(run["scenarios"] for run in runs), strict=True)
    ]
    return means(runs, *SCORES) | {"scenarios": scenarios}


def _partners_met(rows: Sequence[Row]) -> Row:
    """Join the partners that the rows have met. That nobody was met is known only if all rows say so."""
    names = list(dict.fromkeys(name for row in rows for name in row[MET] or ()))
    return {MET: names if names or all(row[MET] is not None for row in rows) else None}
