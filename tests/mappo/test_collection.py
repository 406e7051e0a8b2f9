"""What the learner is fed, on scenes whose answer is known."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.mappo import networks
from jaxstaghunt.mappo.collection import Games, advantages_of, chosen, collect, value_of
from jaxstaghunt.mappo.config import make_config
from jaxstaghunt.mappo.policy import log_policies, untrained_policy
from jaxstaghunt.mappo.update import ADAM, Lessons, actor_loss, critic_loss, update
from tests.scenes import KEY, Scene, pick

SIZES = {"num_envs": 2, "rollout_length": 4, "minibatches": 2, "net_hidden_sizes": [8]}
MOVES = ["FORWARD", "BACKWARD", "STEP_LEFT", "STEP_RIGHT", "TURN_LEFT", "TURN_RIGHT"]
AWAY = {"row": None, "col": None, "pending_reward": 50}


def policy_for(env, **hyperparameters):
    return jax.jit(untrained_policy)(env, make_config(env, SIZES | hyperparameters), KEY)


def rollout_of(scene, policy):
    states = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), scene.state)
    return jax.jit(collect)(scene.env, policy, KEY, Games(states, jnp.zeros((2, 3))))


def still_scene(**params):
    """Nobody can act. Agent 1 is removed and is owed a share, and agent 2 did not spawn."""
    return Scene("^1^", agents=[{}, AWAY], disabled_actions=[*MOVES, "ATTACK", "PUNISH"], **params)


def test_truncation_bootstraps_from_the_episodes_true_last_state():
    scene = still_scene(max_turns=2)
    policy = policy_for(scene.env, discount=0.5)
    games, rollout = rollout_of(scene, policy)
    last_value = value_of(scene.env, policy, pick(scene.wait(2).state, None))[0]
    assert rollout.ended[:, 0].tolist() == [False, True, False, True]
    np.testing.assert_allclose(rollout.value_at_end[1, 0], last_value, atol=1e-6)
    assert not np.allclose(rollout.value[2, 0], last_value, atol=1e-4)
    targets = advantages_of(policy.config, rollout, value_of(scene.env, policy, games.states)) + rollout.value
    np.testing.assert_allclose(targets[1, 0], 0.5 * last_value, atol=1e-6)


def test_without_bootstrapping_the_end_is_final():
    scene = still_scene(max_turns=2)
    policy = policy_for(scene.env, bootstrap_truncation=False, gae_lambda=1)
    _, rollout = rollout_of(scene, policy)
    targets = advantages_of(policy.config, rollout, jnp.ones((2, 3))) + rollout.value
    np.testing.assert_allclose(targets[:2, 0], [[0, 0.5, 0], [0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize(("encoder", "bootstraps"), [("onehot", True), ("tokens", False)])
def test_the_critic_gets_the_turn_where_the_end_is_final(encoder, bootstraps):
    scene = Scene("^", observation=encoder)
    policy = policy_for(scene.env, net_critic_view=False)
    states = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), scene.state).replace(turn=jnp.array([0, 40]))
    early, late = value_of(scene.env, policy, states)
    assert policy.config.bootstrap_truncation == bootstraps
    assert np.allclose(early, late, atol=1e-6) == bootstraps


def test_a_removed_agent_is_valued_but_not_credited_and_the_outcome_counts_only_the_spawned():
    scene = still_scene(max_turns=2)
    _, rollout = rollout_of(scene, policy_for(scene.env))
    assert rollout.choices.active[0, 0].tolist() == [True, False, False]
    assert rollout.choices.spawned[0, 0].tolist() == [True, True, False]
    assert rollout.outcome.mean_return[[1, 3], 0].tolist() == [25, 0]


def test_rewards_after_a_removal_reach_the_action_before_it():
    scene = still_scene()
    policy = policy_for(scene.env, discount=0.5, gae_lambda=1)
    _, rollout = rollout_of(scene, policy)
    zeros = jnp.zeros_like(rollout.reward)
    rollout = rollout._replace(reward=zeros.at[3, 0, 1].set(8), value=zeros)
    expected = zeros.at[:, 0, 1].set(jnp.array([1, 2, 4, 8]))
    np.testing.assert_array_equal(advantages_of(policy.config, rollout, zeros[0]), expected)


def test_an_actor_knows_nothing_beyond_its_view_but_the_critic_does():
    near, far = Scene("^.1.. ....^", vision_radius=2), Scene("^.1.2 ...<.", vision_radius=2)
    policy = policy_for(near.env)
    logs = [
        log_policies(s.env, policy, networks.view_of(s.env, policy.config, s.state))[0] for s in (near, far)
    ]
    values = [value_of(s.env, policy, pick(s.state, None))[0, 0] for s in (near, far)]
    np.testing.assert_array_equal(*logs)
    assert values[0] != values[1]


def test_the_critic_knows_whom_it_values_without_any_view():
    scene = Scene("^^^")
    values = value_of(scene.env, policy_for(scene.env, net_critic_view=False), pick(scene.state, None))
    assert len(set(values[0].tolist())) == 3


def test_each_kind_has_one_actor_in_any_roster_order():
    scene = Scene("^^^", traits=[{"kind": "C"}, {"kind": "A"}, {"kind": "B"}])
    policy = policy_for(scene.env)
    for kind, weights in enumerate(policy.weights):
        weights.actor["output"]["bias"] = 100 * jax.nn.one_hot(1 + kind, 9)
    assert policy(KEY, scene.env, scene.state).tolist() == [3, 1, 2]
    assert len(policy_for(jsh.make()).weights) == 2


class TestUpdate:
    @pytest.fixture(scope="class")
    @staticmethod
    def setting():
        scene = Scene("^2. .1^", agents=[{}, AWAY])
        policy = policy_for(scene.env)
        _, rollout = rollout_of(scene, policy)
        choices, world = jax.tree.map(
            lambda leaf: jax.lax.collapse(leaf, 0, 2), (rollout.choices, rollout.world)
        )
        return scene.env, policy, Lessons(choices, world, *jax.random.normal(KEY, (2, 8, 3)))

    @staticmethod
    def updated(env, policy, lessons):
        weights = policy.weights[0]
        adam = jax.tree.map(jnp.ones_like, networks.Weights(*map(ADAM.init, weights)))  # With momentum.
        return jax.jit(update)(env, policy.config, 0.01, KEY, weights, adam, lessons)

    def test_the_first_ratio_is_one_and_masked_actions_are_never_taken(self, setting):
        env, policy, lessons = setting
        _, tallies = actor_loss(policy.weights[0].actor, env, policy.config, lessons)
        assert tallies["approximate_kl"] == pytest.approx((0, 8), abs=1e-9)
        assert critic_loss(policy.weights[0].critic, env, policy.config, lessons)[1]["critic_loss"][1] == 16
        assert chosen(lessons.choices.view.action_mask, lessons.choices.action).all()

    def test_absent_agents_move_no_weight_and_no_statistic(self, setting):
        env, policy, lessons = setting
        choices = lessons.choices._replace(log_probability=lessons.choices.log_probability.at[:, 1:].set(-3))
        changed = Lessons(
            choices, lessons.world, lessons.advantage.at[:, 1:].mul(99), lessons.target.at[:, 2].mul(99)
        )
        chex.assert_trees_all_equal(self.updated(env, policy, lessons), self.updated(env, policy, changed))

    def test_a_removed_agent_teaches_only_the_critic(self, setting):
        env, policy, lessons = setting
        changed = lessons._replace(target=lessons.target.at[:, 1].mul(-1))
        one, other = (self.updated(env, policy, each)[0] for each in (lessons, changed))
        chex.assert_trees_all_equal(one.actor, other.actor)
        assert (one.critic["output"]["kernel"] != other.critic["output"]["kernel"]).any()

    def test_a_kind_that_never_spawned_does_not_drift(self, setting):
        env, policy, lessons = setting
        nobody = lessons.choices._replace(active=jnp.zeros((8, 3), bool), spawned=jnp.zeros((8, 3), bool))
        chex.assert_trees_all_equal(
            self.updated(env, policy, lessons._replace(choices=nobody))[0], policy.weights[0]
        )
