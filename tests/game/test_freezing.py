"""Freezing, boxes and the first victim."""

import pytest

from tests.scenes import ATTACK, FORWARD, NOOP, PUNISH, STEP_RIGHT, Scene, freezing

ONLY_NOOP = [True] + [False] * 8


def test_a_frozen_agent_stays_misses_its_turns_and_acts_in_the_turn_that_it_thaws():
    scene, story = freezing(">.>..", agent_health=2, agents=[{}, {"health": 1}]), []
    for action in (PUNISH, NOOP, NOOP, NOOP):
        state = scene.play(action, FORWARD).state
        story.append(
            [int(each[1]) for each in (state.frozen, state.health, state.position[:, 1], state.can_act)]
        )
        assert (scene.timestep.active[1], scene.events["removed"][1]) == (True, False)
        assert scene.timestep.action_mask[1].tolist() == ([True] * 9 if state.can_act[1] else ONLY_NOOP)
    assert story == [[3, 0, 2, 0], [2, 0, 2, 0], [1, 0, 2, 1], [0, 2, 3, 1]]


def test_only_a_hit_to_0_health_freezes_and_a_hit_on_the_frozen_starts_the_time_anew():
    scene = freezing(">.>", agent_health=2)
    timers = [int(scene.play(action).state.frozen[1]) for action in (PUNISH, PUNISH, NOOP, PUNISH, NOOP)]
    assert (timers, scene.state.health.tolist()) == ([0, 3, 2, 3, 2], [2, 0, 0])


def test_a_frozen_agent_pays_nothing_is_paid_what_was_pending_and_cools_down():
    scene = freezing(">.<", agents=[{}, {"pending_reward": 5, "attack_cooldown": 2}]).play(PUNISH, PUNISH)
    assert (scene.reward, scene.state.last_action.tolist()) == ([-0.1, 5, 0], [PUNISH, NOOP, NOOP])
    assert scene.play(NOOP, 99).events["unknown_action"] == [False] * 3
    assert scene.state.attack_cooldown[1] == 0


def test_a_frozen_agent_blocks_the_way_and_shields_those_behind_it():
    scene = freezing(">^^", agents=[{}, {"frozen": 2}])
    assert scene.play(PUNISH).state.frozen.tolist() == [0, 3, 0]
    assert scene.play(FORWARD).picture == ">^^"


def test_one_that_is_frozen_before_the_defeat_neither_shares_nor_counts():
    def shares(order):
        return freezing(">1< ... ^..").play(ATTACK, ATTACK, PUNISH, order=order).events["shares"][1]

    assert shares((0, 2, 1)) == [0, 50, 50]
    assert shares((0, 1, 2)) == pytest.approx([100 / 3] * 3)


@pytest.mark.parametrize(
    ("picture", "victim"),
    [
        ("..^.. ^.... ..^..", 1),  # Distance goes first.
        (".^^.. ..^..", 1),  # Then the middle lane,
        (".^.^. ..^..", 0),  # left before right,
        ("^..^. ..^..", 1),  # and inner before outer.
    ],
)
def test_the_first_victim_is_the_nearest(picture, victim):
    assert freezing(picture).play(NOOP, NOOP, PUNISH).events["punished"][2] == [
        each == victim for each in range(3)
    ]


def test_left_is_the_punishers_own():
    assert freezing("..v.. .^.^.").play(PUNISH).events["punished"][0] == [False, False, True]


def test_a_box_starts_one_cell_ahead_and_only_walls_in_its_lanes_stop_it():
    picture = "..... .W... ..... ..^W."
    assert freezing(picture).play(PUNISH).picture == "*.*** *W*** ***** ..^W."
    assert freezing(picture).play(ATTACK).picture == "..... .W*.. .**.. .*^W."
    box = {"area_attack": False, "attack_range": 2, "attack_radius": 2}
    assert Scene(picture, **box).play(ATTACK).picture == "..... *W*** ***** ..^W."
    assert Scene(picture, **box).play(PUNISH).picture == "..*.. .W*.. ***.. **^W."


def test_a_snapshot_holds_the_timer():
    scene = freezing(">.>").play(PUNISH).play(STEP_RIGHT)
    assert [agent and (agent["frozen"], agent["health"]) for agent in scene.snapshot["agents"]] == [
        (0, 1),
        (2, 0),
        None,
    ]
    assert Scene(">", agents=[{"frozen": 0}]).state.frozen.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("make", "agent", "message"),
    [
        (Scene, {"frozen": 2}, "is frozen, but punishment is remove"),
        (freezing, {"row": None, "col": None}, "is removed, but punishment is freeze"),
        (freezing, {"frozen": 2, "health": 1}, "is frozen, so its health must be 0"),
        (freezing, {"health": 0}, "needs health above 0"),
    ],
)
def test_a_snapshot_that_the_rules_cannot_reach_is_refused(make, agent, message):
    with pytest.raises(ValueError, match=message):
        make(">", agents=[agent])


def test_a_state_of_a_game_with_another_punishment_is_refused():
    with pytest.raises(ValueError, match="with another punishment"):
        Scene(">").env.observe(freezing(">").state)
