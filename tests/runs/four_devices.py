"""Checks that need four devices. `test_devices.py` runs them in a process that simulates those."""

import sys

import chex
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import PartitionSpec

import jaxstaghunt as jsh
from jaxstaghunt import custom, iqn, mappo
from jaxstaghunt._core.indexing import bytes_of
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.minibatches import block_of, seated_blocks
from jaxstaghunt.mappo.update import actor_loss, batch_of, critic_loss, mean_gradients, scaled
from jaxstaghunt.runs.loop import begin_once
from jaxstaghunt.runs.plan import bytes_needed
from jaxstaghunt.training import sharding
from jaxstaghunt.training.groups import Blocks
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.sharding import AXIS, REPLICATED
from jaxstaghunt.training.updates import advance, begin
from tests.runs import test_own_learner as own
from tests.runs.test_warm_start import Linear
from tests.scenes import KEY, Scene, pick
from tests.toys import FULL, FULL_GAME, FULL_IQN, rollout_of, untrained, with_advantages


def gradients_equal_those_on_one_device_with_unequal_numbers_of_active_agents():
    scene = Scene("^2^ .1^")
    env, learner = scene.env, untrained(scene.env, num_envs=8, num_devices=1)
    batch = batch_of(learner.config, rollout_of(scene, learner))
    advantages = jax.random.normal(KEY, (4, 8, 3)) + jnp.arange(8)[:, None]  # Their mean differs by device.
    batch, weights, ids = with_advantages(batch, advantages), learner.weights, np.zeros(3, int)
    counts = (jnp.arange(24) < jnp.array([0, 1, 7, 24])[:, None]).reshape(8, 4, 3).swapaxes(0, 1)
    batch = batch._replace(samples=batch.samples._replace(active=counts, spawned=counts[:, ::-1]))

    def gradients(num_devices):
        config = learner.config

        def both(batch):
            steps = jnp.arange(32 // num_devices)[:, None]
            everything = (
                scaled(ids, weights, batch),
                seated_blocks(Blocks(ids, 3), batch.samples.spawned.reshape(-1, 1, 3), steps),
            )
            return [
                mean_gradients(env, config, loss, params, *everything)[0][0]
                for loss, params in ((actor_loss, weights.actor), (critic_loss, weights.critic))
            ]

        return jax.device_get(
            jax.jit(sharding.on_each_device(num_devices, both, PartitionSpec(None, AXIS), REPLICATED))(batch)
        )

    def plain_mean(critic):
        block = block_of(batch, jnp.arange(32)[:, None], jnp.arange(3), jnp.zeros(1, bool))
        return critic_loss(env, learner.config, critic, block)[0].mean

    one, plain = gradients(1), jax.jit(jax.grad(plain_mean))(pick(weights.critic, 0))
    assert min(abs(part).max() for part in one) > 0.01
    chex.assert_trees_all_close(gradients(4), one, rtol=1e-4, atol=1e-6)
    chex.assert_trees_all_close(one[1], ravel_pytree(plain)[0], rtol=1e-4, atol=1e-6)


def the_sharded_update_lowers_for_cuda_and_tpu():
    env = jsh.make(**FULL_GAME)
    experiment = make_experiment(MAPPO, env, FULL)
    exported = jax.export.export(jax.jit(advance), platforms=["cuda", "tpu"])(
        experiment, jax.eval_shape(begin, experiment, KEY)
    )
    assert exported.nr_devices == 4
    assert "all_reduce" in exported.mlir_module()


def no_device_builds_more_than_its_part_of_the_start():
    options = FULL_IQN | {
        "replay_capacity": 4_000_000,
        "partners": {1: [jsh.policies.player("random"), "self"]},
    }
    experiment = make_experiment(IQN, jsh.make(**FULL_GAME), options)
    program = begin_once.lower(experiment, KEY).compile()
    asked = program.memory_analysis().temp_size_in_bytes + program.memory_analysis().output_size_in_bytes
    assert asked < 0.26 * bytes_of(program.out_info)
    assert asked < bytes_needed(experiment)


def a_batch_that_does_not_divide_is_refused():
    env = jsh.make(**FULL_GAME)
    assert make_experiment(MAPPO, env, FULL | {"num_envs": 6}).setup.device_count == 3
    assert make_experiment(CUSTOM, env, {"learner": Linear()}).setup.device_count == 1
    for options, message in [
        ({"num_envs": 6, "num_devices": 4}, "among 4 devices"),
        ({"num_envs": 4}, "num_envs / 4 devices = 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            mappo.train(jsh.make(**FULL_GAME), **FULL | options)
    with jax.set_mesh(jax.make_mesh((4,), ("mine",))), pytest.raises(ValueError, match="a mesh of your own"):
        mappo.train(jsh.make(**FULL_GAME), **FULL)


def a_users_learner_sums_over_the_devices_and_is_stopped_if_it_forgets_to():
    rows = custom.train(own.BARE, learner=own.Counter(), num_devices=4, **own.BRIEF).metrics
    assert [(row["paid"], row["samples"]) for row in rows] == [(-0.25, 32), (-0.5, 32)]
    forgetful = own.changed(update=lambda self, key, weights, batch: batch.observation.std())
    with pytest.raises((ValueError, FloatingPointError), match="devices"):
        custom.train(own.BARE, learner=forgetful, num_devices=4, **own.BRIEF)


if __name__ == "__main__":
    gradients_equal_those_on_one_device_with_unequal_numbers_of_active_agents()
    the_sharded_update_lowers_for_cuda_and_tpu()
    no_device_builds_more_than_its_part_of_the_start()
    a_batch_that_does_not_divide_is_refused()
    a_users_learner_sums_over_the_devices_and_is_stopped_if_it_forgets_to()
    mappo.sweep(jsh.make(**FULL_GAME), {}, seeds=[0, 1], out=sys.argv[1], **FULL)
    iqn.train(jsh.make(**FULL_GAME), out=f"{sys.argv[1]}/iqn", **FULL_IQN)
