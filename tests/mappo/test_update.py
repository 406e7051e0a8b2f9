"""What a gradient step may and may not depend on."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.indexing import chosen
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.minibatches import block_of, deal_sequences
from jaxstaghunt.mappo.update import actor_loss, batch_of, critic_loss, gradient_steps, scaled
from jaxstaghunt.training.updates import start_episode, unroll
from tests.scenes import KEY, PUNISH, Scene, pick
from tests.toys import FULL_GAME, SEED, rollout_of, seeds, untrained, with_advantages


@functools.cache
def setting(**hyperparameters):
    """Agent 0 is active, agent 1 removed, and agent 2 did not spawn. One rollout serves all learners."""
    scene = Scene("^2. .1^", agents=[{}, {"row": None, "col": None}])
    player = untrained(scene.env, parameter_sharing="none")
    learner = untrained(scene.env, normalise_values=True, **hyperparameters)
    batch = jax.jit(batch_of)(player.config, rollout_of(scene, player))
    memory = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), MAPPO.blank_memory(scene.env, learner.config))
    batch = batch._replace(actor_memory=memory, critic_memory=memory)
    return learner, with_advantages(batch, jax.random.normal(KEY, (4, 2, 3)))


def changed(batch, **samples):
    return batch._replace(samples=batch.samples._replace(**samples))


@jax.jit
def updated(learner, batch):
    learners = jax.tree.map(jnp.ones_like, jax.vmap(MAPPO.initial_state)(learner.weights))  # With momentum.
    sequences = deal_sequences(learner.config, SEED, 4, 2)
    return gradient_steps(learner.experiment, learners._replace(weights=learner.weights), batch, sequences)


def punisher(key, env, state):
    return jnp.full(env.num_agents, PUNISH)


def differ(one, other):
    return not all(jax.tree.leaves(jax.tree.map(np.array_equal, one, other)))


@pytest.mark.parametrize(
    ("observation", "network"),
    [
        ("tokens", {"net_architecture": "convolutional"}),  # Its features depend on the task.
        (
            "onehot",
            {"preset": "paper", "max_sequence_length": 2, "reward": "inequity", "normalise_values": False},
        ),
        ("onehot", {}),
        ("onehot", {"net_architecture": nn.LSTMCell(4), "net_hidden_sizes": (64, 64)}),
    ],
    ids=["convolutional", "paper", "feedforward", "own"],
)
def test_the_first_ratio_is_one_across_resets_removals_and_tasks(observation, network):
    env = jsh.make(**FULL_GAME, agent_config=[{}] * 3, observation=observation, random_max_turns=True)
    learner = untrained(
        env, num_envs=16, tasks={"stag_health": {"uniform": [1, 9]}}, partners={2: punisher}, **network
    )
    learner.weights.actor["output"]["kernel"] *= 3000  # Far from uniform, so that a wrong input shows.

    @jax.jit
    def second_rollout(learner):
        def one(episodes, seeds):
            ended, rollout = unroll(*learner, seeds, 0.0, episodes)
            return ended, with_advantages(
                batch_of(learner.config, rollout), jnp.zeros_like(rollout.steps.reward)
            )

        episodes = jax.vmap(functools.partial(start_episode, learner.experiment, SEED, 0.0))(jnp.arange(16))
        batch = pick(jax.lax.scan(one, episodes, seeds(2, 4))[1], 1)
        batch = scaled(learner.experiment.groups, learner.weights, batch)
        steps = jax.lax.collapse(deal_sequences(learner.config.replace(epochs=1), SEED, 4, 16), 0, 2)
        block, weights = block_of(batch, steps, jnp.arange(3), jnp.zeros(1, bool)), pick(learner.weights, 0)
        return batch.samples, (
            actor_loss(env, learner.config, weights.actor, block)[1]
            | critic_loss(env, learner.config, weights.critic, block)[1]
        )

    samples, sums = second_rollout(learner)
    assert 0 < samples.active.sum() == sums["approximate_kl"].size < sums["critic_loss"].size
    assert sums["entropy"].mean < 1.5
    assert sums["approximate_kl"].mean < 1e-10
    assert sums["critic_loss"].mean < 1e-10  # With no advantage, the targets are the values as collected.
    assert chosen(samples.view.action_mask, samples.action)[samples.active].all()


def test_absent_agents_move_no_weight_and_no_statistic():
    learner, batch = setting()
    samples = batch.samples
    other = changed(
        batch,
        log_probability=samples.log_probability.at[..., 1:].set(-3),
        advantage=samples.advantage.at[..., 1:].mul(99),
        target=samples.target.at[..., 2].mul(99),
    )
    chex.assert_trees_all_equal(updated(learner, batch), updated(learner, other))


def test_a_removed_agent_teaches_only_the_critic():
    learner, batch = setting()
    flipped = changed(batch, target=batch.samples.target.at[..., 1].mul(-1))
    one, other = (updated(learner, each).learners.weights for each in (batch, flipped))
    chex.assert_trees_all_equal(one.actor, other.actor)
    assert differ(one.critic, other.critic)


@pytest.mark.parametrize("architecture", ["feedforward", "gru", "mingru"])
def test_with_no_sharing_an_agents_data_moves_only_its_own_weights(architecture):
    learner, batch = setting(parameter_sharing="none", net_architecture=architecture)
    everyone = jnp.ones_like(batch.samples.active)
    batch = changed(batch, active=everyone, spawned=everyone)
    samples = jax.tree.map(
        lambda leaf: leaf.at[:, :, 0].set(jnp.roll(leaf[:, :, 1], 1, axis=0)), batch.samples
    )
    memories = jax.tree.map(lambda leaf: leaf.at[:, 0].add(1), batch[2:])
    larger = {name: getattr(samples, name).at[..., 0].mul(99) for name in ("advantage", "target")}
    mixed = type(batch)(samples._replace(**larger), batch.shared, *memories)
    one, other = (updated(learner, each).learners for each in (batch, mixed))
    assert [differ(pick(one, agent), pick(other, agent)) for agent in range(3)] == [True, False, False]


def test_with_no_sharing_an_agents_absence_does_not_move_its_own_weights():
    learner, batch = setting(parameter_sharing="none", net_architecture="feedforward")
    learners = updated(learner, batch)[0]
    for part, moved in {"actor": [1, 0, 0], "critic": [1, 1, 0], "normaliser": [1, 1, 0]}.items():
        before, after = getattr(learner.weights, part), getattr(learners.weights, part)
        assert [differ(pick(before, agent), pick(after, agent)) for agent in range(3)] == moved
    assert learners.actor_adam.count.tolist() == [5, 1, 1]


def test_each_epoch_deals_out_every_sequence_once():
    config = Config(epochs=2, minibatches=4)
    first, second = np.reshape(deal_sequences(config, SEED, 4, 6), (2, 4, 6))
    assert sorted(first.ravel()) == sorted(second.ravel()) == list(range(24))
    assert (first != second).any()
