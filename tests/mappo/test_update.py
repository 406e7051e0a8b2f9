"""What a gradient step may and may not depend on."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.mappo.batches import batch_of
from jaxstaghunt.mappo.collection import chosen, collect, start_episode
from jaxstaghunt.mappo.groups import group_ids
from jaxstaghunt.mappo.minibatches import block_of, deal_sequences
from jaxstaghunt.mappo.update import actor_loss, critic_loss, new_learner, scaled, update
from tests.mappo.toys import FULL_GAME, SEED, episodes_at, policy_for, rollout_of, seeds
from tests.scenes import KEY, PUNISH, Scene, pick


@functools.cache
def setting(**hyperparameters):
    """Agent 0 is active, agent 1 removed, and agent 2 did not spawn."""
    scene = Scene("^2. .1^", agents=[{}, {"row": None, "col": None}])
    policy = policy_for(scene.env, normalise_values=True, **hyperparameters)
    start, (_, rollout) = episodes_at(scene.env, policy, scene.state), rollout_of(scene, policy)
    return scene.env, policy, batch_of(start, rollout, jax.random.normal(KEY, (4, 2, 3)))


@jax.jit
def updated(env, policy, batch):
    config = policy.config
    learners = jax.tree.map(jnp.ones_like, jax.vmap(new_learner)(policy.weights))  # With momentum.
    sequences = deal_sequences(config, SEED, config.num_envs)
    return update(env, config, learners._replace(weights=policy.weights), batch, sequences)


def punisher(key, env, state):
    return jnp.full(env.num_agents, PUNISH)


def differ(one, other):
    return not all(jax.tree.leaves(jax.tree.map(np.array_equal, one, other)))


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"net_architecture": "gru"},
        {"net_architecture": "convolutional"},
        {"net_architecture": nn.LSTMCell(4), "net_hidden_sizes": (64, 64)},
    ],
    ids=["feedforward", "gru", "convolutional", "own"],
)
def test_the_first_ratio_is_one_across_resets_removals_and_tasks(network):
    env = jsh.make(**FULL_GAME, agent_config=[{}] * 3, observation="tokens", random_max_turns=True)
    policy = policy_for(
        env, num_envs=16, tasks={"stag_health": {"uniform": [1, 9]}}, partners={2: punisher}, **network
    )
    policy.weights.actor["output"]["kernel"] *= 3000  # Far from uniform, so that a wrong input shows.

    @jax.jit
    def second_rollout(policy):
        def one(episodes, seeds):
            ended, rollout = collect(env, policy, seeds, 0.0, episodes)
            return ended, batch_of(episodes, rollout, jnp.zeros_like(rollout.reward))

        episodes = jax.vmap(functools.partial(start_episode, env, policy, SEED, 0.0))(jnp.arange(16))
        batch = pick(jax.lax.scan(one, episodes, seeds(2, 4))[1], 1)
        batch = scaled(policy.config, group_ids(env, policy.config), policy.weights, batch)
        steps = jax.lax.collapse(deal_sequences(policy.config.replace(epochs=1), SEED, 16), 0, 2)
        block, weights = block_of(batch, steps, jnp.arange(3), jnp.zeros(1, bool)), pick(policy.weights, 0)
        return batch.choices, (
            actor_loss(env, policy.config, weights.actor, block)[1]
            | critic_loss(env, policy.config, weights.critic, block)[1]
        )

    choices, tallies = second_rollout(policy)
    assert 0 < choices.active.sum() == tallies["approximate_kl"].size < tallies["critic_loss"].size
    assert tallies["entropy"].mean < 1.5
    assert tallies["approximate_kl"].mean < 1e-10
    assert tallies["critic_loss"].mean < 1e-10  # With no advantage, the targets are the values as collected.
    assert chosen(choices.view.action_mask, choices.action)[choices.active].all()


def test_absent_agents_move_no_weight_and_no_statistic():
    env, policy, batch = setting()
    changed = batch._replace(
        choices=batch.choices._replace(log_probability=batch.choices.log_probability.at[..., 1:].set(-3)),
        advantage=batch.advantage.at[..., 1:].mul(99),
        target=batch.target.at[..., 2].mul(99),
    )
    chex.assert_trees_all_equal(*(updated(env, policy, each) for each in (batch, changed)))


def test_a_removed_agent_teaches_only_the_critic():
    env, policy, batch = setting()
    changed = batch._replace(target=batch.target.at[..., 1].mul(-1))
    one, other = (updated(env, policy, each)[0].weights for each in (batch, changed))
    chex.assert_trees_all_equal(one.actor, other.actor)
    assert differ(one.critic, other.critic)


@pytest.mark.parametrize("architecture", ["feedforward", "gru"])
def test_with_no_sharing_an_agents_data_moves_only_its_own_weights(architecture):
    env, policy, batch = setting(parameter_sharing="none", net_architecture=architecture)
    everyone = jnp.ones_like(batch.choices.active)
    batch = batch._replace(choices=batch.choices._replace(active=everyone, spawned=everyone))
    of_turns = jax.tree.map(lambda leaf: leaf.at[:, :, 0].set(jnp.roll(leaf[:, :, 1], 1, axis=0)), batch[:3])
    memories = jax.tree.map(lambda leaf: leaf.at[:, 0].add(1), batch[4:])
    changed = type(batch)(*of_turns, batch.world, *memories)
    changed = changed._replace(
        advantage=changed.advantage.at[..., 0].mul(99), target=changed.target.at[..., 0].mul(99)
    )
    one, other = (updated(env, policy, each)[0] for each in (batch, changed))
    assert [differ(pick(one, agent), pick(other, agent)) for agent in range(3)] == [True, False, False]


def test_with_no_sharing_an_agents_absence_does_not_move_its_own_weights():
    env, policy, batch = setting(parameter_sharing="none", net_architecture="feedforward")
    learners = updated(env, policy, batch)[0]
    for part, moved in {"actor": [1, 0, 0], "critic": [1, 1, 0], "normaliser": [1, 1, 0]}.items():
        before, after = getattr(policy.weights, part), getattr(learners.weights, part)
        assert [differ(pick(before, agent), pick(after, agent)) for agent in range(3)] == moved
    assert learners.actor_adam.count.tolist() == [5, 1, 1]


def test_each_epoch_deals_out_every_sequence_once():
    config = policy_for(setting()[0], epochs=2, minibatches=4).config
    first, second = np.reshape(deal_sequences(config, SEED, 6), (2, 4, 6))
    assert sorted(first.ravel()) == sorted(second.ravel()) == list(range(24))
    assert (first != second).any()
