"""A scenario's scale: its two anchors, which are measured if it has none, and checked if a user gave them."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Sequence

from jaxstaghunt._core import progress
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.acting.scripted import TACTICS, Plain, Scripted
from jaxstaghunt.analysis.provenance import game_of
from jaxstaghunt.analysis.statistics import Row, columns
from jaxstaghunt.analysis.suites.scenarios import (
    CHOSEN,
    DEFAULT_SUITE,
    Scenario,
    Suite,
    SuiteSource,
    read_suite,
)
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.loading import built_in
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.runs.user_code import SHIPPED_RULES
from jaxstaghunt.training.policy import TrainedPolicy

ANCHOR_EPISODES = 2048
CHECK_EPISODES = 512  # As many as a score plays by default, so that the two share their programs.
MARGINS = 3  # Of the 95 % interval, which leaves room for an anchor that was measured on few episodes.
SLACK = 0.02  # Of the scale, for an anchor that was rounded.
ALWAYS_TRIED = 2  # The stag hunter and the hare hunter come first, and most often one of them is the best.


def anchors(
    suite: SuiteSource = DEFAULT_SUITE,
    *,
    seed: int = 0,
    episodes: int = ANCHOR_EPISODES,
    plugins: Sequence[Source] = (),
) -> list[Row]:
    """Measure each scenario's `random_return` and `best_return` anew, beside any that are frozen."""
    scenarios, episodes = read_suite(suite, Plugins(plugins)).scenarios, EPISODES("episodes", episodes)
    return [
        _measure(each, seed, episodes)
        | dict(itertools.zip_longest(("frozen_random", "frozen_best"), each.anchors))
        | {"anchors": stamp_of(each)}
        for each in progress.counted("measuring the anchors", scenarios)
    ]


def with_anchors(suite: Suite) -> list[Scenario]:
    """Return a suite's scenarios, each with anchors that fit it.

    A user's suite may have been edited since its anchors were measured, and so may a file that it names.
    """
    for scenario in progress.counted("checking the anchors", [] if suite.is_built_in else suite.scenarios):
        with scenario.entries.at("random_return"):
            _refuse_stale(scenario)
    return list(map(_anchored, progress.counted("measuring the anchors", suite.scenarios)))


def stamp_of(scenario: Scenario) -> str | None:
    """Return a digest of all that the anchors depend on, or None if that includes a user's code.

    The game is taken as its differences from the default one, so that a new parameter changes no stamp.
    """
    env, partners = scenario.env, list(map(_identity, scenario.partners))
    game = game_of(dataclasses.replace(env, id=DEFAULT_ID))["params"]
    has_own_rules = any(type(rule) not in SHIPPED_RULES.values() for rule in env.rules)
    if None in partners or has_own_rules or not isinstance(game.get("observation", ""), str):
        return None
    text = json.dumps([game, scenario.focal, sorted(map(str, partners))], sort_keys=True)
    return f"for-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def _identity(partner: Policy) -> str | None:
    if isinstance(partner, Scripted | Plain):
        return partner.__name__
    if not isinstance(partner, TrainedPolicy):
        return None
    return weights.digest(fetched(named_leaves(partner.weights.actor)))


def _measure(scenario: Scenario, seed: int, episodes: int) -> Row:
    """Measure both anchors. The best player is chosen on other episodes, or its luck would count."""
    with progress.stage("", 3) as stage:
        trial, few = dataclasses.replace(scenario, number=-1 - scenario.number), max(episodes // 4, 2)
        tried = {
            name: trial.play(built_in(name), seed, few).means() for name in progress.counted("", TACTICS)
        }
        best = max(tried, key=lambda name: tried[name]["mean_return"])
        row: Row = {"scenario": scenario.name, "best_player": best}
        for column, name in {"random_return": "random", "best_return": best}.items():
            stage.done += 1
            row |= columns(column, scenario.play(built_in(name), seed, episodes).estimate("mean_return"))
    return row


def _anchored(scenario: Scenario) -> Scenario:
    """Measure a scenario's anchors if it has none. No caller's seed moves them."""
    if scenario.anchors:
        return scenario
    row = _measure(scenario, 0, ANCHOR_EPISODES)
    if row["best_return_interval"][0] <= row["random_return_interval"][1]:
        raise ValueError(
            f"the scenario {scenario.name} has no scale, since no scripted player clearly beats random; "
            "give it a random_return and a best_return"
        )
    return dataclasses.replace(scenario, anchors=(row["random_return"], row["best_return"]))


def _refuse_stale(scenario: Scenario) -> None:
    """Check given anchors: by their stamp, which is exact, or else by measuring them again roughly."""
    if not scenario.anchors or scenario.stamp == CHOSEN:
        return
    if scenario.stamp:
        if scenario.stamp != stamp_of(scenario):
            raise _stale(scenario, f"these or focal have changed since the stamp {scenario.stamp} was made")
        return
    zero, one = scenario.anchors
    if zero % 0.5:  # A measurement seldom comes to a whole or a half number, so such an anchor was chosen.
        found, tolerance = _rough_return(scenario, "random")
        if abs(found - zero) > tolerance:
            raise _stale(scenario, f"random_return is {zero:g}, but random gets {found:.4g}")
    if one % 0.5:
        name, found, tolerance = _best_so_far(scenario, one)
        if abs(found - one) > tolerance:
            finding = f"best_return is {one:g}, but {name}, the best one tried, gets {found:.4g}"
            raise _stale(scenario, finding)


def _best_so_far(scenario: Scenario, anchor: float) -> tuple[str, float, float]:
    """Try the scripted players until one reaches the anchor, and return the best with its rough return."""
    tried: dict[str, tuple[float, float]] = {}
    for name in progress.counted("", TACTICS):
        tried[name] = _rough_return(scenario, name)
        best = max(tried, key=tried.__getitem__)
        if len(tried) >= ALWAYS_TRIED and sum(tried[best]) >= anchor:
            break
    return best, *tried[best]


def _rough_return(scenario: Scenario, name: str) -> tuple[float, float]:
    """Return what a built-in player earns in the focal seats, and how far from that a true anchor may lie."""
    row, (zero, one) = scenario.play(built_in(name), 0, CHECK_EPISODES).means(), scenario.anchors
    low, high = row["mean_return_interval"]
    return row["mean_return"], MARGINS * (high - low) / 2 + SLACK * (one - zero)


def _stale(scenario: Scenario, finding: str) -> ValueError:
    return ValueError(
        f"the anchors of {scenario.name} do not fit its game and partners: {finding}. Measure them again "
        "with the command anchors, or leave them out; for a scale of your own, write `anchors: chosen`"
    )
