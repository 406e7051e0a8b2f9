"""IQN in the machinery that all learners share."""

import json
import shutil

import chex
import flax.linen as nn
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, iqn
from jaxstaghunt._core.options import is_swept, options_of
from jaxstaghunt.analysis.conditions import replicates
from jaxstaghunt.cli import main
from jaxstaghunt.iqn import networks
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.policies import player
from jaxstaghunt.runs import checkpoints
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.networks import SET_PLANES
from jaxstaghunt.training.updates import advance, begin, weight_shapes
from tests.manual import ROOT
from tests.scenes import KEY
from tests.toys import FULL_GAME, FULL_IQN, learning

ENV = jsh.make(**FULL_GAME)
STORED = ROOT / "tests" / "data" / "format_1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("iqn")
    iqn.train(ENV, out=folder, checkpoint_every=192, **FULL_IQN)
    return folder


def test_a_run_resumes_exactly_with_its_buffer_and_the_command_trains_the_same(folder, tmp_path, monkeypatch):
    stopped = shutil.copytree(folder, tmp_path / "stopped")
    (stopped / "weights.npz").unlink()
    shutil.rmtree(stopped / "checkpoints" / "320")
    made = []
    iqn.resume(stopped, on_update=lambda row: made.append(row["update"]))
    (tmp_path / "config.json").write_text(json.dumps(FULL_GAME | FULL_IQN | {"out": str(tmp_path / "flags")}))
    monkeypatch.setattr("jaxstaghunt.cli.training._report", lambda *_: None)
    assert main(["train", "--learner", "iqn", "--config", str(tmp_path / "config.json")]) == 0
    assert made == [7, 8, 9, 10]
    for other in map(jsh.load, (stopped, tmp_path / "flags")):
        chex.assert_trees_all_equal(other.policy, jsh.load(folder).policy)
        assert learning(other.metrics) == learning(jsh.load(folder).metrics)


def test_a_stored_run_resumes_to_the_weights_that_it_ended_with_and_is_a_stored_runs_partner(tmp_path):
    folder = shutil.copytree(STORED / "iqn", tmp_path / "iqn")
    ended, made = jsh.load(folder).policy, []
    (folder / "weights.npz").unlink()
    resumed = iqn.resume(folder, on_update=lambda row: made.append(row["update"]))
    assert made == [9, 10]
    assert (ended.config.huber_threshold, ended.config.value_quantiles) == (1, None)
    assert RunFolder(folder).record.hyperparameters["reward"] == "svo-v0"
    chex.assert_trees_all_close(resumed.policy, ended, atol=1e-5)
    pool = jsh.load(STORED / "pool").policy.partners[1]
    chex.assert_trees_all_equal(pool.members[0].weights, ended.weights)
    assert (pool.members[1], pool.learner_places) == (player("hare_hunter"), 1)


def test_conditions_of_two_learners_are_not_named_by_every_option_that_they_differ_in(tmp_path):
    folders = [
        STORED / "sweep" / "run-000",
        STORED / "iqn",
        shutil.copytree(STORED / "iqn", tmp_path / "iqn"),
    ]
    record = folders[2] / "run.json"
    record.write_text(record.read_text().replace('"n_step": 3', '"n_step": 1'))
    names = [member.name for member in replicates(folders)]
    assert names[0].startswith("learner mappo, reward own, ")
    assert ["n_step" in name for name in names] == [False, True, True]
    assert not any("epochs" in name or "learning_rate" in name for name in names)


def test_only_learners_that_spawned_are_replayed_and_they_took_allowed_actions(folder):
    rows = {
        name.removeprefix("episodes/replay/rows/"): each
        for name, each in checkpoints.read(folder, 320).items()
    }
    learns, is_last_view = rows["learns"], rows["is_last_view"]
    assert is_last_view.any()
    assert (is_last_view == (rows["turn"] == 5)).all()
    assert not learns[is_last_view].any()
    assert set(learns[~is_last_view].sum(axis=1)) == {1, 2}  # Two of three spawn, and one may be the partner.
    assert np.take_along_axis(rows["frame/action_mask"], rows["action"][..., None], -1)[learns].all()


def test_a_trained_policy_keeps_its_final_epsilon_and_goes_into_an_analysis(folder):
    run = jsh.load(folder)
    policy, state = run.policy.without_partners(), ENV.reset(KEY)[0]
    chances = np.exp(policy.log_probabilities(ENV, state, policy.initial_memory(ENV))[0])[state.spawned]
    assert np.allclose(np.sort(chances), [0.02 / 9] * 8 + [0.98 + 0.02 / 9])
    assert [row["epsilon"] for row in run.metrics[:4]] == pytest.approx([1, 0.6733, 0.3467, 0.02], abs=1e-4)
    assert analysis.evaluate(ENV, run, episodes=8)["episodes"] == 8


SWEPT = {
    "learning_rate": 0.01, "final_learning_rate": 0.01, "discount": 0.5, "max_grad_norm": 1e-6,
    "huber_threshold": 1, "target_period": 1, "initial_epsilon": 0.1, "final_epsilon": 0.9,
    "exploration_fraction": 1,
}  # fmt: skip
OF_SHAPES = {
    "num_frames": 3, "net_duelling": False, "net_architecture": "convolutional", "net_hidden_sizes": (8, 8),
    "net_layer_norm": True, "net_orthogonal": True, "net_identity": True, "net_neighbours": 1,
}  # fmt: skip


@pytest.mark.parametrize("name", [name for name, field in options_of(Config).items() if is_swept(field)])
def test_every_swept_hyperparameter_changes_what_is_learnt(folder, name):
    runs = jsh.load(folder), iqn.train(ENV, **FULL_IQN | {name: SWEPT[name]})
    assert not np.allclose(*(run.policy.weights.actor["output"]["bias"] for run in runs), rtol=0, atol=1e-7)


@pytest.mark.parametrize("name", OF_SHAPES)
def test_these_options_change_the_shapes_of_what_is_learnt(name):
    changed, usual = (
        make_experiment(IQN, ENV, FULL_IQN | {"partners": {}} | each)
        for each in ({name: OF_SHAPES[name]}, {})
    )
    assert weight_shapes(changed) != weight_shapes(usual)


def test_init_from_starts_the_target_network_from_the_same_weights(folder, tmp_path):
    frozen = {"learning_rate": 0, "target_period": 1000, "seed": 1}
    iqn.train(ENV, out=tmp_path, init_from=folder, **FULL_IQN | frozen)
    target = checkpoints.read(tmp_path, 320)["learners/target/output/kernel"]
    assert np.array_equal(target, jsh.load(folder).policy.weights.actor["output"]["kernel"])


def test_frames_from_before_the_episode_are_blank_and_the_lookups_agree_with_the_planes():
    config, state = make_experiment(IQN, ENV, {"num_frames": 3}).config, ENV.reset(KEY)[0]

    @jax.jit
    def shown(turns):
        def look(memory, turn):
            observation, memory = networks.with_frames(networks.frame_of(ENV, config, state), turn, memory)
            return memory, networks.network_inputs(ENV, config, observation)

        return jax.lax.scan(look, networks.blank_memory(ENV, config), turns)[1]

    seen = jax.device_get(shown(jnp.array([7, 8, 9, 10, 0])))
    planes = seen["planes"].reshape(5, 3, -1, 3 * 9)
    assert planes.reshape(5, -1, 3, 9).any(axis=(1, 3)).sum(axis=1).tolist() == [1, 2, 3, 3, 1]
    assert np.array_equal(np.where(planes.any(axis=2), planes.argmax(axis=2), -1), seen[SET_PLANES])


@pytest.mark.parametrize(
    ("observation", "network"), [("team", "convolutional"), ("tokens", nn.Dense(4)), ("board", "feedforward")]
)
def test_encoders_and_networks_combine_with_frames(observation, network):
    options = {
        "net_architecture": network,
        "num_frames": 2,
        "net_dtype": "bfloat16",
        "parameter_sharing": "none",
    }
    experiment = make_experiment(IQN, jsh.make(height=5, width=6, observation=observation), options)
    training = jax.eval_shape(begin, experiment, KEY)
    assert jax.eval_shape(advance, experiment, training)[0] == training


def test_training_is_one_program_with_no_callback():
    learn = jax.jit(lambda key: iqn.learn(ENV, key, **FULL_IQN)[1])
    assert jax.export.export(learn, platforms=["cuda", "tpu"])(KEY).out_avals[0].shape == (10,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"net_architecture": "gru"}, "cannot be recurrent with iqn; num_frames"),
        ({"net_architecture": "mingru"}, "cannot be recurrent with iqn; num_frames"),
        ({"num_envs": 1024}, r"replay_capacity is 65,536, and must be at least .* = 69,632"),
        ({"replay_capacity": 10**8, "memory_budget": 1}, "replay_capacity is too large"),
        ({"batch_size": 10**6, "memory_budget": 1}, "batch_size is too large"),
        ({"preset": "quick"}, "which the learner iqn does not have"),
        ({"net_channels": [4]}, "net_channels has no effect"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        iqn.train(ENV, out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --n-step 5", "n_step is an option of the learner iqn, not of mappo"),
        ("sweep --vary learner=[mappo,iqn]", "make a sweep with each --learner"),
        ("sweep --learner iqn --vary epochs=[1,2]", "epochs is an option of the learner mappo, not of iqn"),
    ],
)
def test_the_command_says_whose_an_option_is(capsys, line, message):
    assert main(line.split()) == 2
    assert message in capsys.readouterr().err
