"""The switches that make MAPPO what Yu and others (2022) published."""

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.mappo import networks
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.networks import critic_inputs, look
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.networks import SET_PLANES
from tests.scenes import KEY, Scene

PAPER = {"net_hidden_sizes": (12, 12), "net_orthogonal": True, "net_layer_norm": True}
PAPER |= {"net_architecture": "gru", "net_gru_residual": False}
INPUTS = {"features": np.random.default_rng(0).normal(3, 5, (1, 2, 20))}
START = np.zeros((2, 12), np.float32), np.ones(1, bool)


@pytest.mark.parametrize(
    ("network", "gain"),
    [(lambda config: networks.actor_network(jsh.make(), config), 0.01), (networks.critic_network, 1)],
)
def test_the_network_is_theirs_layer_for_layer_and_starts_orthogonal(network, gain):
    def normalised(values):
        return (values - values.mean(-1, keepdims=True)) / np.sqrt(values.var(-1, keepdims=True) + 1e-5)

    (memory, outputs, _), variables = jax.jit(network(Config(**PAPER)).init_with_output)(KEY, *START, INPUTS)
    params = jax.device_get(variables["params"])
    layers = params | params["gru"]
    for name, expected in {"first": 2**0.5, "hidden_0": 2**0.5, "in": 1, "hz": 1, "output": gain}.items():
        assert np.allclose(np.linalg.svd(layers[name]["kernel"])[1], expected, rtol=1e-4)
    hidden = normalised(INPUTS["features"][0])
    for name in ("first", "hidden_0"):
        hidden = normalised(np.maximum(hidden @ layers[name]["kernel"], 0))
    recalled = np.tanh(hidden @ layers["in"]["kernel"]) / (1 + np.exp(hidden @ layers["iz"]["kernel"]))
    assert np.allclose(memory, recalled, atol=1e-4)
    assert np.allclose(outputs[0], normalised(recalled) @ layers["output"]["kernel"], atol=1e-4 * gain)


def test_death_masking_leaves_the_critic_only_the_identity_of_a_removed_agent():
    scene = Scene("^2. .1^", agents=[{}, {"row": None, "col": None}])

    def shown(masks):
        experiment = make_experiment(
            MAPPO, scene.env, {"death_masking": masks, "bootstrap_truncation": False}
        )
        inputs = jax.jit(
            lambda state: critic_inputs(scene.env, experiment.config, *look(experiment, state, {}, None))
        )
        return jax.device_get(inputs(scene.state.replace(turn=3)))

    masked, usual = shown(True), shown(False)
    assert all(np.array_equal(masked[name][0], usual[name][0]) for name in usual)
    assert (masked.pop(SET_PLANES)[1] == -1).all()
    assert [name for name, part in masked.items() if part[1].any()] == ["identity"]


@pytest.mark.parametrize(("rollout_length", "expected"), [(200, 10), (32, 8), (6, 6)])
def test_sequences_are_the_longest_that_divide_the_rollout(rollout_length, expected):
    assert Config(net_architecture="gru", max_sequence_length=10).sequence_length(rollout_length) == expected


def test_sequences_far_shorter_than_asked_for_get_a_warning():
    with pytest.warns(UserWarning, match="sequences have only 2 turns"):
        make_experiment(MAPPO, jsh.make(), {"preset": "paper", "rollout_length": 22})
