import json
import shlex
from unittest import mock

import pytest

from jaxstaghunt._core.options import Choice, plain, subset
from jaxstaghunt.cli import devices, flags, training
from jaxstaghunt.cli import settings as reading
from jaxstaghunt.cli.analyses import evaluate
from jaxstaghunt.cli.settings import with_config
from jaxstaghunt.cli.training import SETTINGS, sweep, train
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.registry import make
from tests.mappo.test_training import CHANGES
from tests.test_every_option import RULES, VIEWS

OTHERS = {
    "observation": "team", "num_devices": 1, "partners": {"1": "still"}, "checkpoint_every": 5,
    "keep_weights_every": 5, "tensorboard": True, "map": "P1P", "preset": "quick",
    "prosocial_weight": 0.25, "envy": [1, 2], "guilt": 2, "svo_angle": -1, "svo_weight": 3,
    "reward_smoothing": 0.5, "init_agents": [1], "replay_capacity": 99, "gradient_steps": 3, "batch_size": 7,
    "n_step": 2, "num_quantiles": 5, "num_frames": 4, "double_q": False, "net_duelling": False,
    "huber_threshold": 0.5, "target_period": 9, "initial_epsilon": 0.5, "final_epsilon": 0.25,
    "exploration_fraction": 0.75, "value_quantiles": 6, "svo_threshold": 0.5,
}  # fmt: skip


def parse(line, command=train):
    with with_config(command.flags, reading.parse(command, shlex.split(line))) as settings:
        return settings


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("--total-steps 3e6 --learning-rate 3e-4", {"total_steps": 3_000_000, "learning_rate": 0.0003}),
        ("--total_steps=3_000_000 --stag-reward -1.5", {"total_steps": 3_000_000, "stag_reward": -1.5}),
        ("--rotate-view --no-area-attack", {"rotate_view": True, "area_attack": False}),
        (
            "--rotate-view false --area-attack=True --json no",
            {"rotate_view": False, "area_attack": True, "json": False},
        ),
        (
            "--hidden-identity id kind --net-hidden-sizes 8",
            {"hidden_identity": ["id", "kind"], "net_hidden_sizes": (8,)},
        ),
        ("--hidden-identity --net-hidden-sizes [8,4]", {"hidden_identity": [], "net_hidden_sizes": (8, 4)}),
        ("--spawn-points [[1,2]]", {"spawn_points": [[1, 2]]}),
        ("--spawn-points [1,2] [3,4]", {"spawn_points": [[1, 2], [3, 4]]}),
        ("""--agent-config '[{"kind": "B"}]'""", {"agent_config": [{"kind": "B"}]}),
        ("--observation board --vision-radius None", {"observation": "board", "vision_radius": None}),
        (
            "--parameter-sharing none --resource-respawn off",
            {"parameter_sharing": "none", "resource_respawn": "off"},
        ),
        ("""--tasks '{"stag_reward": {"choice": [1]}}'""", {"tasks": {"stag_reward": {"choice": [1]}}}),
        ("--out 007 --map 12", {"out": "007", "map": "12"}),
        ("--stag-reward -1e3 --hare-reward -.5", {"stag_reward": -1000, "hare_reward": -0.5}),
        ("--plugin a_b.py --seed 1 --plugin=c", {"plugin": ("a_b.py", "c"), "seed": 1}),
        ("--net-hidden-sizes=8 4", {"net_hidden_sizes": (8, 4)}),
        ("--no_area_attack --out=--no_b", {"area_attack": False, "out": "--no_b"}),
    ],
)
def test_only_what_is_given_is_set(line, expected):
    assert parse(line) == expected


def test_a_switch_does_not_swallow_the_folder():
    assert (
        parse("--json my-run", evaluate)
        == parse("my-run --json", evaluate)
        == {"players": ("my-run",), "json": True}
    )


def test_a_word_that_is_no_truth_value_is_not_taken_for_one():
    with pytest.raises(ValueError, match="maybe"):
        parse("--json maybe")
    with pytest.raises(TypeError, match="json must be true or false"):
        parse("--json=maybe")


def test_a_flag_beats_the_file_and_a_map_is_relative_to_it(tmp_path):
    (tmp_path / "arena.txt").write_text("P1P\n")
    config = tmp_path / "study.yaml"
    config.write_text("map: arena.txt\nstag-reward: 1e1\nhare_reward: 2\nresource_respawn: off\nseed: 4\n")
    settings = parse(f"--config {config} --hare-reward 3")
    params = make(**subset(settings, flags.ENVIRONMENT)).params
    assert (params["map"], params["stag_reward"], params["hare_reward"]) == (["P1P"], 10, 3)
    assert (params["resource_respawn"], settings["seed"]) == ("off", 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("stag-reward: 1\nstag_reward: 2", "'stag_reward' is given twice"),
        ("sead: 1", "did you mean 'seed'"),
        ("- seed", "must hold `name: value` pairs"),
        ("seed: [1", "line 1"),
        ("seed: !!python/name:os.getcwd", "line 1"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"study.yaml.*{message}"):
        parse(f"--config {tmp_path / 'study.yaml'}")


@pytest.mark.parametrize(
    "name", [name for name, field in train.flags.items() if isinstance(field.metadata["check"], Choice)]
)
def test_every_word_of_a_choice_is_read_as_that_word(name):
    for word in train.flags[name].metadata["check"].choices:
        assert parse(f"--{name} {word}") == {name: word}


def test_vary_may_be_repeated_and_its_names_spelt_as_flags():
    line = """--vary stag-reward=[-6,1e2] --seeds 0 1 --vary='critic=["local"]' --json --vary a=[1] b=[[2]]"""
    vary = {"stag_reward": [-6, 100], "critic": ["local"], "a": [1], "b": [[2]]}
    assert parse(line, sweep) == {"vary": vary, "seeds": (0, 1), "json": True}


@pytest.mark.parametrize(
    "name", [name for name in train.flags if name in SETTINGS or name in flags.ENVIRONMENT]
)
def test_every_parameter_and_hyperparameter_reaches_the_library_from_its_flag(name, monkeypatch):
    def intercept(*arguments, **keywords):
        raise LookupError(arguments, keywords)

    value = (CHANGES | RULES | VIEWS | OTHERS | {"rules": ["Commons(0.1)"]})[name]
    settings = parse(f"--{name} {shlex.quote(value if isinstance(value, str) else json.dumps(value))}")
    monkeypatch.setattr(training, "make" if name in flags.ENVIRONMENT else "make_plan", intercept)
    with pytest.raises(LookupError) as call:
        train.run(settings | {"plugin": None, "learner": "iqn" if name in IQN.options else "mappo"})
    arguments, keywords = call.value.args
    assert plain((keywords or arguments[3])[name]) == plain(value)


def test_detect_cluster_leaves_the_rest_to_jax(monkeypatch):
    monkeypatch.setattr(devices, "_keep_stdout_for_results", lambda: None)
    with mock.patch("jax.distributed.initialize") as initialize:
        devices.join_processes(parse("--out run"))
        devices.join_processes(parse("--out run --detect-cluster"))
    initialize.assert_called_once_with(None, None, None, cluster_detection_method=None)


def test_a_config_may_name_the_run_as_folder(tmp_path):
    (tmp_path / "c.yaml").write_text("folder: my run")
    assert parse(f"--config {tmp_path / 'c.yaml'}", evaluate) == {"players": ("my run",)}
