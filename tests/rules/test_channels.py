"""Choices and what agents are told: how they are numbered, and that they reach every interface."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test

import jaxstaghunt as jsh
from jaxstaghunt import analysis, channels, policies, render
from jaxstaghunt.adapters import gymnasium, pettingzoo
from jaxstaghunt.adapters.jaxmarl import StagHunt
from jaxstaghunt.channels import Channel
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.rules import Gifts, Rounds, Talk
from tests.rules.examples import Flag
from tests.scenes import ATTACK, KEY, NOOP, SOCIAL, Scene, among_rules
from tests.toys import SMALL

PAIR = {"num_agents": 2} | SMALL
CHANNELS = st.lists(
    st.sampled_from([Channel("A", 2, 0), Channel("B", 3, 1), Channel("C", 4, 0)]), unique=True
)


def test_an_action_is_the_move_and_each_choice_in_the_order_of_the_rules():
    env = jsh.make(rules=[Flag(), jsh.rules.Commons(), Talk()])
    assert (env.num_actions, jsh.make().num_actions) == (54, 9)
    assert env.action(np.array([0, 7, 8]), Flag=np.array([1, 0, 1]), Talk=2).tolist() == [45, 43, 53]
    assert jax.jit(lambda flag: env.action(1, Flag=flag))(2) == -1


def test_a_choice_goes_with_its_move_and_one_out_of_range_does_nothing():
    scene = Scene(">2. ^.^", rules=[Flag()])
    assert scene.snapshot["choices"] == {"Flag": [0, 0, 0]}
    scene.play(ATTACK + 9, 18, NOOP)
    assert (scene.events["hares"], scene.events["unknown_action"]) == ([1, 0, 0], [False, True, False])
    assert scene.timestep.observation["told"].tolist() == [[0], [0], [1]]
    assert np.flatnonzero(~scene.timestep.action_mask[0]).tolist() == [7, 16]
    assert scene.play(ATTACK + 9).snapshot["choices"] == {"Flag": [1, 0, 0]}  # Only its move was masked.


def test_an_agent_that_did_not_spawn_is_told_nothing_and_chooses_nothing():
    scene = Scene("^^", rules=[Flag()]).play(9, 9, 9)
    assert scene.timestep.observation["told"].tolist() == [[0], [1], [0]]


@given(CHANNELS, CHANNELS, st.integers(0, 2**31))
def test_renumbering_keeps_the_move_and_the_choices_that_both_know(known, of_game, number):
    def parts(own, action):
        return dict(zip(["move", *(each.rule for each in own)], channels.parts_of(own, action), strict=True))

    action = number % np.prod(channels.factors(known))
    ours, theirs = parts(of_game, channels._renumbering(known, of_game)[action]), parts(known, action)
    assert ours == {name: theirs.get(name, 0) for name in ours}


def test_heads_give_each_action_the_sum_of_its_parts():
    outputs = jnp.array([[1, 2, 10, 20, 30, 100, 200]])
    assert channels.from_heads(outputs, (2, 3, 2))[0, [0, 1, 2, 5, 6, 11]].tolist() == [
        111,
        112,
        121,
        132,
        211,
        232,
    ]


@pytest.mark.parametrize("name", ENCODERS)
def test_what_is_told_joins_every_encoders_observation_and_its_flat_vector(name):
    plain, env = (jsh.make("StagHunt-Pair-v0", observation=name, rules=rules) for rules in ([], [Flag()]))
    snapshot = {"grid": [" " * 13] * 13, "agents": [{"row": at, "col": 0, "facing": "east"} for at in (0, 1)]}
    state = env.from_dict(snapshot | {"choices": {"Flag": [1, 0]}})
    seen, usual = env.observe(state), plain.flatten(plain.observe(state))
    shapes = jax.tree.map(lambda spec: (2, *spec.shape), env.observation_spec)
    assert shapes == jax.tree.map(jnp.shape, seen)
    assert (seen[:, -1:] if name == "onehot" else seen["told"]).tolist() == [[0], [1]]
    for each in env, env.compact():
        assert np.array_equal(each.flatten(each.observe(state)), np.hstack([usual, [[0], [1]]]))


def test_a_game_without_such_rules_has_no_more_state():
    state = jax.eval_shape(jsh.make(rules=[jsh.rules.Commons()]).reset, KEY)[0]
    assert (state.choices, state.current_round) == ({}, None)


def test_all_four_rules_play_in_a_loop_under_shard_map():
    env, mesh = (
        jsh.make(rules=list(SOCIAL), **SMALL),
        jax.sharding.Mesh(np.array(jax.devices()[:1]), ("envs",)),
    )

    def play(key):
        def turn(state, _):
            return env.step(key, state, jnp.array([9, 27, 81]))[0], None

        return jax.lax.scan(turn, env.reset(key)[0], length=4)[0].round

    sharded = jax.shard_map(jax.vmap(play), mesh=mesh, in_specs=jax.P("envs"), out_specs=jax.P("envs"))
    assert jax.eval_shape(sharded, jax.random.split(KEY, 2)).shape == (2,)


def test_a_snapshot_keeps_choices_and_the_round():
    scene = among_rules("^^", waiting=[2], extra={"memory": {"Rounds": 2}})
    scene.wait(2).play(scene.env.action(NOOP, Talk=2), NOOP, scene.env.action(NOOP, Rounds=1))
    stored = json.loads(json.dumps(scene.snapshot))
    assert stored["round"] == {"number": 1, "start": 3, "waiting": [1]}
    assert stored["choices"] == {"Gifts": [0, 0, 0], "Rounds": [0, 0, 1], "Talk": [2, 0, 0]}
    assert jax.tree.all(jax.tree.map(np.array_equal, scene.env.from_dict(stored), scene.state))


def opened(rules, **changes):
    return Scene("^^", rules=rules, extra=changes)


class Wide(jsh.Rule):
    choices = 200


class Flat(jsh.Rule):
    def observe(self, env, state):
        return state.health


class Picky(jsh.Rule):
    choices = 2

    def choice_mask(self, env, state):
        return state.can_act


class Hasty(jsh.Rule):
    def after_turn(self, key, env, state, events):
        return env.new_round(key, state, state.spawned)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: jsh.make(rules=[Wide(), Talk()]),
            "5,400 actions, 9 moves x 200 of Wide x 3 of Talk; at most 4,096",
        ),
        (lambda: jsh.make(rules=[Flag(), Flag()]), "rules has Flag twice"),
        (
            lambda: jsh.make(rules=[Flat()]),
            r"Flat.observe must give a row for each of 3 agents, not .* \(3,\)",
        ),
        (
            lambda: jsh.make(rules=[Picky()]).reset(KEY),
            r"Picky.choice_mask must give booleans of the shape \(3, 2\)",
        ),
        (lambda: jsh.make(rules=[Hasty()]), "new_round needs a rule with has_rounds = True"),
        (lambda: jsh.make(rules=[Flag()]).action(0, Flag=2), "Flag must be from 0 to 1, not 2"),
        (lambda: jsh.make(rules=[Flag()]).action(9), "move must be from 0 to 8, not 9"),
        (lambda: jsh.make(rules=[Flag()]).action(0, Flags=1), "unknown rule with choices 'Flags'"),
        (
            lambda: opened([Flag()], choices={"Flag": [2, 0, 0]}),
            r"snapshot.choices.Flag\[0\] must be .* 0 to 1",
        ),
        (
            lambda: opened([], choices={"Flag": [0, 0, 0]}),
            "'Flag', which is no rule of this game with choices",
        ),
        (lambda: opened([], round={"number": 1}), "no rule of this game makes rounds"),
        (lambda: opened([Rounds()], round={"waiting": [0]}), r"agents\[0\] is waiting, so it must be listed"),
        (lambda: opened([Flag()]).env.step(KEY, opened([]).state, [0, 0, 0]), "a game with other rules"),
        (lambda: opened([]).env.step(KEY, opened([Flag()]).state, [0, 0, 0]), "a game with other rules"),
        (lambda: opened([Rounds()]).env.edit(opened([Rounds()]).state, waiting=[]), "call new_round"),
    ],
)
def test_bad_input_is_refused_by_name(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def test_an_action_past_the_last_stops_an_analysis():
    with pytest.raises(ValueError, match="or below num_actions where rules add choices"):
        policies.rollout(jsh.make(rules=[Flag()], **PAIR), lambda key, env, state: state.facing * 0 + 18)


# Players


def test_a_player_made_without_the_rules_plays_the_very_same_episode_and_chooses_0():
    plain, chatty = (
        policies.rollout(jsh.make("StagHunt-Dilemma-v0", max_turns=12, rules=rules), "cooperator-v0").states
        for rules in ([], [Talk(), Gifts()])
    )
    assert np.array_equal(plain.position, chatty.position)
    assert plain.last_action.any()
    assert not np.any(list(chatty.choices.values()))


def test_a_users_agent_gets_just_the_rules_that_it_knows():
    env, sizes = jsh.make(rules=[Talk(), Flag()], **PAIR), []

    def last_action(key, observation, action_mask, memory):
        sizes.append((observation.shape[1] - env.encoder.spec(env.game).size, action_mask.shape[1]))
        return jnp.full(2, action_mask.shape[1] - 9), memory

    def played(**options):
        agent = policies.from_observations(last_action, **options)
        return agent.act(KEY, env, env.reset(KEY)[0], None)[0][0].item(), sizes[-1]

    assert played() == (45, (3, 54))
    assert played(encoder=env.encoder) == (0, (0, 9))
    assert played(encoder=env.encoder, rules=[Flag()]) == (27, (1, 18))
    assert played(rules=[Gifts(), Talk()])[1] == (3, 54)
    with pytest.raises(ValueError, match=r"Talk has 3 choices here and tells 2 numbers, but .* for 5 and 4"):
        played(rules=[Talk(words=4)])


def test_an_agent_that_reads_is_told_in_words_and_its_choice_counts():
    texts = []

    class Reader:
        def act(self, text, action_mask):
            texts.append(text.splitlines()[-4:])
            return 45

    env = jsh.make(rules=[Talk(), Gifts(0.5)], **PAIR | {"max_turns": 2})
    recording = policies.record(env, policies.from_python(Reader, text=True), episodes=1)
    assert recording["action"].tolist() == [[[45, 45], [45, 45]]]
    assert texts[2] == [
        "Agent 1 said word 2.",
        "Talk: add 9 times your choice to the action. Allowed: 0, 1, 2.",
        "Agent 1 gave you 0.5. A gift costs you 0.5; choose 1 to agent 1.",
        "Gifts: add 27 times your choice to the action. Allowed: 0, 1.",
    ]


def test_a_switching_partner_takes_a_wait_neither_for_a_punishment_nor_for_a_turn_without_a_stag():
    scene = among_rules("^^", waiting=[2], extra={"memory": {"Rounds": 2}})

    def count(seen, memory):
        return True, memory + jnp.array([1, seen.was_punished])

    partner = policies.switching("still", "still", count, jnp.zeros(2, int))
    act, memory = jax.jit(partner.act), partner.initial_memory(scene.env)
    for _ in range(7):
        memory = act(KEY, scene.env, scene.state, memory)[1]
        scene.state = scene.env.edit(scene.state, memory={"Rounds": 2})
        scene.play(NOOP, NOOP, scene.env.action(NOOP, Rounds=1 if scene.state.turn < 3 else 2))
    assert memory.script.tolist() == [[6, 0], [4, 0], [4, 0]]


# Pictures and adapters


def test_pictures_show_a_word_a_gift_and_a_new_round_but_none_that_the_viewer_cannot_know():
    scene = among_rules("^.^", waiting=[2])
    quiet, loud = (
        among_rules("^.^", waiting=[2]).play(scene.env.action(NOOP, **choices)).state
        for choices in ({}, {"Talk": 2, "Gifts": 1})
    )
    states = jax.tree.map(lambda *leaves: np.stack(leaves), scene.state, quiet, loud)
    first, usual, marked = np.asarray(render.frame(scene.env, states, tile=16))
    assert np.unique(np.argwhere(usual != marked)[:, :2] // 16, axis=0).tolist() == [[0, 0], [0, 2]]
    assert first[-1, -1].tolist() == [255, 196, 0] != usual[-1, -1].tolist()
    assert render.as_text(scene.env, loud).splitlines()[-4:] == [
        "turn 1 of 50, round 1",
        "A0: health 5, stags 0, hares 0, Gifts $, Talk 2",
        "A1: health 5, stags 0, hares 0, Gifts +",
        "A2: waiting, stags 0, hares 0",
    ]
    assert "Agent 0 said word 2." in render.as_text(scene.env, loud, viewer=1)
    assert render.as_text(scene.env, loud, viewer=2) == render.as_text(scene.env, quiet, viewer=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_adapters_keep_their_form():
    env = jsh.make(rules=list(SOCIAL), **SMALL | {"num_agents": 3, "max_turns": 7})
    parallel = pettingzoo.parallel_env(env)
    parallel_api_test(parallel, num_cycles=10)
    observations, infos = parallel.reset(seed=0)
    assert parallel.observation_space("agent_0").contains(observations["agent_0"])
    assert parallel.action_space("agent_0").n == len(infos["agent_0"]["action_mask"]) == 243
    with pytest.raises(ValueError, match="actions must be from 0 to 242, not 243"):
        parallel.step(dict.fromkeys(parallel.agents, 243))

    seat = gymnasium.SeatEnv(env, partners="still", mask_key="action_mask")
    assert seat.observation_space.contains(seat.reset(seed=0)[0])
    assert seat.action_space.n == 243
    marl = StagHunt(env)
    seen, state = jax.eval_shape(marl.reset, KEY)
    assert seen["agent_0"].shape == env.observation_spec.shape
    assert jax.eval_shape(marl.get_avail_actions, state)["agent_0"].shape == (marl.action_space("agent_0").n,)


# Reports


class Honest:
    """Agent 0 says which prey it faces, in the turn before it strikes. Agent 1 pays it in every turn."""

    def initial_memory(self, env):
        return None

    def act(self, key, env, state, memory):
        word = jnp.where(state.grid[0, 0] == 2, 1, 2) * (state.turn == 0)
        speaker = env.action(jnp.where(state.turn == 1, ATTACK, NOOP), Talk=word)
        return jnp.stack([speaker, env.action(NOOP, Gifts=1)]), memory


def test_evaluate_counts_words_and_gifts_and_what_a_word_says():
    game = {"map": ["aW.", "PWP"], "random_agent_spawning": False, "max_turns": 2, "num_agents": 2}
    report = analysis.evaluate(jsh.make(rules=[Talk(), Gifts(1.5)], **game), Honest(), episodes=256)
    names = "words", "gifts_given", "gifts_received"
    assert [[row[name] for name in names] for row in report["agents"]] == [[1, 0, 3], [0, 3, 0]]
    rows = {(row["rule"], row["agent"]): row for row in report["choices"]}
    assert rows["Talk", 0]["shares"] == pytest.approx([0.5, 0.25, 0.25], abs=0.05)
    assert rows["Talk", 0]["information"] == pytest.approx(1, abs=0.02)
    assert (rows["Gifts", 0]["information"], rows["Talk", 1]["information"]) == (0, None)


def test_evaluate_says_who_met_whom_and_takes_no_wait_for_a_removal():
    rule = Rounds(turns=2, network=[[0, 1], [0, 2]], hosts=[1])
    env = jsh.make(rules=[rule], num_agents_to_spawn=3, **SMALL)
    report = analysis.evaluate(env, "still", episodes=8)
    assert report["met"] == [[3, 3, 0], [3, 3, 0], [0, 0, 0]]
    assert [row["turns_waiting"] for row in report["agents"]] == [0, 0, 5]
    assert (report["turns_removed"], report["peace"], report["agents"][2]["peace"]) == (0, 1, None)
    rows = analysis.events(env, "still", episodes=2)[:15]
    assert [(row["round"], row["waiting"]) for row in rows[2::3]] == [
        (each, True) for each in (0, 0, 1, 1, 2)
    ]
    assert (rows[0]["row"], rows[0]["col"]) == (rows[3]["row"], rows[3]["col"])  # Not those of the next grid.
