"""Trained policies at a table: their encoders, their partners and their probabilities."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo, policies
from jaxstaghunt.acting.turns import Guest
from jaxstaghunt.analysis.players import policies_of, policy_of
from tests.bandit import GAME
from tests.scenes import ATTACK, KEY, NOOP, PUNISH, TURN_LEFT
from tests.toys import untrained

ENV = jsh.make(**GAME)
STATE = ENV.reset(KEY)[0]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run_on(env, *habits, **options):
    """Each group always takes the action of its habit."""
    learner = untrained(env, **options)
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jnp.array(habits or [9]), 9)
    return mappo.Run(env, learner.policy, [])


def chances(policy, env=ENV, state=STATE):
    return np.exp(policy.log_probabilities(env, state, policy.initial_memory(env))[0])


def actions(policy):
    return policy.act(KEY, ENV, STATE, policy.initial_memory(ENV))[0].tolist()


def test_a_run_played_whole_keeps_its_partner_and_given_seats_it_plays_them_with_learned_weights():
    run = run_on(ENV, TURN_LEFT, PUNISH, parameter_sharing="none", partners={1: "hare_hunter"})
    assert actions(policy_of(ENV, run)) == chances(run.policy).argmax(axis=1).tolist() == [TURN_LEFT, ATTACK]
    assert actions(policies.seated(["still", run.policy])) == [NOOP, TURN_LEFT]
    assert actions(Guest.seated(ENV, run.policy, 0).lineup)[1] == TURN_LEFT
    (row,) = analysis.crossplay(ENV, {"run": run}, episodes=8)
    assert row["mean_return"] == row["partner_return"] == 0


def test_a_probe_puts_the_learner_in_every_seat():
    env = jsh.make("StagHunt-Pair-v0", height=7, width=9, vision_radius=1)
    run = run_on(env, NOOP, partners={1: lambda key, env, state: jnp.full(2, ATTACK)})
    rows = analysis.probe(env, run, "first_attack", episodes=8)
    assert {row["outcome"] for row in rows if row["probability"]} == {"neither"}


def test_players_with_different_encoders_meet_and_each_sees_through_its_own():
    changes = {"near": {}, "far": {"vision_radius": 2}, "blind": {"hidden_identity": ["id"]}}
    runs = {name: run_on(jsh.make(**GAME | change)) for name, change in changes.items()}
    runs["tokens"] = run_on(jsh.make(**GAME, observation="tokens"))
    table = policies_of(ENV, runs)
    assert [policy.encoder for policy in table.values()] == [run.env.encoder for run in runs.values()]
    for policy in (table["tokens"], runs["tokens"].policy):
        np.testing.assert_array_equal(chances(policy), chances(runs["tokens"].policy, runs["tokens"].env))


def test_an_option_of_the_encoder_can_be_changed_at_test_time_unless_it_changes_the_layout():
    run, turned = run_on(ENV), jsh.make(**GAME, hidden_identity=["id", "kind", "facing"])
    assert policy_of(turned, run).encoder == turned.encoder
    close = ENV.from_dict(
        {"grid": ["....."] * 2, "agents": [{"row": 0, "col": col, "facing": "east"} for col in (0, 1)]}
    )
    assert (chances(run.policy, turned, close) != chances(run.policy, ENV, close)).any()
    with pytest.raises(ValueError, match=r"vision_radius would change .* OneHot\(vision_radius=1"):
        policy_of(jsh.make(**GAME | {"vision_radius": 2}), run)


def test_a_policy_refuses_a_roster_that_it_has_no_weights_for():
    policy, mixed = run_on(ENV).policy, jsh.make(**GAME | {"agent_config": [{"kind": "A"}, {"kind": "B"}]})
    with pytest.raises(ValueError, match=r"layout of the observation|has weights for the kinds"):
        policy(KEY, mixed, STATE)


def test_log_probabilities_are_those_of_the_actions_taken_and_leave_the_same_memory():
    learner = untrained(ENV, net_architecture="gru")
    learner.weights.actor["output"]["kernel"] *= 300
    policy, state = learner.policy, STATE.replace(attack_cooldown=jnp.array([1, 0]))
    log_policy, memory = policy.log_probabilities(ENV, state, policy.initial_memory(ENV))
    act = jax.vmap(policy.act, (0, None, None, None))
    taken, memories = act(jax.random.split(KEY, 20_000), ENV, state, policy.initial_memory(ENV))
    np.testing.assert_allclose(np.eye(9)[taken].mean(axis=0), np.exp(log_policy), atol=0.015)
    np.testing.assert_array_equal(np.exp(log_policy) > 0, ENV.action_mask(state))
    np.testing.assert_allclose(memories.actor[0], memory.actor, atol=1e-6)


def test_built_in_players_give_their_probabilities():
    table = chances(policies.seated(["random", "hare_hunter"]))
    np.testing.assert_allclose(table, [np.full(9, 1 / 9), np.eye(9)[ATTACK]], rtol=1e-6)
    assert chances(policies.player("still")).tolist() == [np.eye(9)[NOOP].tolist()] * 2
    with pytest.raises(TypeError, match="has no method log_probabilities"):
        chances(policies.seated(["still", policies.random_policy]))


def test_a_function_of_observations_becomes_a_policy():
    def act(key, observation, action_mask, count):
        assert (observation.shape, action_mask.shape) == ((2, *tokens.observation_spec.shape), (2, 9))
        return jnp.where(action_mask[:, ATTACK] & (count > 0), ATTACK, TURN_LEFT), count + 1

    tokens, env = jsh.make(**GAME, observation="tokens"), ENV.replace(max_turns=3)
    for start in (0, lambda env: jnp.zeros(env.num_agents, int)):
        states, _ = policies.rollout(env, policies.from_observations(act, start, encoder=tokens.encoder))
        assert states.last_action[1:, 0].tolist() == [TURN_LEFT, ATTACK, TURN_LEFT]
    with pytest.raises(TypeError, match=r"must return \(actions, memory\)"):
        actions(policies.from_observations(lambda *_: jnp.zeros(2, int)))
