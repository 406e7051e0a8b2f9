"""A scenario's scale: its two anchors, which are measured if it has none, and checked if a user gave them."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Sequence

from jaxstaghunt._core import progress
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import subset
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.acting.switching import Switching
from jaxstaghunt.analysis.provenance import game_of
from jaxstaghunt.analysis.statistics import Row, columns
from jaxstaghunt.analysis.suites.scenarios import (
    ANCHORS,
    CHOSEN,
    DEFAULT_SUITE,
    FROM_RANDOM,
    Scenario,
    Suite,
    SuiteSource,
    read_suite,
)
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.players import Found, as_one_policy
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
    """Measure the floor and the ceiling of each scenario in a suite: the returns that score 0 and 1.

    Args:
        suite: A built-in suite's name, the path of a suite file, or a dict with a file's contents.
        seed: The seed of the episodes.
        episodes: The number of episodes for each anchor.
        plugins: Modules or `.py` files that define the objects of your own that the suite names.

    Returns:
        A row for each `scenario`, with `floor` and `ceiling` and their intervals, and the `best_player`.
        Beside them are the suite's own `frozen_floor` and `frozen_ceiling`, and `anchors`, a digest of what
        the anchors depend on. If all floors are random play, the columns are `random_return`, `best_return`,
        `frozen_random` and `frozen_best`.
    """
    suite, episodes = read_suite(suite, Plugins(plugins)), EPISODES("episodes", episodes)
    names = anchor_names(suite)
    return [
        _measure(each, seed, episodes, names)
        | dict(itertools.zip_longest(map(frozen_name, names), each.anchors))
        | {"anchors": stamp_of(each)}
        for each in progress.counted("measuring the anchors", suite.scenarios)
    ]


def anchor_names(suite: Suite) -> tuple[str, str]:
    return ANCHORS if any(each.anchor_names == ANCHORS for each in suite.scenarios) else FROM_RANDOM


def frozen_name(anchor: str) -> str:
    return f"frozen_{anchor.removesuffix('_return')}"


def with_anchors(suite: Suite) -> list[Scenario]:
    """Return a suite's scenarios, each with anchors that fit it.

    A user's suite may have been edited since its anchors were measured, and so may a file that it names.
    """
    for scenario in progress.counted("checking the anchors", [] if suite.is_built_in else suite.scenarios):
        with scenario.entries.at(scenario.anchor_names[0]):
            _refuse_stale(scenario)
    return list(map(_anchored, progress.counted("measuring the anchors", suite.scenarios)))


def stamp_of(scenario: Scenario) -> str | None:
    """Return a digest of all that the anchors depend on, or None if that includes a user's code.

    The game is taken as its differences from the default one, so that a new parameter changes no stamp.
    """
    env, partners = scenario.env, list(map(_identity, scenario.partners))
    named = {"floor_player": [scenario.floor_player], "ceiling_players": list(scenario.ceiling_players)}
    measurers = [
        [key, *(_identity(as_one_policy(player)) for _, player in players)]
        for key, players in subset(named, scenario.entries).items()
    ]
    game = game_of(dataclasses.replace(env, id=DEFAULT_ID))["params"]
    has_own_rules = any(type(rule) not in SHIPPED_RULES.values() for rule in env.rules)
    has_own_players = None in itertools.chain(partners, *measurers)
    if has_own_players or has_own_rules or not isinstance(game.get("observation", ""), str):
        return None
    text = json.dumps([game, scenario.focal, sorted(map(str, partners)), *measurers], sort_keys=True)
    return f"for-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def _identity(player: Policy) -> str | None:
    if isinstance(player, Scripted | Plain):
        return player.__name__
    if isinstance(player, TrainedPolicy):
        return weights.digest(fetched(named_leaves(player.weights.actor)))
    if isinstance(player, Pool):
        return str(list(map(_identity, player.members)))
    if isinstance(player, Switching):  # One of a user's is wrapped, so this one is ours.
        numbers = weights.digest(fetched(named_leaves(player.script)))
        return str([numbers, _identity(player.stags), _identity(player.hares)])
    return None


def _earned(scenario: Scenario, named: tuple[str, Found], seed: int, episodes: int) -> tuple[float, list]:
    name, player = named
    side = scenario.side_of(name, as_one_policy(player))
    row = scenario.play(side, seed, episodes)[0].means()
    return row["mean_return"], row["mean_return_interval"]


def _measure(scenario: Scenario, seed: int, episodes: int, names: tuple[str, str] = ANCHORS) -> Row:
    """Measure both anchors. The best player is chosen on other episodes, or its luck would count."""
    with progress.stage("", 3) as stage:
        trial, few = dataclasses.replace(scenario, number=-1 - scenario.number), max(episodes // 4, 2)
        best, *rivals = scenario.ceiling_players
        if rivals:
            tried = progress.counted("", scenario.ceiling_players)
            best = max(tried, key=lambda player: _earned(trial, player, seed, few)[0])
        row: Row = {"scenario": scenario.name, "best_player": best[0]}
        for column, player in zip(names, (scenario.floor_player, best), strict=True):
            stage.done += 1
            row |= columns(column, _earned(scenario, player, seed, episodes))
    return row


def _anchored(scenario: Scenario) -> Scenario:
    """Measure a scenario's anchors if it has none. No caller's seed moves them."""
    if scenario.anchors:
        return scenario
    row, (floor, ceiling) = _measure(scenario, 0, ANCHOR_EPISODES), scenario.anchor_names
    if row["ceiling_interval"][0] <= row["floor_interval"][1]:
        nobody = "no ceiling player" if "ceiling_players" in scenario.entries else "no scripted player"
        raise ValueError(
            f"the scenario {scenario.name} has no scale, since {nobody} clearly beats "
            f"{scenario.floor_player[0]}; give it a {floor} and a {ceiling}"
        )
    return dataclasses.replace(scenario, anchors=(row["floor"], row["ceiling"]))


def _refuse_stale(scenario: Scenario) -> None:
    """Check given anchors: by their stamp, which is exact, or else by measuring them again roughly."""
    if not scenario.anchors or scenario.stamp == CHOSEN:
        return
    if scenario.stamp:
        if scenario.stamp != stamp_of(scenario):
            raise _stale(scenario, f"these or focal have changed since the stamp {scenario.stamp} was made")
        return
    (zero, one), (floor, ceiling) = scenario.anchors, scenario.anchor_names
    if zero % 0.5:  # A measurement seldom comes to a whole or a half number, so such an anchor was chosen.
        found, tolerance = _rough_return(scenario, scenario.floor_player)
        if abs(found - zero) > tolerance:
            raise _stale(scenario, f"{floor} is {zero:g}, but {scenario.floor_player[0]} gets {found:.4g}")
    if one % 0.5:
        found, tolerance, name = _best_so_far(scenario, one)
        if abs(found - one) > tolerance:
            raise _stale(scenario, f"{ceiling} is {one:g}, but {name}, the best one tried, gets {found:.4g}")


def _best_so_far(scenario: Scenario, anchor: float) -> tuple[float, float, str]:
    """Try the ceiling's players until one reaches the anchor. Return the best's rough return and name."""
    tried: list[tuple[float, float, str]] = []
    for player in progress.counted("", scenario.ceiling_players):
        tried.append((*_rough_return(scenario, player), player[0]))
        found, tolerance, _ = max(tried)
        if len(tried) >= ALWAYS_TRIED and found + tolerance >= anchor:
            break
    return max(tried)


def _rough_return(scenario: Scenario, player: tuple[str, Found]) -> tuple[float, float]:
    """Return what a player earns in the focal seats, and how far from that a true anchor may lie."""
    (found, (low, high)), (zero, one) = _earned(scenario, player, 0, CHECK_EPISODES), scenario.anchors
    return found, MARGINS * (high - low) / 2 + SLACK * (one - zero)


def _stale(scenario: Scenario, finding: str) -> ValueError:
    return ValueError(
        f"the anchors of {scenario.name} do not fit its game and partners: {finding}. Measure them again "
        "with the command anchors, or leave them out; for a scale of your own, write `anchors: chosen`"
    )
