import numpy as np
import pytest

from tests.scenes import ATTACK, FORWARD, NOOP, PUNISH, Scene, assert_uniform

AWAY = {"row": None, "col": None, "turns_away": 9}
FIXED = {"random_agent_spawning": False, "spawn_points": [[1, 1], [1, 3], [1, 5]]}


def test_the_last_health_point_removes_an_agent():
    scene = Scene(">^", agent_health=2, beam_cooldown=0).play(PUNISH)
    assert (scene.events["removed"], scene.state.health[1]) == ([0, 0, 0], 1)
    scene.play(PUNISH)
    assert (scene.picture, scene.events["removed"]) == (">*", [0, 1, 0])
    assert scene.timestep.active.tolist() == [True, False, False]
    assert scene.timestep.action_mask[1].tolist() == [1, 0, 0, 0, 0, 0, 0, 0, 0]
    assert scene.play(PUNISH).events["punished"][0] == [0, 0, 0]
    assert scene.events["removed"] == [0, 0, 0]


def test_one_removed_before_its_place_does_not_act():
    scene = Scene("><", agent_health=1).play(PUNISH, PUNISH, order=(1, 0, 2))
    assert (scene.picture, scene.reward) == ("*<", [0, -0.1, 0])
    assert scene.state.last_action.tolist() == [NOOP, PUNISH, NOOP]


def test_the_beam_of_one_removed_after_it_fired_stays():
    scene = Scene("..<.<", agent_health=1).play(ATTACK, PUNISH)
    assert scene.picture == "****<"


def test_the_cell_of_a_removed_agent_is_free_at_once():
    scene = Scene(">^<", agents=[{}, {"health": 1}]).play(PUNISH, NOOP, FORWARD)
    assert scene.picture == "><*"


@pytest.mark.parametrize("lag", [1, 4])
def test_it_misses_respawn_lag_turns_and_returns_fresh_with_its_inventory(lag):
    victim = {"health": 1, "stags": 2, "hares": 3, "attack_cooldown": 50, "beam_cooldown": 50}
    scene = Scene(">^.", agents=[{}, victim], respawn_lag=lag).play(PUNISH)
    assert [bool(scene.play(NOOP, PUNISH).timestep.active[1]) for _ in range(lag)] == [False] * (lag - 1) + [
        True
    ]
    agent = scene.snapshot["agents"][1]
    assert (agent["health"], agent["stags"], agent["hares"], agent["last_action"]) == (5, 2, 3, NOOP)
    assert scene.timestep.action_mask[1].all()


def test_it_can_be_punished_in_the_turn_of_its_return():
    assert Scene(">^", agents=[{}, AWAY]).play(PUNISH).state.health[1] == 4


def test_return_is_uniform_over_free_cells_and_facings():
    states, _ = Scene(">^1 W..", agents=[{}, AWAY], extra={"sand": [{"row": 1, "col": 1}]}).outcomes()
    where = np.column_stack([states.position[:, 1], states.facing[:, 1]])
    assert_uniform(where, [[*cell, facing] for cell in ([0, 1], [1, 1], [1, 2]) for facing in range(4)])


def test_return_keeps_to_declared_spawn_points():
    scene = Scene("^..... .>....", agents=[AWAY], spawn_points=FIXED["spawn_points"])
    assert_uniform(scene.outcomes()[0].position[:, 0], [[1, 3], [1, 5]])


def test_the_lower_id_takes_the_last_cell_and_the_other_waits():
    scene = Scene("^ W", agents=[AWAY])
    snapshot = scene.snapshot
    snapshot["agents"][2] = snapshot["agents"][0]
    scene.state = scene.env.from_dict(snapshot)
    assert scene.wait(3).timestep.active.tolist() == [True, False, False]


def test_agents_return_before_resources():
    sand = [{"row": 0, "col": 1, "turns_ago": 20, "waiting": "hare"}]
    scene = Scene("W^", agents=[AWAY], extra={"sand": sand}).play()
    assert (scene.timestep.active[0], scene.state.grid[0, 1]) == (True, 0)


def test_with_fixed_spawning_it_waits_for_its_own_point():
    scene = Scene("v..... ...>..", **FIXED)
    snapshot = scene.snapshot
    snapshot["agents"] = [None, snapshot["agents"][1], snapshot["agents"][0] | AWAY]  # Second to spawn.
    scene.state = scene.env.from_dict(snapshot)
    assert scene.play(NOOP, FORWARD).picture == "...... ....>."
    assert scene.play().picture == "...... ...^>."
