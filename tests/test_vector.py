import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.scenes import ATTACK, HEIGHT, KEY, Scene, assert_uniform, blind, pick

ENVS = 37  # More than one group of resets, and not a multiple of them.
ATTACKS = jnp.full((ENVS, 3), ATTACK)


@pytest.fixture(scope="module")
def ending():
    """Copies of one scene, of which all but every third are about to end."""
    scene = Scene(">2W^")
    states = jax.tree.map(lambda leaf: jnp.stack([leaf] * ENVS), scene.state)
    ends = np.arange(ENVS) % 3 > 0
    batch = jsh.VectorEnv(scene.env, num_envs=ENVS)
    return (
        scene.env,
        ends,
        *batch.step(KEY, states.replace(turn=jnp.asarray(np.where(ends, 49, 10), jnp.int32)), ATTACKS),
    )


def test_reward_flags_and_events_are_the_old_episodes(ending):
    _, ends, _, timesteps = ending
    assert timesteps.truncated.tolist() == ends.tolist()
    assert not timesteps.terminated.any()
    assert timesteps.reward.tolist() == [[1.5, 1.5 * end, 0] for end in ends]
    assert timesteps.events.hares.tolist() == [[1, 0, 0]] * ENVS


def test_observation_and_masks_are_the_new_episodes(ending):
    env, ends, states, timesteps = ending
    assert states.turn.tolist() == [0 if end else 11 for end in ends]
    assert timesteps.active.tolist() == [[True, True, end] for end in ends]
    assert timesteps.action_mask[:, 0, ATTACK].tolist() == ends.tolist()
    np.testing.assert_array_equal(timesteps.observation, jax.vmap(env.observe)(states))


def test_the_last_state_is_kept(ending):
    env, ends, states, timesteps = ending
    last = env.to_dict(pick(timesteps.last_state, 1))
    assert (last["turn"], last["grid"][0], last["agents"][0]["hares"]) == (50, "  W WWWWW", 1)
    chex.assert_trees_all_equal(pick(timesteps.last_state, ~ends), pick(states, ~ends))


def test_no_two_episodes_share_a_key():
    batch = jsh.VectorEnv(Scene("^").env.replace(max_turns=1), ENVS)
    states, _ = batch.reset(KEY)
    episodes = [states]
    for key in (KEY, jax.random.key(1)):  # Even a caller who uses the key of the reset again.
        states, _ = batch.step(key, states, ATTACKS)
        episodes.append(states)
    starts = [np.hstack([each.grid.reshape(ENVS, -1), each.position.reshape(ENVS, -1)]) for each in episodes]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 3 * ENVS


def test_each_environment_has_its_own_order_of_play():
    scene = Scene(">2<")
    states = jax.tree.map(lambda leaf: jnp.stack([leaf] * ENVS), scene.state)
    assert_uniform(jsh.VectorEnv(scene.env, ENVS).step(KEY, states, ATTACKS)[1].events.hares[:, 0], [0, 1])


def episode_ends(env, turns):
    batch = jsh.VectorEnv(blind(env), ENVS)

    def step(carry, key):
        carry = batch.step(key, carry[0], ATTACKS)  # The timesteps of reset and step share a structure.
        return carry, carry[1].last_state.turn * carry[1].truncated

    return jax.lax.scan(step, batch.reset(KEY), jax.random.split(KEY, turns))[1]


def test_random_lengths_under_auto_reset_are_uniform():
    ends = np.asarray(episode_ends(jsh.make(height=HEIGHT, max_turns=4, random_max_turns=True), 200))
    assert_uniform(ends[ends > 0], [1, 2, 3, 4])


def test_auto_reset_under_a_sweep():
    env = jsh.make(height=HEIGHT)
    ends = jax.vmap(lambda length: episode_ends(env.replace(max_turns=length), 6))(jnp.array([2, 3]))
    assert np.unique(ends, axis=2)[..., 0].tolist() == [[0, 2, 0, 2, 0, 2], [0, 0, 3, 0, 0, 3]]


def test_bad_sizes_are_named():
    with pytest.raises(ValueError, match="num_envs must be"):
        jsh.VectorEnv(jsh.make(), 0)
    batch = jsh.VectorEnv(Scene("^").env, ENVS)
    with pytest.raises(ValueError, match=r"actions must have shape \(37, 3\), not \(3, 37\)"):
        batch.step(KEY, batch.reset(KEY)[0], ATTACKS.T)


SHARDED = """
import chex, jax, jax.numpy as jnp, jaxstaghunt as jsh
from jax.sharding import AxisType, PartitionSpec

env = jsh.make(height=5, width=6, max_turns=1, accurate_reward_allocation=True)

def play(keys):
    batch = jsh.VectorEnv(env, 4)
    return batch.step(keys[0], batch.reset(keys[0])[0], jnp.full((4, 3), 7))

def play_one(keys):
    return env.step(keys[0], env.reset(keys[0])[0], jnp.full(3, 7))[0].words

keys, mesh = jax.random.split(jax.random.key(0)), jax.make_mesh((2,), ("envs",), (AxisType.Auto,))
spec = PartitionSpec("envs")
sharded = jax.jit(jax.shard_map(play, mesh=mesh, in_specs=spec, out_specs=spec))
alone = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *map(jax.jit(play), keys[:, None]))
chex.assert_trees_all_equal(sharded(keys), alone)
assert jax.eval_shape(jax.shard_map(play_one, mesh=mesh, in_specs=spec, out_specs=spec), keys).shape == (64,)

# A loop's carry must vary alike throughout, though parts of a first state, or a rule's memory, are constants.
class Forgetful(jsh.Rule):
    def initial_memory(self, env, state):
        return 0, 0

    def after_turn(self, key, env, state, events):
        return env.edit(self.remember(state, (events.stags.sum(), 1)), position=state.position[::-1])

def play_on(keys, states=None):
    batch = jsh.VectorEnv(groups, 1)
    turn = lambda states, _: (batch.step(keys[0], states, jnp.full((1, 4), 8))[0], None)
    return jax.lax.scan(turn, batch.reset(keys[0])[0] if states is None else states, length=2)[0]

groups = jsh.make("StagHunt-Groups-v0", rules=[Forgetful(), jsh.rules.WanderingPrey(), jsh.rules.Commons()])
states = jax.eval_shape(jax.shard_map(play_on, mesh=mesh, in_specs=spec, out_specs=spec), keys)
one_key = jax.shard_map(play_on, mesh=mesh, in_specs=(PartitionSpec(), spec), out_specs=spec)
chex.assert_trees_all_equal_shapes(jax.eval_shape(one_key, keys, states), states)

# The manual's two ways to reset a sharded batch.
usual = jax.make_mesh((2,), ("envs",))
by_hand = jax.shard_map(jax.vmap(env.reset), mesh=usual, in_specs=spec, out_specs=spec)
for mesh, reset in [(mesh, jax.vmap(env.reset)), (usual, by_hand)]:
    states, _ = jax.jit(reset)(jax.device_put(keys, jax.NamedSharding(mesh, spec)))
    assert states.words.sharding.shard_shape(states.words.shape)[0] == 1
"""


def test_shard_map_agrees_with_one_device():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment["JAX_COMPILATION_CACHE_DIR"] = jax.config.jax_compilation_cache_dir
    result = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
