"""Talk, gifts, rounds and reputation, on hand-built scenes. Most share the one game that has all four."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import channels
from jaxstaghunt.rules import Gifts, Reputation, Rounds, Talk
from tests.scenes import ATTACK, FREEZING, KEY, NOOP, PUNISH, SOCIAL, among_rules, assert_uniform, resets

PARTS = {"Talk": slice(0, 4), "Gifts": slice(4, 6), "Rounds": slice(6, 8), "Reputation": slice(8, 14)}
ONE_STRIKE_EACH = ">1W2< WWWWW"  # Agent 0 faces a stag, and agent 1 a hare.


def told(scene, rule):
    return np.round(np.float64(scene.timestep.observation["told"][:, PARTS[rule]]), 2).tolist()


def allowed(scene, rule):
    return [np.flatnonzero(row).tolist() for row in channels.choice_masks(scene.env, scene.state)[rule]]


def test_a_word_is_heard_once_within_the_radius_and_the_listener_knows_whose_it_is():
    scene = among_rules("^..^...^")
    scene.play(*scene.env.action(NOOP, Talk=np.array([1, 2, 1])))
    assert told(scene, "Talk") == [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert not np.any(told(scene.play(), "Talk"))


def test_the_mute_hear_but_cannot_speak():
    env = jsh.make("StagHunt-Pair-v0", rules=[Talk(words=1, mute=[0])])
    state = env.reset(KEY)[0]
    assert env.action_mask(state).sum(axis=1).tolist() == [9, 18]
    assert channels.read_actions(env, state, jnp.array([10, 10]))[1]["Talk"].tolist() == [0, 1]
    assert channels.told(env, state.replace(choices={"Talk": jnp.array([0, 1])}, turn=1)).tolist() == [
        [1],
        [0],
    ]


def test_one_who_waits_neither_speaks_nor_hears_and_no_word_reaches_the_next_round():
    scene = among_rules("^^", waiting=[2])
    speaking = scene.env.action(NOOP, Talk=1)
    assert told(scene.play(*[speaking] * 3), "Talk") == [[1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert scene.snapshot["choices"]["Talk"] == [1, 1, 0]
    assert not np.any(told(scene.play().play(*[speaking] * 3), "Talk"))


def test_a_gift_moves_reward_at_once_and_only_its_receiver_learns_of_it():
    scene = among_rules(">2WW^^")
    scene.play(scene.env.action(ATTACK, Gifts=2), scene.env.action(NOOP, Gifts=1))
    assert scene.reward == [1, -2, 4]
    assert told(scene, "Gifts") == [[0, 0], [0, 0], [1, 1]]
    assert scene.play().reward == [0, 0, 0]


def test_a_gift_to_one_who_is_off_the_grid_is_masked_and_costs_nothing():
    scene = among_rules("^^", waiting=[2])
    assert allowed(scene, "Gifts") == [[0, 1], [0, 2], [0]]
    assert scene.play(*scene.env.action(NOOP, Gifts=np.array([2, 1, 1]))).reward == [0, 0, 0]


def test_gifts_create_no_reward_whatever_is_chosen():
    scene, generator = among_rules("^..^..^", resource_density=0, punish_cost=0), np.random.default_rng(0)
    rewards = [scene.play(*generator.integers(scene.env.num_actions, size=3)).reward for _ in range(50)]
    assert not np.sum(rewards, axis=1).any()
    assert np.count_nonzero(rewards) > 20


def test_a_new_round_has_a_fresh_grid_and_keeps_counts_and_shares():
    scene = among_rules(">2. .^.", waiting=[2], agents=[{"health": 2}], extra={"memory": {"Rounds": 0}})
    scene.wait(2).play(scene.env.action(ATTACK, Rounds=2))
    state = scene.state
    assert (state.round, state.round_start, state.waiting.tolist()) == (1, 3, [False, True, False])
    assert (state.health.tolist(), state.hares.tolist()) == ([5, 0, 5], [1, 0, 0])
    assert not state.sand.any()
    assert (state.grid[1:-1, 1:-1] != 1).all()
    assert told(scene, "Rounds") == [[0, 0], [1, 0], [0, 0]]
    assert (scene.reward, scene.play().reward) == ([1.5, 0, 0], [0, 1.5, 0])


def test_only_the_next_host_picks_in_the_last_turn_even_while_it_waits():
    scene = among_rules("^^", waiting=[2], extra={"memory": {"Rounds": 2}})
    assert allowed(scene.play(), "Rounds") == [[0], [0], [0]]
    assert allowed(scene.play(), "Rounds") == [[0], [0], [0, 1, 2]]
    states, _ = scene.outcomes(*scene.env.action(NOOP, Rounds=np.array([1, 1, 2])), count=400)
    assert (states.waiting == np.array([True, False, False])).all()
    assert_uniform(states.memory["Rounds"], [0, 1, 2])
    assert_uniform(scene.outcomes(count=400)[0].waiting.argmax(axis=1), [0, 1])


def test_one_who_waits_is_not_removed_and_never_comes_back_early():
    scene = among_rules("^^", waiting=[2], respawn_lag=1).wait(2)
    assert (scene.state.active.tolist(), scene.state.turns_away.tolist()) == ([True, True, False], [0, 0, 0])
    edited = scene.env.edit(
        scene.state, position=jnp.array([[0, 0], [0, 1], [0, 1]]), health=jnp.array([1, 1, 1])
    )
    assert edited.health.tolist() == [1, 1, 0]


def test_one_who_waits_is_not_frozen_by_an_edit_and_its_snapshot_opens():
    scene = among_rules("^^", waiting=[2], **FREEZING)
    edited = scene.env.edit(scene.state, health=jnp.array([0, 1, 0]))
    assert edited.frozen.tolist() == [3, 0, 0]
    assert scene.env.to_dict(scene.env.from_dict(scene.env.to_dict(edited))) == scene.env.to_dict(edited)


def test_the_last_turn_begins_no_round():
    scene = among_rules("^^", waiting=[2], max_turns=3).wait(3)
    assert (scene.state.is_over, scene.state.round) == (True, 0)


def test_groups_are_drawn_on_the_network_round_a_host():
    rule = Rounds(size=3, network=[[0, 1], [0, 2], [0, 3], [3, 4], [3, 2]], hosts=[0])
    states, _ = resets(jsh.make(num_agents=5, height=5, width=5, rules=[rule]), count=600)
    assert_uniform(np.argwhere(states.active)[:, 1].reshape(-1, 3), [[0, 1, 2], [0, 1, 3], [0, 2, 3]])
    assert not states.round.any()


@pytest.mark.parametrize("order", [SOCIAL, (*SOCIAL[:2], *SOCIAL[:1:-1])], ids=["after Rounds", "before"])
def test_a_record_is_told_only_once_its_round_is_over_whatever_the_order_of_the_rules(order):
    scene = among_rules(ONE_STRIKE_EACH, waiting=[2], rules=order, extra={"memory": {"Rounds": 2}})
    (rule,) = (each for each in scene.env.rules if isinstance(each, Reputation))
    assert not rule.observe(scene.env, scene.play(ATTACK).play().state).any()
    scene.play(NOOP, ATTACK, scene.env.action(NOOP, Rounds=2))
    expected = [[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 0], [0, 1, 1, 0, 0, 1]]
    assert rule.observe(scene.env, scene.state).tolist() == expected
    assert rule.observe(scene.env, scene.play().state).tolist() == expected


def test_every_round_of_a_record_counts_alike():
    memory = {"Reputation/earlier": [[0, 1], [0, 0], [0, 0]], "Rounds": 2}
    scene = among_rules(ONE_STRIKE_EACH, waiting=[2], extra={"memory": memory})
    assert told(scene.play(ATTACK).play().play(ATTACK), "Reputation")[2][2:4] == [0.5, 0.5]


def test_a_record_is_wrong_by_its_chance_for_everyone_alike():
    scene = among_rules(ONE_STRIKE_EACH, waiting=[2], extra={"turn": 2})
    scene.env = scene.env.replace(**{"Reputation.error": 0.25})
    records = scene.outcomes(ATTACK, count=400)[1].observation["told"][..., PARTS["Reputation"]]
    assert (records[:, 2, 2:4] == records[:, 1, 4:6]).all()
    assert records[:, 2, 2:4].mean(axis=0) == pytest.approx([0.75, 0.25], abs=0.06)


def test_a_punished_agent_of_the_last_round_starts_the_next_afresh():
    scene = among_rules(">^", waiting=[2], agents=[{}, {"health": 1}], extra={"memory": {"Rounds": 0}})
    assert not scene.play(PUNISH).state.active[1]
    scene.play().play(scene.env.action(NOOP, Rounds=1))
    assert (scene.state.health.tolist(), scene.state.beam_cooldown.tolist()) == ([5, 5, 0], [0, 0, 0])


def test_a_copy_of_a_shipped_rule_works_as_a_users_own():
    class Meetings(Rounds):
        pass

    env = jsh.make(num_agents=3, height=5, width=5, rules=[Meetings(turns=2), Reputation()])
    assert "rules[0]" in env.versions
    assert jax.eval_shape(env.reset, KEY)[0].current_round.waiting.shape == (3,)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([Talk(words=0)], "Talk.words must be a whole number from 1 to 256, not 0"),
        ([Talk(words=2.0)], "Talk.words must be written in plain whole numbers, not 2.0"),
        ([Talk(words=None)], "Talk.words must be a whole number"),
        ([Talk(mute=[3])], r"Talk.mute\[0\] must be a whole number from 0 to 2, not 3"),
        ([Talk(mute=1)], "Talk.mute must be a list, not 1"),
        ([Gifts(-1)], "Gifts.amount must be a number from 0"),
        ([Rounds(size=3)], "Rounds.size must be a whole number from 1 to 2, not 3"),
        ([Rounds(by_choice="no")], "Rounds.by_choice must be True or False, not 'no'"),
        ([Rounds(network=[[0, 1]])], "Rounds.network gives agent 2 too few neighbours"),
        ([Rounds(network=[[0, 1, 2]])], "Rounds.network must list pairs"),
        ([Reputation()], "rules must have Rounds too"),
    ],
)
def test_bad_settings_are_refused_by_name(rules, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jsh.make(rules=rules)
