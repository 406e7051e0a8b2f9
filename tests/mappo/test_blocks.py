"""However agents are laid out for the networks, each meets its own group's, once."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxstaghunt as jsh
from jaxstaghunt._core.lookups import one_hot_product
from jaxstaghunt.mappo.minibatches import lay_out, seated_blocks
from jaxstaghunt.mappo.update import actor_loss, batch_of, critic_loss, mean_gradients
from jaxstaghunt.observations.onehot import plane_indices
from jaxstaghunt.training.groups import Blocks
from tests.scenes import KEY, Scene, random_play
from tests.toys import FULL_GAME, fresh_rollout, untrained, with_advantages


@pytest.mark.parametrize(
    ("ids", "spawned", "capacity", "groups", "agents"),
    [
        ([0, 0, 1], [1, 0, 1], 2, [0, 0, 1], [[0], [1], [2]]),
        ([1, 0, 1, 0], [1, 1, 1, 1], 4, [0, 1], [[1, 3], [0, 2]]),
        ([0] * 6, [0, 0, 0, 1, 0, 1], 2, [0], [[3, 5]]),
        ([1, 0, 0, 0, 1], [0, 0, 0, 1, 1], 2, [0, 1], [[3, 1], [4, 0]]),
    ],
)
def test_those_who_spawned_get_the_seats(ids, spawned, capacity, groups, agents):
    blocks = Blocks(np.array(ids), capacity)
    assert (blocks.groups.tolist(), blocks.agents(jnp.array(spawned, bool)).tolist()) == (groups, agents)


ROSTERS = {"AAB": [0, 0, 1], "no sharing": [0, 1, 2, 3, 4], "mixed": [2, 0, 1, 2, 0, 2]}
LAY_OUT = {name: jax.jit(partial(lay_out, Blocks(np.array(ids), 2))) for name, ids in ROSTERS.items()}


@pytest.mark.parametrize("roster", ROSTERS)
@given(seed=st.integers(0, 2**32), bias=st.floats(0, 3))
def test_sorted_blocks_hold_each_spawned_agent_once_however_uneven_the_groups(roster, seed, bias):
    ids, rng = np.array(ROSTERS[roster]), np.random.default_rng(seed)
    spawned = (rng.random((4, 256, len(ids))) + bias * rng.random(len(ids))).argsort().argsort() < 2
    steps = rng.permutation(1024)[:512]
    groups, in_steps, agents, is_padding = map(
        np.squeeze, jax.device_get(LAY_OUT[roster](spawned, steps[:, None]))
    )
    wanted = [(step, agent) for step in steps for agent in np.flatnonzero(spawned.reshape(1024, -1)[step])]
    assert sorted(zip(in_steps[~is_padding], agents[~is_padding], strict=True)) == sorted(wanted)
    assert (ids[agents] == groups[:, None])[~is_padding].all()
    assert is_padding.size <= 1.25 * 1024


@pytest.mark.parametrize(
    ("kinds", "architecture", "shape"),
    [("AAB", "feedforward", (9, 128, 1, 1)), ("ABAAB", "gru", (2, 128, 4, 2))],
)
def test_leaving_out_those_who_did_not_spawn_changes_no_gradient(kinds, architecture, shape):
    roster = {"agent_config": [{"kind": kind} for kind in kinds], "num_agents_to_spawn": 2}
    env = jsh.make(**FULL_GAME, **roster, random_max_turns=True)
    learner = untrained(env, num_envs=128, net_architecture=architecture)
    config, weights, ids = learner.config, learner.weights, learner.experiment.groups

    @jax.jit
    def both():
        batch = batch_of(config, fresh_rollout(learner, 4))
        batch = with_advantages(batch, jax.random.normal(KEY, batch.samples.value.shape))
        steps = jnp.arange(512).reshape(config.sequence_length(4), -1).T
        spawned = batch.samples.spawned.reshape(512, -1)[steps]
        lean, everyone = (
            lay_out(Blocks(ids, 2), batch.samples.spawned, steps),
            seated_blocks(Blocks(ids, len(ids)), spawned, steps),
        )
        assert lean.agents.shape == shape
        return [
            [
                mean_gradients(env, config, loss, params, batch, minibatch)[0]
                for loss, params in ((actor_loss, weights.actor), (critic_loss, weights.critic))
            ]
            for minibatch in (lean, everyone)
        ]

    lean, everyone = both()
    assert min(abs(gradient).max(axis=1).min() for gradient in everyone) > 0.001
    chex.assert_trees_all_close(lean, everyone, atol=1e-6)


def test_a_state_with_more_agents_than_the_game_spawns_seats_them_all():
    scene = Scene("^^^", num_agents_to_spawn=2)
    learner = untrained(scene.env, parameter_sharing="all")
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jsh.Action.TURN_LEFT, 9)
    assert learner.policy(KEY, scene.env, scene.state).tolist() == [5, 5, 5]
    assert sorted(learner.policy(KEY, scene.env, scene.env.reset(KEY)[0]).tolist()) == [0, 5, 5]


@pytest.mark.parametrize("use_wounded_stag", [False, True])
def test_looking_up_rows_gives_the_matrix_product_and_its_gradient(use_wounded_stag):
    env = jsh.make(
        map=["P1aP", ".aa.", "W21P"],
        heal_delay=3,
        agent_health=1,
        vision_radius=2,
        use_wounded_stag=use_wounded_stag,
    )

    @jax.jit
    def both(states):
        percepts = jax.vmap(lambda state: env.encoder.perceive(env.game, state, True))(states)
        planes = env.encoder.planes(env.game, percepts)
        flat, set_planes = jax.lax.collapse(planes, 2), plane_indices(env.encoder, percepts)
        kernel = jax.random.normal(KEY, (flat.shape[-1], 3))
        return planes, [
            (times(kernel), jax.grad(lambda kernel, times=times: jnp.sin(times(kernel)).mean())(kernel))
            for times in (partial(one_hot_product, set_planes), partial(jnp.matmul, flat))
        ]

    planes, (ours, plain) = jax.device_get(both(random_play(env, KEY, 200)[0]))
    assert planes.any(axis=(0, 1, 3, 4)).all()
    chex.assert_trees_all_close(ours[0], plain[0], atol=1e-5)
    chex.assert_trees_all_close(ours[1], plain[1], atol=1e-6)


@pytest.mark.parametrize("samples", [2, 20])  # With many, the kernel gets a row of zeros for unset cells.
@pytest.mark.parametrize("axes", [(0, None), (None, 0), (1, 2)])
def test_looking_up_rows_works_under_nested_vmaps_and_in_both_modes_of_differentiation(axes, samples):
    def as_matrices(set_planes, kernel):
        return jax.nn.one_hot(set_planes, 3, axis=1).reshape(samples, 12) @ kernel

    def batched(shape, axis):
        return (2, *shape) if axis is None else (2, *np.insert(shape, axis, 3))

    generator = np.random.default_rng(0)
    set_planes = generator.integers(-1, 3, batched((samples, 4), axes[0]), np.int32)
    kernel = generator.normal(size=batched((12, 5), axes[1])).astype(np.float32)

    def results(product):
        def of_one(set_planes, kernel):
            def waves(kernel):
                return jnp.sin(product(set_planes, kernel))

            return jax.jvp(waves, [kernel], [kernel**2]), jax.grad(lambda kernel: waves(kernel).sum())(kernel)

        return jax.jit(jax.vmap(jax.vmap(of_one, axes)))(set_planes, kernel)

    chex.assert_trees_all_close(results(one_hot_product), results(as_matrices), atol=1e-5)
