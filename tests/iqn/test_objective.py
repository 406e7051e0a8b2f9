"""IQN's formulas on literal numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxstaghunt.iqn import learner, losses, networks
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.networks import Observation, frame_of
from jaxstaghunt.iqn.replay import Transition
from tests.scenes import FREEZING, Scene


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        # The errors of the first quantile are 0.5 and 3, and of the second -1.5 and 1.
        (1, (0.25 * (0.125 + 2.5) + 0.1 * 1 + 0.9 * 0.5) / 2),
        (4, (0.25 * (0.125 + 4.5) + 0.1 * 1.125 + 0.9 * 0.5) / 2 / 4),
        (0, (0.25 * (0.5 + 3) + 0.1 * 1.5 + 0.9 * 1) / 2),
        (1e-9, (0.25 * (0.5 + 3) + 0.1 * 1.5 + 0.9 * 1) / 2),
    ],
)
def test_the_quantile_huber_loss(threshold, expected):
    quantiles, taus, targets = jnp.array([[0, 2], [0.25, 0.9], [0.5, 3]])
    assert losses.quantile_huber_loss(quantiles, taus, targets, threshold) == pytest.approx(expected)


def value_of_gamble(monkeypatch, chance, **options):
    """From its true quantiles."""
    monkeypatch.setattr(networks, "quantiles", lambda *given: given[-1][..., None] > 1 - chance)
    return networks.q_values(None, Config(**options), None, None).item()


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.03, 0.1, 0.5, 0.9, 0.99, 0.998])
def test_an_actions_value_counts_rare_outcomes_at_both_ends(monkeypatch, chance):
    deviation = np.sqrt(chance * (1 - chance))
    assert value_of_gamble(monkeypatch, chance) == pytest.approx(chance, abs=0.05 * deviation)
    assert 0 < value_of_gamble(monkeypatch, chance) < 1


def test_without_value_quantiles_the_levels_are_even(monkeypatch):
    assert [value_of_gamble(monkeypatch, each, value_quantiles=None) for each in (0.06, 0.1)] == [0, 0.125]


def test_exploration_keeps_to_the_allowed_actions_and_so_does_the_greedy_choice():
    values, allowed = jnp.array([-1.0, 9, -3, -2]), jnp.array([True, False, True, False])
    assert losses.epsilon_greedy(values, allowed, 0.2).tolist() == pytest.approx([0.9, 0, 0.1, 0])


def test_epsilon_falls_linearly_and_then_stays():
    config = Config(initial_epsilon=0.9, final_epsilon=0.1, exploration_fraction=0.5)
    assert config.epsilon_at(jnp.array([0, 0.25, 0.5, 0.9])).tolist() == pytest.approx([0.9, 0.5, 0.1, 0.1])


@pytest.mark.parametrize(("double_q", "expected"), [(True, [2.5, 5.5]), (False, [3.5, 7.5])])
def test_the_target_values_the_best_allowed_action_of_one_network_or_the_other(
    monkeypatch, double_q, expected
):
    # Each network is a table of two quantiles by three actions. Both like the forbidden action best.
    online, target = jnp.array([[[5, 1, 99], [5, 1, 99]], [[3, 5, 99], [9, 13, 99]]], float)[:, None, None]
    monkeypatch.setattr(learner, "_inputs", lambda *_: None)
    monkeypatch.setattr(learner, "quantiles", lambda env, config, table, *_: table)
    monkeypatch.setattr(learner, "q_values", lambda env, config, table, _: table.mean(axis=2))
    after = Observation(None, None, jnp.array([[[True, True, False]]]), None)
    batch = Transition(None, None, jnp.array([1.0]), jnp.array([0.5]), after, None)
    found = learner.targets(None, Config(double_q=double_q), online, target, batch, jnp.zeros((1, 2)))
    assert found.tolist() == [expected]


@pytest.mark.parametrize(
    ("absent", "params", "wait"),
    [
        ({"row": None, "col": None, "turns_away": 2}, {"respawn_lag": 6}, 4),
        ({"frozen": 3}, FREEZING, 2),
    ],
)
def test_only_an_agent_that_cannot_act_is_told_its_wait_and_the_turn(absent, params, wait):
    scene = Scene("^.^", agents=[{}, absent], extra={"turn": 5}, max_turns=20, **params)
    absence = jax.jit(lambda *both: frame_of(both[0], Config(bootstrap_truncation=False), both[1]).absence)
    assert np.allclose(absence(scene.env, scene.state)[:2], [[0, 0], [np.log1p(wait), 0.25]])
