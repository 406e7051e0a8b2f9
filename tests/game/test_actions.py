import itertools

import numpy as np
import pytest

from tests.scenes import (
    ATTACK,
    BACKWARD,
    FORWARD,
    NOOP,
    PUNISH,
    STEP_LEFT,
    STEP_RIGHT,
    TURN_LEFT,
    TURN_RIGHT,
    Scene,
    assert_uniform,
)


@pytest.mark.parametrize(
    ("start", "action", "simplified", "plain"),
    [
        ("^", NOOP, "... .^. ...", "... .^. ..."),
        ("^", FORWARD, ".^. ... ...", ".^. ... ..."),
        ("^", BACKWARD, "... ... .v.", "... ... .^."),
        ("^", STEP_LEFT, "... <.. ...", "... ^.. ..."),
        ("^", STEP_RIGHT, "... ..> ...", "... ..^ ..."),
        ("^", TURN_LEFT, "... .<. ...", "... .<. ..."),
        ("^", TURN_RIGHT, "... .>. ...", "... .>. ..."),
        (">", FORWARD, "... ..> ...", "... ..> ..."),
        (">", STEP_LEFT, ".^. ... ...", ".>. ... ..."),
        ("v", STEP_LEFT, "... ..> ...", "... ..v ..."),
        ("<", STEP_LEFT, "... ... .v.", "... ... .<."),
        ("<", TURN_RIGHT, "... .^. ...", "... .^. ..."),
    ],
)
def test_moves_are_relative_to_the_facing(start, action, simplified, plain):
    picture = f"... .{start}. ..."
    assert Scene(picture).play(action).picture == simplified
    assert Scene(picture, simplified_movement=False).play(action).picture == plain


@pytest.mark.parametrize("picture", ["^W", "^1", "^2", "^v", "........^ ........."])
def test_a_blocked_move_changes_nothing_but_is_performed(picture):
    scene = Scene(picture).play(STEP_RIGHT)
    assert scene.picture == picture
    assert scene.state.last_action[0] == STEP_RIGHT
    assert scene.timestep.action_mask[0, STEP_RIGHT]


@pytest.mark.parametrize("action", [FORWARD, STEP_LEFT])
def test_outside_the_grid_is_wall(action):
    assert Scene("^.").play(action).picture == "^."


def test_the_first_to_act_takes_a_contested_cell():
    assert Scene(">.<").play(FORWARD, FORWARD).picture == ".><"
    assert Scene(">.<").play(FORWARD, FORWARD, order=(2, 1, 0)).picture == "><."


def test_an_agent_can_follow_only_one_that_has_already_left():
    assert Scene(">>.").play(FORWARD, FORWARD).picture == ">.>"
    assert Scene(">>.").play(FORWARD, FORWARD, order=(1, 2, 0)).picture == ".>>"


def test_agents_cannot_swap():
    assert Scene("><").play(FORWARD, FORWARD).picture == "><"


def test_the_cell_of_a_defeat_is_free_at_once():
    assert Scene(">2<").play(ATTACK, FORWARD).state.position[1].tolist() == [0, 1]


def test_the_order_of_play_is_uniform():
    # All three hit a stag of health 2 and a hare: the first takes the hare, and the second the stag.
    _, timesteps = Scene(">1< >2.").outcomes(ATTACK, ATTACK, ATTACK)
    first_two = np.stack([timesteps.events.hares.argmax(1), timesteps.events.stags.argmax(1)], axis=1)
    assert_uniform(first_two, [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]])


@pytest.mark.parametrize(
    ("action", "params", "fired"),
    [
        (ATTACK, {}, [1, 0, 1, 0, 1, 0]),
        (ATTACK, {"attack_cooldown": 0}, [1, 1, 1, 1, 1, 1]),
        (ATTACK, {"attack_cooldown": 2}, [1, 0, 0, 1, 0, 0]),
        (PUNISH, {}, [1, 0, 0, 0, 1, 0]),
        (PUNISH, {"beam_cooldown": 1}, [1, 0, 1, 0, 1, 0]),
    ],
)
def test_a_cooldown_refuses_for_free_and_the_mask_foretells_it(action, params, fired):
    scene = Scene(">..", attack_cost=0.5, punish_cost=0.5, **params)
    for now, following in itertools.pairwise(fired):
        scene.play(action)
        assert scene.state.last_action[0] == (action if now else NOOP)
        assert scene.reward[0] == -0.5 * now
        assert scene.picture == (">**" if now else ">..")
        assert scene.timestep.action_mask[0].tolist() == [a != action or following for a in range(9)]


def test_each_beam_has_its_own_cost():
    scene = Scene("^^^", attack_cost=0.25).play(ATTACK, PUNISH, FORWARD)
    assert scene.reward == [-0.25, -0.1, 0]
    assert scene.events["costs"] == pytest.approx([0.25, 0.1, 0])


def test_a_disabled_action_is_a_masked_noop():
    scene = Scene(".> ..", disabled_actions=["PUNISH", "backward"]).play(BACKWARD).play(PUNISH)
    assert (scene.picture, scene.reward[0], scene.state.last_action[0]) == (".> ..", 0, NOOP)
    assert scene.timestep.action_mask[0].tolist() == [1, 1, 0, 1, 1, 1, 1, 1, 0]
    assert not scene.events["unknown_action"][0]


@pytest.mark.parametrize("action", [-1, 9, 2**31 - 1])
def test_an_unknown_action_is_a_reported_noop(action):
    scene = Scene(">.. >..").play(action, FORWARD, action)
    assert scene.picture == ">.. .>."
    assert scene.state.last_action.tolist() == [NOOP, FORWARD, NOOP]
    assert scene.events["unknown_action"] == [True, False, False]


def test_an_agent_that_did_not_spawn_takes_no_part():
    scene = Scene(">2.").play(ATTACK, ATTACK, PUNISH).wait(12)
    assert scene.timestep.active.tolist() == [True, False, False]
    assert scene.timestep.action_mask[1].tolist() == [1, 0, 0, 0, 0, 0, 0, 0, 0]
    assert scene.snapshot["agents"][1:] == [None, None]
    assert Scene(">2.").play(ATTACK, ATTACK, PUNISH).reward == [3, 0, 0]
