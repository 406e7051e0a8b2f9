import jax
import numpy as np
import pytest

from tests.scenes import ATTACK, NOOP, Scene

PICTURE = ">1.W2 2...^"
MAPS = ("board", "resource_health", "resource_value", "facing")


def seen(scene, agent=0):
    observation = jax.tree.map(lambda leaf: np.asarray(leaf[agent]), scene.env.observe(scene.state))
    return {name: (part[:2, :5] if name in MAPS else part).tolist() for name, part in observation.items()}


def test_every_key_without_fog():
    traits = [{"stag_reward": 7}, {"kind": "B"}]
    scene = Scene(PICTURE, traits=traits, observation="board", vision_radius=None, hare_health=3).play(ATTACK)
    assert seen(scene) == {
        "board": [[10, 3, 4, 1, 2], [2, 4, 4, 0, 11]],
        "resource_health": [[0, 1, 0, 0, 3], [2, 0, 0, 0, 0]],
        "resource_value": [[0, 7, 0, 0, 3], [3, 0, 0, 0, 0]],
        "facing": [[2, 0, 0, 0, 0], [0, 0, 0, 0, 1]],
        "alive": [10, 11, 9],
        "position": [0, 0],
        "teammate": [12],
        "enemies": [11, 9],
        "game_type": 2,
        "ammo": 0,
        "attack_range": 2,
        "can_hunt": 1,
        "step_count": 1,
    }
    other = seen(scene, 1)
    assert [other[key] for key in ("position", "teammate", "enemies", "ammo")] == [[1, 4], [9], [10, 12], 1]
    assert other["resource_value"][0][1] == 100
    assert (scene.env.observe(scene.state)["board"][:2] != 5).all()


def test_fog_covers_every_map_but_not_who_is_alive():
    view = seen(Scene(PICTURE, observation="board", vision_radius=1))
    assert view["board"] == [[10, 3, 5, 5, 5], [2, 0, 5, 5, 5]]
    assert not any(np.array(view[name])[:, 2:].any() for name in MAPS[1:])
    assert view["alive"] == [10, 11, 9]


def test_a_removed_agent_has_fog_and_the_facts_that_need_no_eyes():
    agents = [{"row": None, "col": None}]
    scene = Scene(PICTURE, agents=agents, observation="board", vision_radius=None).play(NOOP)
    view = seen(scene)
    assert (scene.env.observe(scene.state)["board"][0] == 5).all()
    kept = {name: part for name, part in view.items() if name != "board" and np.any(part)}
    assert kept == {
        "alive": [11, 9, 9],
        "teammate": [11, 12],
        "enemies": [9, 9],
        "game_type": 2,
        "can_hunt": 1,
        "step_count": 1,
    }


def test_a_free_for_all():
    view = seen(Scene(PICTURE, traits=[{"kind": "C", "can_hunt": False}, {"kind": "B"}], observation="board"))
    assert [view[key] for key in ("game_type", "teammate", "enemies", "can_hunt")] == [1, [9], [11, 12], 0]


@pytest.mark.filterwarnings("ignore:.* has no effect")
@pytest.mark.parametrize(("params", "reach"), [({"attack_range": 5}, 5), ({"single_tile_attack": False}, 3)])
def test_attack_range_follows_the_shape_and_a_disabled_attack_has_no_ammo(params, reach):
    view = seen(Scene(PICTURE, observation="board", area_attack=False, disabled_actions=["ATTACK"], **params))
    assert (view["attack_range"], view["ammo"]) == (reach, 0)
