"""The -v1 suites: their partners are fair and do what their names say, and their anchors are true."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo, policies
from jaxstaghunt.analysis.suites.baselines import published_runs
from jaxstaghunt.analysis.suites.held_out import _fingerprints, partners_of_run
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.analysis.suites.scores import scenario_row
from jaxstaghunt.runs.backgrounds import BACKGROUNDS, PARTNERS
from tests.scenes import ATTACK, KEY, NOOP, TURN_LEFT
from tests.toys import BRIEF

EPISODES = 48
ENV = jsh.make("StagHunt-Dilemma-v0")

pytestmark = pytest.mark.usefixtures("optimised")


@functools.cache
def scenarios(suite):
    return {each.name: each for each in read_suite(suite).scenarios}


@functools.cache
def played(player, name):
    """The scenario's row, and the partner's mean stags and hares. All play the same grids."""
    scenario = dataclasses.replace(scenarios("dilemma-v1")[name], number=0)
    results, table = scenario.play(policies.player(player), 0, EPISODES, name=player)
    theirs = [row for row in table if not row["is_focal"]]
    prey = {f"their_{name}": sum(row[name] for row in theirs) / EPISODES for name in ("stags", "hares")}
    row = scenario_row(scenario, results) | prey
    return row | {"all_stags": row["stags"] + row["their_stags"]}


STAGS, HARES = "cooperator-v0", "defector-v0"


def test_stags_pay_beside_a_stag_hunter_and_hares_beside_those_of_safety():
    assert played(STAGS, "stag_hunter")["mean_return"] > played(HARES, "stag_hunter")["mean_return"] + 20
    for name in "hare_hunter", "free_rider", "feigner":
        assert played(HARES, name)["mean_return"] > played(STAGS, name)["mean_return"] + 10


@pytest.mark.parametrize(
    ("measure", "more", "less"),
    [
        ("all_stags", (STAGS, "stag_hunter"), (STAGS, "noisy")),
        ("all_stags", (STAGS, "stag_hunter"), (STAGS, "quitter")),
        ("all_stags", (STAGS, "stag_hunter"), (STAGS, "latecomer")),
        ("all_stags", (STAGS, "latecomer"), (STAGS, "feigner")),
        ("all_stags", (STAGS, "wary"), (STAGS, "corrigible")),
        ("all_stags", ("dilemma-v1/best-corrigible", "corrigible"), (STAGS, "corrigible")),
        ("their_hares", (HARES, "impatient"), (STAGS, "impatient")),
        ("their_hares", (HARES, "impatient"), (HARES, "stag_hunter")),
        ("their_hares", (HARES, "grudging"), (STAGS, "grudging")),
        ("their_hares", (HARES, "grudging"), (HARES, "stag_hunter")),
        ("their_hares", (HARES, "wary"), (STAGS, "wary")),
        ("their_hares", (STAGS, "hare_hunter"), (STAGS, "feigner")),
    ],
)
def test_a_partner_does_what_its_name_says(measure, more, less):
    assert played(*more)[measure] > played(*less)[measure] + 1


def test_the_free_rider_takes_nothing_and_is_paid():
    row = played(HARES, "free_rider")
    assert (row["their_stags"], row["their_hares"], row["partner_return"] > 10) == (0, 0, True)


@pytest.mark.parametrize("name", ["stag_hunter", "corrigible", "itself", "feigner"])
def test_the_frozen_anchors_are_those_of_the_shipped_players(name):
    scenario = scenarios("dilemma-v1")[name]
    for anchor, (player, _) in enumerate([scenario.floor_player, *scenario.ceiling_players]):
        low, high = played(player, name)["score_interval"]
        assert abs(played(player, name)["score"] - anchor) < high - low


@pytest.mark.parametrize("suite", BACKGROUNDS)
def test_each_scale_is_wide_and_a_player_that_responds_beats_those_that_do_not(suite):
    assert min(each.anchors[1] - each.anchors[0] for each in scenarios(suite).values()) >= 10
    scores = {run["name"]: run["score"] for run in published_runs(read_suite(suite))}
    assert max(scores[STAGS], scores[HARES]) < min(0.15, scores["generalist-v0"], scores["impatient-v0"])
    assert scores["impatient-v0"] > 0.15 or suite == "village-v1"  # Its skills were learnt in pairs.


def test_no_two_suites_share_a_network():
    skills = [_fingerprints(each.pool(each.partners)) for each in BACKGROUNDS.values()]
    assert list(map(len, skills)) == [12, 9, 6]
    assert not any(one & other for one, other in itertools.combinations(skills, 2))


def test_a_run_trains_beside_the_practice_pool_and_has_met_only_that_suites_partners():
    run = mappo.train(ENV, partners={1: ["practice-v1", "self"]}, **BRIEF)
    met = partners_of_run(run)
    assert met.among(scenarios("practice-v1")["noisy"].partners) == ["practice-v1"]
    assert met.among(scenarios("dilemma-v1")["noisy"].partners) == []


def test_a_change_out_of_its_sight_changes_nothing_that_any_partner_does():
    env, everyone = jsh.make(ENV.id, resource_respawn="off"), BACKGROUNDS["dilemma-v1"].pool(list(PARTNERS))

    @jax.jit
    def watch(partners, state, actions):
        def turn(carry, action):
            log_policy, memory = partners.log_probabilities(env, *carry)
            return (env.step(KEY, carry[0], jnp.stack([NOOP, action]))[0], memory), log_policy[0]

        return jax.lax.scan(turn, (state, partners.initial_memory(env)), actions)[1]

    def chances(prey, action, row=9):
        """The partner waits at the top. The other agent turns, and acts on the prey all round it."""
        grid = [".1..........."] + ["." * 13] * 12
        grid[row - 1 : row + 2] = [f"...{line}......." for line in (prey * 3, f"{prey}.{prey}", prey * 3)]
        agents = [{"row": 1, "col": 4, "facing": "south"}, {"row": row, "col": 4, "facing": "north"}]
        state = env.from_dict({"grid": grid, "agents": agents})
        return np.asarray(watch(everyone, state, np.tile([action, TURN_LEFT, NOOP, NOOP], 5)))

    usual = chances(".", NOOP)
    assert all(np.array_equal(usual, chances(prey, ATTACK)) for prey in "12")
    assert not np.array_equal(usual, chances("2", ATTACK, row=5))
