"""One number for how a policy fares among partners that it did not choose."""

import itertools
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from jaxstaghunt import progress
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.comparisons import difference_between
from jaxstaghunt.analysis.players import Player, found, with_own_encoder
from jaxstaghunt.analysis.statistics import Row, columns, grouped, mean_with_interval, summarise
from jaxstaghunt.analysis.suites import reading
from jaxstaghunt.analysis.suites.reading import DEFAULT_SUITE, Suite, read_suite
from jaxstaghunt.analysis.suites.scenarios import ANCHOR_EPISODES, anchored, measured_anchors, scored
from jaxstaghunt.options import SEED, complaint, take
from jaxstaghunt.policies.batches import EPISODES
from jaxstaghunt.policies.interface import Policy, as_policy
from jaxstaghunt.runs.formats import is_sweep
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.training.partners import as_list, seats_without_learner
from jaxstaghunt.training.policy import TrainedPolicy

SCORE_EPISODES = 512
RESULTS = ("score", "score_interval", "scenarios")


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
    their `differences`, and the `runs`.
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
    labels, entrants = zip(*_entrants(players, plugins, steps), strict=True)
    seated = [_in_each_scenario(suite, *each) for each in zip(labels, entrants, strict=True)]
    scenarios = list(map(anchored, progress.counted("measuring the anchors", suite.scenarios)))
    runs = []
    for label, policies in progress.counted("scoring", list(zip(labels, seated, strict=True))):
        pairs = progress.counted("", list(zip(scenarios, policies, strict=True)))
        runs.append(
            label | _overall([scored(scenario, policy, seed, episodes) for scenario, policy in pairs])
        )
    head = {"suite": suite.name, "episodes": episodes}
    return head | (across_seeds(runs) if _is_several(players) else take(runs[0], ("name", *RESULTS)))


def _is_several(players: Any) -> bool:
    is_list = isinstance(players, list) or type(players) is tuple
    return is_list or (isinstance(players, str | os.PathLike) and is_sweep(Path(players)))


def _entrants(players: Any, plugins: Plugins, steps: int | None) -> list[tuple[Row, Player]]:
    """Each with its labels. Runs that differ only in their seed have one name."""
    listed = as_list(players)
    are_words = bool(listed) and all(isinstance(each, str | os.PathLike) for each in listed)
    if _is_several(players) and not are_words:
        raise TypeError(complaint("policy", "one policy, or a list of folders and names", players))
    folders = [Path(each) for each in listed if are_words and Path(each).is_dir()]
    if steps is not None and not folders:
        raise ValueError("steps needs a run folder")
    if not are_words:
        return [({"name": getattr(players, "__name__", "policy")}, players)]
    if not _is_several(players):
        return [({"name": str(players)}, found(str(players), plugins, steps))]
    members = conditions.trained_members(folders) if folders else []
    names = [str(each) for each in dict.fromkeys(listed) if Path(each) not in folders]
    for name in {member.name for member in members}.intersection(names):
        raise ValueError(f"{name} names both a player and a condition; score them one at a time")
    return [
        *((each.labels | {"name": each.name}, found(str(each.folder), plugins, steps)) for each in members),
        *(({"name": name}, found(name, plugins)) for name in names),
    ]


def _in_each_scenario(suite: Suite, label: Row, player: Player) -> list[Policy]:
    name, policy = label.get("run") or label["name"], player.policy if isinstance(player, Run) else player
    if (
        isinstance(policy, TrainedPolicy)
        and seats_without_learner(policy.partners)
        and not policy.fits_any_roster
    ):
        warnings.warn(
            f"{name} is scored in every seat, but never learnt in {seats_without_learner(policy.partners)}, "
            "whose ids are new to it; train it with net_neighbours, or with self among the partners",
            stacklevel=2,
        )
    policy = as_policy(policy)
    return [with_own_encoder(scenario.env, name, policy) for scenario in suite.scenarios]


def _overall(scenarios: list[Row]) -> Row:
    """The scenarios' errors are independent, so their margins add in squares."""
    mean = fmean(row["score"] for row in scenarios)
    margin = math.hypot(*(row["score_interval"][1] - row["score"] for row in scenarios)) / len(scenarios)
    return columns("score", (mean, [mean - margin, mean + margin])) | {"scenarios": scenarios}


def across_seeds(runs: list[Row]) -> Row:
    """A lone condition's results also stand at the top, where those of a lone policy would."""
    summaries, groups = summarise(runs, "score", by="name"), grouped(runs, ["name"])
    rows = [summary | _of_seeds(own) for summary, (_, own) in zip(summaries, groups, strict=True)]
    differences = [difference_between(later, earlier) for earlier, later in itertools.combinations(rows, 2)]
    alone = take(rows[0], ("name", "seeds", *RESULTS)) if len(rows) == 1 else {}
    return alone | {"conditions": rows, "differences": differences, "runs": runs}


def _of_seeds(runs: list[Row]) -> Row:
    """One run has no spread of seeds, so it keeps the intervals of its episodes."""

    def means(rows: Sequence[Row], *names: str) -> Row:
        estimates = (columns(name, mean_with_interval([row[name] for row in rows])) for name in names)
        return {key: value for each in estimates for key, value in each.items()}

    if len(runs) == 1:
        return take(runs[0], RESULTS)
    scenarios = [
        {"scenario": rows[0]["scenario"]} | means(rows, "mean_return", "partner_return", "score")
        for rows in zip(*(run["scenarios"] for run in runs), strict=True)
    ]
    return means(runs, "score") | {"scenarios": scenarios}
