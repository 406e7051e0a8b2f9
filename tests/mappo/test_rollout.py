"""What the learner is fed, on scenes whose answer is known."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.mappo.update import batch_of
from jaxstaghunt.training.rewards import Turn, learning_reward
from jaxstaghunt.training.updates import unroll
from tests import toys
from tests.manual import ROOT, execute, python_blocks
from tests.scenes import ATTACK, KEY, NOOP, TURN_LEFT, Scene, freezing, pick
from tests.toys import rollout_of, untrained

AWAY = {"row": None, "col": None, "pending_reward": 50}


def values_in(scene, learner, **changes):
    return toys.values_in(*learner, scene.state.replace(**changes))


def still_scene(**params):
    """Agent 1 is removed and is owed a share, and agent 2 did not spawn."""
    return Scene("^1^", agents=[{}, AWAY], **params)


def habitual(env, *habits, **options):
    """Each agent always takes the action of its habit, and waits if it has none."""
    learner = untrained(env, parameter_sharing="none", **options)
    learner.weights.actor["output"]["bias"] += 100 * np.eye(9, dtype="float32")[[*habits, *[NOOP] * 3][:3]]
    return learner


def test_truncation_bootstraps_from_the_episodes_true_last_state():
    scene = still_scene(max_turns=2)
    learner = habitual(scene.env, discount=0.5)
    rollout = rollout_of(scene, learner)
    last_value, values = values_in(scene.wait(2), learner), rollout.steps.seen.value
    assert rollout.steps.stats.ended[:, 0].tolist() == [False, True, False, True]
    np.testing.assert_allclose(rollout.steps.seen_last.value[1, 0], last_value, atol=1e-6)
    assert not np.allclose(values[2, 0], last_value, atol=1e-4)
    targets = jax.jit(batch_of)(learner.config, rollout).samples.target
    np.testing.assert_allclose(targets[1, 0], 0.5 * last_value, atol=1e-6)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_end_of_a_rollout_is_never_the_end_of_the_game(bootstrap):
    scene = still_scene()
    learner = habitual(scene.env, discount=0.5, bootstrap_truncation=bootstrap)
    rollout = rollout_of(scene, learner)
    targets = jax.jit(batch_of)(learner.config, rollout).samples.target
    np.testing.assert_allclose(targets[3, 0], 0.5 * values_in(scene.wait(4), learner), atol=1e-6)


def test_without_bootstrapping_the_end_is_final():
    scene = still_scene(max_turns=2)
    learner = habitual(scene.env, bootstrap_truncation=False, gae_lambda=1)
    rollout = rollout_of(scene, learner)
    targets = jax.jit(batch_of)(learner.config, rollout).samples.target
    np.testing.assert_allclose(targets[:, 0], [[0, 0.5, 0], *[[0, 0, 0]] * 3], atol=1e-6)


@pytest.mark.parametrize(("encoder", "bootstraps"), [("onehot", True), ("tokens", False)])
def test_the_critic_gets_the_turn_where_the_end_is_final(encoder, bootstraps):
    scene = Scene("^", observation=encoder)
    learner = untrained(scene.env, net_critic_view=False)
    early, late = (values_in(scene, learner, turn=jnp.int32(turn)) for turn in (0, 40))
    assert learner.config.bootstrap_truncation == bootstraps
    assert np.allclose(early, late, atol=1e-6) == bootstraps


def test_a_removed_agent_is_valued_but_not_credited_and_the_outcome_counts_only_the_spawned():
    scene = still_scene(max_turns=2)
    rollout = rollout_of(scene, habitual(scene.env))
    assert rollout.steps.active[0, 0].tolist() == [True, False, False]
    assert rollout.steps.spawned[0, 0].tolist() == [True, True, False]
    assert rollout.steps.stats.outcome.mean_return[[1, 3], 0].tolist() == [25, 0]


def test_a_frozen_agent_is_valued_by_the_time_left_but_credited_only_from_the_turn_that_it_thaws():
    scene = freezing("^.^", agents=[{}, {"frozen": 3}])
    rollout = rollout_of(scene, habitual(scene.env, critic="local"))
    assert rollout.steps.active[:, 0, 1].tolist() == [False, False, True, True]
    assert rollout.steps.spawned[:, 0, 1].all()
    assert len(set(rollout.steps.seen.value[:3, 0, 1].tolist())) == 3  # It sees the same in all three.


def test_rewards_after_a_removal_reach_the_action_before_it():
    scene = still_scene()
    learner = habitual(scene.env, discount=0.5, gae_lambda=1)
    rollout = rollout_of(scene, learner)
    zeros, seen = jnp.zeros_like(rollout.steps.reward), rollout.steps.seen
    steps = rollout.steps._replace(
        reward=zeros.at[3, 0, 1].set(8),
        seen=seen._replace(value=zeros),
        seen_last=rollout.steps.seen_last._replace(value=zeros),
    )
    rollout = rollout._replace(steps=steps)
    expected = zeros.at[:, 0, 1].set(jnp.array([1, 2, 4, 8]))
    np.testing.assert_array_equal(jax.jit(batch_of)(learner.config, rollout).samples.advantage, expected)


@pytest.mark.parametrize("critic", ["central", "local"])
def test_only_a_central_critic_knows_what_is_out_of_view(critic):
    scenes = Scene("^.1.. ....^", vision_radius=2), Scene("^.1.2 ...<.", vision_radius=2)
    learner = untrained(scenes[0].env, critic=critic)
    memory = learner.policy.initial_memory(scenes[0].env)
    np.testing.assert_array_equal(
        *(learner.policy.log_probabilities(scene.env, scene.state, memory)[0][0] for scene in scenes)
    )
    near, far = (values_in(scene, learner)[0] for scene in scenes)
    assert (near != far) == (critic == "central")


def test_the_critic_knows_whom_it_values_without_any_view():
    scene = Scene("^^^")
    assert len(set(values_in(scene, untrained(scene.env, net_critic_view=False)).tolist())) == 3


@pytest.mark.parametrize(
    ("sharing", "expected"), [("all", [1] * 6), ("kind", [3, 1, 2, 3, 1, 3]), ("none", [1, 2, 3, 4, 5, 6])]
)
def test_each_agent_plays_its_groups_actor_with_kinds_of_unequal_size_in_any_order(sharing, expected):
    env = jsh.make(height=5, width=6, agent_config=[{"kind": kind} for kind in "CABCAC"], vision_radius=1)
    learner = untrained(env, parameter_sharing=sharing)
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(1 + jnp.arange(max(expected)), 9)
    assert learner.policy(KEY, env, env.reset(KEY)[0]).tolist() == expected


@pytest.mark.parametrize(
    ("reward", "expected"), [("own", [6, 0, 3, 0]), ("kind", [3, 3, 3, 0]), ("all", [3, 3, 3, 0])]
)
def test_a_mean_reward_counts_the_removed_but_not_the_unspawned(reward, expected):
    env = jsh.make(map=["P.PP"], agent_config=[{"kind": kind} for kind in "AABB"], num_agents_to_spawn=3)
    agents = [{"row": 0, "col": 0}, {"row": None, "col": None}, {"row": 0, "col": 2}]
    state = env.from_dict(
        {"grid": ["...."], "agents": [*(each | {"facing": "east"} for each in agents), None]}
    )
    assert (
        learning_reward(reward, {}, Turn(env, state, None, jnp.array([6.0, 0, 3, 0]), None), None)[0].tolist()
        == expected
    )
    paid, _ = learning_reward(reward, {}, Turn(env, state, None, jnp.array([0.0, 0, 9, 0]), None), None)
    assert paid.tolist() == ([3, 3, 3, 0] if reward == "all" else [0, 0, 9, 0])


class EveryOtherTurn:
    def initial_memory(self, env):
        return 1

    def act(self, key, env, state, memory):
        return jnp.full(env.num_agents, TURN_LEFT * memory), 1 - memory


def with_a_bonus(turn):
    return 100 + turn.returns


def with_users_code(scene):
    return rollout_of(scene, habitual(scene.env, reward=with_a_bonus, partners={0: EveryOtherTurn()})).steps


def test_agents_learn_from_the_users_reward_but_reports_give_the_games():
    scene = still_scene(max_turns=2)
    steps = with_users_code(scene)
    assert steps.reward[:3, 0].tolist() == [[1, 1.5, 0], [1, 1.5, 0], [1, 1, 1]]  # In units of a stag.
    assert steps.stats.outcome.mean_return[1, 0] == 25
    with pytest.raises(ValueError, match="reward must return a number for each agent"):
        untrained(scene.env, reward=lambda turn: turn.reward.sum())


def test_a_partner_holds_its_seat_with_its_own_memory_and_teaches_nobody():
    steps = with_users_code(Scene("^^^", max_turns=3))
    assert steps.action[:, 0, 0].tolist() == [TURN_LEFT, 0, TURN_LEFT, TURN_LEFT]
    assert steps.active[0, 0].tolist() == steps.spawned[0, 0].tolist() == [False, True, True]


def test_the_manuals_inequity_aversion_adds_up_to_the_utility_of_the_returns():
    page = ROOT / "docs" / "cooperation.md"
    (block,) = (block for block in python_blocks(page) if "def inequity_averse" in block)
    averse = execute(page, [block])["inequity_averse"]
    state, returns = Scene("^^").state, jnp.array([[50.0, 0, 0], [50, 30, 0]])
    rewards = jnp.diff(returns, axis=0, prepend=0)
    paid = [
        averse(Turn(None, state, None, *turn))[:2].tolist() for turn in zip(rewards, returns, strict=True)
    ]
    assert paid == [[37.5, -25], [7.5, 45]]  # In all, 50 - 20 / 4 and 30 - 20 / 2.


def test_memory_is_wiped_at_an_episodes_first_observation_and_no_later():
    scene = Scene("^1^", agents=[{}, AWAY])
    policy = untrained(scene.env, net_architecture="gru").policy
    blank = policy.initial_memory(scene.env)
    full = jax.tree.map(jnp.ones_like, blank)
    chex.assert_trees_all_equal(*(policy.act(KEY, scene.env, scene.state, each) for each in (blank, full)))
    later = scene.wait(1).state
    one, other = (policy.act(KEY, scene.env, later, each)[1].actor for each in (blank, full))
    assert (pick(one, 0) != pick(other, 0)).all()
    assert (pick(one, 1) != pick(other, 1)).all()  # It is removed, and still remembers.
    with pytest.raises(TypeError, match="has a memory"):
        policy(KEY, scene.env, later)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_share_of_the_last_turn_counts_once(bootstrap):
    scene = Scene("2. ^^", max_turns=1, hare_reward=100, attack_cooldown=0)
    learner = habitual(scene.env, ATTACK, bootstrap_truncation=bootstrap)
    rollout = rollout_of(scene, learner)
    assert rollout.steps.stats.returns[0, 0].tolist() == [50, 50, 0]
    assert rollout.steps.reward[0, 0].tolist() == [0.5, 0 if bootstrap else 0.5, 0]
    if bootstrap:  # From the state that a longer episode would have reached, with the share pending.
        going_on = scene.env.step(KEY, scene.state.replace(length=jnp.int32(9)), jnp.array([ATTACK, 0, 0]))[0]
        assert going_on.pending_reward.tolist() == [0, 50, 0]
        np.testing.assert_allclose(
            rollout.steps.seen_last.value[0, 0], toys.values_in(*learner, going_on), atol=1e-6
        )


def test_returns_in_training_do_not_drift():
    scene = Scene("^", attack_cost=0.1, attack_cooldown=0, max_turns=10**6)
    learner = habitual(scene.env, ATTACK)
    episodes = toys.episodes_at(learner.experiment, scene.state)
    episodes = episodes._replace(returns=episodes.returns - 2**22)  # Here float32 has steps of 0.5.
    for _ in range(5):
        episodes, _ = jax.jit(unroll)(*learner, toys.seeds(4), 0.0, episodes)
    assert episodes.returns[0, 0] == -(2**22) - 2
