import dataclasses
import functools
import json
import re

import chex
import flax.linen as nn
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core import dice
from jaxstaghunt._core.documents import parse_data
from jaxstaghunt._core.options import is_swept, options_of
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.policies import random_policy
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.setup import DEFAULT_WEIGHTS
from jaxstaghunt.training.updates import advance, begin, weight_shapes
from tests.scenes import KEY, pick
from tests.toys import BRIEF, FULL, FULL_GAME, SMALL, brief_run, with_players

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def test_train_is_learn_with_a_host_loop_and_learn_works_under_vmap():
    run = brief_run()

    def learnt(key, stag_reward, learning_rate):
        return mappo.learn(
            run.env.replace(stag_reward=stag_reward), key, learning_rate=learning_rate, **BRIEF
        )

    keys = jax.vmap(jax.random.key)(jnp.array([1, 0]))
    policy, metrics = pick(jax.vmap(learnt)(keys, jnp.array([5, 100]), jnp.array([0.1, 2e-3])), 1)
    chex.assert_trees_all_close(policy, run.policy, atol=1e-5)
    assert [row["steps"] for row in run.metrics] == [32, 64, 96]
    assert [row["episodes"] for row in run.metrics] == metrics["episodes"].tolist() == [0, 8, 8]
    assert run.metrics[0]["mean_return"] is None
    assert run.metrics[1]["mean_return"] == pytest.approx(metrics["mean_return"][1])


def test_training_is_one_program_with_no_callback():
    env = jsh.make(**FULL_GAME, random_max_turns=True)
    learn = jax.jit(lambda key: mappo.learn(env, key, **FULL, partners={1: random_policy})[1])
    exported = jax.export.export(learn, platforms=["cuda", "tpu"])(KEY)  # It refuses any host callback.
    assert exported.out_avals[0].shape == (10,)


def test_no_stream_of_dice_is_rolled_twice_and_no_key_is_made_twice(monkeypatch):
    """JAX's own check of keys cannot see these, which are raw bits."""
    rolled, keyed, threefry, wrap = [], [], dice._threefry, jax.random.wrap_key_data

    def rolling(seed, stream, counts):
        jax.debug.callback(lambda seed, stream: rolled.append((*seed.tolist(), int(stream))), seed, stream)
        return threefry(seed, stream, counts)

    def keying(seed, impl):
        jax.debug.callback(lambda seed: keyed.append(tuple(seed.tolist())), seed)
        return wrap(seed, impl=impl)

    monkeypatch.setattr(dice, "_threefry", rolling)
    monkeypatch.setattr(jax.random, "wrap_key_data", keying)
    env = jsh.make(map=["P2.P"], num_agents=2, vision_radius=0, max_turns=3, random_max_turns=True)
    options = {"partners": {1: random_policy}, "tasks": FULL["tasks"], "total_steps": 64}
    episodes = 8 + int(mappo.learn(env, KEY, **BRIEF | options)[1]["episodes"].sum())
    jax.effects_barrier()
    # The start; each episode's task and reset; each step's actions and turn; each update and its 16 deals.
    assert len(set(rolled)) == len(rolled) == 1 + 2 * episodes + 2 * 64 + 2 * (1 + 16)
    # The weights; each episode's task and length; each step of the partner.
    assert len(set(keyed)) == len(keyed) == 1 + 2 * episodes + 64
    assert not set(keyed) & {stream[:2] for stream in rolled}


def combined(sharing, reward, critic, architecture, dtype):
    options = {"parameter_sharing": sharing, "reward": reward, "critic": critic, "net_dtype": dtype}
    return (
        FULL | options | {"net_architecture": architecture, "net_hidden_sizes": (64, 64), "total_steps": 64}
    )


def assert_a_row_of_float32_for_each_group(weights, sharing):
    found = {(leaf.shape[0], leaf.dtype.name) for leaf in jax.tree.leaves(weights)}
    assert found == {({"all": 1, "kind": 2, "none": 3}[sharing], "float32")}


@pytest.mark.parametrize(
    ("observation", "choices"),
    [
        ("team", ("none", "all", "local", "convolutional", "bfloat16")),
        ("board", ("kind", "kind", "central", "convolutional", "float32")),
        ("tokens", ("none", "own", "central", nn.Sequential((nn.Dense(5), nn.tanh)), "bfloat16")),
    ],
)
def test_each_encoder_trains_with_its_own_defaults_and_any_choices(tmp_path, observation, choices):
    env = jsh.make(height=5, width=6, max_turns=4, resource_density=0.5, observation=observation)
    run = mappo.train(env, out=tmp_path, **combined(*choices))
    assert_a_row_of_float32_for_each_group(run.policy.weights, choices[0])
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["params"].get("vision_radius") == {"tokens": 5, "board": 4}.get(observation)
    assert record["hyperparameters"]["bootstrap_truncation"] == (observation == "team")
    assert sum(row["hares"] for row in run.metrics) > 0
    loaded = mappo.load(tmp_path, net_architecture=None if isinstance(choices[3], str) else choices[3])
    assert loaded.env.params["observation"] == observation
    assert jax.eval_shape(loaded.policy, KEY, env, jax.eval_shape(env.reset, KEY)[0]).shape == (3,)


@pytest.mark.parametrize(
    ("observation", "choices"),
    [
        ("individual", ("all", "kind", "local", "gru", "bfloat16")),
        ("onehot", ("kind", "all", "local", nn.LSTMCell(3), "bfloat16")),
    ],
)
def test_the_choices_combine_with_a_memory(observation, choices):
    experiment = make_experiment(
        MAPPO, jsh.make(height=5, width=6, observation=observation), combined(*choices)
    )
    training = jax.eval_shape(begin, experiment, KEY)
    assert jax.eval_shape(advance, experiment, training)[0] == training
    assert_a_row_of_float32_for_each_group(training.learners.weights, choices[0])


NEEDS = {
    "alignment_weight": {"advantage": "alignment", "alignment_past": "discounted"},
    "alignment_discount": {"advantage": "alignment", "alignment_past": "discounted"},
    "alignment_past": {"advantage": "alignment"},
    "auxiliary_weight": {"auxiliary": "partner_action"},
    "net_channels": {"net_architecture": "convolutional"},
    "final_entropy_weight": {"entropy_weight_schedule": "linear"},
    "max_sequence_length": {"net_architecture": "gru"},
}
CHANGES = {
    "seed": 1,
    "total_steps": 100,
    "num_envs": 10,
    "rollout_length": 6,
    "epochs": 1,
    "minibatches": 4,
    "parameter_sharing": "none",
    "reward": "all",
    "critic": "local",
    "tasks": {"hare_reward": {"choice": [-50, 50]}},
    "partners": {1: "still"},
    "learning_rate": 0.01,
    "learning_rate_schedule": "constant",
    "final_learning_rate": 0.01,
    "entropy_weight": 1,
    "entropy_weight_schedule": "linear",
    "final_entropy_weight": 1,
    "discount": 0.5,
    "gae_lambda": 0.1,
    "clip_range": 0.0001,
    "value_clip_range": 0.0001,
    "max_grad_norm": 1e-6,
    "normalise_values": True,
    "bootstrap_truncation": False,
    "net_architecture": "convolutional",
    "net_hidden_sizes": (8, 8),
    "net_channels": (2, 2),
    "net_dtype": "bfloat16",
    "net_turn_view": False,
    "net_identity": True,
    "net_critic_view": False,
    "net_orthogonal": True,
    "net_layer_norm": True,
    "net_neighbours": 0,
    "net_shortcuts": True,
    "net_gru_residual": False,
    "value_huber_threshold": 0.1,
    "death_masking": True,
    "max_sequence_length": 2,
    "advantage": "alignment",
    "alignment_weight": 9,
    "alignment_past": "discounted",
    "alignment_discount": 0.1,
    "auxiliary": "partner_action",
    "auxiliary_weight": 9,
}


# A static option would cost a compilation, so it is checked on the weights' shapes or on the program.
OF_SHAPES = [
    "parameter_sharing", "critic", "tasks", "bootstrap_truncation", "net_architecture", "net_hidden_sizes",
    "net_channels", "net_identity", "net_critic_view", "net_orthogonal", "net_layer_norm", "net_neighbours",
    "auxiliary",
]  # fmt: skip
SWEPT = [name for name, field in options_of(Config).items() if is_swept(field)]


def with_and_without(name):
    base = BRIEF | NEEDS.get(name, {})
    return base | {name: CHANGES[name]}, base


@pytest.mark.parametrize("name", ["seed", "total_steps", *SWEPT])
def test_every_swept_hyperparameter_changes_what_is_learnt(name):
    runs = (mappo.train(ENV, **options) for options in with_and_without(name))
    assert not np.allclose(
        *(run.policy.weights.actor["output"]["bias"][0] for run in runs), rtol=0, atol=1e-7
    )


@pytest.mark.parametrize("name", OF_SHAPES)
def test_these_options_change_the_shapes_of_what_is_learnt(name):
    changed, usual = (
        weight_shapes(make_experiment(MAPPO, ENV, options)) for options in with_and_without(name)
    )
    assert changed != usual


@functools.cache
def program_of_the_weights(options):
    """Its distinct lines, since JAX's caches decide how helpers are shared and numbered.

    Lowering drops all that the weights do not depend on.
    """
    experiment = make_experiment(MAPPO, ENV, with_players(parse_data(options, "options", has_lines=False)))
    update = jax.jit(lambda *both: advance(*both)[0].learners.weights)
    text = update.lower(experiment, jax.eval_shape(begin, experiment, KEY)).as_text()
    return set(re.sub(r"@\w+", "@", text).splitlines())


def changes_the_program(name):
    changed, usual = (program_of_the_weights(json.dumps(options)) for options in with_and_without(name))
    return changed != usual


TESTED_ELSEWHERE = (
    "total_steps", "num_devices", "init_agents", "death_masking", "net_gru_residual", "net_shortcuts",
    *DEFAULT_WEIGHTS,
)  # fmt: skip


@pytest.mark.parametrize("name", sorted(MAPPO.options.keys() - {*SWEPT, *OF_SHAPES, *TESTED_ELSEWHERE}))
def test_every_other_option_changes_how_the_weights_are_computed(name):
    assert changes_the_program(name)


def test_an_option_without_effect_would_not_pass_for_one_with(monkeypatch):
    monkeypatch.setitem(CHANGES, "num_devices", 1)
    assert not changes_the_program("num_devices")


def test_a_seed_repeats_exactly():
    chex.assert_trees_all_equal(mappo.train(brief_run().env, **BRIEF).policy, brief_run().policy)


@dataclasses.dataclass(frozen=True)
class Flat(OneHot):
    def planes(self, game, percept):
        return None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "did you mean 'learning_rate'"),
        ({"checkpoint_evry": 1}, "did you mean 'checkpoint_every'"),
        ({"discount": 1.1}, "discount must be a number from 0 to 1"),
        ({"minibatches": 5}, "minibatches is 5, which does not divide num_envs x rollout_length = 4096"),
        ({"minibatches": 256, "net_architecture": "gru"}, "does not divide num_envs = 128"),
        ({"num_devices": 64}, "num_devices is 64, but JAX finds"),
        ({"net_hidden_sizes": []}, "net_hidden_sizes must list"),
        ({"seed": -1}, "seed must be"),
        ({"reward": 3}, "reward must be a function or one of own, kind, all"),
        ({"net_architecture": nn.Dense}, "net_architecture must be a flax module or"),
        ({"net_architecture": nn.Sequential([nn.Dense(3)])}, "net_architecture must be hashable"),
        ({"net_architecture": nn.BatchNorm(False)}, r"it keeps \['batch_stats'\]"),
        ({"net_architecture": "convolutional"}, "needs Flat to define planes"),
        ({"max_sequence_length": 4}, "max_sequence_length has no effect with a net_architecture that has no"),
        ({"preset": "paper", "minibatches": 7}, "num_envs x rollout_length / 10 turns a sequence = 640"),
        ({"net_channels": [4]}, "net_channels has no effect"),
        ({"final_entropy_weight": 0.1}, "final_entropy_weight has no effect"),
        ({"critic": "local", "net_critic_view": False}, "net_critic_view has no effect"),
        ({"partners": {3: random_policy}}, "a seat in partners must be a whole number from 0 to 2"),
        ({"partners": dict.fromkeys(range(3), random_policy)}, "nobody would learn"),
        ({"partners": {0: 3}}, "a policy must be a player's name, a function"),
        ({"init_from": "nowhere"}, "is not a run folder"),
        ({"checkpoint_every": 10, "out": None}, "checkpoint_every needs a run folder"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, settings, message):
    game = {name: SMALL[name] for name in ("height", "width")}
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        mappo.train(jsh.make(**game, observation=Flat(1)), **{"out": tmp_path / "run"} | settings)
    assert not list(tmp_path.iterdir())
