"""JAX's checking modes pass a healthy program."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo, policies, render
from jaxstaghunt.observations import ENCODERS
from tests.bandit import GAME, bandit
from tests.scenes import KEY
from tests.toys import BRIEF, FULL, SMALL

SIZE = {"height": 5, "width": 6}


@pytest.fixture
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        with pytest.raises(ValueError, match="could not be broadcast"):
            jax.eval_shape(jnp.add, np.ones((2, 2)), np.ones(2))
        yield


@pytest.mark.parametrize("observation", ENCODERS)
def test_each_encoder_works_under_strict_promotion(strict, observation):
    env = jsh.make(observation=observation, **SIZE)

    def everything(key):
        state, timestep = env.replace(stag_reward=jnp.int32(1)).reset(key)
        return (
            env.flatten(timestep.observation),
            env.compact().flatten(env.compact().observe(state)),
            env.global_state(state),
            env.encoder.field_of_view(env.game, state),
            env.encoder.num_dropped(env.game, state) if observation == "tokens" else None,
        )

    full, expanded, *_ = jax.eval_shape(everything, KEY)
    assert full == expanded


def test_the_game_its_players_its_pictures_and_the_trainer_work_under_strict_promotion(strict):
    env = jsh.make(**SIZE)
    batch, table = jsh.VectorEnv(env, 2), policies.seated(["random", "still", "punisher"])

    def everything(key):
        state, timestep = env.reset(key)
        return (
            batch.step(key, batch.reset(key)[0], jnp.zeros((2, 3), int))[0].grid,
            env.step(key, state, table.act(key, env, state, table.initial_memory(env))[0])[0].position,
            table.log_probabilities(env, state, table.initial_memory(env)),
            policies.random_policy(key, env, state),
            render.frame(env, state, viewer=0, scores=timestep.reward),
            jsh.pack_rewards(timestep.events.shares),
            mappo.learn(env, key, **FULL)[1],
        )

    assert jax.eval_shape(everything, KEY)[0].shape == (2, 5, 6)


def test_the_trainer_leaks_no_tracer():
    gc.freeze()  # Or the check searches all that earlier tests have left, once for each trace.
    with jax.checking_leaks():
        metrics = jax.eval_shape(lambda key: mappo.learn(jsh.make(**SIZE), key, **FULL)[1], KEY)
    gc.unfreeze()
    assert metrics["entropy"].shape == (10,)


def test_a_healthy_run_passes_debug_nans_though_no_episode_has_ended():
    env = jsh.make("StagHunt-Pair-v0", **SMALL)
    with jax.debug_nans(True):
        assert mappo.train(env, **BRIEF).metrics[0]["mean_return"] is None
        endless = jsh.make(**GAME | {"max_turns": 9})
        metrics = bandit.learn(endless, KEY, num_envs=2, rollout_length=2, total_steps=4)[1]
        assert analysis.dilemma(endless, cooperator="random", defector="still", episodes=2)["P"] == 0
    assert np.isnan(metrics["mean_return"]).all()
