import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.mappo.collection import value_of
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.options import options_of
from tests.scenes import KEY, pick

SMALL = {"height": 5, "width": 6, "vision_radius": 1, "max_turns": 5, "resource_density": 0.5}
BRIEF = {"num_envs": 7, "rollout_length": 4, "minibatches": 2, "total_steps": 60, "net_hidden_sizes": [8]}


@functools.cache
def brief_run(**changes):
    return mappo.train(jsh.make("StagHunt-Pair-v0", **SMALL), **BRIEF | changes)


def test_two_hunters_learn_to_take_stags_together():
    env = jsh.make("StagHunt-Pair-v0", height=6, width=7, vision_radius=2, max_turns=20, stag_probability=1)
    run = mappo.train(env, total_steps=60_000, num_envs=64, rollout_length=16, net_hidden_sizes=[32])
    assert evaluate(env, run.policy)["stags"] > 10 * evaluate(env)["stags"] > 0


@dataclasses.dataclass(frozen=True)
class Blind(Encoder):
    """Every state looks the same, to the critic too."""

    def observe(self, game, state):
        return jnp.ones((game.num_agents, 1))

    def spec(self, game):
        return Spec((1,), np.float32, 1, 1)

    def global_features(self, game, global_state):
        return jnp.ones_like(global_state["pending_reward"])


@pytest.mark.parametrize(("bootstrap", "expected"), [(True, 2), (False, 1)])
def test_the_value_under_truncation(bootstrap, expected):
    # A hare a turn, for ever, is worth 1 / (1 - 0.5) hares. If the one-turn episode is final, it is worth 1.
    game = {"map": ["2", "P"], "num_agents": 1, "random_agent_spawning": False, "stag_reward": 0}
    env = jsh.make(max_turns=1, observation=Blind(), **game)
    settings = {"total_steps": 20_000, "num_envs": 32, "discount": 0.5, "learning_rate": 0.01}
    policy, metrics = mappo.learn(env, KEY, **BRIEF | settings, bootstrap_truncation=bootstrap)
    assert metrics["mean_return"][-1] == pytest.approx(3, abs=0.1)
    assert value_of(env, policy, pick(env.reset(KEY)[0], None))[0, 0] == pytest.approx(expected, abs=0.05)


def test_train_is_learn_with_a_host_loop():
    run = brief_run()
    policy, metrics = mappo.learn(run.env, jax.random.key(0), **BRIEF)
    chex.assert_trees_all_close(policy, run.policy, atol=1e-5)
    assert [row["steps"] for row in run.metrics] == [28, 56, 84]
    assert [row["episodes"] for row in run.metrics] == metrics["episodes"].tolist() == [0, 7, 7]
    assert run.metrics[0]["mean_return"] is None
    assert run.metrics[1]["mean_return"] == pytest.approx(metrics["mean_return"][1])


def test_learn_under_vmap_over_keys_parameters_and_hyperparameters():
    env = brief_run().env

    def learnt(key, stag_reward, learning_rate):
        return mappo.learn(env.replace(stag_reward=stag_reward), key, learning_rate=learning_rate, **BRIEF)[0]

    keys = jax.vmap(jax.random.key)(jnp.array([1, 0]))
    policies = jax.vmap(learnt)(keys, jnp.array([5, 100]), jnp.array([0.1, 2e-3]))
    chex.assert_trees_all_close(pick(policies, 1), brief_run().policy, atol=1e-4)


def test_training_is_one_program_with_no_callback_and_no_key_used_twice():
    learn = jax.jit(lambda key: mappo.learn(jsh.make(**SMALL, random_max_turns=True), key, **BRIEF)[1])
    exported = jax.export.export(learn, platforms=["cuda", "tpu"])(KEY)  # It refuses any host callback.
    assert exported.out_avals[0].shape == (3,)
    with jax.debug_key_reuse(True):
        learn(jax.random.key(1))


CHANGES = {
    "total_steps": 100,
    "num_envs": 8,
    "rollout_length": 6,
    "epochs": 1,
    "minibatches": 4,
    "learning_rate": 0.01,
    "anneal_learning_rate": False,
    "discount": 0.5,
    "gae_lambda": 0.1,
    "clip_range": 0.0001,
    "entropy_weight": 1,
    "max_grad_norm": 1e-6,
    "bootstrap_truncation": False,
    "net_hidden_sizes": (8, 8),
    "net_turn_view": False,
    "net_identity": True,
    "net_critic_view": False,
    "seed": 1,
}


@pytest.mark.parametrize("name", ["seed", *options_of(Config)])
def test_every_hyperparameter_changes_what_is_learnt(name):
    usual, changed = brief_run(), brief_run(**{name: CHANGES[name]})
    assert not np.allclose(
        *(run.policy.weights[0].actor["output"]["bias"] for run in (usual, changed)), atol=1e-6
    )


def test_a_seed_repeats_exactly():
    chex.assert_trees_all_equal(mappo.train(brief_run().env, **BRIEF).policy, brief_run().policy)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "did you mean 'learning_rate'"),
        ({"discount": 1.1}, "discount must be a number from 0 to 1"),
        ({"minibatches": 5}, "minibatches is 5, which does not divide"),
        ({"net_hidden_sizes": []}, "net_hidden_sizes must list"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        mappo.train(jsh.make(), out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())
