"""Whether the anchors that a user's suite gives are still those of its scenario."""

import dataclasses
import hashlib
import json
import re
from typing import Any

from jaxstaghunt._core import progress
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import complaint
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.scripted import TACTICS, Plain, Scripted
from jaxstaghunt.analysis.provenance import game_of
from jaxstaghunt.analysis.suites.scenarios import Scenario, scored
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.loading import built_in
from jaxstaghunt.runs.user_code import SHIPPED_RULES
from jaxstaghunt.training.policy import TrainedPolicy

CHOSEN = "chosen"
EPISODES = 512  # As many as a score plays by default, so that the two share their programs.
MARGINS = 3  # Of the 95 % interval, which leaves room for an anchor that was measured on few episodes.
SLACK = 0.02  # Of the scale, for an anchor that was rounded.
ALWAYS_TRIED = 2  # The stag hunter and the hare hunter come first, and most often one of them is the best.


def read_origin(value: Any) -> str | None:
    """A scenario's key `anchors`: a stamp, `chosen`, or nothing."""
    if value is None:
        return None
    if not re.fullmatch(rf"{CHOSEN}|for-[\da-f]{{10}}", word := str(value).lower()):
        raise ValueError(complaint("anchors", f"{CHOSEN}, or the stamp that the command anchors gave", value))
    return word


def stamp_of(scenario: Scenario) -> str | None:
    """A digest of all that the anchors depend on, or None if that includes a user's code.

    The game is taken as its differences from the default one, so that a new parameter changes no stamp.
    """
    env, partners = scenario.env, list(map(_identity, scenario.partners))
    game = game_of(dataclasses.replace(env, id=DEFAULT_ID))["params"]
    has_own_rules = any(type(rule) not in SHIPPED_RULES.values() for rule in env.rules)
    if None in partners or has_own_rules or not isinstance(game.get("observation", ""), str):
        return None
    text = json.dumps([game, scenario.focal, sorted(map(str, partners))], sort_keys=True)
    return f"for-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


def refuse_stale(scenario: Scenario, origin: str | None) -> None:
    """A stamp tells at once and exactly. Without one, the anchors are measured again, roughly."""
    if not scenario.anchors or origin == CHOSEN:
        return
    if origin is None:
        _refuse_mismeasured(scenario)
    elif origin != stamp_of(scenario):
        raise _stale(scenario, f"these or focal have changed since the stamp {origin} was made")


def _identity(partner: Policy) -> str | None:
    if isinstance(partner, Scripted | Plain):
        return partner.__name__
    if not isinstance(partner, TrainedPolicy):
        return None
    return weights.digest(fetched(named_leaves(partner.weights.actor)))


def _refuse_mismeasured(scenario: Scenario) -> None:
    """A measurement seldom comes to a whole or a half number, so such an anchor is taken as chosen."""
    zero, one = scenario.anchors
    if zero % 0.5:
        found, tolerance = _measured(scenario, "random")
        if abs(found - zero) > tolerance:
            raise _stale(scenario, f"random_return is {zero:g}, but random gets {found:.4g}")
    if one % 0.5:
        name, found, tolerance = _best_so_far(scenario, one)
        if abs(found - one) > tolerance:
            raise _stale(
                scenario, f"best_return is {one:g}, but {name}, the best one tried, gets {found:.4g}"
            )


def _best_so_far(scenario: Scenario, anchor: float) -> tuple[str, float, float]:
    """The scripted players are tried until one reaches the anchor."""
    tried: dict[str, tuple[float, float]] = {}
    for name in progress.counted("", TACTICS):
        tried[name] = _measured(scenario, name)
        best = max(tried, key=tried.__getitem__)
        if len(tried) >= ALWAYS_TRIED and sum(tried[best]) >= anchor:
            break
    return best, *tried[best]


def _measured(scenario: Scenario, name: str) -> tuple[float, float]:
    """That player's return in the focal seats, and how far from it a true anchor may lie."""
    row, (zero, one) = scored(scenario, built_in(name), 0, EPISODES), scenario.anchors
    low, high = row["mean_return_interval"]
    return row["mean_return"], MARGINS * (high - low) / 2 + SLACK * (one - zero)


def _stale(scenario: Scenario, finding: str) -> ValueError:
    return ValueError(
        f"the anchors of {scenario.name} do not fit its game and partners: {finding}. Measure them again "
        "with the command anchors, or leave them out; for a scale of your own, write `anchors: chosen`"
    )
