"""Every metric, on a scene whose whole story is written down."""

import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis.evaluation import METRIC_NAMES
from tests.scenes import ATTACK, NOOP, PUNISH, TURN_LEFT


class Script(struct.PyTreeNode):
    turns: jnp.ndarray

    def __call__(self, key, env, state):
        return self.turns[state.turn]


def make(**params):
    return jsh.make(
        map=[".1...2", "P.P..P"],
        agent_config=[{}, {}, {"kind": "B", "can_hunt": False}],
        random_agent_spawning=False,
        max_turns=8,
        attack_cooldown=0,
        attack_cost=1,
        agent_health=1,
        respawn_lag=2,
        beam_radius=0,
        **{"resource_respawn": "off"} | params,
    )


STORY = Script(
    jnp.array(
        [
            [ATTACK, NOOP, NOOP],  # 1. Agent 0 wounds the stag alone.
            [NOOP, NOOP, ATTACK],  # 2. It heals. Agent 2 takes the hare, too far off for shares.
            [ATTACK, ATTACK, TURN_LEFT],  # 3. Both take the stag, for 50 each.
            [NOOP, NOOP, PUNISH],  # 4. Agent 2 removes agent 1, which misses turns 5 and 6.
            *[[NOOP] * 3] * 4,
        ]
    )
)


@pytest.fixture(scope="module")
def report():
    return analysis.evaluate(make(), STORY, episodes=64)


def test_overall(report):
    # Whoever strikes second is paid in turn 3, and the other in turn 4. Agent 2 is paid in turn 2.
    # Distances are 2, 5 and 3 in six turns, and only 5 in turns 4 and 5.
    assert {name: report[name] for name in METRIC_NAMES} == pytest.approx(
        {
            "mean_return": (48 + 49 + 1.9) / 3,
            "stags": 1,
            "hares": 1,
            "joint_hunts": 1,
            "failed_hunts": 1,
            "shares_given": 50,
            "shares_received": 50,
            "costs": 4.1,
            "punishments_given": 1,
            "punishments_received": 1,
            "victims": 1 / 3,
            "victim_entropy": 0,
            "turns_removed": 2,
            "turns_frozen": 0,
            "distance": (6 * 10 + 2 * 5) / (6 * 3 + 2),
            "efficiency": 98.9 / 8,
            "equality": 1 - (1 + 46.1 + 47.1) / (3 * 98.9),
            "sustainability": (3 + 4 + 2) / 3,
            "peace": 1 - 2 / 24,
            "disallowed_actions": 0,
            "outgroup_share": 1,
            "outgroup_chance": 1,
            "hits_per_pair_within": 0,
            "hits_per_pair_across": 1 / 4,
            "joint_hunts_within": 1,
            "joint_hunts_across": 0,
            "segregation": (6 * 8 + 2 * 5) / 14 / 2,
        }
    )
    assert report["punished"] == [[0, 0, 0], [0, 0, 0], [0, 1, 0]]


def test_each_agent(report):
    def of_all(name):
        return [row[name] for row in report["agents"]]

    assert of_all("kind") == ["A", "A", "B"]
    assert of_all("mean_return") == pytest.approx([48, 49, 1.9])
    assert of_all("efficiency") == pytest.approx([6, 49 / 8, 1.9 / 8])
    assert of_all("costs") == pytest.approx([2, 1, 1.1])
    assert (of_all("joint_hunts"), of_all("failed_hunts"), of_all("hares")) == (
        [1, 1, 0],
        [1, 0, 0],
        [0, 0, 1],
    )
    assert (of_all("punishments_given"), of_all("punishments_received")) == ([0, 0, 1], [0, 1, 0])
    assert (of_all("turns_removed"), of_all("peace")) == ([0, 2, 0], [1, 0.75, 1])
    assert of_all("distance") == pytest.approx([(6 * 7 + 2 * 5) / 14, 2.5, (6 * 8 + 2 * 5) / 14])
    assert of_all("punished") == report["punished"]
    first, second, _ = of_all("stags")
    assert 0.3 < first < 0.7
    assert of_all("shares_given") == [50 * first, 50 * second, 0]
    assert of_all("shares_received") == [50 * second, 50 * first, 0]
    assert of_all("sustainability") == [4 - first, 4 - second, 2]


@pytest.mark.parametrize("respawn", ["off", "in_place"])
@pytest.mark.parametrize(
    ("strikes", "params", "expected"),
    [
        ([[1, 0], [1, 0]], {"heal_delay": 2}, (1, 0, 0)),
        ([[1, 0], [0, 1]], {"heal_delay": 2}, (1, 1, 0)),
        ([[1, 0], [0, 1]], {}, (0, 0, 2)),
        ([[1, 0], [0, 0], [0, 1], [0, 1]], {"heal_delay": 2}, (1, 0, 1)),
        ([[1, 1]], {"stag_health": 3}, (0, 0, 1)),
        ([[0, 0]] * 7 + [[1, 0]], {}, (0, 0, 0)),
    ],
)
def test_a_hunt_lasts_from_the_first_wound_until_the_stag_falls_or_is_whole(
    respawn, strikes, params, expected
):
    turns = np.zeros((8, 3), np.int32)
    turns[: len(strikes), :2] = np.multiply(strikes, ATTACK)
    report = analysis.evaluate(
        make(resource_respawn=respawn, **params), Script(jnp.asarray(turns)), episodes=64
    )
    assert (report["stags"], report["joint_hunts"], report["failed_hunts"]) == expected


def test_rosters_split_the_episodes_and_an_undefined_metric_is_none():
    env = jsh.make(
        map=["P1P"],
        agent_config=[{}, {}, {"kind": "B", "can_hunt": False}],
        num_agents_to_spawn=2,
        max_turns=1,
        random_agent_spawning=False,
    )
    report = analysis.evaluate(env, Script(jnp.full((1, 3), ATTACK)), episodes=600)
    pair, mixed = report["rosters"]
    assert [(row["roster"], row["stags"], row["sustainability"]) for row in (pair, mixed)] == [
        ("A-A", 1, 1),
        ("A-B", 0, None),
    ]
    assert pair["episodes"] + mixed["episodes"] == 600
    assert pair["episodes"] == pytest.approx(200, abs=40)
    assert report["stags"] == pytest.approx(pair["episodes"] / 600)
    assert (report["agents"][2]["episodes"], mixed["equality"]) == (mixed["episodes"], 1)


def test_events_tell_the_same_story_turn_by_turn(report):
    rows = analysis.events(make(), STORY, episodes=64)
    assert len(rows) == 64 * 8 * 3
    assert np.mean([row["stags"] for row in rows if row["agent"] == 0]) * 8 == report["agents"][0]["stags"]
    victim, punisher = rows[10:12]
    assert punisher == {
        "episode": 0, "turn": 4, "agent": 2, "kind": "B", "action": "PUNISH", "row": 1, "col": 5,
        "facing": "west", "health": 1, "reward": -0.1, "stag_hits": 0, "hare_hits": 0, "stags": 0, "hares": 0,
        "shares_given": 0, "shares_received": 0, "costs": 0.1, "removed": False, "unknown_action": False,
        "punished": [1],
    }  # fmt: skip
    assert (victim["removed"], victim["row"], victim["facing"]) == (True, None, None)
    with pytest.raises(ValueError, match="rows of events"):
        analysis.events(make(), STORY, episodes=10**6)


def test_occupancy_is_a_share_of_each_kinds_turns_on_the_grid():
    rows = analysis.occupancy(make(), STORY, episodes=2)
    visited = {(row["kind"], row["row"], row["col"]): row["share"] for row in rows if row["share"]}
    assert (len(rows), visited) == (24, {("A", 1, 0): 8 / 14, ("A", 1, 2): 6 / 14, ("B", 1, 5): 1})
    walled = analysis.occupancy(jsh.make(map=["WWWWW", "WPWPW", "WWWWW"], num_agents=2), episodes=2)
    assert {(row["row"], row["col"]) for row in walled if not row["wall"]} == {(1, 1), (1, 3)}


def test_own_metrics_are_summed_over_turns_for_each_agent_or_for_the_episode():
    def attacks(turn):
        return turn.state.last_action == ATTACK

    def best(turn):
        return turn.returns.max() * turn.state.is_over

    report = analysis.evaluate(make(), STORY, episodes=64, metrics=[attacks, best])
    assert (report["attacks"], report["best"], report["best_interval"]) == (
        pytest.approx(4 / 3),
        49,
        [49, 49],
    )
    assert [(row["attacks"], "best" in row) for row in report["agents"]] == [
        (2, False),
        (1, False),
        (1, False),
    ]
    for metrics, message in (
        ({"stags": best}, "cannot have the name stags"),
        ({"map": lambda turn: turn.state.grid}, "not the shape"),
    ):
        with pytest.raises(ValueError, match=message):
            analysis.evaluate(make(), STORY, metrics=metrics)
