"""Conditions side by side, with the seed as the unit: how they learnt, and how they play in the end."""

import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import ChoiceOrOwn, OrNone, Real, refuse_unknown, subset
from jaxstaghunt.acting.play import DEFAULT_EPISODES
from jaxstaghunt.analysis import conditions, metrics, statistics
from jaxstaghunt.analysis.conditions import Folders, Member
from jaxstaghunt.analysis.evaluation import evaluate
from jaxstaghunt.analysis.intergroup import Groups
from jaxstaghunt.analysis.own_metrics import Metric, name_of
from jaxstaghunt.analysis.players import changed
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Row, columns, labelled, summarise
from jaxstaghunt.env import Env
from jaxstaghunt.game.build import game_params
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import load_run
from jaxstaghunt.runs.migrations import with_learner_return
from jaxstaghunt.runs.players import Player
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.runs.user_code import describe_rule

METRIC = ChoiceOrOwn((*metrics.NAMES, "learner_return"), "a function", callable)
DEFAULT_METRIC = "learner_return"
# These are counted in a game's rewards, so those of two games are not on one scale.
OF_REWARDS = ("learner_return", "mean_return", "efficiency", "shares_given", "shares_received", "costs")


def compare(
    folders: Folders,
    metric: str | Metric | None = None,
    *,
    threshold: float | None = None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    steps: int | None = None,
    env: str | None = None,
    plugins: Sequence[Source] = (),
    groups: Groups = None,
    **params: Any,
) -> Row:
    """Evaluate the runs in run and sweep folders. Gives `conditions`, their `differences`, and the `runs`.

    The `metric` is `learner_return` by default. Each run plays its own game, changed by any `params`, or
    replaced by that of the id `env`. The runs that did not count are `left_out`.
    """

    def seated(folder: RunFolder) -> tuple[Env, Player]:
        run = changed(load_run(folder.at(steps)), env, params)
        return run.env, run

    folders = conditions.opened(folders, Plugins(plugins))
    return compared(folders, seated, metric, threshold, seed=seed, episodes=episodes, groups=groups)


def compared(
    folders: Folders,
    seated: Callable[[RunFolder], tuple[Env, Player]],
    metric: str | Metric | None,
    threshold: float | None,
    seed: int = 0,
    **options: Any,
) -> Row:
    """`seated` gives a run folder's game and player, and `options` go to `evaluate`."""
    metric, threshold = OrNone(METRIC)("metric", metric), OrNone(Real())("threshold", threshold)
    found = conditions.listed(folders)
    trained = conditions.finished(found)
    metric, own = _metric_for(trained, metric)
    runs, envs, games = [], [], {}
    seeds = conditions.evaluation_seeds(trained, seed)
    for member, own_seed in progress.counted("evaluating the runs", list(zip(trained, seeds, strict=True))):
        env, player = seated(member.folder)
        runs.append(_row(member, evaluate(env, player, seed=own_seed, metrics=own, **options), own_seed))
        envs.append(env)
        games[member.name] = _rules_of(env)
    summaries = [
        _summary(found, name, runs, metric, threshold) for name in dict.fromkeys(each.name for each in found)
    ]
    pairs = itertools.combinations((row for row in summaries if row["name"] in games), 2)
    differences = [_difference_across(games, later, earlier) for earlier, later in pairs]
    tables = {"conditions": summaries, "differences": differences, "runs": runs}
    return tables | {"left_out": conditions.left_out(found)} | provenance(envs, seed)


def _metric_for(trained: Sequence[Member], metric: str | Metric | None) -> tuple[str, list[Metric]]:
    """Its name, and itself if it is the user's. Where every seat has a pool, none is the learners' own."""
    if callable(metric):
        if (name := name_of(metric)) in (DEFAULT_METRIC, EVALUATION_SEED, "status"):
            raise ValueError(
                f"metric cannot have the name {name}, since the report has such a column already"
            )
        return name, [metric]
    shared = [each.folder for each in trained if len(each.record.partners) == len(each.record.kinds)]
    if shared and metric == DEFAULT_METRIC:
        raise ValueError(f"{shared[0]} has partners in every seat, so it has no {metric}; take mean_return")
    return metric or ("mean_return" if shared else DEFAULT_METRIC), []


def _row(member: Member, report: Row, seed: int) -> Row:
    """`learner_return` leaves out the seats that partners hold."""
    learners = [r for r in report["agents"] if r["agent"] not in member.record.partners and r["episodes"]]
    returns, weights = ([row[name] for row in learners] for name in ("mean_return", "episodes"))
    of_learners = float(np.average(returns, weights=weights)) if learners else None
    results = {EVALUATION_SEED: seed, "status": member.status}
    results |= subset(report, report.keys() - {"agents", "rosters"})
    results["learner_return"] = of_learners if member.record.partners else report["mean_return"]
    return labelled(member.labels, results) | {"name": member.name}


def _summary(
    found: Sequence[Member], name: str, runs: list[Row], metric: str, threshold: float | None
) -> Row:
    """A condition that has lost all its seeds keeps its row."""
    own = [row for row in runs if row["name"] == name] or [{metric: None}]
    (summary,) = summarise(own, metric, threshold=threshold)
    condition = next(member.condition for member in found if member.name == name)
    return labelled({"name": name} | condition, summary | conditions.losses(found, name))


def _rules_of(env: Env) -> Row:
    """What agents see is no part of the game, and neither is a kind, unless a rule might read it."""
    params = game_params(env.game) | {"rules": list(map(describe_rule, env.rules))}
    unnamed = [agent | {"kind": None} for agent in params["agent_config"]]
    return params if env.rules else params | {"agent_config": unnamed}


def _difference_across(games: Mapping[str, Row], condition: Row, other: Row) -> Row:
    row = difference_between(condition, other)
    unlike = conditions.differing([games[condition["name"]], games[other["name"]]])
    if unlike and row["metric"] in OF_REWARDS:
        row |= {name: None for name in row if "difference" in name}
    return row | {"games_differ_in": unlike}


def learning_curves(folders: Folders, metric: str = DEFAULT_METRIC) -> list[Row]:
    """A row for each update of each run in which the `metric` has a value, with any task beside it.

    `learner_return` has `mean_return` beside it, and only that if no run has logged the learners' own.
    """
    found = conditions.members(folders)
    logs = [_logged(each) for each in progress.counted("reading metrics", found)]
    beside = ["mean_return"] if metric == DEFAULT_METRIC else []
    if beside and all(row.get(metric) is None for rows in logs for row in rows):
        metric = "mean_return"
    logged = dict.fromkeys(name for rows in logs for row in rows[-1:] for name in row)
    refuse_unknown([metric], logged or [metric], "metric")
    shown = ["steps", metric, *beside, *(name for name in logged if name.startswith("task_"))]
    table = []
    for member, rows in zip(found, logs, strict=True):
        if not rows or metric not in rows[-1]:
            lacks = f"has no metric {metric}" if rows else "has not made an update yet"
            warnings.warn(f"{member.folder} {lacks}, so it is left out", stacklevel=2)
        table += [labelled(member.labels, subset(row, shown)) for row in rows if row.get(metric) is not None]
    return table


def _logged(member: Member) -> list[Row]:
    sizes, steps = member.record.sizes, member.folder.steps
    rows = member.folder.metrics(sizes.updates_in(steps or sizes.total_steps) if member.is_finished else None)
    return rows if member.record.partners else with_learner_return(rows)


def difference_between(condition: Mapping[str, Any], other: Mapping[str, Any]) -> Row:
    values, metric = (condition["values"], other["values"]), condition["metric"]
    low, high = statistics.bounds_of(metric, np.concatenate(values))
    difference, interval = statistics.difference_with_interval(*values)
    if difference is not None and interval:
        downs, ups = zip(
            statistics.margins((difference, interval)),
            _unspread(condition),
            _unspread(other)[::-1],
            strict=True,
        )
        interval = [difference - math.hypot(*downs), difference + math.hypot(*ups)]
    estimate = statistics.within((low - high, high - low), (difference, interval))
    row = {"name": condition["name"], "versus": other["name"], "metric": metric} | columns(
        "difference", estimate
    )
    if "threshold" in condition:
        successes = (np.greater_equal(each, condition["threshold"]) for each in values)
        row |= columns("share_difference", statistics.share_difference_with_interval(*successes))
    return row


def _unspread(summary: Mapping[str, Any]) -> tuple[float, float]:
    """The margins of a condition whose seeds all agree. Welch's interval takes its mean to be exact."""
    agree = np.ptp(summary["values"]) == 0
    return statistics.margins((summary["mean"], summary["mean_interval"] if agree else None))
