import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.recordings import each_case
from tests.scenes import ATTACK, KEY, PUNISH, Scene

GLYPHS = {(0, 0): "?", (1, 0): ".", (2, 5): "W", (6, 0): "2", (6, 3): "1", (9, 4): "*", (9, 0): "x"}
MINIGRID = {"observation": "individual", "view": "minigrid"}


def lists(tree):
    return jax.tree.map(lambda leaf: leaf.tolist(), tree)


def image(scene, agent=0):
    return scene.env.observe(scene.state)["image"].tolist()[agent]


def seen(scene):
    return " ".join("".join(GLYPHS.get((type, color), "@") for type, color, _ in row) for row in image(scene))


@each_case("mosaic_views")
def test_recorded_views_match(case):
    env = jsh.make("StagHunt-v0", **case["params"])
    state = env.from_dict(case["start"])
    observation = lists(env.observe(state))
    for agent, expected in enumerate(case["observations"]):
        assert {key: observation[key][agent] for key in expected} == expected
    assert env.global_state(state)["grid"].tolist() == case["global_grid"]


def two_against_two(id, places, **params):
    env = jsh.make(id, **params)
    agents = [{"col": x, "row": y, "facing": facing} for x, y, facing in places]
    return env, env.from_dict({"grid": ["W" * 16, *["W" + " " * 14 + "W"] * 9, "W" * 16], "agents": agents})


SEED_42 = [(10, 4, "south"), (11, 2, "east"), (11, 8, "west"), (12, 5, "east")]


@pytest.mark.parametrize(
    ("id", "size"), [("StagHunt-Teams-IndObs-v0", 28), ("StagHunt-Teams-TeamObs-v0", 32)]
)
def test_the_sizes_for_two_against_two(id, size):
    env = jsh.make(id)
    state, timestep = jax.eval_shape(env.reset, KEY)
    assert jax.eval_shape(env.flatten, timestep.observation).shape == (4, size)
    assert sum(leaf.size for leaf in jax.eval_shape(env.global_state, state).values()) == 548


def test_the_worked_example_of_teammate_offsets():
    env, state = two_against_two("StagHunt-Teams-TeamObs-v0", SEED_42)
    observation = jax.device_get(env.observe(state))
    assert observation["teammate_positions"].tolist() == [[[1, -2]], [[-1, 2]], [[1, -3]], [[-1, 3]]]
    assert observation["teammate_directions"].tolist() == [[0], [1], [0], [2]]
    assert env.flatten(observation)[0].tolist() == [1, 0, 0] * 9 + [1, 1, -2, 0, 0]
    assert env.global_state(state)["agents"][::3].tolist() == [[10, 4, 1, 0, 0], [12, 5, 0, 0, 1]]


def test_the_worked_example_of_a_minigrid_view_beside_the_west_wall():
    env, state = two_against_two("StagHunt-Teams-IndObs-v0", [(1, 3, "south"), *SEED_42[1:]], view="minigrid")
    assert env.observe(state)["image"][0].tolist() == [[[1, 0, 0]] * 3] * 2 + [[[2, 5, 0]] * 3]


@pytest.mark.parametrize(
    ("arrow", "expected", "direction"),
    [("^", "12. ... W.@", 3), (">", "..@ 2.. 1.W", 0), ("v", "@.W ... .21", 1), ("<", "W.1 ..2 @..", 2)],
)
def test_the_centered_view_has_row_0_ahead(arrow, expected, direction):
    scene = Scene(f"12. .{arrow}. W.>", observation="individual")
    assert (seen(scene), scene.env.observe(scene.state)["direction"][0]) == (expected, direction)


def test_damage_beams_and_the_edge():
    scene = Scene(">1.. 2..<", observation="individual", view_size=5, hare_health=3).play(ATTACK, PUNISH)
    assert seen(scene) == "WWxxW WW1xW WW.2W WWWWW WWWWW"
    assert (image(scene)[1][2], image(scene)[2][3]) == ([6, 3, 1], [6, 0, 1])
    assert seen(Scene(">.", observation="individual").play(ATTACK)) == "W*W W.W WWW"


def test_a_ready_agent_shows_it_to_others_and_to_itself():
    scene = Scene("^<", observation="individual", traits=[{"kind": "B"}], agents=[{"stags": 1}])
    assert image(scene, 0)[1][1:] == [[6, 0, 0], [10, 1, 2]]
    assert [row[1] for row in image(scene, 1)[:2]] == [[10, 2, 103], [1, 0, 0]]


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        ("1..2. WWWWW ..... ..^..", "??W.. ??W.. ??W.. ??W.. ??W.."),
        ("1..2. WWWW. ..... ..^..", "W1W.. W.W.. W.W.. W2W.. W...."),
        ("1.... .WWW. 2W^W.", "????? ???WW ???W. ???WW ?????"),
    ],
)
def test_walls_hide_what_light_cannot_reach(picture, expected):
    assert seen(Scene(picture, **MINIGRID, view_size=5, see_through_walls=False)) == expected


def test_the_minigrid_view_sees_through_walls_unless_told():
    assert seen(Scene("1.2 WWW .^.", **MINIGRID)) == "1W. .W. 2W."


def test_teams_of_unequal_size_and_absent_teammates():
    env = jsh.make(height=4, width=9, observation="team", agent_config=[{"kind": kind} for kind in "ABAAC"])
    agents = [
        {"row": 0, "col": 0, "facing": "north"},
        {"row": 1, "col": 1, "facing": "north"},
        {"row": None, "col": None, "facing": "south", "hares": 1},
        {"row": 3, "col": 8, "facing": "west", "hares": 1},
        None,
    ]
    state = env.from_dict({"grid": [" " * 9] * 4, "agents": agents})
    observation, nothing = lists(env.observe(state)), [0, 0]
    assert observation["teammate_mask"] == [[0, 1], nothing, nothing, [1, 0], nothing]
    assert observation["teammate_carrying"] == [[0, 1], *[nothing] * 4]
    assert observation["teammate_directions"] == [[0, 2], nothing, nothing, [3, 0], nothing]
    assert observation["teammate_positions"][:4] == [
        [nothing, [8, 3]],
        *[[nothing] * 2] * 2,
        [[-8, -3], nothing],
    ]
    assert env.global_state(state)["agents"][2::2].tolist() == [[-1] * 5] * 2
    assert np.argwhere(env.global_state(state)["grid"][..., 0] == 10).tolist() == [[0, 0], [1, 1], [8, 3]]


def test_teams_of_one_have_no_teammate_rows():
    env = jsh.make(observation="team", agent_config=[{"kind": "A"}, {"kind": "B"}])
    observation = jax.eval_shape(env.reset, KEY)[1].observation
    assert (observation["teammate_positions"].shape, jax.eval_shape(env.flatten, observation).shape) == (
        (2, 0, 2),
        (2, 28),
    )
