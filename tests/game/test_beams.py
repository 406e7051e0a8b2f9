import pytest

from tests.scenes import ATTACK, FORWARD, PUNISH, Scene

OPEN = "....... ....... ....... ....... ...^... ......."
FAN = "....... ...*... ..***.. .*****. .**^**. ......."
LINE = {"area_attack": False}


@pytest.mark.parametrize(
    ("action", "params", "expected"),
    [
        (ATTACK, {}, "....... ....... ..***.. ..***.. ..*^*.. ......."),
        (ATTACK, LINE, "....... ...*... ...*... ...*... ...^... ......."),
        (ATTACK, {**LINE, "attack_range": 4}, "...*... ...*... ...*... ...*... ...^... ......."),
        (ATTACK, {**LINE, "single_tile_attack": False}, FAN),
        (PUNISH, {}, FAN),
        (PUNISH, LINE, FAN),
        (PUNISH, {"beam_length": 2, "beam_radius": 3}, "....... ....... ...*... ..***.. .**^**. ......."),
        (PUNISH, {"beam_length": 1, "beam_radius": 0}, "....... ....... ....... ...*... ...^... ......."),
    ],
)
def test_shapes(action, params, expected):
    assert Scene(OPEN, **params).play(action).picture == expected


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        ("..... .>... .....", ".***. .>**. .***."),
        ("..... ...<. .....", ".***. .**<. .***."),
        (".v... ..... .....", "*v*.. ***.. ***.."),
    ],
)
def test_a_beam_turns_with_the_agent(picture, expected):
    assert Scene(picture).play(ATTACK).picture == expected


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        ("..... ..... ..W.. ..^..", "..... .*.*. **W** **^**"),  # A wall ends its own lane only.
        ("..... ..... .W... ..^..", "..*.. ..**. *W*** **^**"),
        ("..... ..... ..... .W^..", "..*.. ..**. ..*** .W^**"),  # Beside the agent, it cuts off the side.
        ("..... ..... ..... ..^.W", "..*.. .***. ****. **^*W"),
    ],
)
def test_walls_block(picture, expected):
    assert Scene(picture).play(PUNISH).picture == expected


def test_a_beam_does_not_wrap_round_the_edge():
    assert Scene("......... ........> .........").play(ATTACK).picture == "........* ........> ........*"


def test_a_wall_shields_what_is_behind_it():
    scene = Scene(">W2 >W<").play(ATTACK, PUNISH)
    assert (scene.events["hare_hits"][0], scene.state.health[2]) == (0, 5)


def test_an_attack_passes_through_everything_and_harms_only_resources():
    scene = Scene(">^2 212").play(ATTACK)
    assert scene.picture == ">^: :1:"
    assert (scene.events["hare_hits"], scene.events["stag_hits"]) == ([3, 0, 0], [1, 0, 0])
    assert scene.state.health.tolist() == [5, 5, 0]


def test_punish_passes_through_everything_and_harms_every_agent_but_no_resource():
    scene = Scene(">2^^ 1...").play(PUNISH)
    assert scene.state.health.tolist() == [5, 4, 4]
    assert scene.events["punished"] == [[0, 1, 1], [0, 0, 0], [0, 0, 0]]
    assert (scene.snapshot["wounds"], scene.picture) == ([], ">2^^ 1**.")


def test_without_can_hunt_only_hares_are_harmed():
    scene = Scene(">12", traits=[{"can_hunt": False}], stag_health=1).play(ATTACK)
    assert (scene.picture, scene.events["stag_hits"][0], scene.reward[0]) == (">1:", 0, 3)


def test_a_beam_meets_agents_where_they_are_when_it_fires():
    assert Scene(">..>.").play(PUNISH, FORWARD).state.health[1] == 4
    assert Scene(">..>.").play(PUNISH, FORWARD, order=(1, 0, 2)).state.health[1] == 5


def test_beams_last_one_turn():
    assert Scene(">...").play(PUNISH).play().picture == ">..."
