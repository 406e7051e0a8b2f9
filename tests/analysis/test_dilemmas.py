from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.acting import play
from jaxstaghunt.analysis.dilemmas import verdict
from tests.scenes import ATTACK


def attack(key, env, state):
    return jnp.full(env.num_agents, ATTACK)


@pytest.fixture
def programs(monkeypatch):
    """A mock that is called as each is traced: those that choose actions, and those that play a turn."""
    monkeypatch.setattr(play, "_keys_of_turn", mock.Mock(wraps=play._keys_of_turn))
    return play._keys_of_turn


def test_scripted_players_find_a_stag_hunt_in_the_dilemma_game_and_none_without_stags_worth(
    optimised, programs
):
    rows = analysis.dilemma_sweep(jsh.make("StagHunt-Dilemma-v0"), {"stag_reward": [12, 0, 100]}, episodes=96)
    assert programs.call_count == 2
    assert [(row["stag_reward"], row["is_stag_hunt"], row["game"], row["risk_dominant"]) for row in rows] == [
        (12, True, "stag hunt", "hare"),
        (0, False, "deadlock", "hare"),
        (100, False, "harmony", "stag"),
    ]
    assert rows[2]["R"] > 650  # As competent as trained hunters.


def test_only_hunters_are_seated_and_more_players_get_a_schelling_diagram():
    # Three hunters round a stag of health 2. An attack costs 1, and the stag's 90 is shared by all three.
    roster = [{}, {"kind": "B", "can_hunt": False}, {}, {}]
    env = jsh.make(
        map=["P1P", "WPW", "WWP"],
        agent_config=roster,
        random_agent_spawning=False,
        max_turns=1,
        stag_reward=90,
        attack_cost=1,
    )
    report = analysis.dilemma(env, cooperator=attack, defector="still", episodes=8)
    assert [
        list(map(row.get, ("other_cooperators", "cooperator", "defector"))) for row in report["schelling"]
    ] == [
        [0, -1, 0],
        [1, 29, 0],
        [2, 29, 30],
    ]
    assert [report[name] for name in ("players", "R", "S", "T", "P")] == [3, 29, -1, 30, 0]
    assert (report["game"], report["risk_dominant"], report["R_interval"]) == (
        "prisoner's dilemma",
        "stag",
        [29, 29],
    )


@pytest.mark.parametrize(
    ("r", "s", "t", "p", "game", "risk_dominant"),
    [
        (4, 0, 3, 2, "stag hunt", "hare"),
        (9, 0, 2, 3, "stag hunt", "stag"),
        (4, 0, 2, 2, "stag hunt", "undecided"),
        (3, 0, 5, 1, "prisoner's dilemma", "hare"),
        (3, 1, 5, 0, "chicken", "hare"),
        (5, 3, 2, 1, "harmony", "stag"),
        (1, 0, 3, 2, "deadlock", "hare"),
        (2, 0, 1, 3, "coordination", "hare"),
        (5, 1, 0, 2, "coordination", "stag"),
        (0, 3, 2, 1, "anti-coordination", "undecided"),
        (3, 0, 3, 2, "undecided", "hare"),
    ],
)
def test_the_game_follows_from_the_order_of_the_payoffs(r, s, t, p, game, risk_dominant):
    report = verdict([(np.array([[s, r]], float), np.array([[p, t]], float))] * 2)
    assert (report["game"], report["risk_dominant"]) == (game, risk_dominant)
    assert report["is_stag_hunt"] is (game == "stag hunt")


def test_an_order_within_the_noise_is_no_finding():
    report = verdict([(np.array([[0, 1], [0, 4], [0, 7.0]]), np.array([[2, 3.0]] * 3))])
    assert report["R"] > report["T"] > report["P"] > report["S"]
    assert (report["is_stag_hunt"], report["game"]) == (False, "undecided")


def test_crossplay_gives_the_row_players_return():
    env = jsh.make(map=["P2P"], num_agents=2, random_agent_spawning=False, max_turns=1, attack_cost=1)
    rows = analysis.crossplay(env, {"keen": attack, "idle": "still"}, episodes=8)
    assert [(row["player"], row["partner"], row["mean_return"], row["partner_return"]) for row in rows] == [
        ("keen", "keen", 0.5, 0.5),
        ("keen", "idle", 0.5, 1.5),
        ("idle", "keen", 1.5, 0.5),
        ("idle", "idle", 0, 0),
    ]


def test_crossplay_compiles_once_for_each_kind_of_player_and_takes_other_partners(programs):
    env = jsh.make(map=["P2P"], num_agents=2, random_agent_spawning=False, max_turns=1, attack_cost=1)
    players = {
        "keen": attack,
        "idle": "still",
        "mad": "random",
        "spinner": lambda key, env, state: state.facing,
    }
    rows = analysis.crossplay(env, players, episodes=3)
    assert (len(rows), programs.call_count) == (16, 4 + 1)
    others = analysis.crossplay(env, players, partners={"keen": "still"}, episodes=3)
    assert others == [row | {"partner": "keen"} for row in rows if row["partner"] == "idle"]
    assert programs.call_count == 4 + 1
