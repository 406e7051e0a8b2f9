import copy

import pytest

import jaxstaghunt as jsh
from tests.scenes import ATTACK, KEY, PUNISH, Scene, blind, resets

MINIMAL = {
    "grid": ["WWWWW", "W 1 W", "W   W", "WWWWW"],
    "agents": [{"row": 1, "col": 1, "facing": "east"}, None, {"row": None, "col": None, "facing": "south"}],
}
FRESH = {
    "stags": 0, "hares": 0, "pending_reward": 0.0, "last_action": 0, "last_reward": 0.0, "interacted": False,
    "attack_cooldown": 0, "beam_cooldown": 0, "turns_away": 0,
}  # fmt: skip
ENV = {"height": 4, "width": 5}


def test_what_a_snapshot_leaves_out_is_a_fresh_episodes():
    env = jsh.make(agent_health=4, max_turns=7, **ENV)
    assert env.to_dict(env.from_dict(MINIMAL)) == {
        "turn": 0,
        "length": 7,
        "grid": MINIMAL["grid"],
        "agents": [
            {"row": 1, "col": 1, "facing": "east", "health": 4, **FRESH},
            None,
            {"row": None, "col": None, "facing": "south", "health": 0, **FRESH},
        ],
        "wounds": [],
        "sand": [],
        "attack_beams": [],
        "punish_beams": [],
    }


def test_a_removed_agent_counts_as_removed_in_this_turn():
    env = jsh.make(respawn_lag=2, **ENV)
    state, active = env.from_dict(MINIMAL | {"turn": 30}), []
    for _ in range(2):
        state, timestep = blind(env).step(KEY, state, [0, 0, 0])
        active.append(bool(timestep.active[2]))
    assert active == [False, True]


def test_the_keys_for_the_rest_of_the_state():
    snapshot = Scene(">12W.<", accurate_reward_allocation=True).play(ATTACK, PUNISH).snapshot
    assert snapshot["wounds"] == [{"row": 0, "col": 1, "damage": 1, "turns_ago": 0, "attackers": [0]}]
    assert snapshot["sand"] == [{"row": 0, "col": 2, "turns_ago": 0, "waiting": "hare"}]
    assert (snapshot["attack_beams"], snapshot["punish_beams"]) == ([[0, 1], [0, 2]], [[0, 4]])
    assert (snapshot["agents"][0]["attack_cooldown"], snapshot["agents"][1]["beam_cooldown"]) == (1, 3)
    assert snapshot["agents"][1]["last_reward"] == -0.1


def first_agent(**keys):
    return {"agents": [MINIMAL["agents"][0] | keys, None, None]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": ["WWWW"] * 5}, "grid is 5 x 4, but the game has height 4 and width 5"),
        ({"grid": ["WWWWP"] * 4}, "grid: unknown character 'P'"),
        ({"agents": [None]}, "agents lists 1, but num_agents is 3"),
        ({"agents": [{"row": 1, "col": 1}, None, None]}, r"agents\[0\] lacks 'facing'"),
        ({"agents": [MINIMAL["agents"][0]] * 3}, r"agents\[1\] stands on"),
        ({"agents": [3, None, None]}, r"agents\[0\] must be a dict"),
        (first_agent(col=2), "stands on a wall, a resource"),
        (first_agent(row=4), r"agents\[0\].row must be a whole number from 0 to 3"),
        (first_agent(row=None), r"agents\[0\].row must be"),
        (first_agent(facing="up"), "facing must be one of north"),
        (first_agent(health=0), "needs health above 0"),
        (first_agent(health=10**10), "health must be"),
        (first_agent(helth=1), "did you mean 'health'"),
        ({"turn": -1}, "turn must be"),
        ({"wounds": [{"row": 1, "col": 3, "damage": 1}]}, "must be on a resource"),
        ({"wounds": [{"row": 1, "col": 2, "damage": 2}]}, "damage must be a whole number from 1 to 1"),
        ({"sand": [{"row": 0, "col": 0}]}, "must be on floor"),
        ({"attack_beams": [[9, 0]]}, "attack_beams.row must be"),
    ],
)
def test_a_bad_snapshot_is_named_and_left_untouched(change, message):
    snapshot = MINIMAL | change
    original = copy.deepcopy(snapshot)
    with pytest.raises((ValueError, TypeError), match=message):
        jsh.make(**ENV).from_dict(snapshot)
    assert snapshot == original


def test_a_batch_of_states_is_refused():
    env = jsh.make(**ENV)
    with pytest.raises(ValueError, match=r"batch shape \(\), not \(2,\)"):
        env.to_dict(resets(env, 2)[0])
