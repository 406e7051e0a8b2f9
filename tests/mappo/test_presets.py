"""A preset only supplies defaults."""

import json
import warnings
from unittest import mock

import chex
import jax
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.options import plain_options
from jaxstaghunt.cli import main
from jaxstaghunt.mappo.config import PRESETS, Config
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs.plan import advise_on_size, make_plan
from jaxstaghunt.training.learner import make_experiment
from tests.scenes import KEY
from tests.toys import BRIEF, SMALL

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def make_config(env, options):
    return make_experiment(MAPPO, env, options).config


def stored(**options):
    return make_plan(MAPPO, ENV, 0, options).record


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_its_values_and_a_keyword_beats_it(preset):
    assert stored(preset=preset.upper()) == stored(**PRESETS[preset]) != stored()
    changed = stored(preset=preset, learning_rate=0.125).hyperparameters
    assert changed == stored(preset=preset).hyperparameters | {"learning_rate": 0.125}


def test_large_has_thousands_of_environments_and_no_smaller_network():
    large = make_experiment(MAPPO, ENV, {"preset": "large"})
    assert (large.setup.num_envs, large.config.net_hidden_sizes) == (4096, (64, 64))


def test_what_a_keyword_makes_pointless_is_dropped_from_a_preset_but_refused_from_the_user(monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", {"entropy_weight_schedule": "linear", "final_entropy_weight": 0.5})
    constant = {"preset": "quick", "entropy_weight_schedule": "constant"}
    assert plain_options(make_config(ENV, constant))["final_entropy_weight"] == Config.final_entropy_weight
    assert make_config(ENV, {"preset": "quick", "final_entropy_weight": 0.25}).final_entropy_weight == 0.25
    with pytest.raises(ValueError, match="final_entropy_weight has no effect with a constant"):
        make_config(ENV, constant | {"final_entropy_weight": 0.5})


def test_an_unknown_preset_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="preset must be one of quick, large, paper, not 'fast'"):
        mappo.train(ENV, preset="fast")


def test_train_learn_sweep_and_the_command_take_it_and_the_folder_needs_it_no_more(tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", BRIEF)
    monkeypatch.setattr("jaxstaghunt.cli.training._report", lambda *_: None)
    monkeypatch.setattr("jaxstaghunt.runs.sweeps._result", lambda *_: {})
    run = mappo.train(ENV, preset="quick")
    assert jax.eval_shape(lambda: mappo.learn(ENV, KEY, preset="quick"))[1]["episodes"].shape == (3,)
    mappo.sweep(ENV, {}, preset="quick", out=tmp_path / "sweep")
    (tmp_path / "game.json").write_text(json.dumps(SMALL | {"env": ENV.id, "out": str(tmp_path / "run")}))
    assert main(["train", "--config", str(tmp_path / "game.json"), "--preset", "quick", "--no-pictures"]) == 0
    with mock.patch.dict(PRESETS, clear=True):  # Unlike `delitem`, this restores their order.
        for folder in ("sweep/run-000", "run"):
            chex.assert_trees_all_equal(mappo.load(tmp_path / folder).policy, run.policy)


@pytest.mark.parametrize(
    ("device", "options", "count"),
    [
        ("gpu", {}, 1),
        ("tpu", {"preset": "quick", "total_steps": 5}, 1),
        ("gpu", {"preset": "large"}, 0),
        ("gpu", {"num_envs": 128}, 0),
        ("cpu", {}, 0),
    ],
)
def test_small_defaults_on_an_accelerator_get_one_line_of_advice(monkeypatch, device, options, count):
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    with warnings.catch_warnings(record=True, action="always") as caught:
        advise_on_size(MAPPO, options)
    advice = f"these defaults are for a small CPU; the preset large suits this {device.upper()}"
    assert [str(warning.message) for warning in caught] == [advice] * count


def test_train_gives_that_advice(monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", BRIEF)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with pytest.warns(UserWarning, match="the preset large suits this GPU"):
        mappo.train(ENV, preset="quick")
