"""Conditions side by side, with the seed as the unit: how they learnt, and how they play in the end."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import Boolean, ChoiceOrOwn, OrNone, Real, refuse_unknown, subset
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.conditions import Folders, Replicate
from jaxstaghunt.analysis.evaluation import METRIC_NAMES, evaluate
from jaxstaghunt.analysis.ledgers import Metric, name_of
from jaxstaghunt.analysis.players import Groups, blamed, greedy_run, in_other_game
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Row, differences, labelled, summarise
from jaxstaghunt.analysis.tables import PER_EPISODE, refuse_too_many
from jaxstaghunt.env import Env
from jaxstaghunt.game.build import game_params
from jaxstaghunt.runs.loading import load_run
from jaxstaghunt.runs.migrations import with_learner_return
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.runs.user_code import describe_rule

OF_RULES = "words", "gifts_given", "gifts_received", "turns_waiting"  # A game without the rule has None.
METRIC = ChoiceOrOwn((*METRIC_NAMES, *OF_RULES, "learner_return"), "a function", callable)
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
    plugins: Sequence[Source] | Plugins = (),
    groups: Groups = None,
    greedy: bool = False,
    per_episode: bool = False,
    **params: Any,
) -> Row:
    """Evaluate trained runs, and compare their conditions with 95 % intervals across seeds.

    A condition is a set of runs that differ only in their seeds.

    Args:
        folders: A run folder or a sweep folder, or a list of them.
        metric: The metric to compare: a name from `analysis.evaluate`, or a function of a `mappo.Turn`. By
            default it is `learner_return`, the mean return of the agents that are not partners, or
            `mean_return` if a run has partners in every seat.
        threshold: Also report the `share` of seeds whose metric is at least this.
        seed: The seed of the episodes.
        episodes: The number of episodes for each run.
        steps: Use the weights that `keep_weights_every` kept after this many steps, not the final ones.
        env: The id of a game for all runs to play. By default each plays its own.
        plugins: Modules or `.py` files that define the objects of your own that the runs need.
        groups: A label for each agent, by which groups are compared. By default the groups are the kinds.
        greedy: Let the learners take their most probable actions instead of sampling.
        per_episode: Add the table `per_episode`, with a row for each episode and agent.
        **params: Keywords of `jsh.make` that change the game.

    Returns:
        A dict with `provenance` and these tables:

        - `conditions`: a row of `analysis.summarise` for each condition.
        - `differences`: the `difference` of the means for each pair of conditions. A difference of rewards is
          None if the two games differ.
        - `runs`: the metrics of each run.
        - `left_out`: the runs that did not count, such as unfinished ones.
    """
    metric, threshold = OrNone(METRIC)("metric", metric), OrNone(Real())("threshold", threshold)
    found = conditions.replicates(folders, Plugins.of(plugins))
    trained = conditions.finished(found)
    metric, own = _metric_for(trained, metric)
    runs, envs, games, table = [], [], {}, list[Row]()
    if Boolean()(PER_EPISODE, per_episode):
        seats = (
            params.get("num_agents_to_spawn") or each.record.params["num_agents_to_spawn"] for each in trained
        )
        refuse_too_many(PER_EPISODE, EPISODES("episodes", episodes), sum(seats))
    for each, own_seed in progress.counted(
        "evaluating the runs", conditions.with_evaluation_seeds(trained, seed)
    ):
        run = load_run(each.folder.at(steps))
        with blamed(str(each.folder)):
            run = in_other_game(run, env, params)
        run = greedy_run(run) if Boolean()("greedy", greedy) else run
        sampling: Row = {"seed": own_seed, "episodes": episodes, PER_EPISODE: per_episode}
        report = evaluate(run.env, run, groups=groups, metrics=own, **sampling)
        labels = each.labels | {"name": each.name, EVALUATION_SEED: own_seed}
        table += [labelled(labels, row) for row in report.pop(PER_EPISODE, ())]
        runs.append(_row(each, report, own_seed))
        envs.append(run.env)
        games[each.name] = _rules_of(run.env)
    if not any(metric in row for row in runs):
        raise ValueError(f"metric is {metric}, and no run's game has the rule that gives it")
    names = dict.fromkeys(each.name for each in found)
    summaries = [_summary(found, name, runs, metric, threshold) for name in names]
    gaps = [
        _across_games(games, row) for row in differences([row for row in summaries if row["name"] in games])
    ]
    tables = {"conditions": summaries, "differences": gaps, "runs": runs}
    tables |= {PER_EPISODE: table} if per_episode else {}
    return tables | {"left_out": conditions.left_out(found)} | provenance(envs, seed)


def _metric_for(trained: Sequence[Replicate], metric: str | Metric | None) -> tuple[str, list[Metric]]:
    """Return the metric's name, and the metric itself if it is the user's."""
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


def _row(run: Replicate, report: Row, seed: int) -> Row:
    """Return a run's row, in which `learner_return` leaves out the seats that partners hold."""
    learners = [
        row for row in report["agents"] if row["agent"] not in run.record.partners and row["episodes"]
    ]
    returns, weights = ([row[name] for row in learners] for name in ("mean_return", "episodes"))
    of_learners = float(np.average(returns, weights=weights)) if learners else None
    results = {EVALUATION_SEED: seed, "status": run.status}
    results |= subset(report, report.keys() - {"agents", "rosters"})
    results["learner_return"] = of_learners if run.record.partners else report["mean_return"]
    return labelled(run.labels, results) | {"name": run.name}


def _summary(found: list[Replicate], name: str, runs: list[Row], metric: str, threshold: float | None) -> Row:
    """Return a condition's row, which it keeps even if it has lost all its seeds."""
    own = [{metric: None} | row for row in runs if row["name"] == name] or [{metric: None}]
    (summary,) = summarise(own, metric, threshold=threshold)
    condition = next(each.condition for each in found if each.name == name)
    return labelled({"name": name} | condition, summary | conditions.lost_seeds(found, name))


def _rules_of(env: Env) -> Row:
    """Return what makes a game. What agents see is no part of it, nor is a kind unless a rule may read it."""
    params = game_params(env.game) | {"rules": list(map(describe_rule, env.rules))}
    unnamed = [agent | {"kind": None} for agent in params["agent_config"]]
    return params if env.rules else params | {"agent_config": unnamed}


def _across_games(games: Mapping[str, Row], row: Row) -> Row:
    """Say how the games of two conditions differ, and blank a difference of rewards if they do."""
    unlike = conditions.differing([games[row["name"]], games[row["versus"]]])
    blanks = {name: None for name in row if "difference" in name and unlike and row["metric"] in OF_REWARDS}
    return row | blanks | {"games_differ_in": unlike}


def learning_curves(folders: Folders, metric: str = DEFAULT_METRIC) -> list[Row]:
    """Read a metric from the training logs of runs.

    Args:
        folders: A run folder or a sweep folder, or a list of them.
        metric: A logged metric's name. `learner_return` comes with `mean_return` beside it, and is replaced
            by that if no run has logged it.

    Returns:
        A row for each run and each update in which the metric has a value. It has the `run`, its condition,
        `seed`, `steps`, the metric, and the values of any tasks.
    """
    found = conditions.without_repeats(conditions.replicates(folders))
    logs = [_logged(each) for each in progress.counted("reading metrics", found)]
    beside = ["mean_return"] if metric == DEFAULT_METRIC else []
    if beside and all(row.get(metric) is None for rows in logs for row in rows):
        metric = "mean_return"
    logged = dict.fromkeys(name for rows in logs for row in rows[-1:] for name in row)
    refuse_unknown([metric], logged or [metric], "metric")
    shown = ["steps", metric, *beside, *(name for name in logged if name.startswith("task_"))]
    table = []
    for run, rows in zip(found, logs, strict=True):
        if not rows or metric not in rows[-1]:
            lacks = f"has no metric {metric}" if rows else "has not made an update yet"
            warnings.warn(f"{run.folder} {lacks}, so it is left out", stacklevel=2)
        table += [labelled(run.labels, subset(row, shown)) for row in rows if row.get(metric) is not None]
    return table


def _logged(run: Replicate) -> list[Row]:
    sizes, steps = run.record.sizes, run.folder.steps
    rows = run.folder.metrics(sizes.updates_in(steps or sizes.total_steps) if run.is_finished else None)
    return rows if run.record.partners else with_learner_return(rows)
