"""A scenario: a game, how many seats are focal, and a pool for the others. And the scale of its score."""

import dataclasses

import numpy as np

from jaxstaghunt._core import progress
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import Numbers, in_batches
from jaxstaghunt.acting.scripted import TACTICS
from jaxstaghunt.analysis.matches import Team, play_matches
from jaxstaghunt.analysis.moments import Moments
from jaxstaghunt.analysis.statistics import Row, columns
from jaxstaghunt.env import Env
from jaxstaghunt.runs.loading import built_in

ANCHOR_EPISODES = 2048


@dataclasses.dataclass(frozen=True)
class Scenario:
    name: str
    number: int  # Its place in the suite. Each place has episodes of its own, so that errors are independent.
    env: Env
    focal: int
    partners: tuple[Policy, ...]
    anchors: tuple[float, ...] = ()  # The returns that score 0 and 1, once they are known.


def scored(scenario: Scenario, policy: Policy | Team, seed: int, episodes: int) -> Row:
    """The focal return per head, that of the partners, and the first on the scale of the anchors."""
    returns = _returns(scenario, policy, seed, episodes).means()
    zero, one = scenario.anchors
    values = returns["mean_return"], *returns["mean_return_interval"]
    score, *interval = ((value - zero) / (one - zero) for value in values)
    return {"scenario": scenario.name} | returns | columns("score", (score, interval))


def measured_anchors(scenario: Scenario, seed: int, episodes: int) -> Row:
    """The best player is chosen on other episodes than measure it, or its luck would raise the anchor."""
    with progress.stage("", 3) as stage:
        trial, few = dataclasses.replace(scenario, number=-1 - scenario.number), max(episodes // 4, 2)
        tried = {
            name: _returns(trial, built_in(name), seed, few).means() for name in progress.counted("", TACTICS)
        }
        row = {
            "scenario": scenario.name,
            "best_player": max(tried, key=lambda name: tried[name]["mean_return"]),
        }
        for column, name in {"random_return": "random", "best_return": row["best_player"]}.items():
            stage.done += 1
            row |= columns(column, _returns(scenario, built_in(name), seed, episodes).estimate("mean_return"))
    return row


def anchored(scenario: Scenario) -> Scenario:
    """With its anchors measured, if it has none. No caller's seed moves them."""
    if scenario.anchors:
        return scenario
    row = measured_anchors(scenario, 0, ANCHOR_EPISODES)
    if row["best_return_interval"][0] <= row["random_return_interval"][1]:
        raise ValueError(
            f"the scenario {scenario.name} has no scale, since no scripted player clearly beats random; "
            "give it a random_return and a best_return"
        )
    return dataclasses.replace(scenario, anchors=(row["random_return"], row["best_return"]))


def _returns(scenario: Scenario, policy: Policy | Team, seed: int, episodes: int) -> Moments:
    env, policies = scenario.env, (policy, *scenario.partners)
    anyone, first = np.ones(env.num_agents, bool), np.int64(scenario.number * episodes).astype(np.int32)

    def play(numbers: Numbers) -> np.ndarray:
        return play_matches(env, policies, anyone, scenario.focal, seed, first + numbers)

    batches = in_batches(env, episodes, play)
    return Moments({"mean_return": each[:, 0], "partner_return": each[:, 1]} for each in batches)
