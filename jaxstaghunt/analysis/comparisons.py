"""Conditions side by side, with the seed as the unit: how they learnt, and how they play in the end."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxstaghunt import progress
from jaxstaghunt.analysis import metrics, statistics
from jaxstaghunt.analysis.conditions import Folders, Member, members, trained_members
from jaxstaghunt.analysis.evaluation import evaluate
from jaxstaghunt.analysis.intergroup import Groups
from jaxstaghunt.analysis.own_metrics import Metric, name_of
from jaxstaghunt.analysis.players import Player, changed
from jaxstaghunt.analysis.statistics import Row, columns, summarise
from jaxstaghunt.env import Env
from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.options import ChoiceOrOwn, OrNone, Real, refuse_unknown, take
from jaxstaghunt.policies.batches import DEFAULT_EPISODES
from jaxstaghunt.runs import loading
from jaxstaghunt.runs.metrics import read as read_metrics
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.training.setup import Setup

METRIC = ChoiceOrOwn((*metrics.NAMES, "learner_return"), "a function", callable)


def compare(
    folders: Folders,
    metric: str | Metric = "mean_return",
    *,
    threshold: float | None = None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    steps: int | None = None,
    env: str | None = None,
    plugins: Sequence[Source] = (),
    groups: Groups = None,
    **params: Any,
) -> dict[str, list[Row]]:
    """Evaluate the runs in run and sweep folders. Gives `conditions`, their `differences`, and the `runs`.

    Each run plays its own game, changed by any `params`, or replaced by that of the id `env`.
    """
    metric, threshold = METRIC("metric", metric), OrNone(Real())("threshold", threshold)
    found, imported, rows = trained_members(folders), Plugins(plugins), []
    for member in progress.counted("evaluating the runs", found):
        run = changed(loading.load(member.folder, LEARNERS, steps, {}, imported), env, params)
        rows.append(evaluated(member, run.env, run, metric, seed=seed, episodes=episodes, groups=groups))
    return compared(found, rows, metric, threshold)


def evaluated(member: Member, env: Env, player: Player, metric: str | Metric, **options: Any) -> Row:
    """`learner_return` leaves out the seats that partners hold."""
    report = evaluate(env, player, metrics=[metric] if callable(metric) else [], **options)
    partners = member.record["hyperparameters"]["partners"]
    learners = [row for row in report["agents"] if str(row["agent"]) not in partners and row["episodes"]]
    returns, weights = ([row[name] for row in learners] for name in ("mean_return", "episodes"))
    learner_return = float(np.average(returns, weights=weights)) if learners else None
    overall = take(report, report.keys() - {"agents", "rosters"})
    return member.labels | overall | {"learner_return": learner_return}


def compared(
    found: Sequence[Member], rows: Sequence[Row], metric: str | Metric, threshold: float | None
) -> dict[str, list[Row]]:
    named = [row | {"name": member.name} for member, row in zip(found, rows, strict=True)]
    by = list(dict.fromkeys(["name", *found[0].condition]))
    conditions = summarise(named, name_of(metric) if callable(metric) else metric, by=by, threshold=threshold)
    differences = [
        difference_between(later, earlier) for earlier, later in itertools.combinations(conditions, 2)
    ]
    return {"conditions": conditions, "differences": differences, "runs": named}


def learning_curves(folders: Folders, metric: str = "mean_return") -> list[Row]:
    """A row for each update of each run in which the `metric` has a value, with any task beside it."""
    found = members(folders)
    logs = [
        read_metrics(each.folder, _num_updates(each) if each.is_finished else None)
        for each in progress.counted("reading metrics", found)
    ]
    logged = dict.fromkeys(name for rows in logs for row in rows[-1:] for name in row)
    refuse_unknown([metric], logged or [metric], "metric")
    table = []
    for member, rows in zip(found, logs, strict=True):
        if not rows or metric not in rows[-1]:
            lacks = f"has no metric {metric}" if rows else "has not made an update yet"
            warnings.warn(f"{member.folder} {lacks}, so it is left out", stacklevel=2)
        shown = ["steps", metric, *(name for row in rows[-1:] for name in row if name.startswith("task_"))]
        table += [member.labels | take(row, shown) for row in rows if row.get(metric) is not None]
    return table


def _num_updates(member: Member) -> int:
    sizes = take(member.record["hyperparameters"], ("total_steps", "num_envs", "rollout_length"))
    return Setup(**sizes).num_updates


def difference_between(condition: Mapping[str, Any], other: Mapping[str, Any]) -> Row:
    values, metric = (condition["values"], other["values"]), condition["metric"]
    low, high = statistics.bounds_of(metric, np.concatenate(values))
    estimate = statistics.within((low - high, high - low), statistics.difference_with_interval(*values))
    row = {"name": condition["name"], "versus": other["name"], "metric": metric} | columns(
        "difference", estimate
    )
    if "threshold" in condition:
        successes = (np.greater_equal(each, condition["threshold"]) for each in values)
        row |= columns("share_difference", statistics.share_difference_with_interval(*successes))
    return row
