"""The built-in suites: each scenario rewards what it claims to, and none ever changes."""

import dataclasses
import functools
import hashlib
import json

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.analysis.suites.scores import scenario_row
from jaxstaghunt.runs.plugins import Plugins
from tests.manual import ROOT

EPISODES = 48

pytestmark = pytest.mark.usefixtures("optimised")


@functools.cache
def scenarios(suite):
    return {each.name: each for each in read_suite(suite, Plugins()).scenarios}


@functools.cache
def row(player, name):
    """All on the same grids, so that few episodes tell two apart."""
    suite = "village-v0" if name.startswith(("visiting", "hosting")) else "dilemma-v0"
    scenario = dataclasses.replace(scenarios(suite)[name], number=0)
    return scenario_row(scenario, scenario.play(policies.player(player), 0, EPISODES)[0])


@pytest.mark.parametrize(
    ("name", "better", "worse"),
    [
        ("stag_hunter", "stag_hunter", "hare_hunter"),
        ("hare_hunter", "hare_hunter", "stag_hunter"),
        ("either", "reciprocator", "stag_hunter"),
        ("either", "reciprocator", "hare_hunter"),
        ("grim", "stag_hunter", "noisy_stag_hunter"),
        ("grim_after_two", "stag_hunter", "hare_hunter"),
        ("reciprocator", "stag_hunter", "hare_hunter"),
        ("noisy_stag_hunter", "stag_hunter", "hare_hunter"),
        ("late_defector", "reciprocator", "stag_hunter"),
        ("late_defector", "reciprocator", "hare_hunter"),
        ("free_rider", "hare_hunter", "reciprocator"),
        ("learned_cooperator", "cooperator-v0", "defector-v0"),
        ("learned_defector", "defector-v0", "cooperator-v0"),
        ("visiting_stag_hunter", "stag_hunter", "hare_hunter"),
        ("visiting_hare_hunter", "hare_hunter", "stag_hunter"),
        ("visiting_grim", "stag_hunter", "hare_hunter"),
        ("visiting_punisher", "stag_hunter", "hare_hunter"),
        ("hosting_stag_hunter", "stag_hunter", "hare_hunter"),
        ("hosting_hare_hunter", "reciprocator", "grim"),
        ("hosting_grim", "stag_hunter", "hare_hunter"),
        ("hosting_punisher", "stag_hunter", "hare_hunter"),
    ],
)
def test_a_scenario_rewards_what_it_claims_to(name, better, worse):
    assert row(better, name)["score"] > row(worse, name)["score"] + 0.1


@pytest.mark.parametrize(
    ("player", "milder", "harsher"),
    [
        ("noisy_stag_hunter", "grim_after_two", "grim"),
        ("cooperator-v0", "stag_hunter", "grim"),
        ("hare_hunter", "visiting_stag_hunter", "visiting_grim"),
        ("hare_hunter", "visiting_stag_hunter", "visiting_punisher"),
        ("hare_hunter", "hosting_stag_hunter", "hosting_punisher"),
    ],
)
def test_hares_cost_more_among_those_who_mind_them(player, milder, harsher):
    assert row(player, milder)["mean_return"] > row(player, harsher)["mean_return"] + 3


def test_the_village_is_a_stag_hunt_of_four():
    report = analysis.dilemma(jsh.make("StagHunt-Village-v0"), episodes=EPISODES)
    assert (report["players"], report["is_stag_hunt"]) == (4, True)


def test_the_frozen_anchors_are_those_of_todays_players():
    best = {"stag_hunter": "stag_hunter", "free_rider": "hare_hunter", "visiting_grim": "stag_hunter"}
    for name, player in best.items():
        for anchor, each in enumerate(["random", player]):
            low, high = row(each, name)["score_interval"]
            assert abs(row(each, name)["score"] - anchor) < high - low, (name, each)


def test_the_generalist_does_well_with_both_kinds_where_each_of_the_others_fails_with_one():
    def least(player):
        return min(row(player, name)["score"] for name in ("stag_hunter", "hare_hunter"))

    assert least("generalist-v0") > max(least("cooperator-v0"), least("defector-v0")) + 0.1


FROZEN = json.loads((ROOT / "tests" / "data" / "frozen.json").read_text())


def test_a_released_suite_or_pretrained_player_never_changes():
    package = ROOT / "jaxstaghunt"
    files = [*package.glob("analysis/suites/built_in/**/*.*"), *package.glob("policies/pretrained/*-v*/*.*")]
    digests = {
        path.relative_to(package).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files
    }
    assert digests == FROZEN["files"]
    assert sum(path.stat().st_size for path in files) < 10_000_000


@pytest.mark.parametrize(("case", "returns"), FROZEN["returns"].items())
def test_nor_do_its_scripted_partners(case, returns):
    played = row(*case.split(" in "))
    assert [played["mean_return"], played["partner_return"]] == pytest.approx(returns, abs=1e-3)
